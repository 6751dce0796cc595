"""The keys of a model, cubes or points, and the search for the one nearest to a query."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat.cubes.binning.row_status import MISSING, USABLE, locate, mark_missing
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.seams import Periods, nearest_turn, with_copies
from dask_uat.models.tree import Tree
from dask_uat.runtime.jit import kernel

Columns = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Keys(ABC):
    """Searches take one array for each input, and build their index when first needed.

    They look across the seam of a periodic axis.
    """

    periods: Periods = field(default=(), kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        # An index is quicker to rebuild than to send.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def centers(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Where the keys are, in the user's units."""

    @property
    @abstractmethod
    def sides(self) -> np.ndarray:
        """The sides of a key's box, in the user's units."""

    @property
    @abstractmethod
    def defining_array(self) -> np.ndarray:
        """The cube ids or the points."""

    @property
    @abstractmethod
    def bounds(self) -> np.ndarray: ...

    def in_unit_cube(self, rows: np.ndarray) -> np.ndarray:
        lower, upper = self.bounds.T
        return (self.centers(rows) - lower) / np.where(upper > lower, upper - lower, 1.0)

    def offsets(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From some keys' centres to points, by the shorter way round."""
        return nearest_turn(points - self.centers(rows), self.periods)

    @abstractmethod
    def nearest(self, inputs: Columns) -> np.ndarray:
        """The row of each query's key; −1 where an input is missing."""

    @abstractmethod
    def within(self, inputs: Columns, max_distance: np.ndarray) -> np.ndarray:
        """Whether a key's box meets the ellipsoid with these radii around each query."""


@dataclass(frozen=True, eq=False)
class CubeKeys(Keys):
    grid: Grid
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def centers(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.grid.centers(self.ids[rows])

    @property
    def sides(self) -> np.ndarray:
        return self.grid.sides

    @property
    def defining_array(self) -> np.ndarray:
        return self.ids

    @property
    def bounds(self) -> np.ndarray:
        return self.grid.bounds

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """The rows of cubes by id; −1 for a cube that is not a key."""
        if len(self) == self.grid.n_cells:
            return ids
        if self._row_table is not None:
            return self._row_table.take(ids).astype(np.int64)
        rows = np.searchsorted(self.ids, ids)
        rows[self.ids.take(rows, mode="clip") != ids] = -1
        return rows

    def nearest(self, inputs: Columns) -> np.ndarray:
        rows, gaps, points = self._look_up(inputs)
        if len(gaps):
            rows[gaps] = self._rim.nearest(self.grid.in_cubes(points))
        return rows

    def within(self, inputs: Columns, max_distance: np.ndarray) -> np.ndarray:
        rows, gaps, points = self._look_up(inputs)
        found = rows >= 0
        if len(gaps):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                # An axis with no spread has no cubes to measure in, so it shortens the radius.
                aside = np.where(self.sides > 0, 0.0, points - self.grid.lower)
                radii = np.sqrt(1 - np.nansum((aside / max_distance) ** 2, axis=1))
                scales = self.sides / max_distance
            found[gaps] = self._rim.any_within(self.grid.in_cubes(points), 0.5, scales, radii)
        return found

    def rivals(self, centers: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """For cubes that are no keys, and their nearest keys: all that a query in each may take."""
        from scipy.spatial import KDTree

        steps = self.offsets(centers, rows) / np.where(self.sides > 0, self.sides, 1.0)
        radii = np.abs(steps).max(axis=1) + 1.001
        index, owners = self._in_cubes(np.arange(len(self)))
        cubes = np.rint(self.grid.in_cubes(centers))
        return [owners[near] for near in KDTree(index).query_ball_point(cubes, radii, p=np.inf)]

    def _look_up(self, inputs: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows by the edge rule; and which complete queries lie in no key, and where."""
        status = np.zeros(len(inputs[0]), np.uint8)
        rows = self.rows_of(locate(self.grid, inputs, status))
        if np.count_nonzero(status):
            rows[status != USABLE] = -1
        gaps = np.flatnonzero(rows < 0)
        gaps = gaps[status[gaps] != MISSING]
        return rows, gaps, np.column_stack([column[gaps] for column in inputs]).astype(float)

    @cached_property
    def _row_table(self) -> np.ndarray | None:
        if self.grid.n_cells > min(16 * len(self) + 2**22, 2**31 - 1):
            return None
        table = np.full(self.grid.n_cells, -1, np.int32)
        table[self.ids] = np.arange(len(self), dtype=np.int32)
        return table

    @cached_property
    def _rim(self) -> Tree:
        """The keys beside a gap or a bound: one with keys all round is nearest only within it."""
        inner = np.ones(len(self), bool)
        for axis, q in enumerate(self.grid.q):
            inner = _erode(self.ids, inner, self.grid.stride(axis), q)
        rows = np.flatnonzero(~inner)
        return Tree(*self._in_cubes(rows))

    def _in_cubes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cube numbers of some keys and of their copies across the seams, and their rows."""
        pairs = zip(self.periods, self.sides.tolist(), strict=False)
        turns = tuple(
            round(period / side, 6) if period and side else None for period, side in pairs
        )
        return with_copies(
            self.grid.index(self.ids[rows]), rows, turns, (np.array(self.grid.q) - 1) / 2
        )


@dataclass(frozen=True, eq=False)
class PointKeys(Keys):
    points: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def centers(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.points[rows]

    @property
    def sides(self) -> np.ndarray:
        return np.zeros(self.points.shape[1])

    @property
    def defining_array(self) -> np.ndarray:
        return self.points

    @property
    def bounds(self) -> np.ndarray:
        return np.column_stack([self.points.min(axis=0), self.points.max(axis=0)])

    def nearest(self, inputs: Columns) -> np.ndarray:
        complete, points = _complete(inputs)
        rows = np.full(len(complete), -1)
        rows[complete] = self._tree.nearest(self._turned(points))
        return rows

    def within(self, inputs: Columns, max_distance: np.ndarray) -> np.ndarray:
        found, points = _complete(inputs)
        with np.errstate(divide="ignore"):
            scales = 1 / max_distance
        found[found.copy()] = self._tree.any_within(
            self._turned(points), 0.0, scales, np.ones(len(points))
        )
        return found

    def _turned(self, points: np.ndarray) -> np.ndarray:
        return nearest_turn(points, self.periods, self._middle) if self.periods else points

    @cached_property
    def _middle(self) -> np.ndarray:
        return self.bounds.mean(axis=1)

    @cached_property
    def _tree(self) -> Tree:
        return Tree(*with_copies(self.points, np.arange(len(self)), self.periods, self._middle))


def _complete(inputs: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Which queries have all their inputs, and those as points."""
    status = np.zeros(len(inputs[0]), np.uint8)
    for column in inputs:
        mark_missing(column, status)
    return status == USABLE, np.column_stack(inputs)[status == USABLE]


@kernel
def _erode(ids: np.ndarray, inner: np.ndarray, stride: int, q: int) -> np.ndarray:
    """Which inner cubes have an inner cube on both sides along one axis."""
    eroded = np.zeros(len(ids), np.bool_)
    below = above = 0
    for row in range(len(ids)):
        cube = ids[row]
        if not inner[row] or not 0 < cube // stride % q < q - 1:
            continue
        while ids[below] < cube - stride:
            below += 1
        while ids[above] < cube + stride and above < len(ids) - 1:
            above += 1
        has_both = ids[below] == cube - stride and ids[above] == cube + stride
        eroded[row] = has_both and inner[below] and inner[above]
    return eroded
