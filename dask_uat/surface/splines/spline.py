"""A fitted surface, or the part of one over a box: a plane and a sum of levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_uat.surface.splines import cubic
from dask_uat.surface.splines.knots import Knots, add_spline
from dask_uat.surface.splines.lattices import Box, Lattices

#: Levels are summed into one dense lattice while it has at most this many values for each that
#: they list, or is tiny, and never past the limit. A look-up there costs a fifth of a search.
_DENSE_PER_LISTED, _ALWAYS_DENSE, _MOST_DENSE = 16, 2**16, 2**24


@dataclass(frozen=True, eq=False)
class Level:
    coefficients: Knots
    #: For the cells with data, centred on them: 1, then D prior variances, then D informations.
    cells: Knots

    def __sizeof__(self) -> int:
        return sum(k.ids.nbytes + k.values.nbytes for k in (self.coefficients, self.cells))

    @classmethod
    def empty(cls, lattices: Lattices, level: int, n_outputs: int) -> "Level":
        widths, ids = (n_outputs, 1 + 2 * n_outputs), np.empty(0, np.int64)
        return cls(*(Knots(lattices, level, ids, np.empty((0, width))) for width in widths))

    @classmethod
    def union(cls, parts: Sequence["Level"]) -> "Level":
        coefficients = Knots.union([part.coefficients for part in parts])
        return cls(coefficients, Knots.union([part.cells for part in parts]))

    def over(self, box: Box) -> "Level":
        return Level(self.coefficients.over(box), self.cells.over(box))

    def yielding(self, others: Sequence[tuple[Box, "Level"]]) -> "Level":
        return Level(
            self.coefficients.yielding([(box, each.coefficients) for box, each in others]),
            self.cells.yielding([(box, each.cells) for box, each in others]),
        )


@dataclass(frozen=True, eq=False)
class DenseLevel:
    """The sum of the levels up to one, on all of its knots over a box."""

    level: int
    #: The number of the first interval along each axis.
    first: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Spline:
    lattices: Lattices
    #: Where it may be evaluated.
    box: Box
    #: (1 + d) × D: the value at the origin, and the slopes.
    plane: np.ndarray
    levels: tuple[Level, ...]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Spline, (self.lattices, self.box, self.plane, self.levels)

    def __sizeof__(self) -> int:
        return sum(level.__sizeof__() for level in self.levels)

    @property
    def n_outputs(self) -> int:
        return self.plane.shape[1]

    @classmethod
    def union(cls, parts: Sequence["Spline"], box: Box) -> "Spline":
        levels = zip(*(part.levels for part in parts), strict=True)
        return replace(parts[0], box=box, levels=tuple(map(Level.union, levels)))

    def over(self, box: Box) -> "Spline":
        return replace(self, box=box, levels=tuple(level.over(box) for level in self.levels))

    def at(self, points: np.ndarray, slope_axis: int = -1) -> np.ndarray:
        """n × D values, or slopes along an axis."""
        sums = np.zeros((len(points), self.n_outputs))
        if any(len(level.coefficients) for level in self.levels):
            dense = self._dense
            lattice = (self.lattices.spacing(dense.level), dense.first.astype(np.float64))
            values = dense.values.reshape(-1, self.n_outputs)
            add_spline(sums, points, *lattice, dense.values.shape[:-1], values, slope_axis)
            for level in self.levels[dense.level + 1 :]:
                level.coefficients.add_to(sums, points, slope_axis=slope_axis)
        if slope_axis >= 0:
            return sums + self.plane[1 + slope_axis]
        for axis in np.flatnonzero(self.plane[1:].any(axis=1)):
            sums += points[:, axis, None] * self.plane[1 + axis]
        return sums + self.plane[0]

    def once_at(self, points: np.ndarray) -> np.ndarray:
        """As ``at``, level by level: quicker for one set of points in Morton order."""
        sums = replace(self, levels=()).at(points)
        for level in self.levels:
            level.coefficients.add_to(sums, points)
        return sums

    def plus(self, other: "Spline") -> "Spline":
        """With the coefficients of another spline, which has at least as many levels."""
        levels = list(other.levels)
        for number, level in enumerate(levels):
            own = (
                self.levels[number]
                if number < len(self.levels)
                else Level.empty(self.lattices, number, self.n_outputs)
            )
            levels[number] = Level(own.coefficients.plus(level.coefficients), own.cells)
        return replace(
            self, plane=self.plane + other.plane, levels=(*levels, *self.levels[len(levels) :])
        )

    def summed(self, box: Box, last: int) -> DenseLevel:
        """The levels up to ``last``, which may be finer than any, refined exactly and added."""
        lattices, values, first = self.lattices, np.empty(0), np.empty(0)
        for number in range(last + 1):
            parent_first, (first, counts) = first, self.intervals_over(box, number)
            if number == 0:
                values = np.zeros((*counts + 3, self.n_outputs))
            else:
                for axis in np.flatnonzero(lattices.spacing(number) < lattices.spacing(number - 1)):
                    start = first[axis] - 2 * parent_first[axis]
                    kept = (slice(None),) * axis + (slice(start, start + counts[axis] + 3),)
                    values = cubic.refined(values, int(axis))[kept]
            if number < len(self.levels):
                knots = self.levels[number].coefficients
                index = (
                    np.array(np.unravel_index(knots.ids, lattices.shape(number))) - first[:, None]
                )
                is_inside = ((index >= 0) & (index < counts[:, None] + 3)).all(axis=0)
                values[tuple(index[:, is_inside])] += knots.values[is_inside]
        return DenseLevel(last, first, np.ascontiguousarray(values))

    def intervals_over(self, box: Box, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The first interval of a level that meets a box, and how many do, along each axis."""
        lattices = self.lattices
        wraps = ((box.lower < 0) | (box.upper > lattices.extent)) & lattices.periodic
        lower = np.where(wraps, 0.0, np.maximum(box.lower, 0.0))
        upper = np.where(wraps, lattices.extent, np.minimum(box.upper, lattices.extent))
        first = (lower // lattices.spacing(level)).astype(np.int64)
        return first, np.maximum(
            np.ceil(upper / lattices.spacing(level)).astype(np.int64) - first, 1
        )

    @cached_property
    def _dense(self) -> DenseLevel:
        listed = sum(len(level.coefficients) for level in self.levels)
        most = min(max(_DENSE_PER_LISTED * listed, _ALWAYS_DENSE), _MOST_DENSE // self.n_outputs)
        last = 0
        for number, level in enumerate(self.levels):
            size = math.prod((self.intervals_over(self.box, number)[1] + 3).tolist())
            if len(level.coefficients) and size <= most:
                last = number
        return self.summed(self.box, last)
