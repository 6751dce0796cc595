"""The result of denoising: a table of the occupied cubes, or of the distinct points."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from dask_uat import store
from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.statistics import Statistic, find
from dask_uat.cubes.tables.joining import common_frame, moved_to
from dask_uat.cubes.tables.shards import shards_of
from dask_uat.cubes.tables.spreading import (
    bytes_per_cell,
    lazy_raster,
    refuse_regridding,
    variable_names,
    whole_raster,
)
from dask_uat.cubes.tables.summary import summary_of
from dask_uat.cubes.tables.table_base import Cubes, OnGrid, Table, like_y, read_only
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Schema

if TYPE_CHECKING:
    import xarray

__all__ = ["CubeTable", "PointTable", "Table", "like_y", "read_only", "table_from_record"]


@dataclass(frozen=True, eq=False, repr=False)
class PointTable(Table):
    """The distinct points of a set of samples, in lexical order."""

    @property
    def centers(self) -> np.ndarray:
        return read_only(self.totals.keys)

    @property
    def bounds(self) -> np.ndarray:
        return np.column_stack([self.centers.min(axis=0), self.centers.max(axis=0)])

    def summary(self) -> dict[str, Any]:
        return summary_of(self.schema, self.bounds, None, self.totals.tally, len(self), ())

    def to_record(self) -> store.Record:
        return store.Record(frame_fields(self.schema, None, ()), self.totals.to_arrays())

    def __repr__(self) -> str:
        return f"PointTable({len(self):,} points, {self.n_samples:,} samples)"


@dataclass(frozen=True, eq=False, repr=False)
class CubeTable(Cubes):
    """The occupied cubes of a grid, in the order of their ids. ``denoise`` makes one.

    >>> january = denoise([0.5, 1.5], [10, 20], spacing=1)
    >>> february = denoise([1.2, 2.5], [40, 50], spacing=1)
    >>> both = january.merge(february)
    >>> both.centers[:, 0], both.count, both.mean
    (array([0.5, 1.5, 2.5]), array([1, 2, 1]), array([10., 30., 50.]))
    """

    def summary(self) -> dict[str, Any]:
        """The facts that ``info`` shows, in JSON's types."""
        tally = self.totals.tally
        return summary_of(self.schema, self.bounds, self.grid, tally, len(self), self.statistics)

    def keeping(self, statistics: Iterable[str]) -> "CubeTable":
        """The table with no other statistics than these, and those that every table has."""
        names = {statistics} if isinstance(statistics, str) else set(statistics)
        extras = {s: totals for s, totals in self.totals.extras.items() if s.name in names}
        return replace(self, totals=replace(self.totals, extras=extras))

    def merge(self, other: "CubeTable") -> "CubeTable":
        """The table of both sets of samples. Their cubes must line up; their bounds are free."""
        if not isinstance(other, OnGrid):
            raise TypeError(f"A table merges with a CubeTable, not with {type(other).__name__}.")
        # A table in shards knows how to take in an ordinary one.
        return merged([self, other]) if isinstance(other, CubeTable) else other.merge(self)

    def coarsened(self, q: tuple[int, ...]) -> "CubeTable":
        """The table on a grid whose cubes are unions of ours. It has no percentiles."""
        if q == self.grid.q:
            return self
        if any(fine % coarse for fine, coarse in zip(self.grid.q, q, strict=True)):
            raise ValueError(
                f"q={list(q)} does not divide the table's q={list(self.grid.q)}. "
                "Leave q automatic, or denoise the samples again."
            )
        grid = Grid(self.grid.lower, self.grid.upper, q)
        parents = self.grid.coarse_ids(self.ids, grid)
        if grid.n_cells <= 8 * len(self):
            occupied = np.zeros(grid.n_cells, bool)
            occupied[parents] = True
            ids = np.flatnonzero(occupied)
            rows = np.empty(grid.n_cells, np.int64)
            rows[ids] = np.arange(len(ids))
            groups = rows[parents]
        else:
            ids, groups = np.unique(parents, return_inverse=True)
        return CubeTable(Totals.pool([self.totals], [groups], ids), self.schema, grid)

    def raster(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> Raster:
        """``mean``, ``count``, ``variance`` and each statistic of the target on the whole grid.

        It is lazy if it is larger than a task, or if there is a cluster to compute it.
        """
        refuse_regridding(spacing=spacing, bounds=bounds, max_distance=max_distance)
        return self._raster(settings.task_memory() if active_client() is None else 0)

    def to_xarray(self) -> "xarray.Dataset":
        """The raster in the order of the inputs. It is lazy past half of this machine's memory."""
        return self._raster(psutil.virtual_memory().total // 2).to_xarray()

    def _raster(self, most_bytes: int) -> Raster:
        names = variable_names(list(self.totals.extras))
        if self.grid.n_cells * bytes_per_cell(self.schema, names) <= most_bytes:
            return whole_raster(self, names)
        return lazy_raster(self.grid, self.schema, shards_of(self), names)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write a Zarr store that ``load`` reads back."""
        record = self.to_record()
        store.write(path, "table", record, overwrite=overwrite, storage_options=storage_options)

    def to_record(self) -> store.Record:
        fields = frame_fields(self.schema, self.grid, self.statistics)
        return store.Record(fields, self.totals.to_arrays(), self.summary())

    def __repr__(self) -> str:
        return (
            f"CubeTable({len(self):,} occupied cubes, q={list(self.grid.q)}, "
            f"{self.n_samples:,} samples)"
        )


def merged(tables: Sequence[CubeTable]) -> CubeTable:
    schema, grid = common_frame(tables)
    totals = Totals.merge_within(settings.max_cubes(), [moved_to(grid, table) for table in tables])
    return CubeTable(totals, schema, grid)


def frame_fields(schema: Schema, grid: Grid | None, statistics: Sequence[str]) -> dict[str, Any]:
    """What a stored table says of its arrays."""
    fields = {"schema": asdict(schema), "statistics": list(statistics)}
    return fields if grid is None else {**fields, "grid": asdict(grid)}


def frame_from(fields: dict[str, Any]) -> tuple[Schema, Grid | None, list[Statistic]]:
    grid = Grid(**with_tuples(fields["grid"])) if "grid" in fields else None
    statistics = [find(name) for name in fields.get("statistics", ())]
    return Schema(**with_tuples(fields["schema"])), grid, statistics


def table_from_record(record: store.Record) -> CubeTable | PointTable:
    schema, grid, statistics = frame_from(record.fields)
    totals = Totals.from_arrays(record.arrays, statistics)
    return PointTable(totals, schema) if grid is None else CubeTable(totals, schema, grid)


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
