"""Integrals along straight segments, for the points near them.

A density runs along the lines, and is linear between knots. With r the distance to a place on a
line, d the signed distance to its segment, and a fade ψ = (1 − r²/R²)³ that ends at the radius R:

- its *double layer* ∫ density · ψ d / (2π r²) jumps by the density across the line;
- its *single layer* ∫ density · G(r), where G′ = ψ / (2π r), has a slope that jumps by it;
- its *closeness* ∫ density · ψ R / r² grows without bound toward the line.

All three are smooth elsewhere, and do not depend on how a line is cut into segments.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.cubes.geometry.morton import MortonOrder
from dask_uat.runtime.jit import inlined, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAF, _ORDER_BITS = 4, 16
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
#: A point is taken to be at least this far from a segment's line.
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Segments:
    #: m × 4: X and Y of each one's start, and of its end.
    ends: np.ndarray
    #: The knot before each, and m × 2: how far its two ends are on the way to the next knot.
    knots: np.ndarray
    shares: np.ndarray
    radii: np.ndarray
    n_knots: int
    #: k × 2: the moves that give a point's copies round a period.
    shifts: np.ndarray

    def with_radii(self, radii: np.ndarray | float) -> "Segments":
        return replace(self, radii=np.broadcast_to(radii, self.radii.shape).astype(float))

    @property
    def middles(self) -> np.ndarray:
        return (self.ends[:, :2] + self.ends[:, 2:]) / 2

    def layers(self, points: np.ndarray) -> "csr_array":
        """n × (2 × knots): the double layer of a unit at each knot, and then the single layers."""
        return self._columns(points, False)

    def closeness(self, points: np.ndarray) -> "csr_array":
        """n × knots."""
        return self._columns(points, True)

    def enclosing(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For clockwise rings round areas that do not overlap: each point's label, or else −1."""
        order, boxes = self._tree
        found, work = np.empty(len(points), np.int64), np.empty(len(order), np.int64)
        _enclosing(points, boxes, self.ends[order], labels[order], work, found)
        return found

    def _columns(self, points: np.ndarray, is_closeness: bool) -> "csr_array":
        from scipy.sparse import csr_array

        width = self.n_knots * (1 if is_closeness else 2)
        starts, slots = np.zeros(len(points) + 1, np.int64), np.full(width, -1)
        indices, values = np.empty(0, np.int32), np.empty(0)
        given = (np.ascontiguousarray(points), self.shifts, self._tree[1], *self._ordered)
        row, work = 0, np.empty(len(self.ends), np.int64)
        while row < len(points):
            more = len(values) + 4 * (len(points) + width)
            indices = np.concatenate([indices, np.empty(more, np.int32)])
            values = np.concatenate([values, np.empty(more)])
            row = _columns(*given, is_closeness, row, work, slots, starts, indices, values)
        used = slice(starts[-1])
        return csr_array((values[used], indices[used], starts), (len(points), width))

    @cached_property
    def _ordered(self) -> tuple[np.ndarray, np.ndarray]:
        """Each one's start, direction, length, two shares and radius; and its knot."""
        steps = self.ends[:, 2:] - self.ends[:, :2]
        lengths = np.hypot(*steps.T)[:, None]
        table = np.column_stack([self.ends, steps / lengths, lengths, self.shares, self.radii])
        return table[self._tree[0]], self.knots[self._tree[0]].astype(np.int64)

    @cached_property
    def _tree(self) -> tuple[np.ndarray, np.ndarray]:
        """The Morton order; and a heap of the boxes that runs of it reach, from node 1."""
        middles = self.middles - self.middles.min(axis=0)
        cells = middles * ((2**_ORDER_BITS - 1) / (middles.max() or 1))
        codes = MortonOrder([1, 0] * _ORDER_BITS, 2 * _ORDER_BITS).codes(cells.T, len(cells))
        order = np.argsort(codes, kind="stable")
        ends, radii = self.ends[order].reshape(-1, 2, 2), self.radii[order, None]
        n_leaves = 1 << ((len(order) - 1) // _LEAF).bit_length()
        # With the upper corner negated, a union of boxes is a minimum.
        own = np.full((n_leaves * _LEAF, 4), np.inf)
        own[: len(order)] = np.hstack([ends.min(axis=1) - radii, -ends.max(axis=1) - radii])
        levels = [own.reshape(-1, _LEAF, 4).min(axis=1)]
        while len(levels[0]) > 1:
            levels.insert(0, levels[0].reshape(-1, 2, 4).min(axis=1))
        return order, np.vstack([levels[0], *levels]) * [1, 1, -1, -1]


def potential(squares: np.ndarray) -> np.ndarray:
    """G, at r²/R² above 0."""
    q = np.minimum(squares, 1.0)
    return (np.log(q) + 11 / 6 - q * (3 - q * (1.5 - q / 3))) / (4 * np.pi)


@inlined
def _reaching(
    boxes: np.ndarray, n_segments: int, west: float, east: float, y: float, found: np.ndarray
) -> int:
    """The segments of the leaves whose boxes meet a level line."""
    count, node, n_leaves = 0, 1, len(boxes) // 2
    while node:
        if (
            boxes[node, 0] <= east
            and west <= boxes[node, 2]
            and boxes[node, 1] <= y <= boxes[node, 3]
        ):
            if node < n_leaves:
                node *= 2
                continue
            first = (node - n_leaves) * _LEAF
            for segment in range(first, min(first + _LEAF, n_segments)):
                found[count] = segment
                count += 1
        while node & 1:
            node >>= 1
        node += node > 0
    return count


@inlined
def _integrals(u0: float, u1: float, d: float, square: float) -> tuple[float, float, float, float]:
    """Of ψ / r² and of 4πG from u0 to u1 along a line, each alone and times u."""
    angle = math.atan2(d * (u1 - u0), d * d + u0 * u1)
    q0, q1 = (u0 * u0 + d * d) / square, (u1 * u1 + d * d) / square
    log0, log1 = math.log(q0), math.log(q1)
    near, near_moment = angle / d, (log1 - log0) / 2
    single = u1 * log1 - u0 * log0 - 2 * (u1 - u0) + 2 * d * angle
    single_moment = square * (q1 * (log1 - 1) - q0 * (log0 - 1)) / 2
    # What is left of each is a polynomial, which Gauss's rule integrates exactly.
    half = (u1 - u0) / 2
    for node in range(len(_NODES)):
        u, weight = u0 + half * (1 + _NODES[node]), half * _WEIGHTS[node]
        q = (u * u + d * d) / square
        first = weight * (q * (3 - q) - 3) / square
        second = weight * (11 / 6 - q * (3 - q * (1.5 - q / 3)))
        near, near_moment = near + first, near_moment + u * first
        single, single_moment = single + second, single_moment + u * second
    return near, near_moment, single, single_moment


@kernel
def _columns(
    points: np.ndarray,
    shifts: np.ndarray,
    boxes: np.ndarray,
    table: np.ndarray,
    knots: np.ndarray,
    is_closeness: bool,
    first_row: int,
    work: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> int:
    """Fills sparse rows while there is room for a full one, and gives the first that is left."""
    for row in range(first_row, len(points)):
        start = stop = starts[row]
        if start + len(slots) > len(values):
            return row
        for copy in range(len(shifts)):
            x, y = points[row, 0] + shifts[copy, 0], points[row, 1] + shifts[copy, 1]
            for at in range(_reaching(boxes, len(table), x, x, y, work)):
                own = work[at]
                east, north, radius = table[own, 4], table[own, 5], table[own, 9]
                # Each end is measured by itself, so that two segments agree on their vertex.
                before = (table[own, 0] - x) * east + (table[own, 1] - y) * north
                after = (table[own, 2] - x) * east + (table[own, 3] - y) * north
                end = 0 if abs(before) < abs(after) else 2
                d = (table[own, end] - x) * north - (table[own, end + 1] - y) * east
                d = d if abs(d) > _TINY else _TINY
                chord = math.sqrt(max(radius * radius - d * d, 0.0))
                u0, u1 = max(before, -chord), min(after, chord)
                if not u0 < u1:
                    continue
                near, near_moment, single, single_moment = _integrals(u0, u1, d, radius * radius)
                rate = (table[own, 8] - table[own, 7]) / table[own, 6]
                share = table[own, 7] - rate * before
                for kind in range(1 if is_closeness else 2):
                    whole, moment = (single, single_moment) if kind else (near, near_moment)
                    scale = radius if is_closeness else (0.5 if kind else d) / (2 * math.pi)
                    later = share * whole + rate * moment
                    for side in range(2):
                        column = knots[own] + side + kind * (len(slots) // 2)
                        if slots[column] < start:
                            slots[column], indices[stop], values[stop] = stop, column, 0.0
                            stop += 1
                        values[slots[column]] += scale * (later if side else whole - later)
        starts[row + 1] = stop
    return len(points)


@kernel
def _enclosing(
    points: np.ndarray,
    boxes: np.ndarray,
    ends: np.ndarray,
    labels: np.ndarray,
    work: np.ndarray,
    found: np.ndarray,
) -> None:
    """A ray to the east leaves the point's own area once more than it enters it."""
    for row in range(len(points)):
        x, y, total = points[row, 0], points[row, 1], 0
        for at in range(_reaching(boxes, len(ends), x, np.inf, y, work)):
            own = work[at]
            x0, y0, x1, y1 = ends[own, 0], ends[own, 1], ends[own, 2], ends[own, 3]
            if (y0 > y) != (y1 > y) and x < x0 + (y - y0) / (y1 - y0) * (x1 - x0):
                total += (labels[own] + 1) * (1 if y0 > y else -1)
        found[row] = total - 1
