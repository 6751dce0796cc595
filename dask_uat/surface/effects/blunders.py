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
#: A sample stays if so many of its nearest few are off the same way, by this share as much: it
#: is then on a peak or a cliff, which is the field's doing.
_N_SUPPORTING, _N_NEAREST, _SUPPORT = 3, 8, 0.4
_MOST_PASSES = 4
#: Against the values' spread: smaller errors may be rounding.
_ROUNDING = 1e-6
_BATCH_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Judge:
    """Of one column of values."""

    kriger: Kriger
    #: No smaller error is a blunder: values that are rounded must be free to flicker.
    least_error: float

    def neighbours(self, points: Points) -> np.ndarray:
        return nearest(self.kriger.places(points), _N_JUDGING)

    def suspects(
        self, points: Points, values: np.ndarray, neighbours: np.ndarray, is_out: np.ndarray
    ) -> np.ndarray:
        """``is_out`` is a first guess. A blunder makes its neighbours look wrong until it is out."""
        errors, sizes, rows = *np.zeros((2, len(points))), np.arange(len(points))
        for _ in range(_MOST_PASSES):
            others = packed(neighbours[rows], ~is_out[neighbours[rows]], _N_PREDICTING)
            others[:, 0] = np.where(others[:, 0] < 0, neighbours[rows, 0], others[:, 0])
            guesses = self.kriger.guess(points, values, rows, others)
            errors[rows] = guesses.errors
            sizes[rows] = errors[rows] / np.sqrt(guesses.variance)
            was_out, is_out = is_out, self._verdicts(errors, sizes, neighbours, is_out)
            rows = np.flatnonzero((was_out != is_out)[neighbours].any(axis=1))
            if not len(rows):
                break
        return is_out

    def _verdicts(
        self, errors: np.ndarray, sizes: np.ndarray, neighbours: np.ndarray, was_out: np.ndarray
    ) -> np.ndarray:
        least = max(self.least_error, _ROUNDING * self.kriger.spread)
        usual = np.median(np.abs(sizes[~was_out])) / _MEDIAN_SIZE
        is_out = (np.abs(sizes) > _FAR * usual) & (np.abs(errors) > least)
        rows = np.flatnonzero(is_out)
        own, theirs = np.abs(sizes[rows]), sizes[neighbours[rows]] * np.sign(sizes[rows, None])
        supports = (theirs > _SUPPORT * own[:, None]) & ~was_out[neighbours[rows]]
        # Blunders push their neighbours' errors the other way, which must not excuse them.
        local = np.minimum(np.median(np.abs(theirs), axis=1), np.quantile(theirs, 0.75, axis=1))
        is_out[rows] = (own > _FAR * local / _MEDIAN_SIZE) & (
            supports[:, :_N_NEAREST].sum(axis=1) < _N_SUPPORTING
        )
        return is_out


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
