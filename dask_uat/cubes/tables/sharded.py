"""A table too large for one machine: its shards stay on the workers, or in their store."""

import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from dask_uat import store
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.totals import Totals, check_occupied
from dask_uat.cubes.geometry.grid import MAX_CELLS, Grid
from dask_uat.cubes.geometry.periods import N_ARCS
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.passes.graphs import Call, each
from dask_uat.cubes.passes.holding import Holding
from dask_uat.cubes.passes.reducing import Reduction
from dask_uat.cubes.statistics import Statistic, find
from dask_uat.cubes.tables.joining import common_frame, moved_to
from dask_uat.cubes.tables.shards import (
    Shard,
    as_shards,
    bounded,
    counted_alone,
    most_shard_cubes,
    outline,
    shards_of,
    slot_bytes,
)
from dask_uat.cubes.tables.spreading import lazy_raster, refuse_regridding, variable_names
from dask_uat.cubes.tables.summary import summary_of
from dask_uat.cubes.tables.table import (
    CubeTable,
    PointTable,
    frame_fields,
    frame_from,
    merged,
    table_from_record,
)
from dask_uat.cubes.tables.table_base import OnGrid
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Schema

if TYPE_CHECKING:
    import xarray

_MOST_SHARDS = 4096
#: A region is planned this much smaller than a shard may be, since its size is only estimated.
_HEADROOM = 1.15


