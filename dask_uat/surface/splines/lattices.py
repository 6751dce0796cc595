"""The lattices of knots, from one interval over the whole domain down to the table's cubes.

Everything in the surface is in *positions*: distances from the lower bounds, in the finest knot
spacing. So a level's spacing along each axis is a power of two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dask_uat.cubes.geometry.morton import MortonOrder

#: Keys and knot ids are int64.
KEY_BITS = 62
#: With more inputs than this, a tile or a window is nearly all margin.
MOST_TILED_AXES = 3


@dataclass(frozen=True, eq=False)
class Box:
    """Positions from ``lower`` up to ``upper``. On a periodic axis it may pass the seam."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray) -> "Box":
        ends = np.array([(column.min(), column.max()) for column in points.T])
        return cls(ends[:, 0], np.nextafter(ends[:, 1], np.inf))

    @classmethod
    def stacked(cls, boxes: Sequence["Box"]) -> "Box":
        """n boxes as one, with n × d corners."""
        return cls(np.array([box.lower for box in boxes]), np.array([box.upper for box in boxes]))

    def __getitem__(self, rows: Any) -> "Box":
        return Box(self.lower[rows], self.upper[rows])

    def halves(self, axis: int, middle: float) -> tuple["Box", "Box"]:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[axis] = upper[axis] = middle
        return Box(self.lower, upper), Box(lower, self.upper)

    def grown(self, margin: np.ndarray) -> "Box":
        return Box(self.lower - margin, self.upper + margin)


class _Lattice(NamedTuple):
    spacing: np.ndarray
    intervals: np.ndarray
    shape: tuple[int, ...]
    bits: int


@dataclass(frozen=True)
class Lattices:
    #: Each axis's length. On a periodic axis it is the period, and a power of two.
    extent: tuple[float, ...]
    periodic: tuple[bool, ...]
    #: Octaves by which each axis's knots are wider than the others'.
    anisotropy: tuple[int, ...]

    @property
    def n_axes(self) -> int:
        return len(self.extent)

    @cached_property
    def depths(self) -> np.ndarray:
        """The bits of a finest cube's number along each axis."""
        return np.array([(math.ceil(extent) - 1).bit_length() for extent in self.extent])

    @cached_property
    def _shifts(self) -> np.ndarray:
        """log₂ of the knots' spacing, for each level and axis."""
        first = np.add(self.anisotropy, (self.depths - self.anisotropy).max())
        shifts = np.maximum(
            first - np.arange(first[self.depths > 0].max(initial=0) + 1)[:, None], 0
        )
        return np.where(self.periodic, np.minimum(shifts, self.depths), shifts)

    @property
    def finest(self) -> int:
        return len(self._shifts) - 1

    @property
    def box(self) -> Box:
        return Box(np.zeros(self.n_axes), np.array(self.extent))

    def spacing(self, level: int) -> np.ndarray:
        return self._lattice(level).spacing

    def intervals(self, level: int) -> np.ndarray:
        return self._lattice(level).intervals

    def shape(self, level: int) -> tuple[int, ...]:
        """Knot j lies at (j − 1) spacings. The cells' fields need one more than a spline."""
        return self._lattice(level).shape

    def bits(self, level: int) -> int:
        """How many leading bits of a key name its cell, the cube between a level's knots."""
        return self._lattice(level).bits

    def _lattice(self, level: int) -> "_Lattice":
        return self._levels[min(level, len(self._levels) - 1)]

    @cached_property
    def _levels(self) -> list["_Lattice"]:
        spacings = np.ldexp(1.0, self._shifts)
        intervals = np.ceil(self.extent / spacings).astype(np.int64)
        spacings.flags.writeable = intervals.flags.writeable = False
        shapes = map(tuple, (intervals + 4).tolist())
        bits = np.maximum(self.depths - self._shifts, 0).sum(axis=1).tolist()
        return list(map(_Lattice, spacings, intervals, shapes, bits))

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Points wrapped round periodic axes, and moved to the nearest end of the others."""
        return np.column_stack([self.inside_along(*each) for each in enumerate(points.T)])

    def inside_along(self, axis: int, column: np.ndarray) -> np.ndarray:
        extent = self.extent[axis]
        column = column % extent if self.periodic[axis] else column
        return np.clip(column, 0.0, math.nextafter(extent, 0))

    def holds(self, box: Box, points: np.ndarray) -> np.ndarray:
        found = np.ones(len(points), bool)
        for axis, column in enumerate(points.T):
            found &= self.holds_along(box, axis, column)
        return found

    def holds_along(self, box: Box, axis: int, column: np.ndarray) -> np.ndarray:
        lo, hi, extent = box.lower[axis], box.upper[axis], self.extent[axis]
        found = (column >= lo) & (column < hi)
        if self.periodic[axis]:
            found |= (column >= lo + extent) | (column < hi - extent)
        return found

    def overlaps(self, box: Box, others: Box) -> np.ndarray:
        """Which of the n × d ``others``, all inside the domain, meet a box."""
        found = np.ones(len(others.lower), bool)
        for axis, extent in enumerate(self.extent):
            lo, hi = others.lower[:, axis], others.upper[:, axis]
            meets = (lo < box.upper[axis]) & (hi > box.lower[axis])
            if self.periodic[axis]:
                meets |= (hi > box.lower[axis] + extent) | (lo < box.upper[axis] - extent)
            found &= meets
        return found

    def keys(self, points: np.ndarray) -> np.ndarray:
        """Morton keys: in their order, the points of any cell of any level are one run."""
        return self._order.codes(points.T, len(points))

    @cached_property
    def split_axes(self) -> np.ndarray:
        """The axis that each bit of a key halves, from the leading bit on."""
        return np.nonzero(np.diff(np.minimum(self._shifts, self.depths), axis=0) < 0)[1]

    @cached_property
    def _order(self) -> MortonOrder:
        return MortonOrder(self.split_axes.tolist(), KEY_BITS)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Lattices, (self.extent, self.periodic, self.anisotropy)
