"""Fit a mix to held-out rows: kriging's weight, and the multiple of its variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.estimation import without_ties
from dask_uat.surface.kriging.patches import Kriged
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.calibration import Calibration, noise_and_multiples
from dask_uat.surface.validation.folds import Fold
from dask_uat.surface.validation.held_out import HeldOut
from dask_uat.surface.validation.mixing import (
    GIVING_WAY,
    Gaps,
    Mix,
    served_share,
)
from dask_uat.surface.validation.regression import MOST_ROWS, NOISE_SPREAD, likeliest
from dask_uat.surface.validation.variograms import FittedVariogram, coarse_to_fine

_KRIGED_ROWS = 2400
#: The validated gaps run between these quantiles of the held-out rows'.
_CLOSEST, _WIDEST = 0.1, 0.98
#: The prior of the logit of kriging's weight, and of its slope in the gap's logarithm: in doubt,
#: two thirds of the surface is kriged, and more in wider gaps.
_USUAL_LOGIT, _LOGIT_SPREADS = (0.6, 0.4), (0.6, 0.25)
#: Pooled rows blur the sharpest anomalies, which few held-out rows meet, so the levels keep this.
_RESERVED_IF_POOLED = 0.6
#: Gaps so small that kriging serves less than this share of them are not kriged at all, if so
#: many held-out rows show that.
_LEAST_SERVED, _FEWEST_IDLE = 0.1, 100


def fit_mix(
    fitted: FittedVariogram,
    folds: Sequence[Fold],
    pooled: Sequence[Rows],
    hidden: HeldOut,
    calibration: Calibration,
    most_weight: float,
) -> tuple[Mix, Calibration, float]:
    """``pooled`` are the folds' kept rows as they are kriged.

    If that pools none, the calibration is revised. Last comes ``_Table.gap_ratio``.
    """
    if not len(hidden.weight):
        return Mix(fitted, 1e-300, 1e-300, _USUAL_LOGIT, 1 / 3, most_weight), calibration, 1.0
    chosen, gaps, kriged = _kriged(fitted, folds, pooled)
    hidden = hidden.take(chosen)
    table = _Table(hidden, gaps, kriged, hidden.shares @ calibration.factors)
    served = served_share(fitted, gaps, kriged, table.own)
    closest, widest = np.quantile(gaps.distance, [_CLOSEST, _WIDEST]) + 1e-300
    least_gap = _least_gap(fitted, gaps.distance, served)
    is_pooled = bool(pooled[0].values[:, folds[0].rows.values.shape[1] :].any())
    reserved = _RESERVED_IF_POOLED * is_pooled
    mix = Mix(fitted, closest, widest, _USUAL_LOGIT, 1.0, most_weight, least_gap, reserved)
    mix = table.with_weight(mix)
    mix, calibration = table.with_factor(mix, calibration, np.median(served) == 1 and not is_pooled)
    return mix, calibration, table.gap_ratio(mix)


@dataclass(frozen=True, eq=False)
class _Table:
    """Held-out rows, with what the levels and the kriging say of them."""

    hidden: HeldOut
    gaps: Gaps
    kriged: Kriged
    #: The levels' variance.
    own: np.ndarray

    def squares_and_variance(self, mix: Mix) -> tuple[np.ndarray, np.ndarray]:
        values, variance = mix.apply(self.gaps, self.kriged, self.hidden.predictions, self.own)
        return np.square(self.hidden.values - values), variance

    def with_weight(self, mix: Mix) -> Mix:
        """By least squares."""
        units, free = mix.fitted.units, replace(mix, most_weight=1.0)
        # Anomalies make most of the error, but too few are held out to count for all that they are.
        noise = mix.fitted.variogram.nugget * units.weight / self.hidden.weight
        weights = (self.kriged.variance + noise) ** (-1 / 3) / units.spread**2

        def loss(logit: np.ndarray) -> float:
            squares, _ = self.squares_and_variance(replace(free, logit=(logit[0], logit[1])))
            return float(min(len(squares), MOST_ROWS) * np.log(weights @ squares + 1e-300) / 2)

        intercept, slope = likeliest(loss, _USUAL_LOGIT, _LOGIT_SPREADS)
        return replace(mix, logit=(intercept, slope))

    def with_factor(
        self, mix: Mix, calibration: Calibration, is_whole: bool
    ) -> tuple[Mix, Calibration]:
        """If kriging serves the whole map, its errors show the noise too."""
        squares, _ = self.squares_and_variance(mix)
        if not squares.any():
            return mix, calibration

        def variance(multiples: np.ndarray) -> np.ndarray:
            return self.squares_and_variance(
                replace(mix, factor=multiples[0], growth=multiples[1])
            )[1]

        limits = calibration.noise_range if is_whole else (calibration.noise,) * 2
        # The levels know the noise as far as they are better than kriging at the closest rows.
        trust = max(1 - 1.5 * float(mix.weight(np.array(mix.closest))), 0.05)
        expected = calibration.noise or limits[1], NOISE_SPREAD / trust
        noise, found = noise_and_multiples(squares, self.hidden, variance, 2, limits, expected)
        if is_whole:
            calibration = calibration.revised(self.hidden, squares, variance(found), noise)
        return replace(mix, factor=found[0], growth=found[1]), calibration

    def gap_ratio(self, mix: Mix) -> float:
        """In held-out blocks: the mix's squared residuals over those of kriging alone."""
        units, rows = mix.fitted.units, self.hidden.by_kind()[1]
        ours = self.squares_and_variance(mix)[0][rows]
        theirs = np.square(self.hidden.values - units.centre - units.spread * self.kriged.mean)[
            rows
        ]
        if not (ours.any() and theirs.any()):
            return 1.0
        # No one row decides.
        weight = 1 / (ours + theirs + 4 * np.mean(ours + theirs))
        return float(weight @ ours / (weight @ theirs))


