"""A table as the surface's rows: in parts that are regions, here or on the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.runtime.graph import Graph
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.table.copies import without_copies
from dask_uat.surface.table.frame import Frame
from dask_uat.surface.table.rows import Rows

#: A table on this machine is cut into parts of this many rows, which threads take in turn.
_PART_ROWS = 2**16
#: Rows are made this many at a time, so that they stay in the cache.
_BLOCK_ROWS = 2**14
#: Lighter rows count as this share of a typical one, so that no ratio of weights overflows.
_LEAST_WEIGHT = 1e-30


@dataclass(frozen=True)
class Reader:
    """Makes the rows of a table, or of one shard."""

    frame: Frame
    statistic: str

    def values(self, table: CubeTable) -> np.ndarray:
        return table[self.statistic].reshape(len(table), -1)

    def weight(self, table: CubeTable) -> np.ndarray:
        if self.statistic == "mean":
            return np.maximum(table.weight, _LEAST_WEIGHT * table.weight.max())
        # An extreme does not settle as its cube fills, but a percentile does.
        return np.ones(len(table)) if self.statistic in ("min", "max") else table.count * 1.0

    def rows(self, table: CubeTable, lattices: Lattices) -> Rows:
        places = table["centroid"] if "centroid" in table.statistics else table.centers
        points, keys = np.empty(places.shape), np.empty(len(table), np.int64)
        for start in range(0, len(table), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            points[block] = lattices.inside(self._positions(table, places, block))
            keys[block] = lattices.keys(points[block])
        values = np.array(self.values(table), np.float64, order="C")
        rows = without_copies(Rows(keys, points, self.weight(table), values).in_order())
        # A row that was pooled with its copy may have moved to another cube.
        return rows if len(rows) == len(table) else rows.on(lattices)

    def _positions(self, table: CubeTable, places: np.ndarray, block: slice) -> np.ndarray:
        """Rounding, which depends on the chunks, must not move a centroid out of its cube."""
        points, ratios = self.frame.positions(places[block].T), table.grid.sides / self.frame.unit
        for axis in np.flatnonzero(ratios).tolist():
            numbers, column = table.grid.axis_index(table.ids[block], axis), points[:, axis]
            # The float before a positive one has the integer before its own as its bits.
            before_next = (((numbers + 1) * ratios[axis]).view(np.int64) - 1).view(np.float64)
            np.minimum(np.maximum(column, numbers * ratios[axis]), before_next, out=column)
        return points


@dataclass(frozen=True, eq=False)
class RowPart:
    box: Box
    #: Its rows, or a table that ``read`` makes them of: here, on a worker, or yet to be computed.
    item: Any
    read: Callable[[Any], Rows] | None = None

    def call(self, graph: Graph, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """One task makes the rows and applies a function to them, so that they never wait."""
        if self.read is None:
            return graph.call(function, graph.take(self.item), *arguments)
        return graph.call(_read_rows, self.read, graph.take(self.item), function, *arguments)


class RowSource:
    def __init__(
        self, table: CubeTable | ShardedTable, reader: Reader, detail: CubeTable | None = None
    ) -> None:
        """``detail`` is some of a local table's cubes, binned finely. It takes their place."""
        self.table, self.reader, self._detail = table, reader, detail
        self._rows: tuple[Lattices, Rows] | None = None

    @property
    def is_local(self) -> bool:
        return isinstance(self.table, CubeTable)

    @property
    def has_detail(self) -> bool:
        return self._detail is not None

    def parts(self, lattices: Lattices) -> list[RowPart]:
        if isinstance(self.table, CubeTable):
            rows = self._ordered(self.table, lattices)
            starts = range(0, len(rows), _PART_ROWS)
            parts = (rows.take(slice(start, start + _PART_ROWS)) for start in starts)
            return [RowPart(Box.around(part.points), part) for part in parts]
        pairs, read = zip(self.table.shards, self.boxes(), strict=True), self.reader.rows
        return [RowPart(box, shard.table, partial(read, lattices=lattices)) for shard, box in pairs]

    def boxes(self) -> list[Box]:
        """The box of each shard, or of the whole table."""
        lattices = self.reader.frame.lattices()
        if isinstance(self.table, CubeTable):
            return [lattices.box]
        ratios = self.table.grid.sides / self.reader.frame.unit
        boxes = []
        for shard in self.table.shards:
            lower, upper = shard.box.T * ratios
            # A last cube that overhangs the period holds samples from its start.
            lower = np.where((upper > lattices.extent) & lattices.periodic, 0.0, lower)
            boxes.append(Box(lower, np.minimum(np.where(ratios > 0, upper, 1.0), lattices.extent)))
        return boxes

    def tables(self, graph: Graph) -> Sequence[TaskRef]:
        """The shards, or the whole table."""
        if isinstance(self.table, CubeTable):
            return [graph.take(self.table)]
        return [graph.take(shard.table) for shard in self.table.shards]

    def _own(self, table: CubeTable) -> list[CubeTable]:
        if self._detail is None:
            return [table]
        parents = self._detail.grid.coarse_ids(self._detail.ids, table.grid)
        others = table.totals.take(np.flatnonzero(~np.isin(table.ids, parents)))
        return [replace(table, totals=others), self._detail]

    def _ordered(self, table: CubeTable, lattices: Lattices) -> Rows:
        if self._rows is None:
            self._rows = (
                lattices,
                Rows.joined([self.reader.rows(t, lattices) for t in self._own(table)]),
            )
        elif self._rows[0] != lattices:
            self._rows = lattices, self._rows[1].on(lattices)
        return self._rows[1]


def _read_rows(
    read: Callable[[Any], Rows], table: Any, function: Callable[..., Any], *arguments: Any
) -> Any:
    return function(read(table), *arguments)
