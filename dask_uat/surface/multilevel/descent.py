"""The descent through the levels, on the rows of one tile: pool, fit, subtract, and again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.multilevel.level import Residuals, fit_level
from dask_uat.surface.multilevel.noise import local_noise
from dask_uat.surface.multilevel.variance import last_prior
from dask_uat.surface.splines.basis import Basis, fold
from dask_uat.surface.splines.knots import Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.table.rows import Rows, pool, window_sums

#: A cell whose prior variance is under this share of its noise is stored as having none.
_IDLE = 1e-3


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
    #: The levels that keep all their cells' fields, from which errors are worked out. Finer ones
    #: keep them where samples crowd.
    n_error_levels: int
    #: For each output, the map's noise at weight 1, if features finer than its cubes are sought.
    noise: np.ndarray | None = None
    first_for_features: int = 0

    def base(self, rows: Rows) -> Spline:
        return plane_of(self.lattices, rows)

    def start(self, rows: Rows, spline: Spline) -> "Descent":
        """From the end of a spline's levels."""
        prior = np.ones_like(rows.values)
        if spline.levels and len(rows):
            # Prior variances vary slowly, so one look-up serves a whole cell of the next level.
            edges = rows.edges(self.lattices.bits(len(spline.levels)))
            places = pool(edges, rows.weight, rows.points)[1]
            prior = np.repeat(last_prior(spline, places), np.diff(edges), axis=0)
        left = rows.with_values(rows.values - spline.at(rows.points))
        return Descent.of(self, left, prior, np.zeros(prior.shape, bool))