@dataclass(frozen=True, eq=False, repr=False)
class ShardedTable(OnGrid):
    schema: Schema
    grid: Grid
    tally: Tally
    is_weighted: bool
    statistics: tuple[str, ...]
    #: Regions that share no cube, in Morton order.
    shards: tuple[Shard, ...]

    def __len__(self) -> int:
        return sum(shard.n_cubes for shard in self.shards)

    @property
    def fits(self) -> bool:
        return len(self) <= settings.max_cubes()

    def under(self, box: np.ndarray) -> list[Shard]:
        """The shards that may have cubes in a d × 2 box of cube numbers."""
        return [shard for shard in self.shards if shard.meets(box)]

    def occupied(self, axis: int) -> np.ndarray:
        spans = [shard.box[axis].tolist() for shard in self.shards]
        step = 1 + self.grid.q[axis] // N_ARCS
        return np.unique([n for lo, hi in spans for n in (*range(lo, hi, step), hi - 1)])

    def collect(self) -> CubeTable:
        """The whole table in this process, if it ``fits``."""
        check_occupied(len(self), settings.max_cubes())
        tables = compute(*self._tables(), optimize_graph=False, label="shards")
        totals = Totals.join([table.totals for table in tables])
        return CubeTable(replace(totals, tally=self.tally), self.schema, self.grid)

    def keeping(self, statistics: Iterable[str]) -> "ShardedTable":
        wanted = {statistics} if isinstance(statistics, str) else set(statistics)
        names = tuple(name for name in self.statistics if name in wanted)
        tables = each(partial(CubeTable.keeping, statistics=names), "keep", self._tables())
        return self.with_tables(tables, names)

    def with_tables(self, tables: Sequence[Delayed], statistics: Sequence[str]) -> "ShardedTable":
        """The same cubes, with other statistics."""
        pairs = zip(self.shards, tables, strict=True)
        shards = tuple(replace(shard, table=table) for shard, table in pairs)
        return replace(self, statistics=tuple(statistics), shards=shards)

    def merge(self, other: "CubeTable | ShardedTable") -> "CubeTable | ShardedTable":
        return merge_tables([self, other])

    def raster(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> Raster:
        refuse_regridding(spacing=spacing, bounds=bounds, max_distance=max_distance)
        names = variable_names([find(name) for name in self.statistics])
        return lazy_raster(self.grid, self.schema, self.shards, names)

    def to_xarray(self) -> "xarray.Dataset":
        return self.raster().to_xarray()

    def summary(self) -> dict[str, Any]:
        return summary_of(
            self.schema, self.bounds, self.grid, self.tally, len(self), self.statistics
        )

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write a store. Each shard is written by the worker that has it."""
        fields = frame_fields(self.schema, self.grid, self.statistics)
        arrays = {
            "tally": self.tally.to_array(),
            "shard_sizes": np.array([(shard.n_cubes, shard.n_samples) for shard in self.shards]),
            "shard_boxes": np.array([shard.box for shard in self.shards]),
        }
        records = each(_shard_record, "record", self._tables())
        parts = {f"shard-{number}": record for number, record in enumerate(records)}
        record = store.Record(
            fields | {"weighted": self.is_weighted}, arrays, self.summary(), parts
        )
        store.write(path, "table", record, overwrite=overwrite, storage_options=storage_options)

    def _tables(self) -> list[Delayed]:
        return [shard.table for shard in self.shards]

    def __repr__(self) -> str:
        return (
            f"ShardedTable({len(self):,} occupied cubes in {len(self.shards):,} shards, "
            f"q={list(self.grid.q)}, {self.n_samples:,} samples)"
        )


def in_shards(table: CubeTable | ShardedTable) -> ShardedTable:
    if isinstance(table, ShardedTable):
        return table
    facts = table.schema, table.grid, table.tally, table.is_weighted, table.statistics
    return ShardedTable(*facts, shards_of(table))


def reduction_to_shards(
    grid: Grid, bytes_per_cube: int, most_cubes: int, n_rows: int | None = None
) -> Reduction:
    region_cubes = max(1, int(most_shard_cubes(bytes_per_cube) / _HEADROOM))
    return Reduction(grid, region_cubes, _MOST_SHARDS, most_cubes, MAX_CELLS, n_rows)


def hold_shards(
    reduction: Reduction, calls: Sequence[Call], schema: Schema, bytes_per_cube: int
) -> tuple[tuple[Shard, ...], Tally, Markers | None]:
    """Reduce the calls' totals to shards, and leave them where they are.

    The shards depend on the table and the settings alone, not on the runs or the cluster.
    """
    regions, share_left = reduction.start(calls)
    tables = each(partial(_as_table, schema, reduction.grid), "table", regions)
    holding = Holding.start(tables, each(_report, "outline", regions, tables))
    del regions, tables
    tables, reports = holding.wait(**reduction.progress(share_left))
    outlines, tallies, markers = zip(*reports, strict=True)
    if share_left and reduction.is_split:
        # These regions came from the first runs. Shards never overlap, so now all are looked at.
        again = [(operator.attrgetter("totals"), table) for table in tables]
        shards, _, _ = hold_shards(replace(reduction, n_rows=None), again, schema, bytes_per_cube)
    else:
        shards = bounded(as_shards(tables, outlines), most_shard_cubes(bytes_per_cube))
    return shards, sum(tallies, Tally()), Markers.merge(markers)


def merge_tables(tables: Sequence[CubeTable | ShardedTable]) -> CubeTable | ShardedTable:
    """The table of all their samples: in this process if it fits, and else in shards."""
    if len(tables) == 1:
        return tables[0]
    n_cubes, ordinary = sum(map(len, tables)), [t for t in tables if isinstance(t, CubeTable)]
    if len(ordinary) == len(tables) and n_cubes <= settings.max_cubes():
        return merged(ordinary)
    schema, grid = common_frame(tables)
    names, weighted = tables[0].statistics, any(table.is_weighted for table in tables)
    size = slot_bytes(schema, weighted, [find(name) for name in names])
    move = partial(moved_to, grid)
    calls = [(move, shard.table) for table in tables for shard in in_shards(table).shards]
    reduction = reduction_to_shards(grid, size, min(n_cubes, grid.n_cells))
    shards, _, _ = hold_shards(reduction, calls, schema, size)
    tally = sum((table.tally for table in tables), Tally())
    result = ShardedTable(schema, grid, tally, weighted, names, shards)
    return result.collect() if result.fits else result


def any_table_from_record(record: store.Record) -> CubeTable | PointTable | ShardedTable:
    """The table. If it is in shards, none is read yet."""
    if "shard_sizes" not in record.arrays:
        return table_from_record(record)
    schema, grid, statistics = frame_from(record.fields)
    assert grid is not None
    sizes, boxes = record.arrays["shard_sizes"].tolist(), record.arrays["shard_boxes"]
    read = partial(_read_shard, schema, grid, statistics)
    # A graph for each, so that a task's graph names only the shards that it needs.
    tables = [each(read, "read", [record.parts[f"shard-{n}"]])[0] for n in range(len(sizes))]
    shards = as_shards(tables, [(*size, box) for size, box in zip(sizes, boxes, strict=True)])
    tally, names = Tally.from_array(record.arrays["tally"]), tuple(s.name for s in statistics)
    return ShardedTable(schema, grid, tally, record.fields["weighted"], names, shards)


def _as_table(schema: Schema, grid: Grid, partition: list[Totals]) -> CubeTable:
    return counted_alone(CubeTable(partition[0].check_finite(), schema, grid))


def _report(partition: list[Totals], table: CubeTable) -> tuple[Any, Tally, Markers | None]:
    return outline(table), partition[0].tally, partition[0].markers


def _shard_record(table: CubeTable) -> store.Record:
    return store.Record({}, table.totals.to_arrays())


def _read_shard(schema: Schema, grid: Grid, statistics: list[Statistic], part: Any) -> CubeTable:
    return CubeTable(Totals.from_arrays(part.load().arrays, statistics), schema, grid)
