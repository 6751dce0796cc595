"""A factor is a group or a text covariate: a step for each label, all drawn from one normal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dask_uat.surface import tuning

#: The median size of a normal error, over its standard deviation.
MEDIAN_SIZE = 0.6745
#: Against a sample's variance: that of the steps stays above rounding.
_LEAST_SPREAD = 1e-6

#: The places of a network of stations are a nuisance: their steps keep the others' errors honest.
Role = Literal["class", "place", "group"]


@dataclass(frozen=True, eq=False)
class Factor:
    #: Its columns among the steps; and the samples of each.
    terms: slice
    role: Role
    counts: np.ndarray
    #: The label that the others are measured from, if one is given.
    reference: int | None = None

    def datum(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Weights that sum to 1, of the level that the steps are measured from.

        By default it is a covariate's first class, or the mean offset of the samples that agree.
        """
        if self.reference is not None:
            return np.eye(1, len(steps), self.reference)[0]
        weights = self.counts * (self._departures(steps, variance) <= tuning.AGREEMENT)
        return weights / weights.sum() if self.role == "group" else np.eye(1, len(steps))[0]

    def usual(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The labels that share the normal. The others would widen it for all."""
        agree = self._departures(steps, variance) <= tuning.OUTLYING
        are_few = np.average(~agree, weights=self.counts) <= 2 * tuning.TAIL and agree.mean() > 0.5
        return agree if are_few else np.ones_like(agree)

    def _departures(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """From the samples' median step, in robust standard deviations."""
        apart = np.abs(steps - self._median(steps))
        scale = self._median(np.sqrt(np.square(apart) + variance)) / MEDIAN_SIZE
        return np.divide(apart, np.sqrt(scale**2 + variance), out=apart, where=apart > 0)

    def _median(self, values: np.ndarray) -> float:
        """Over the samples."""
        order = np.argsort(values)
        ranks = np.cumsum(self.counts[order])
        middle = [np.searchsorted(ranks, ranks[-1] / 2, side) for side in ("left", "right")]
        return float(values[order[middle]].mean())


def spread_of(steps: np.ndarray, variance: np.ndarray, last: float, usual: float) -> float:
    """MacKay's rule for the variance of steps that average zero.

    One more step keeps it from zero: as large as a sample's ``usual`` variance, unless the data
    would have shown such a one.
    """
    extra = np.clip(2 * tuning.EVIDENCE * variance.sum(), _LEAST_SPREAD * usual, usual)
    return float((steps @ steps + extra) / max((1 - variance / last).sum() - 1, 1.0))
