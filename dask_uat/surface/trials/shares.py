"""Fit a mix to hidden rows: its shares, and the multiples of its variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.estimation import without_ties
from dask_uat.surface.kriging.patches import Kriged
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.trials.calibration import Calibration, log_slope, multiples
from dask_uat.surface.trials.folds import Fold
from dask_uat.surface.trials.hiding import Hidden
from dask_uat.surface.trials.mixing import (
    GIVING_WAY,
    WIDE_GAP,
    Gaps,
    Mix,
    hats_of,
    served_share,
    standard_value,
)
from dask_uat.surface.trials.variograms import FittedVariogram, coarse_to_fine

#: The hidden rows that are kriged, and the most sizes of gap, each with at least this many rows.
_KRIGED_ROWS, _MOST_SIZES, _ROWS_PER_SIZE = 2400, 4, 100
#: The sizes run between these quantiles of the hidden rows' gaps.
_CLOSEST, _WIDEST = 0.1, 0.98
#: Until hidden rows say otherwise, kriging has this share at these numbers of rows. The levels need
#: many rows to learn their energies, and kriging sees only the nearest.
_USUAL_SHARES, _SHARE_SPREAD = ((1e2, 1e6), (0.95, 0.4)), 0.25
#: Gaps so small that kriging serves less than this share of them are not kriged at all.
_LEAST_SERVED = 0.1
#: No trial sees a gap this many times the widest hole. It is kriged alone, since the levels would
#: carry the rim's slopes across it; and the variance is raised, since the variogram is a guess.
_UNTRIED, _UNTRIED_FACTOR = 3, 3
#: Neighbours' errors go together, so hidden rows' doubt is summed over this many regions.
_REGIONS = 24


def fit_mix(
    fitted: FittedVariogram,
    folds: Sequence[Fold],
    pooled: Sequence[Rows],
    hidden: Hidden,
    calibration: Calibration,
    most_share: float,
    n_rows: int,
) -> tuple[Mix, Calibration, float]:
    """``pooled`` are the folds' kept rows as they are kriged.

    If that pools none, the calibration is revised. Last comes ``_Trial.gap_ratio``.
    """
    usual = float(np.interp(np.log(n_rows), np.log(_USUAL_SHARES[0]), _USUAL_SHARES[1]))
    mix = Mix(fitted, np.array([1e-300]), np.array([usual]), np.ones(1), most_share)
    if not len(hidden.weight):
        return mix, calibration, 1.0
    chosen, gaps, kriged = _kriged(fitted, folds, pooled)
    hidden = hidden.take(chosen)
    own = hidden.shares @ calibration.factors
    is_pooled = bool(pooled[0].values[:, folds[0].rows.values.shape[1] :].any())
    trial = _Trial(hidden, gaps, kriged, own, served_share(fitted, gaps, kriged, own), is_pooled)
    mix, calibration = trial.with_factors(trial.with_shares(mix, usual), calibration)
    ratio = trial.gap_ratio(mix)
    mix = replace(
        mix,
        sizes=np.append(mix.sizes, _UNTRIED * np.quantile(gaps.distance, _WIDEST) + 2e-300),
        shares=np.append(mix.shares, 1.0),
        factors=np.append(mix.factors, _UNTRIED_FACTOR * max(mix.factors[-1], 1.0)),
        least_gap=_least_gap(fitted, gaps.distance, trial.served),
    )
    return mix, calibration, ratio


@dataclass(frozen=True, eq=False)
class _Trial:
    """Hidden rows, with what the levels and the kriging say of them."""

    hidden: Hidden
    gaps: Gaps
    kriged: Kriged
    #: The levels' variance.
    own: np.ndarray
    served: np.ndarray
    is_pooled: bool

    def with_shares(self, mix: Mix, usual: float) -> Mix:
        hidden, kriged, units = self.hidden, self.kriged, mix.fitted.units
        n_sizes = int(np.clip(len(self.own) // _ROWS_PER_SIZE, 1, _MOST_SIZES))
        least, most = np.quantile(self.gaps.distance, [_CLOSEST, _WIDEST]) + 1e-300
        sizes = np.geomspace(least, most, n_sizes)
        hats = hats_of(sizes, self.gaps.distance)
        errors = (hidden.values - hidden.predictions) / units.spread
        steps = self.served * (kriged.mean - (hidden.predictions - units.centre) / units.spread)
        # Anomalies make most of the error, but too few are hidden to count for all that they are.
        noise = mix.fitted.variogram.nugget * units.weight / hidden.weight
        say = (kriged.variance + noise) ** -0.25
        even = say / (hats @ (say * errors**2 @ hats + 1e-300))
        overall = _share(even, errors, steps, usual, _SHARE_SPREAD)
        shares = [_share(say * hat, errors, steps, overall, _SHARE_SPREAD / 2) for hat in hats.T]
        # Pooled rows blur the sharpest anomalies, which few hidden rows meet.
        return replace(mix, sizes=sizes, shares=np.minimum(shares, usual if self.is_pooled else 1))

    def gap_ratio(self, mix: Mix) -> float:
        """In held-out blocks: the mix's squared residuals over those of kriging alone."""
        hidden, units, rows = self.hidden, mix.fitted.units, self.hidden.by_kind()[1]
        mixed = mix.mixed(self.gaps, self.kriged, hidden.predictions, self.served)[0]
        kriged = units.centre + units.spread * self.kriged.mean
        ours, theirs = (np.square(hidden.values - each)[rows] for each in (mixed, kriged))
        if not (ours.any() and theirs.any()):
            return 1.0
        # No one row decides.
        weight = 1 / (ours + theirs + 4 * np.mean(ours + theirs))
        return float(weight @ ours / (weight @ theirs))

    def with_factors(self, mix: Mix, calibration: Calibration) -> tuple[Mix, Calibration]:
        hidden, hats = self.hidden, hats_of(mix.sizes, self.gaps.distance)
        values, variance = mix.mixed(self.gaps, self.kriged, hidden.predictions, self.served)
        squares, trust = np.square(hidden.values - values), mix.trust(self.gaps, self.served)
        if not squares.any():
            return replace(mix, factors=np.ones(len(mix.sizes))), calibration
        rest, variance, value = (
            (1 - trust) * self.own,
            trust * variance,
            standard_value(self.kriged),
        )
        slope = log_slope(squares, rest + calibration.noise * hidden.noise, variance, value)
        variance = variance * np.exp(slope * value)
        is_whole = np.median(self.served) == 1 and not self.is_pooled
        limits = calibration.noise_range if is_whole else (calibration.noise,) * 2
        # The levels know the noise as far as they are better than kriging at the closest rows.
        expected = calibration.noise or limits[1], max(1 - 1.5 * mix.shares[0], 0.0)
        parts, kinds = hats * variance[:, None], hats.argmax(axis=1)
        noise, factors = multiples(squares, kinds, hidden.noise, limits, parts, rest, *expected)
        # Where the levels are far the better, the kriging's variance sets no limit.
        floors = mix.sizes / (WIDE_GAP * mix.sizes[0]) * np.clip(4 * mix.shares - 1, 0, 1)
        factors = np.maximum(factors, np.where(mix.are_wide, 1.0, floors))
        if is_whole:
            calibration = calibration.revised(hidden, squares, parts @ factors + rest, noise)
        return replace(mix, factors=factors, slope=slope), calibration


def _least_gap(fitted: FittedVariogram, distances: np.ndarray, served: np.ndarray) -> float:
    """Up to it, kriging served hardly any hidden rows, and would not even beside a track."""
    order, variogram = np.argsort(distances), fitted.variogram
    counts, distances = np.arange(1, len(order) + 1), distances[order]
    is_idle = (np.cumsum(served[order]) < _LEAST_SERVED * counts) & (counts > _ROWS_PER_SIZE)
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


def _share(
    weight: np.ndarray, errors: np.ndarray, steps: np.ndarray, usual: float, spread: float
) -> float:
    """Least squares, drawn toward the usual share as far as large errors leave it in doubt."""
    total = weight @ steps**2
    if not total > 0:
        return usual
    found = weight @ (errors * steps) / total
    regions = np.arange(len(errors)) * _REGIONS // len(errors)
    pulls, parts = (
        np.bincount(regions, weight * steps * each) / total
        for each in (errors - found * steps, steps)
    )
    # The jackknife, which sees it if one region alone decides.
    doubt = np.square(pulls / np.maximum(1 - parts, 1e-6)).sum()
    return float(np.clip(usual + (found - usual) / (1 + doubt / spread**2), 0.0, 1.0))
