"""A factor is a group or a text covariate: a step for each label, all drawn from one normal."""

from dataclasses import dataclass

import numpy as np

#: In robust standard deviations of the samples' steps: a label that is farther off disagrees.
#: Normal steps all but never are, so their datum is their mean.
_AGREES = 5.0
#: The median size of a normal error, over its standard deviation.
_MEDIAN_SIZE = 0.6745
#: Labels twice as far off are outliers, if they have so few of the samples that an interval may
#: leave them out.
_OUTLYING, _OUTLYING_SHARE = 2 * _AGREES, 0.02
#: A step of this many standard errors shows. Against a sample's, the steps' least variance.
_SHOWN, _LEAST_SPREAD = 2.0, 1e-6


@dataclass(frozen=True, eq=False)
class Factor:
    #: Its columns of the design, and the samples of each.
    terms: slice
    counts: np.ndarray
    is_group: bool

    def datum(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Weights that sum to 1, of the level that the steps are measured from.

        It is a covariate's first class, and the mean offset of the samples that agree.
        """
        weights = self.counts * (self._departures(steps, variance) <= _AGREES)
        return weights / weights.sum() if self.is_group else np.eye(1, len(steps))[0]

    def usual(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The labels that share the normal. The others would widen it for all."""
        agree = self._departures(steps, variance) <= _OUTLYING
        are_few = np.average(~agree, weights=self.counts) <= _OUTLYING_SHARE and agree.mean() > 0.5
        return agree if are_few else np.ones_like(agree)

    def _departures(self, steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """From the samples' median step, in robust standard deviations."""
        apart = np.abs(steps - self._median(steps))
        scale = self._median(np.sqrt(np.square(apart) + variance)) / _MEDIAN_SIZE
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
    extra = np.clip(_SHOWN**2 * variance.sum(), _LEAST_SPREAD * usual, usual)
    return float((steps @ steps + extra) / max((1 - variance / last).sum() - 1, 1.0))
