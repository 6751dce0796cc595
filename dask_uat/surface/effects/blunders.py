"""Blunders: samples that are far from what their neighbours say, when the neighbours agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.surface.effects.hiding import FEWEST_ROWS, Kriger, nearest, packed
from dask_uat.surface.effects.points import Points

#: A sample is predicted from this many neighbours, and judged by the errors of that many.
_N_PREDICTING, _N_JUDGING = 12, 24
#: In local standard errors. Normal noise goes past it in one sample of several thousand.
_FAR = 3.5
#: The median size of a normal error, over its standard deviation.
_MEDIAN_SIZE = 0.6745
#: Of a sample's nearest few, one supports it if it is off the same way: by so many standard errors,
#: and by this share as much. The sample is then on a peak or a cliff, which is the field's doing.
_N_NEAREST, _OFF, _SUPPORT = 6, 2.5, 0.15
#: It takes two supporters, or so many that chance spares at most this number of blunders or this
#: share of all the samples: each that is spared is a spike on the map.
_FEWEST_SUPPORTERS, _FEW_SPARED, _SPARED_SHARE = 2, 0.1, 1e-5
_MOST_PASSES = 6
#: Against the values' spread: smaller errors may be rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Judge:
    """Of one column of values."""

    kriger: Kriger
    #: No smaller error is a blunder: values that are rounded must be free to flicker.
    least_error: float

    def neighbours(self, points: Points) -> np.ndarray:
        return nearest(self.kriger.layout.places(points, self.kriger.anisotropy), _N_JUDGING)

    def suspects(
        self, points: Points, values: np.ndarray, neighbours: np.ndarray, is_out: np.ndarray
    ) -> np.ndarray:
        """``is_out`` is a first guess. A blunder spoils its neighbours' errors until it is out."""
        errors, sizes, rows = *np.zeros((2, len(points))), np.arange(len(points))
        least = max(self.least_error, _ROUNDING * self.kriger.spread)
        is_spared = np.zeros(len(points), bool)
        for number in range(1, _MOST_PASSES + 1):
            others = packed(neighbours[rows], ~is_out[neighbours[rows]], _N_PREDICTING)
            others[:, 0] = np.where(others[:, 0] < 0, neighbours[rows, 0], others[:, 0])
            guesses = self.kriger.guess(points, values, rows, others)
            errors[rows], sizes[rows] = guesses.errors, guesses.errors / np.sqrt(guesses.variance)
            usual = np.median(np.abs(sizes[~is_out])) / _MEDIAN_SIZE
            far = np.flatnonzero((np.abs(sizes) > _FAR * usual) & (np.abs(errors) > least))
            is_alone, is_supported = _verdicts(sizes, usual, far, neighbours[far])
            # A peak's flanks show their support only while its top is out.
            is_spared[far] |= is_supported & is_out[far]
            was_out, is_out = is_out, np.zeros_like(is_out)
            is_out[far] = is_alone & ~is_supported & ~is_spared[far]
            is_out &= was_out | (number < _MOST_PASSES)
            is_changed = was_out != is_out
            if not is_changed.any():
                break
            rows = np.flatnonzero(is_changed[neighbours].any(axis=1))
        return is_out


def _verdicts(
    sizes: np.ndarray, usual: float, rows: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each of the rows is far off even for its place, and whether it has support."""
    from scipy.special import bdtrc

    own, theirs = np.abs(sizes[rows]), sizes[neighbours] * np.sign(sizes[rows, None])
    # Blunders push their neighbours' errors the other way, which must not excuse them.
    local = np.minimum(np.median(np.abs(theirs), axis=1), np.quantile(theirs, 0.75, axis=1))
    is_alone = own > _FAR * local / _MEDIAN_SIZE
    supports = theirs[:, :_N_NEAREST] > np.maximum(_OFF * usual, _SUPPORT * own)[:, None]
    shares = np.bincount(sizes[rows[is_alone]] > 0, minlength=2) / len(sizes)
    counts = supports.sum(axis=1)
    share = shares[(sizes[rows] > 0).astype(int)]
    spared = share * bdtrc(counts - 1, _N_NEAREST, share)
    is_rare = spared <= max(_FEW_SPARED / len(sizes), _SPARED_SHARE)
    return is_alone, (counts >= _FEWEST_SUPPORTERS) & is_rare


def rounding_of(values: np.ndarray) -> float:
    """An error of one step of the values, and a half more for a prediction's own rounding."""
    distinct = np.unique(values)
    is_rounded = 1 < len(distinct) < len(values) / 2
    return 1.5 * float(np.diff(distinct).min()) if is_rounded else 0.0


def suspects_among(judges: Sequence[Judge], points: Points) -> np.ndarray:
    """The keys of the rows that are wrong in any column."""
    is_out, points = np.zeros(len(points), bool), points.ordered()
    for judge, values in zip(judges, points.values.T, strict=True):
        if len(points) >= FEWEST_ROWS:
            is_out |= judge.suspects(
                points, values, judge.neighbours(points), np.zeros_like(is_out)
            )
    return points.keys[is_out]
