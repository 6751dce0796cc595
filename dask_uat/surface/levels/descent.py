"""The descent through the levels, on the rows of one tile: pool, fit, subtract, and again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.surface.levels.level import Cubes, fit_level
from dask_uat.surface.rows.rows import Rows, pool
from dask_uat.surface.splines.basis import Basis, fold
from dask_uat.surface.splines.knots import Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline

#: A tilt is taken out first only if it leaves less than this share of the variance. The levels
#: fit any other, and unlike a plane they do not run on for ever across gaps.
_PLANE_LEAVES = 0.02


def pooling_bits(lattices: Lattices, level: int) -> int:
    """A level is fitted to cubes a quarter as wide as its knots or, with many inputs, half."""
    return lattices.bits(level + (2 if lattices.n_axes <= 2 else 1))


@dataclass(frozen=True, eq=False)
class Settings:
    lattices: Lattices
    #: For each output.
    smoothing: np.ndarray
    #: For each output. A level past this is fitted only where its signal is beyond doubt.
    last: np.ndarray
    #: For each output: residuals this small are only float64's rounding.
    negligible: np.ndarray
    #: The levels that keep their cells' fields, from which errors are worked out.
    n_error_levels: int


@dataclass(frozen=True, eq=False)
class Descent:
    """Rows whose values are what is left to fit, with the energy of the last level at each."""

    settings: Settings
    rows: Rows
    energy: np.ndarray
    neighbours: np.ndarray

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.energy.nbytes + self.neighbours.nbytes

    @classmethod
    def start(cls, settings: Settings, rows: Rows, spline: Spline) -> "Descent":
        """From the end of a spline's levels."""
        energy = np.ones_like(rows.values)
        if spline.levels and len(rows):
            # Energies vary slowly, so one look-up serves a whole cell of the next level.
            edges = rows.edges(settings.lattices.bits(len(spline.levels)))
            places = pool(edges, rows.weight, rows.points)[1]
            energy = spline.last_energy(places)
            energy = np.repeat(energy, np.diff(edges), axis=0)
        rows = rows.with_values(rows.values - spline.at(rows.points))
        return cls(settings, rows, energy, rows.neighbours(settings.lattices.spacing(0))[0])

    def within(self, box: Box) -> "Descent":
        kept = np.flatnonzero(self.settings.lattices.holds(box, self.rows.points))
        if len(kept) == len(self.rows):
            return self
        rows = self.rows.take(kept)
        neighbours = rows.neighbours(self.settings.lattices.spacing(0))[0]
        return Descent(self.settings, rows, self.energy.take(kept, axis=0), neighbours)

    def without(self, coefficients: Knots) -> "Descent":
        """With a level's fit taken off the residuals."""
        if not len(coefficients):
            return self
        fitted = np.zeros_like(self.rows.values)
        coefficients.add_to(fitted, self.rows.points)
        return replace(self, rows=self.rows.with_values(self.rows.values - fitted))

    def fit(self, number: int) -> tuple[Level, "Descent"]:
        """A level, and the descent with its energies. Its fit is yet to be subtracted."""
        lattices, n_outputs = self.settings.lattices, self.energy.shape[1]
        level, keeps_cells = (
            Level.empty(lattices, number, n_outputs),
            number < self.settings.n_error_levels,
        )
        if not len(self.rows):
            return level, self
        # A faint signal stands out better in wider cubes.
        is_extra = number > self.settings.last.max()
        edges = self.rows.edges(
            lattices.bits(number + 1) if is_extra else pooling_bits(lattices, number)
        )
        firsts = self.rows.edges(lattices.bits(number))[:-1]
        # Cells whose data show no signal have no energy, which sets them apart from gaps.
        fields, energy = np.zeros((2, n_outputs, len(firsts))), self.energy
        if outputs := self._worth_fitting(number, edges):
            basis = Basis(lattices, number, pool(edges, self.rows.weight, self.rows.points)[1])
            coefficients, energy = np.zeros((len(basis.knots), n_outputs)), energy.copy()
            for output, cubes in outputs.items():
                finer = min(self.settings.smoothing[output], 1) if number == lattices.finest else 1
                fit = fit_level(basis, cubes, lattices.n_axes, finer)
                coefficients[:, output] = fit.coefficients
                energy[:, output] = np.repeat(fit.energy, np.diff(edges))
                if keeps_cells:
                    fields[:, output] = fit.by_cell(basis, lattices.n_axes)
            knots = Knots.unrolled(lattices, number, basis.knots, coefficients)
            level = replace(level, coefficients=knots)
        if keeps_cells:
            values = np.column_stack([np.ones(len(firsts)), *fields[0], *fields[1]])
            level = replace(
                level, cells=_centred(lattices, number, self.rows.points[firsts], values)
            )
        return level, replace(self, energy=energy)

    def _worth_fitting(self, number: int, edges: np.ndarray) -> dict[int, Cubes]:
        weight, found = self.rows.weight, {}
        pair_weight = 1 / (1 / weight + 1 / weight.take(self.neighbours))
        columns = np.empty((len(weight), 3))
        for output, residual in enumerate(self.rows.values.T):
            smoothing = self.settings.smoothing[output]
            if is_extra := number > self.settings.last[output]:
                smoothing = max(smoothing, 1.0)
            columns[:, 0], columns[:, 2] = residual, self.energy[:, output]
            columns[:, 1] = np.square(residual - residual.take(self.neighbours)) * pair_weight
            total, means = pool(edges, weight, columns)
            mean, scatter, parent = np.ascontiguousarray(means.T)
            cubes = Cubes(
                total, mean, smoothing * np.maximum(scatter, 0.0), np.abs(parent) + 1e-300
            )
            is_left = cubes.scale > self.settings.negligible[output]
            if is_left and (not is_extra or cubes.shows_signal()):
                found[output] = cubes
        return found


