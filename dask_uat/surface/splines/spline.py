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
#: Past the last level the energy falls as it did before, and to no more than this share.
_UNRESOLVED_SHARE = 0.25
#: Deep in a gap, however quiet its edges, this share of the level's mean energy is expected too.
_SURPRISE = 0.5
#: A level that was not worth fitting still hands some energy down to the next.
_LEAST_DECAY = 1e-3
#: In squared widths of the domain: the variance stops growing here, so that it stays finite.
_FARTHEST = 1e12


@dataclass(frozen=True, eq=False)
class Level:
    coefficients: Knots
    #: For the cells with data, centred on them: 1, then D energies, then D informations.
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


@dataclass(frozen=True, eq=False)
class DenseLevel:
    """The sum of the levels up to one, on all of its knots over a box."""

    level: int
    #: The number of the first interval along each axis.
    first: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Variance:
    """n × D each, before calibration."""

    #: What the data leave unsure, and what lies where there are none.
    unsure: np.ndarray
    unseen: np.ndarray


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
        if self.levels:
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

    def variance(
        self, points: np.ndarray, decays: np.ndarray, beyond: np.ndarray | None = None
    ) -> Variance:
        """Each level that has a row of ``decays`` adds its energy, and then what its data tell.

        Away from data a level has its parent's energy times its decay. ``beyond`` is n × d steps
        from the points to queries outside the domain.
        """
        shape = (len(points), self.n_outputs)
        total, unseen, energy, outer = np.zeros(shape), np.zeros(shape), np.ones(shape), 0.0
        mean = np.ones(self.n_outputs)
        for number, (level, decay) in enumerate(zip(self.levels, decays, strict=False)):
            sums = np.zeros((len(points), 1 + 2 * self.n_outputs))
            level.cells.add_to(sums, points, offset=0.5)
            gap, mean = np.maximum(1 - sums[:, :1], 0.0), mean * decay
            energy *= decay * gap
            energy += _SURPRISE * mean * np.square(gap)
            unseen += energy
            energy += sums[:, 1 : 1 + self.n_outputs]
            total += energy
            left = 1 / (1 + total * sums[:, 1 + self.n_outputs :])
            total *= left
            unseen *= left
            if beyond is not None:
                steps = np.square(beyond / self.lattices.spacing(number)).sum(axis=1, keepdims=True)
                outer = outer + energy * np.minimum(steps, 1.0 if number else _FARTHEST)
        finer = np.minimum(decays[-1] if len(decays) > 1 else 1.0, _UNRESOLVED_SHARE) * energy
        unsure = np.maximum(total - unseen, 0.0) + finer
        return Variance(unsure, unseen + outer)

    def last_energy(self, points: np.ndarray) -> np.ndarray:
        """n × D, at points with data: that of the finest level that has any there."""
        energy = np.ones((len(points), self.n_outputs))
        for level in self.levels:
            sums = np.zeros((len(points), 1 + 2 * self.n_outputs))
            level.cells.add_to(sums, points, offset=0.5)
            own = sums[:, 1 : 1 + self.n_outputs]
            np.divide(own, sums[:, :1], out=energy, where=own > 0)
        return energy

    def energy_sums(self) -> np.ndarray:
        """Levels × D: the energy summed over the cells in the box."""
        cells = (level.cells for level in self.levels)
        sums = [c.values[c.lie_in(self.box), 1 : 1 + self.n_outputs].sum(axis=0) for c in cells]
        return np.reshape(sums, (-1, self.n_outputs))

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


def decays_of(energy_sums: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """Each level's mean energy over its parent's, as far as any has one; for the first, its own."""
    n_levels = int(np.flatnonzero(energy_sums.any(axis=1)).max(initial=0)) + 1
    decays, parent = (energy_sums / n_cells[:, None])[:n_levels], np.ones(energy_sums.shape[1])
    for number, mean in enumerate(decays.copy()):
        mean = np.maximum(mean, _LEAST_DECAY * parent) if number else mean
        decays[number], parent = mean / np.where(parent > 0, parent, 1.0), mean
    return decays
