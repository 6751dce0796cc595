"""The rows that a surface is fitted to: a cube's centroid, weight and values, in Morton order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.surface import tuning
from dask_uat.surface.splines.lattices import KEY_BITS, Lattices


@dataclass(frozen=True, eq=False)
class Rows:
    keys: np.ndarray
    #: n × d positions.
    points: np.ndarray
    weight: np.ndarray
    #: n × D.
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    @classmethod
    def ordered(
        cls, lattices: Lattices, points: np.ndarray, weight: np.ndarray, values: np.ndarray
    ) -> "Rows":
        return cls(lattices.keys(points), points, weight, values).in_order()

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)).in_order()

    def on(self, lattices: Lattices) -> "Rows":
        """In the order of another lattices."""
        return Rows.ordered(lattices, self.points, self.weight, self.values)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        if isinstance(rows, slice):
            return Rows(*(array[rows] for array in vars(self).values()))
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Rows(*(array.take(rows, axis=0) for array in vars(self).values()))

    def with_values(self, values: np.ndarray) -> "Rows":
        return replace(self, values=np.ascontiguousarray(values))

    def edges(self, bits: int) -> np.ndarray:
        """Where each cube of that many bits starts, and where the last one stops."""
        cubes = self.keys >> (KEY_BITS - bits)
        is_edge = np.ones(len(self) + 1, bool)
        np.not_equal(cubes[1:], cubes[:-1], out=is_edge[1:-1])
        return np.flatnonzero(is_edge)

    def shared_bits(self) -> np.ndarray:
        """For each row but the first, the leading bits of its key that the row before has too."""
        differences = self.keys[1:] ^ self.keys[:-1]
        # Without its second bit, a difference cannot round up to the next power of two.
        return KEY_BITS - np.frexp(differences & ~(differences >> 1))[1].astype(np.int64)

    def pooled(self, edges: np.ndarray) -> "Rows":
        """One row for each run between ``edges``."""
        if len(edges) > len(self):
            return self
        weight, points = pool(edges, self.weight, self.points)
        values = pool(edges, self.weight, self.values)[1]
        return Rows(self.keys.take(edges[:-1]), points, weight, values)

    def neighbours(self, scales: np.ndarray) -> np.ndarray:
        """A near row for each, by distances in ``scales``. A lone row has itself."""
        nearest, distances = np.arange(len(self)), np.full(len(self), np.inf)
        _find_neighbours(self.points, tuple(1 / scales), tuning.SCALE_RATIO, nearest, distances)
        return nearest

    def in_order(self) -> "Rows":
        if np.all(self.keys[1:] >= self.keys[:-1]):
            return self
        return self.take(np.argsort(self.keys))


def pool(edges: np.ndarray, weight: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The weight of each run of rows, and its weighted mean of each column."""
    totals, means = np.empty(len(edges) - 1), np.empty((len(edges) - 1, columns.shape[1]))
    _pool(edges, weight, columns, totals, means)
    return totals, means


def window_sums(values: np.ndarray, reach: int) -> np.ndarray:
    """The sum of each value and those within ``reach`` places of it."""
    return over_windows(values, [reach])[0]


def over_windows(values: np.ndarray, reaches: list[int]) -> np.ndarray:
    most, n = max(reaches), len(values)
    running = np.cumsum(np.concatenate([np.zeros(most + 1), values, np.zeros(most)]))
    return np.array([running[most + r + 1 :][:n] - running[most - r :][:n] for r in reaches])


@kernel
def _pool(
    edges: np.ndarray,
    weight: np.ndarray,
    columns: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
) -> None:
    for run in range(len(totals)):
        start, stop = np.uint64(edges[run]), np.uint64(edges[run + 1])
        for column in range(columns.shape[1]):
            # Sums around the first value lose no digits, and keep a centroid inside its cube.
            first, total, moment = columns[start, column], 0.0, 0.0
            for row in range(start, stop):
                total += weight[row]
                moment += weight[row] * (columns[row, column] - first)
            totals[run], means[run, column] = total, first + moment / total


@kernel
def _find_neighbours(
    points: np.ndarray,
    factors: tuple[float, ...],
    reach: int,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """A nearest neighbour is nearly always within a few places in Morton order."""
    for step in range(1, reach + 1):
        for row in range(len(points) - step):
            other, distance = np.uint64(row + step), 0.0
            for axis in range(len(factors)):
                gap = (points[row, axis] - points[other, axis]) * factors[axis]
                distance += gap * gap
            is_nearer = distance < distances[row]
            nearest[row] = row + step if is_nearer else nearest[row]
            distances[row] = distance if is_nearer else distances[row]
            is_nearer = distance < distances[other]
            nearest[other] = row if is_nearer else nearest[other]
            distances[other] = distance if is_nearer else distances[other]
