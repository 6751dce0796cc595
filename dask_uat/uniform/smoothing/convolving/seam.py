"""Smoothing round an axis that closes on itself, by continuing it past both ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.geometry.grid import MAX_CELLS, Grid
from dask_uat.cubes.tables.table import CubeTable


def closed_axes(table: CubeTable) -> list[bool]:
    """For each axis, whether the grid spans exactly its period."""
    grid, schema = table.grid, table.schema
    is_closed = [
        math.isclose(hi - lo, schema.period(axis) or math.inf, rel_tol=1e-9)
        for axis, (lo, hi) in enumerate(grid.bounds.tolist())
    ]
    # Continuing an axis up to doubles it. No kernel joins cubes so many that ids would overflow.
    return is_closed if grid.n_cells << sum(is_closed) <= MAX_CELLS else [False] * grid.n_axes


@dataclass(frozen=True, eq=False)
class Unrolled:
    """A table's cubes on a grid with margins, which repeat the cubes across each seam."""

    inner: Grid
    margins: Sequence[int]
    grid: Grid
    #: Sorted, and the table's row for each.
    ids: np.ndarray
    rows: np.ndarray | slice

    @classmethod
    def of(cls, table: CubeTable, margins: Sequence[int]) -> "Unrolled":
        inner = table.grid
        if not any(margins):
            return cls(inner, margins, inner, table.ids, slice(None))
        counts = tuple(q + 2 * margin for q, margin in zip(inner.q, margins, strict=True))
        grid = Grid((0.0,) * inner.n_axes, tuple(map(float, counts)), counts)
        ids, rows = _moved(table.ids, inner, grid, margins), np.arange(len(table))
        for axis in np.flatnonzero(margins).tolist():
            q, margin = inner.q[axis], margins[axis]
            numbers, turn = grid.axis_index(ids, axis) - margin, q * grid.stride(axis)
            first, last = numbers < margin, numbers >= q - margin
            ids = np.concatenate([ids, ids[first] + turn, ids[last] - turn])
            rows = np.concatenate([rows, rows[first], rows[last]])
        order = np.argsort(ids, kind="stable")
        return cls(inner, margins, grid, ids[order], rows[order])

    def outward(self, ids: np.ndarray) -> np.ndarray:
        """The ids here of cubes of the table's grid."""
        return _moved(ids, self.inner, self.grid, self.margins) if any(self.margins) else ids

    def inward(self, ids: np.ndarray) -> np.ndarray:
        """The ids in the table's grid of those cubes that are not in a margin."""
        if not any(self.margins):
            return ids
        for axis in np.flatnonzero(self.margins).tolist():
            numbers = self.grid.axis_index(ids, axis) - self.margins[axis]
            ids = ids[(numbers >= 0) & (numbers < self.inner.q[axis])]
        return _moved(ids, self.grid, self.inner, [-margin for margin in self.margins])


def _moved(ids: np.ndarray, old: Grid, new: Grid, steps: Sequence[int]) -> np.ndarray:
    moved = np.zeros_like(ids)
    for axis, step in enumerate(steps):
        moved += (old.axis_index(ids, axis) + step) * new.stride(axis)
    return moved