@dataclass(frozen=True, eq=False)
class Descent:
    """Rows whose values are what is left to fit, with the last level's prior variance at each."""

    settings: Settings
    rows: Rows
    prior: np.ndarray
    #: n × D: whether a row is near a small feature that some level has missed.
    at_feature: np.ndarray
    neighbours: np.ndarray

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.prior.nbytes + self.neighbours.nbytes

    @classmethod
    def of(
        cls, settings: Settings, rows: Rows, prior: np.ndarray, at_feature: np.ndarray
    ) -> "Descent":
        return cls(settings, rows, prior, at_feature, rows.neighbours(settings.lattices.spacing(0)))

    def within(self, box: Box) -> "Descent":
        return self._only(self.settings.lattices.holds(box, self.rows.points))

    def without(self, coefficients: Knots) -> "Descent":
        """With a level's fit taken off the residuals."""
        if not len(coefficients):
            return self
        fitted = np.zeros_like(self.rows.values)
        coefficients.add_to(fitted, self.rows.points)
        return replace(self, rows=self.rows.with_values(self.rows.values - fitted))

    def fit(self, number: int) -> tuple[Level, "Descent"]:
        """A level, and the descent with its prior variances. Its fit is yet to be subtracted."""
        settings = self.settings
        if settings.noise is not None and number >= settings.first_for_features:
            self = replace(self, at_feature=self.at_feature | self._are_missed(settings.noise))
        if number < settings.n_error_levels or not len(self.rows):
            return self._fit(number, np.ones(len(self.rows), bool))
        # The depth is local: past the last level, only crowds and missed features go on.
        is_crowded = self._are_crowded(number) | self.at_feature.any(axis=1)
        # Each new set of rows costs a search for neighbours, so a few idle ones stay.
        if number <= settings.last.max() or is_crowded.mean() > 0.75:
            return self._fit(number, is_crowded)
        level, some = self._only(is_crowded)._fit(number, is_crowded[is_crowded])
        prior = self.prior.copy()
        prior[is_crowded] = some.prior
        return level, replace(self, prior=prior)

    def noise(self) -> np.ndarray:
        """n × D: the variance of a sample of weight 1 at each row, going by those round it."""
        scatters = (self._scatter(residual) for residual in self.rows.values.T)
        weight = np.ones(len(self.rows))
        return np.column_stack([local_noise(each, weight, with_own=True) for each in scatters])

    def _only(self, is_kept: np.ndarray) -> "Descent":
        if is_kept.all():
            return self
        return Descent.of(
            self.settings, self.rows.take(is_kept), self.prior[is_kept], self.at_feature[is_kept]
        )

    def _are_crowded(self, number: int) -> np.ndarray:
        counts = np.diff(self.rows.edges(self.settings.lattices.bits(number)))
        return np.repeat(window_sums(counts - tuning.CROWD, tuning.SCALE_RATIO**2) > 0, counts)

    def _are_missed(self, noise: np.ndarray) -> np.ndarray:
        """n × D: the rows round several pairs of neighbours that the fit misses alike, and by far.

        Noise would miss as many pairs in opposite ways.
        """
        scaled = self.rows.values * np.sqrt(self.rows.weight)[:, None]
        signs = np.sign(scaled) * (scaled**2 > tuning.CERTAIN**3 * noise)
        products = signs * signs.take(self.neighbours, axis=0)
        votes = np.where(products < 0, -tuning.CERTAIN, products)
        totals = [window_sums(column, tuning.FEWEST_ROWS) for column in votes.T]
        return np.transpose(totals) >= tuning.CERTAIN

    def _fit(self, number: int, keeps_cell: np.ndarray) -> tuple[Level, "Descent"]:
        lattices, n_outputs = self.settings.lattices, self.prior.shape[1]
        level = Level.empty(lattices, number, n_outputs)
        if not len(self.rows):
            return level, self
        # A faint signal stands out better in wider cubes.
        is_extra = number > self.settings.last.max()
        edges = self.rows.edges(
            lattices.bits(number + 1) if is_extra else pooling_bits(lattices, number)
        )
        firsts = self.rows.edges(lattices.bits(number))[:-1]
        kept = np.flatnonzero(keeps_cell.take(firsts) & (self.settings.n_error_levels > 0))
        # Cells whose data show no signal have no prior variance, which sets them apart from gaps.
        fields, prior = np.zeros((2, n_outputs, len(firsts))), self.prior
        if outputs := self._worth_fitting(number, edges):
            basis = Basis(lattices, number, pool(edges, self.rows.weight, self.rows.points)[1])
            coefficients, prior = np.zeros((len(basis.knots), n_outputs)), prior.copy()
            for output, pooled in outputs.items():
                finer = min(self.settings.smoothing[output], 1) if number == lattices.finest else 1
                fit = fit_level(basis, pooled, lattices.n_axes, finer)
                coefficients[:, output] = fit.coefficients
                prior[:, output] = np.repeat(fit.prior, np.diff(edges))
                if len(kept):
                    fields[:, output] = fit.by_cell(np.searchsorted(edges, firsts), lattices.n_axes)
                    fields[:, output] *= fields[0, output] * fields[1, output] > _IDLE
            knots = Knots.unrolled(lattices, number, basis.knots, coefficients)
            level = replace(level, coefficients=knots.without_zeros())
        if len(kept):
            values = np.column_stack([np.ones(len(firsts)), *fields[0], *fields[1]]).take(kept, 0)
            places = self.rows.points.take(firsts.take(kept), axis=0)
            level = replace(level, cells=_centred(lattices, number, places, values))
        return level, replace(self, prior=prior)

    def _scatter(self, residual: np.ndarray) -> np.ndarray:
        """The variance of a sample of weight 1, going by each row's neighbour."""
        return np.square(residual - residual.take(self.neighbours)) * self._pair_weight

    @cached_property
    def _pair_weight(self) -> np.ndarray:
        return 1 / (1 / self.rows.weight + 1 / self.rows.weight.take(self.neighbours))

    def _worth_fitting(self, number: int, edges: np.ndarray) -> dict[int, Residuals]:
        found, columns = {}, np.empty((len(self.rows), 3))
        for output, residual in enumerate(self.rows.values.T):
            smoothing, tails = self.settings.smoothing[output], None
            columns[:, 0], columns[:, 2] = residual, self.prior[:, output]
            columns[:, 1] = self._scatter(residual)
            if self.settings.noise is not None:
                # A feature's edges would pass for noise.
                columns[self.at_feature[:, output], 1] = self.settings.noise[output]
            if number > self.settings.last[output]:
                smoothing, tails = max(smoothing, 1.0), _kurtosis(columns[:, 1]) / np.diff(edges)
            weight, means = pool(edges, self.rows.weight, columns)
            mean, scatter, parent = np.ascontiguousarray(means.T)
            scatter = smoothing * np.maximum(scatter, 0.0)
            scale = float(max(np.abs(mean).max(), np.sqrt((scatter / weight).max())))
            if scale > self.settings.negligible[output]:
                pooled = Residuals.of(weight, mean, scatter, np.abs(parent), scale, tails)
                if pooled.show_signal():
                    found[output] = pooled
        return found


def _kurtosis(scatter: np.ndarray) -> float:
    """The noise's excess kurtosis, which is twice that of the differences between neighbours."""
    some = scatter[: 2**16] if len(scatter) <= 2**16 else scatter[:: len(scatter) >> 16]
    ratios = some / (local_noise(some, np.ones(len(some)), with_own=True) + 1e-300)
    return max(2 * (float(np.mean(ratios**2)) - 3), 0.0)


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
        solution *= left < tuning.PLANE_LEAVES * np.square(values).sum(axis=0)
        plane[1 + free] = solution[1:] / extent[:, None]
        plane[0] += solution[0] - centre @ plane[1:]
    return Spline(lattices, lattices.box, plane, ())


def descend(settings: Settings, rows: Rows, n_levels: int) -> Iterator[tuple[Spline, Descent]]:
    """The spline of rows that are one tile: its plane alone, and then with each further level."""
    spline = settings.base(rows)
    descent = settings.start(rows, spline)
    yield spline, descent
    for number in range(n_levels):
        if spline.levels:
            descent = descent.without(spline.levels[-1].coefficients)
        level, descent = descent.fit(number)
        spline = replace(spline, levels=(*spline.levels, level))
        yield spline, descent
