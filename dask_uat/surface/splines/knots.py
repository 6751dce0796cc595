"""Values on some of a level's knots, and the spline that they define."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.runtime.jit import inlined, kernel
from dask_uat.surface.splines import cubic
from dask_uat.surface.splines.lattices import Box, Lattices

#: In knots: how far a spline reaches from its knot, when it may also be shifted by half of one.
REACH = 3


@dataclass(frozen=True, eq=False)
class Knots:
    """Knots that are not listed are zero."""

    lattices: Lattices
    level: int
    #: Sorted.
    ids: np.ndarray
    #: n × C.
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Knots, (self.lattices, self.level, self.ids, self.values)

    @classmethod
    def unrolled(
        cls, lattices: Lattices, level: int, ids: np.ndarray, values: np.ndarray
    ) -> "Knots":
        """From sorted knots within the first period, repeated to the end of each periodic axis."""
        shape, intervals = lattices.shape(level), lattices.intervals(level)
        for axis in np.flatnonzero(lattices.periodic):
            stride = math.prod(shape[axis + 1 :])
            turns = np.arange(0, shape[axis], intervals[axis])
            rows, turn = np.nonzero((ids // stride % shape[axis])[:, None] + turns < shape[axis])
            ids = ids[rows] + turns[turn] * stride
            order = np.argsort(ids)
            ids, values = ids[order], values[rows[order]]
        return cls(lattices, level, ids, values)

    @classmethod
    def union(cls, parts: Sequence["Knots"]) -> "Knots":
        """Parts agree on the knots that they share."""
        filled = [part for part in parts if len(part)]
        if len(filled) <= 1:
            return (filled or parts)[0]
        ids = np.concatenate([part.ids for part in filled])
        order = np.argsort(ids, kind="stable")
        order = order[np.diff(ids.take(order), prepend=-1) > 0]
        values = np.concatenate([part.values for part in filled]).take(order, axis=0)
        return cls(parts[0].lattices, parts[0].level, ids.take(order), values)

    def plus(self, other: "Knots") -> "Knots":
        if not len(self) or not len(other):
            return self if len(self) else other
        ids = np.concatenate([self.ids, other.ids])
        order = np.argsort(ids, kind="stable")
        firsts = np.flatnonzero(np.diff(ids.take(order), prepend=-1))
        values = np.add.reduceat(np.vstack([self.values, other.values]).take(order, axis=0), firsts)
        return Knots(self.lattices, self.level, ids.take(order.take(firsts)), values)

    def where(self, is_kept: np.ndarray) -> "Knots":
        if len(rows := np.flatnonzero(is_kept)) == len(self):
            return Knots(self.lattices, self.level, self.ids, self.values)
        return Knots(self.lattices, self.level, self.ids.take(rows), self.values.take(rows, axis=0))

    def without_zeros(self) -> "Knots":
        return self.where(np.count_nonzero(self.values, axis=1) > 0)

    def lie_in(self, *boxes: Box) -> np.ndarray:
        """Which knots are in any box. Those beyond an end of the domain count as at that end."""
        lattices, shape = self.lattices, self.lattices.shape(self.level)
        found, spacing = np.ones((len(boxes), len(self)), bool), lattices.spacing(self.level)
        for axis, size in enumerate(shape):
            numbers = self.ids // math.prod(shape[axis + 1 :])
            numbers -= numbers // size * size
            places = lattices.inside_along(axis, (numbers - 1) * spacing[axis])
            for own, box in zip(found, boxes, strict=True):
                own &= lattices.holds_along(box, axis, places)
        return np.logical_or.reduce(found)

    def bear_on(self, *boxes: Box) -> np.ndarray:
        return self.lie_in(*(box.grown(REACH * self.lattices.spacing(self.level)) for box in boxes))

    def over(self, box: Box) -> "Knots":
        """Those that bear on any point of a box."""
        return self.where(self.bear_on(box))

    def yielding(self, others: Sequence[tuple[Box, "Knots"]]) -> "Knots":
        """With each other's knots in place of those that bear on its box."""
        if not others:
            return self
        is_taken = self.bear_on(*(box for box, _ in others))
        return Knots.union([self.where(~is_taken), *(knots for _, knots in others)])

    def add_to(
        self, sums: np.ndarray, points: np.ndarray, *, offset: float = 0.0, slope_axis: int = -1
    ) -> None:
        """Add the spline, or its slope along an axis, at points shifted by ``offset`` knots."""
        if len(self):
            origin = np.full(self.lattices.n_axes, -offset)
            lattice = (self.lattices.spacing(self.level), origin, self.lattices.shape(self.level))
            add_spline(sums, points, *lattice, self.values, slope_axis, self._index)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The ids, where each bucket of them starts, and the bits of an id within its bucket."""
        bits = int((self.ids[-1] - self.ids[0]) // len(self)).bit_length()
        counts = np.bincount(((self.ids - self.ids[0]) >> bits) + 1)
        return self.ids, np.cumsum(counts, dtype=np.int32), bits


def rounded(values: np.ndarray, steps: np.ndarray, point: float = 0.5) -> np.ndarray:
    """To multiples of the powers of two nearest the steps, upward from ``point`` of the way."""
    steps = np.ldexp(0.5, np.frexp(steps * math.sqrt(2))[1])
    return np.copysign(steps * np.floor(np.abs(values) / steps + (1 - point)), values)


_ALL_KNOTS = (np.empty(0, np.int64), np.empty(0, np.int32), 0)


def add_spline(
    sums: np.ndarray,
    points: np.ndarray,
    spacing: np.ndarray,
    origin: np.ndarray,
    shape: Sequence[int],
    values: np.ndarray,
    slope_axis: int,
    index: tuple[np.ndarray, np.ndarray, int] = _ALL_KNOTS,
) -> None:
    """Add a spline whose first interval starts at ``origin`` spacings. It must cover the points."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    lines = np.zeros(1, np.int64)
    for stride in strides[:-1]:
        lines = (lines[:, None] + stride * np.arange(4)).reshape(-1)
    width = values.shape[1]
    work = np.empty(len(lines)), np.empty(4 * len(lines) * width), np.empty((width, 4))
    lattice = (1 / spacing, origin, strides, lines)
    _add_spline(sums, points, *lattice, values.reshape(-1), slope_axis, *index, *work)


