"""How much of the surface is kriged and how much is the levels', for each size of gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.estimation import without_ties
from dask_uat.surface.kriging.patches import Kriged, Kriging
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.trials.calibration import Calibration, log_slope, multiples
from dask_uat.surface.trials.folds import Fold
from dask_uat.surface.trials.hiding import Hidden
from dask_uat.surface.trials.variograms import FittedVariogram, coarse_to_fine

#: The hidden rows that are kriged, and the most sizes of gap, each with at least this many rows.
_KRIGED_ROWS, _MOST_SIZES, _ROWS_PER_SIZE = 2400, 4, 100
#: Until hidden rows say otherwise, kriging has this share at these numbers of rows. The levels need
#: many rows to learn their energies, and kriging sees only the nearest.
_USUAL_SHARES, _SHARE_SPREAD = ((1e2, 1e6), (0.95, 0.4)), 0.25
#: Neighbours are too few to average away much noise. So kriging gives way, between these shares,
#: where its variance is below a row's noise and the levels' own is below twice that.
_GIVING_WAY = (0.3, 0.7)
#: Gaps so small that kriging serves less than this share of them are not kriged at all.
_LEAST_SERVED = 0.1
#: No trial sees a gap this many times the widest hole. At least the usual share holds there, and
#: the variance is doubled, since the variogram is then a guess.
_UNTRIED, _UNTRIED_FACTOR = 4, 2
#: Where the surface in a gap leaves the range of the rows round it, that is this many std; but
#: no more than this many times the std that it had, or a hilltop inside a contour would be unknown.
_EXCESS_STDS, _MOST_RAISED = 1.6, 3
#: Real gaps are never easier than holes cut from the data: a missing survey line also differs in
#: its level. So from this many times the closest rows' gap on, the variance can only be raised.
_WIDE_GAP = 6
#: Kriging takes over where a step of longitude narrows to between these shares of its usual length.
_POLAR = (0.2, 0.4)
#: Neighbours' errors go together, so hidden rows' doubt is summed over this many regions.
_REGIONS = 24
#: In a pooled row's own radius: among the rows that were pooled in it the levels know more, and
#: twice as far away the kriging does. A full cube's corner is at the first.
_OWN_REACH = 1.75


@dataclass(frozen=True, eq=False)
class Gaps:
    """For some points: the distance to the nearest row, and how far kriging can serve, 0 to 1."""

    distance: np.ndarray
    nearest: np.ndarray
    openness: np.ndarray
    #: From 0 to 1 toward a pole, where the levels' cells are slivers and only kriging can serve.
    polar: np.ndarray

    @classmethod
    def of(cls, kriging: Kriging, rows: Rows, points: np.ndarray) -> "Gaps":
        """``rows`` are the kriging's own, ``with_spreads``."""
        lengths = kriging.sites.space.lengths(kriging.variogram.stretch)
        distances, found = kriging.neighbours.nearest(kriging.embedded(points), [1, 2])
        narrowing = kriging.sites.space.narrowing
        radii = np.sqrt(
            (rows.values[:, -points.shape[1] :] * narrowing(rows.points) ** 2) @ lengths**2
        )
        # A cube at the edge of the data may hold one row, and is no sign that they are sparse.
        reach = _OWN_REACH * radii.take(found).max(axis=1)
        openness = np.clip((distances[:, 0] + 1e-300) / (reach + 1e-305) - 1, 0.0, 1.0)
        polar = np.interp(narrowing(points).min(axis=1), _POLAR, (1.0, 0.0))
        return cls(distances[:, 0], found[:, 0], np.maximum(openness, polar), polar)

    def take(self, rows: np.ndarray) -> "Gaps":
        return Gaps(*(each.take(rows) for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Mix:
    """Of one output. Figures are interpolated between sizes of gap, in their logarithm."""

    fitted: FittedVariogram
    sizes: np.ndarray
    #: The kriging's share of the value, and the multiple of its variance.
    shares: np.ndarray
    factors: np.ndarray
    #: The user's wish for a smoother map, which only the levels can grant.
    most_share: float
    least_gap: float = 0.0
    #: How the log variance grows with each of ``_traits``.
    slopes: tuple[float, ...] = (0.0, 0.0)

    def apply(
        self,
        gaps: Gaps,
        kriged: Kriged,
        levels: np.ndarray,
        own: np.ndarray,
        film: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixed value and its variance, from the levels' value and their own variance.

        ``film`` is the value that tension asks for, in the kriging's units, and its share.
        """
        units, served = self.fitted.units, _served(self.fitted, gaps, kriged, own)
        values, variance = self.mixed(gaps, kriged, levels, served)
        variance = served * variance * (_hats(self.sizes, gaps.distance) @ self.factors)
        scaled = (values - units.centre) / units.spread
        if film is not None:
            scaled += gaps.openness * film[1] * (film[0] - scaled)
            values = units.centre + units.spread * scaled
        # Samples are often missing for a reason, as under a roof, and no trial can learn that.
        excess = units.spread * np.maximum(np.maximum(scaled - kriged.high, kriged.low - scaled), 0)
        raised = np.minimum(served * np.square(excess / _EXCESS_STDS), _MOST_RAISED**2 * variance)
        return values, variance + (1 - served) * own + raised

    def mixed(
        self, gaps: Gaps, kriged: Kriged, levels: np.ndarray, served: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The value, and the kriging's variance before it is calibrated."""
        # No trial can see a gap of nothing. There the kriging knows how far to trust a row.
        near, units = np.minimum(gaps.distance / self.sizes[0], 1.0), self.fitted.units
        share = 1 - (1 - _hats(self.sizes, gaps.distance) @ self.shares) * near
        share = np.maximum(share, gaps.polar)
        share *= self.most_share * served
        step = units.centre + units.spread * kriged.mean - levels
        variance = units.spread**2 * kriged.variance + share * (1 - share) * step**2
        return levels + share * step, variance * np.exp(_traits(self.fitted, kriged) @ self.slopes)


def fit_mix(
    fitted: FittedVariogram,
    folds: Sequence[Fold],
    pooled: Sequence[Rows],
    hidden: Hidden,
    calibration: Calibration,
    most_share: float,
    n_rows: int,
) -> tuple[Mix, Calibration]:
    """``pooled`` are the folds' kept rows as they are kriged.

    If that pools none, the calibration is revised.
    """
    units = fitted.units
    usual = float(np.interp(np.log(n_rows), np.log(_USUAL_SHARES[0]), _USUAL_SHARES[1]))
    mix = Mix(fitted, np.array([1e-300]), np.array([usual]), np.ones(1), most_share)
    if not len(hidden.weight):
        return mix, calibration
    chosen, gaps, kriged = _kriged(fitted, folds, pooled)
    hidden = hidden.take(chosen)
    n_sizes = int(np.clip(len(chosen) // _ROWS_PER_SIZE, 1, _MOST_SIZES))
    least, most = np.quantile(gaps.distance, [0.1, 0.98]) + 1e-300
    sizes = np.geomspace(least, most, n_sizes)
    hats, own = _hats(sizes, gaps.distance), hidden.shares @ calibration.factors
    served = _served(fitted, gaps, kriged, own)

    errors = (hidden.values - hidden.predictions) / units.spread
    steps = served * (kriged.mean - (hidden.predictions - units.centre) / units.spread)
    # Anomalies make most of the error, but too few are hidden to count for all that they are.
    say = (kriged.variance + fitted.variogram.nugget * units.weight / hidden.weight) ** -0.25
    overall = _share(
        say / (hats @ (say * errors**2 @ hats + 1e-300)), errors, steps, usual, _SHARE_SPREAD
    )
    shares = [_share(say * hat, errors, steps, overall, _SHARE_SPREAD / 2) for hat in hats.T]
    mix = replace(mix, sizes=sizes, shares=np.array(shares))

    values, variance = mix.mixed(gaps, kriged, hidden.predictions, served)
    squares, factors = np.square(hidden.values - values), np.ones(n_sizes)
    if squares.any():
        is_whole = (
            np.median(served) == 1
            and not pooled[0].values[:, folds[0].rows.values.shape[1] :].any()
        )
        limits = calibration.noise_range if is_whole else (calibration.noise,) * 2
        rest, variance = (1 - served) * own, served * variance
        fixed = rest + calibration.noise * hidden.noise
        slopes = []
        for trait in _traits(fitted, kriged).T:
            slopes.append(log_slope(squares, fixed, variance, trait))
            variance = variance * np.exp(slopes[-1] * trait)
        mix, parts = replace(mix, slopes=tuple(slopes)), hats * variance[:, None]
        # The levels know the noise as far as they are better than kriging at the closest rows.
        expected = calibration.noise or limits[1], max(1 - 1.5 * shares[0], 0.0)
        kinds = hats.argmax(axis=1)
        noise, factors = multiples(squares, kinds, hidden.noise, limits, parts, rest, *expected)
        # Where the levels are far the better, the kriging's variance sets no limit.
        factors = np.maximum(
            factors, np.minimum(sizes / (_WIDE_GAP * least), 2 * mix.shares).clip(0, 1)
        )
        if is_whole:
            calibration = calibration.revised(hidden, squares, parts @ factors + rest, noise)
    untried = _UNTRIED * most, max(usual, shares[-1]), _UNTRIED_FACTOR * max(factors[-1], 1.0)
    tried = sizes, np.array(shares), factors
    least_gap = _least_gap(fitted, gaps.distance, served)
    sizes, tried_shares, factors = map(np.append, tried, untried)
    mix = replace(mix, sizes=sizes, shares=tried_shares, factors=factors, least_gap=least_gap)
    return mix, calibration


def _least_gap(fitted: FittedVariogram, distances: np.ndarray, served: np.ndarray) -> float:
    """Up to it, kriging served hardly any hidden rows, and would not even beside a track."""
    order, variogram = np.argsort(distances), fitted.variogram
    counts, distances = np.arange(1, len(order) + 1), distances[order]
    is_idle = (np.cumsum(served[order]) < _LEAST_SERVED * counts) & (counts > _ROWS_PER_SIZE)
    is_idle &= 2 * variogram.at(np.square(distances)) < _GIVING_WAY[0] * variogram.nugget
    return float(distances[is_idle].max(initial=0.0))


def _traits(fitted: FittedVariogram, kriged: Kriged) -> np.ndarray:
    """What errors may follow more or less than kriging says: the value, as for rain or ore
    grades, and the local scale. Few hidden rows lie beyond the limits."""
    scale = kriged.variance / (kriged.over_noise * fitted.variogram.nugget + 1e-300)
    return np.clip(np.column_stack([kriged.mean, np.log(scale + 1e-300) / 2]), -2.0, 2.0)


def _served(fitted: FittedVariogram, gaps: Gaps, kriged: Kriged, own: np.ndarray) -> np.ndarray:
    """How far kriging serves each point, 0 to 1. ``own`` is the levels' variance there."""
    over_kriging = own / (2 * fitted.units.spread**2 * kriged.variance + 1e-300)
    served = gaps.openness * np.interp(
        np.maximum(kriged.over_noise, over_kriging), _GIVING_WAY, (0, 1)
    )
    return np.maximum(served, gaps.polar)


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
    return np.flatnonzero(is_chosen), Gaps(*columns[:4]), Kriged(*columns[4:])


def _hats(sizes: np.ndarray, distances: np.ndarray) -> np.ndarray:
    places = np.interp(np.log(distances + 1e-300), np.log(sizes), np.arange(len(sizes)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(sizes))), 0.0)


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