def _least_gap(fitted: FittedVariogram, distances: np.ndarray, served: np.ndarray) -> float:
    """Up to it, kriging served hardly any hidden rows, and would not even beside a track."""
    order, variogram = np.argsort(distances), fitted.variogram
    counts, distances = np.arange(1, len(order) + 1), distances[order]
    is_idle = (np.cumsum(served[order]) < _LEAST_SERVED * counts) & (counts > _FEWEST_IDLE)
    is_idle &= 2 * variogram.at(np.square(distances)) < GIVING_WAY[0] * variogram.nugget
    return float(distances[is_idle].max(initial=0.0))


def _kriged(
    fitted: FittedVariogram, folds: Sequence[Fold], pooled: Sequence[Rows]
) -> tuple[np.ndarray, Gaps, Kriged]:
    """Some of the hidden rows, about as many in each size of gap, and their kriged values."""

    def of(number: int) -> tuple[np.ndarray, ...]:
        kept, hidden = coarse_to_fine(pooled[number]), folds[number].hidden
        kriging = fitted.kriging(kept)
        gaps = Gaps.of(kriging, kept, hidden.points)
        output, is_chosen = fitted.units.output, np.zeros(len(hidden), bool)
        usable = np.flatnonzero(
            without_ties(hidden.values[:, output] == kept.values[gaps.nearest, output])
        )
        octaves = np.unique(np.frexp(gaps.distance[usable])[1], return_inverse=True)[1]
        luck = hash_ids(hidden.keys[usable], 0) / 2.0**64 * np.sqrt(np.bincount(octaves))[octaves]
        is_chosen[usable[np.argsort(luck)[: _KRIGED_ROWS // len(folds)]]] = True
        found = vars(gaps.take(np.flatnonzero(is_chosen))) | vars(
            kriging.at(hidden.points[is_chosen])
        )
        return is_chosen, *found.values()

    is_chosen, *columns = map(np.concatenate, zip(*in_threads(of, range(len(folds))), strict=True))
    return np.flatnonzero(is_chosen), Gaps(*columns[:6]), Kriged(*columns[6:])