@inlined
def _first_from(ids: np.ndarray, buckets: np.ndarray, bucket_bits: int, wanted: int) -> int:
    """The place of the first id that is not below the one wanted."""
    bucket = np.uint64(min(max(wanted - ids[0], 0) >> bucket_bits, len(buckets) - 2))
    low, high = np.int64(buckets[bucket]), np.int64(buckets[bucket + np.uint64(1)])
    while low < high:
        middle = (low + high) >> 1
        is_below = ids[np.uint64(middle)] < wanted
        low, high = (middle + 1 if is_below else low), (high if is_below else middle)
    return int(low)


@kernel
def _add_spline(
    sums: np.ndarray,
    points: np.ndarray,
    factors: np.ndarray,
    origin: np.ndarray,
    strides: tuple[int, ...],
    lines: np.ndarray,
    values: np.ndarray,
    slope_axis: int,
    ids: np.ndarray,
    buckets: np.ndarray,
    bucket_bits: int,
    products: np.ndarray,
    window: np.ndarray,
    line_sums: np.ndarray,
) -> None:
    """The values over a cell are gathered into ``window``, and then summed over its lines.

    The next point may find either still there: in the same cell, or in the same row of a grid.
    """
    last, width = len(strides) - 1, sums.shape[1]
    n_lines, gathered, is_empty, lead = 1 << 2 * last, -1, True, 0
    for row in range(len(points)):
        has_moved = row == 0
        for axis in range(last):
            has_moved |= points[row, axis] != points[np.uint64(max(row - 1, 0)), axis]
        if has_moved:
            products[0], lead = 1.0, 0
            for axis in range(last):
                place = points[row, axis] * factors[axis] - origin[axis]
                t = place - int(place)
                lead += int(place) * strides[axis]
                four = cubic.slopes(t) if axis == slope_axis else cubic.weights(t)
                cubic.spread(products, 1 << 2 * axis, four)
        place = points[row, last] * factors[last] - origin[last]
        cell = lead + int(place)
        if cell != gathered:
            gathered, is_empty, has_moved = cell, True, True
            for line in range(n_lines):
                first = at = cell + lines[line]
                if len(ids):
                    at = _first_from(ids, buckets, bucket_bits, first)
                for knot in range(4):
                    found = len(ids) == 0 or (at < len(ids) and ids[np.uint64(at)] == first + knot)
                    for column in range(width):
                        to = np.uint64(4 * (column * n_lines + line) + knot)
                        window[to] = values[np.uint64(at * width + column)] if found else 0.0
                    at += found
                    is_empty &= not found
        if is_empty:
            continue
        t = place - int(place)
        four = cubic.slopes(t) if last == slope_axis else cubic.weights(t)
        for column in range(np.uint64(width)):
            if has_moved:
                a = b = c = d = 0.0
                for line in range(n_lines):
                    to, share = np.uint64(4 * (np.int64(column) * n_lines + line)), products[line]
                    a, b = a + share * window[to], b + share * window[to + np.uint64(1)]
                    c += share * window[to + np.uint64(2)]
                    d += share * window[to + np.uint64(3)]
                line_sums[column, 0], line_sums[column, 1] = a, b
                line_sums[column, 2], line_sums[column, 3] = c, d
            else:
                a, b = line_sums[column, 0], line_sums[column, 1]
                c, d = line_sums[column, 2], line_sums[column, 3]
            total = (four[0] * a + four[1] * b) + (four[2] * c + four[3] * d)
            sums[row, column] += total if slope_axis < 0 else total * factors[slope_axis]
