"""How much of the surface is kriged and how much is the levels', for each size of gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.patches import Kriged, Kriging
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.trials.calibration import Calibration, multiples, rows_of
from dask_uat.surface.trials.folds import Fold
from dask_uat.surface.trials.hiding import Hidden
from dask_uat.surface.trials.variograms import FittedVariogram, coarse_to_fine

#: The hidden rows that are kriged, and the most sizes of gap, each with at least this many rows.
_KRIGED_ROWS, _MOST_SIZES, _ROWS_PER_SIZE = 2400, 4, 100
#: Until hidden rows say otherwise, each has half; but kriging has nearly all with far fewer rows
#: than this, which are too few for the levels to learn their energies.
_FEW_ROWS, _SHARE_SPREAD = 2000, 0.25
#: In a pooled row's own radius: among the rows that were pooled in it the levels know more, and
#: twice as far away the kriging does. A full cube's corner is at the first.
_OWN_REACH = 1.75


@dataclass(frozen=True, eq=False)
class Gaps:
    """For some points: the distance to the nearest row, and how far kriging can serve, 0 to 1."""

    distance: np.ndarray
    nearest: np.ndarray
    openness: np.ndarray

    @classmethod
    def of(
        cls, fitted: FittedVariogram, kriging: Kriging, rows: Rows, points: np.ndarray
    ) -> "Gaps":
        distances, found = kriging.neighbours.nearest(kriging.embedded(points), [1, 2])
        radii = np.sqrt(rows.values[:, -points.shape[1] :] @ fitted.lengths**2)
        # A cube at the edge of the data may hold one row, and is no sign that they are sparse.
        reach = _OWN_REACH * radii.take(found).max(axis=1)
        openness = np.clip((distances[:, 0] + 1e-300) / (reach + 1e-305) - 1, 0.0, 1.0)
        return cls(distances[:, 0], found[:, 0], openness)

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

    def share(self, gaps: Gaps) -> np.ndarray:
        # No trial can see a gap of nothing. There the kriging knows how far to trust a row.
        near = np.minimum(gaps.distance / self.sizes[0], 1.0)
        share = 1 - (1 - _hats(self.sizes, gaps.distance) @ self.shares) * near
        return self.most_share * gaps.openness * share

    def apply(
        self, gaps: Gaps, kriged: Kriged, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixed value, and the variance that kriging gives it."""
        values, variance = self._mixed(gaps, kriged, levels)
        variance *= _hats(self.sizes, gaps.distance) @ self.factors
        # Samples are often missing for a reason, as under a roof, and no trial can learn that.
        units = self.fitted.units
        scaled = (values - units.centre) / units.spread
        excess = units.spread * np.maximum(np.maximum(scaled - kriged.high, kriged.low - scaled), 0)
        return values, np.maximum(variance, np.square(excess / 2))

    def _mixed(
        self, gaps: Gaps, kriged: Kriged, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        units, share = self.fitted.units, self.share(gaps)
        step = units.centre + units.spread * kriged.mean - levels
        variance = units.spread**2 * kriged.variance + share * (1 - share) * step**2
        return levels + share * step, variance


def fit_mix(
    fitted: FittedVariogram,
    rows: Rows,
    folds: Sequence[Fold],
    hidden: Hidden,
    calibration: Calibration,
    most_share: float,
) -> tuple[Mix, Calibration]:
    """The folds are of ``rows``. If none of those is pooled, the calibration is revised."""
    output, usual = fitted.units.output, 0.5 + 0.5 / (1 + len(rows) / _FEW_ROWS)
    mix = Mix(fitted, np.array([1e-300]), np.array([usual]), np.ones(1), most_share)
    if not len(hidden.weight):
        return mix, calibration
    chosen, gaps, kriged = _kriged(fitted, rows, folds)
    values, levels, noise = (
        a[chosen, output] for a in (hidden.values, hidden.predictions, hidden.noise)
    )
    n_sizes = int(np.clip(len(chosen) // _ROWS_PER_SIZE, 1, _MOST_SIZES))
    sizes = np.geomspace(*np.quantile(gaps.distance, [0.1, 0.98]) + 1e-300, n_sizes)
    hats, units = _hats(sizes, gaps.distance), fitted.units
    steps = gaps.openness * (units.centre + units.spread * kriged.mean - levels)
    roots = np.sqrt(hidden.weight[chosen] / units.weight) / units.spread
    shares = [_share(hat, roots * (values - levels), roots * steps, usual) for hat in hats.T]
    mix = replace(mix, sizes=sizes, shares=np.array(shares))

    mixed, variance = mix._mixed(gaps, kriged, levels)
    squares, is_whole = (
        np.square(values - mixed),
        np.median(gaps.openness) == 1 and not rows.values[:, -1].any(),
    )
    if not squares.any():
        return replace(mix, factors=np.ones(n_sizes)), calibration
    own = np.column_stack([hidden.unsure[chosen, output], hidden.unseen[chosen, output]])
    limits = calibration.noise_range if is_whole else (calibration.noise,) * 2
    parts, rest = (
        hats * (gaps.openness * variance)[:, None],
        (1 - gaps.openness) * (own @ calibration.factors),
    )
    found, factors = multiples(squares, hats.argmax(axis=1), noise, limits, parts, rest)
    if is_whole:
        kinds = [rows_of(hidden.in_block[chosen], kind) for kind in (False, True)]
        expected, before = parts @ factors, np.square(values - levels)
        weight = hidden.weight[chosen]
        errors = []
        for rows_, error in zip(kinds, calibration.errors, strict=True):
            # The mix is set against the levels on the same rows, and no one row decides.
            say = 1 / (before + squares + (before + squares)[rows_].mean())[rows_]
            ratio = say @ squares[rows_] / (say @ before[rows_] + 1e-300)
            total = ratio * (error + calibration.noise / weight.mean()) - found / weight.mean()
            errors.append(max(total, np.median(expected[rows_])))
        typical = float(np.median(expected[kinds[0]]))
        calibration = replace(calibration, noise=found, errors=np.array(errors), typical=typical)
    return replace(mix, factors=factors), calibration


def _kriged(
    fitted: FittedVariogram, rows: Rows, folds: Sequence[Fold]
) -> tuple[np.ndarray, Gaps, Kriged]:
    """Some of the hidden rows, about as many in each size of gap, and their kriged values."""

    def of(fold: Fold) -> tuple[np.ndarray, ...]:
        kept, hidden = coarse_to_fine(rows.take(~fold.is_hidden)), fold.hidden
        kriging = fitted.kriging(kept)
        gaps = Gaps.of(fitted, kriging, kept, hidden.points)
        octaves = np.unique(np.frexp(gaps.distance)[1], return_inverse=True)[1]
        luck = hash_ids(hidden.keys, 0) / 2.0**64 * np.sqrt(np.bincount(octaves))[octaves]
        is_chosen = np.zeros(len(hidden), bool)
        is_chosen[np.argsort(luck)[: _KRIGED_ROWS // len(folds)]] = True
        found = vars(gaps.take(np.flatnonzero(is_chosen))) | vars(
            kriging.at(hidden.points[is_chosen])
        )
        return is_chosen, *found.values()

    is_chosen, *columns = map(np.concatenate, zip(*in_threads(of, folds), strict=True))
    return np.flatnonzero(is_chosen), Gaps(*columns[:3]), Kriged(*columns[3:])


def _hats(sizes: np.ndarray, distances: np.ndarray) -> np.ndarray:
    places = np.interp(np.log(distances + 1e-300), np.log(sizes), np.arange(len(sizes)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(sizes))), 0.0)


def _share(weight: np.ndarray, errors: np.ndarray, steps: np.ndarray, usual: float) -> float:
    """Least squares, drawn toward the usual share as far as a few large errors leave it in doubt."""
    total = weight @ steps**2
    if not total > 0:
        return usual
    found = weight @ (errors * steps) / total
    doubt = np.sum(np.square(weight * steps * (errors - usual * steps) / total))
    return float(np.clip(usual + (found - usual) / (1 + doubt / _SHARE_SPREAD**2), 0.0, 1.0))
