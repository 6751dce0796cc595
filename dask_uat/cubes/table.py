"""The result of denoising: a table of the occupied cubes, or of the distinct points."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.grid import Grid
from dask_uat.cubes.moments import Moments
from dask_uat.cubes.raster import Raster, check_grid_fits, spread_over
from dask_uat.cubes.statistics import ALWAYS, find
from dask_uat.cubes.summary import summary_of
from dask_uat.cubes.totals import Totals
from dask_uat.runtime import settings
from dask_uat.samples import Schema

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Statistics of the samples that share a key."""

    totals: Totals
    schema: Schema

    def __len__(self) -> int:
        return len(self.totals)

    @property
    def moments(self) -> Moments:
        return self.totals.moments

    @property
    def count(self) -> np.ndarray:
        return read_only(self.moments.count)

    @property
    def weight(self) -> np.ndarray:
        return read_only(self.moments.weight)

    @property
    def mean(self) -> np.ndarray:
        return read_only(like_y(self.moments.mean, self.schema))

    @property
    def variance(self) -> np.ndarray:
        """The variance of the samples; NaN where there is only one."""
        return like_y(self.moments.variance, self.schema)

    @property
    def n_samples(self) -> int:
        """The rows that were used."""
        return self.totals.tally.usable

    @property
    def dropped(self) -> dict[str, int]:
        """The rows that were ``missing`` a value, ``outside`` the bounds, or ``filtered``."""
        return self.totals.tally.dropped

    @property
    def crs(self) -> str | None:
        return self.schema.crs

    @property
    def statistics(self) -> tuple[str, ...]:
        """The names of the figures held besides the count, weight, mean and variance."""
        return tuple(statistic.name for statistic in self.totals.extras)

    def __getitem__(self, name: str) -> np.ndarray:
        """A statistic, shaped like ``mean``; or n × d, if it is a position."""
        if name in ALWAYS:
            return getattr(self, name)
        if name not in self.statistics:
            raise KeyError(
                f"The table has no {name!r}, only {', '.join(ALWAYS + self.statistics)}. "
                "Ask denoise for it in statistics (--statistics in a command)."
            )
        statistic = list(self.totals.extras)[self.statistics.index(name)]
        totals, weight = self.totals.extras[statistic], self.moments.weight
        columns = [statistic.finish(totals[:, n], weight) for n in range(totals.shape[1])]
        values = np.column_stack(columns)
        return values if statistic.of_inputs else like_y(values, self.schema)

    #: Names index a table, so it is no sequence.
    __iter__ = None

    def to_record(self) -> store.Record:
        fields = {"schema": asdict(self.schema), "statistics": list(self.statistics)}
        return store.Record(fields, self.totals.to_arrays())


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

    def __repr__(self) -> str:
        return f"PointTable({len(self):,} points, {self.n_samples:,} samples)"


@dataclass(frozen=True, eq=False, repr=False)
class CubeTable(Table):
    """The occupied cubes of a grid, in the order of their ids. ``denoise`` makes one."""

    grid: Grid

    @property
    def ids(self) -> np.ndarray:
        """The row-major number of each cube."""
        return self.totals.keys

    @property
    def index(self) -> np.ndarray:
        return self.grid.index(self.ids)

    @property
    def centers(self) -> np.ndarray:
        return self.grid.centers(self.ids)

    @property
    def q(self) -> np.ndarray:
        return np.array(self.grid.q)

    @property
    def bounds(self) -> np.ndarray:
        return self.grid.bounds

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
        """The table of both sets of samples."""
        if not isinstance(other, CubeTable):
            raise TypeError(f"A table merges with a CubeTable, not with {type(other).__name__}.")
        if other.grid != self.grid:
            raise ValueError(
                f"The tables have different grids: {self.grid.describe()}, and "
                f"{other.grid.describe()}. Denoise both with the same q or spacing, and bounds."
            )
        schema = _common_schema(self.schema, other.schema)
        totals = Totals.merge([self.totals, other.totals]).check_size(settings.max_cubes())
        return CubeTable(totals, schema, self.grid)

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

    def raster(self) -> Raster:
        """``mean``, ``count``, ``variance`` and each statistic of the target on the whole grid."""
        held = [statistic.name for statistic in self.totals.extras if not statistic.of_inputs]
        check_grid_fits(self.grid, 1 + (2 + len(held)) * self.schema.n_outputs)
        variables = {}
        for name in ("mean", "count", "variance", *held):
            values = self.count if name == "count" else self[name].reshape(len(self), -1)
            full = spread_over(self.grid, self.ids, values, 0 if name == "count" else np.nan)
            variables[name] = full.reshape(*self.grid.q, *full.shape[1:])
        return Raster(self.grid, self.schema, variables)

    def to_xarray(self) -> "xarray.Dataset":
        """The raster as a Dataset, in the order of the inputs."""
        return self.raster().to_xarray()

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
        record = super().to_record()
        return store.Record({**record.fields, "grid": asdict(self.grid)}, record.arrays)

    def __repr__(self) -> str:
        return (
            f"CubeTable({len(self):,} occupied cubes, q={list(self.grid.q)}, "
            f"{self.n_samples:,} samples)"
        )


def table_from_record(record: store.Record) -> CubeTable | PointTable:
    statistics = [find(name) for name in record.fields.get("statistics", ())]
    totals = Totals.from_arrays(record.arrays, statistics)
    schema = Schema(**_tuples(record.fields["schema"]))
    if "grid" in record.fields:
        return CubeTable(totals, schema, Grid(**_tuples(record.fields["grid"])))
    return PointTable(totals, schema)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view for users: tables and models share their arrays, so a change would reach them all."""
    view = array.view()
    view.flags.writeable = False
    return view


def like_y(values: np.ndarray, schema: Schema) -> np.ndarray:
    """n × D values without their output axis, if y had none."""
    return values[:, 0] if schema.flat_output else values


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def _common_schema(ours: Schema, theirs: Schema) -> Schema:
    def folded(names: tuple[str, ...]) -> list[str]:
        return [name.casefold() for name in names]

    names = [(ours.input_names, theirs.input_names), (ours.output_names, theirs.output_names)]
    if (ours.n_outputs, ours.time_inputs) != (theirs.n_outputs, theirs.time_inputs) or any(
        a and b and folded(a) != folded(b) for a, b in names
    ):
        raise ValueError(
            f"The tables have different columns: inputs {ours.input_labels} with outputs "
            f"{ours.output_labels}, and {theirs.input_labels} with {theirs.output_labels}. "
            "Denoise both with the same inputs and target."
        )
    return ours if ours.input_names or not theirs.input_names else theirs