def _centred(lattices: Lattices, number: int, points: np.ndarray, values: np.ndarray) -> Knots:
    """The fields of the points' cells, on knots that are their centres once shifted by half."""
    index = (points / lattices.spacing(number)).astype(np.int64) + 2
    ids = np.ravel_multi_index(tuple(index.T), lattices.shape(number))
    ids = fold(lattices, number, ids) if any(lattices.periodic) else ids
    order = np.argsort(ids)
    return Knots.unrolled(lattices, number, ids.take(order), values.take(order, axis=0))


def plane_of(lattices: Lattices, rows: Rows) -> Spline:
    """A spline of no levels: each output's mean or, if it is nearly a plane, that plane."""
    edges = np.array([0, len(rows)])
    centre, mean = (pool(edges, rows.weight, array)[1][0] for array in (rows.points, rows.values))
    plane = np.vstack([mean, np.zeros((lattices.n_axes, len(mean)))])
    free = np.flatnonzero(~np.array(lattices.periodic))
    if len(free) and len(rows) > 2 * (len(free) + 1):
        some = rows.take(slice(None, None, len(rows) // 4096 + 1))
        root, extent = (
            np.sqrt(some.weight / some.weight.max())[:, None],
            np.take(lattices.extent, free),
        )
        design = root * np.c_[np.ones(len(some)), (some.points - centre)[:, free] / extent]
        values = root * (some.values - mean)
        # A direction in which the samples hardly spread, as across one survey line, has no slope.
        solution = np.linalg.lstsq(design, values, rcond=1e-3)[0]
        left = np.square(values - design @ solution).sum(axis=0)
        solution *= left < _PLANE_LEAVES * np.square(values).sum(axis=0)
        plane[1 + free] = solution[1:] / extent[:, None]
        plane[0] += solution[0] - centre @ plane[1:]
    return Spline(lattices, lattices.box, plane, ())


def descend(settings: Settings, rows: Rows, n_levels: int) -> Iterator[Spline]:
    """The spline of rows that are one tile: its plane alone, and then with each further level."""
    spline = plane_of(settings.lattices, rows)
    yield spline
    descent = Descent.start(settings, rows, spline)
    for number in range(n_levels):
        if spline.levels:
            descent = descent.without(spline.levels[-1].coefficients)
        level, descent = descent.fit(number)
        spline = replace(spline, levels=(*spline.levels, level))
        yield spline
