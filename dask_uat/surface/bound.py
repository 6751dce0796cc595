"""The worst-case bound. It compares the surface s with the mean m of any cube c, of any size:

|s(x) − f(x)| ≤ |s(x) − m| + L · (the farthest distance from x to c) + the noise's reach in m
"""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.models.slopes import Boxes, warn_of_slopes
from dask_uat.samples import Block
from dask_uat.surface.evidence import Evidence, Means
from dask_uat.surface.extremes import extremes
from dask_uat.surface.fitted import Fitted
from dask_uat.surface.ladder import Box
from dask_uat.surface.prediction import Predictor

#: δ is shared among this many grids: more than every halving of every table that a fit may make,
#: since which of them it keeps depends on the noise.
_GRIDS = 128
#: A true slope is reported as refuted with no more than this chance.
_FALSE_ALARM = 1e-6
#: The slope is checked in this many regions of a large model.
_CHECKED_REGIONS = 8


@dataclass(frozen=True, eq=False)
class Bound:
    """As a function of a block, gives n × D bounds."""

    fitted: Fitted
    lipschitz: np.ndarray
    sigma: np.ndarray
    delta: float

    def __call__(self, block: Block) -> np.ndarray:
        fitted, predictions = self.fitted, Predictor(self.fitted)(block)
        bounds = np.where(np.isnan(predictions), np.nan, np.inf)
        left = np.flatnonzero(~np.isnan(predictions[:, 0]))
        places = np.column_stack(block.inputs).astype(np.float64)
        # Any region's cubes give a true bound, so the search widens only until it finds one.
        margin = np.zeros(places.shape[1])
        while len(left):
            points = fitted.ladder.inside(fitted.frame.positions(places[left].T))
            is_found = np.zeros(len(left), bool)
            for evidence, found in fitted.evidence.under(fitted.ladder, points, margin):
                rows, is_found[found] = left[found], True
                at, values = places[rows], predictions[rows]
                bounds[rows] = np.minimum(
                    bounds[rows], self._least(evidence, at, at, values, values)
                )
            left, margin = left[~is_found], 4 * margin + 1
        return bounds

    def everywhere(self) -> np.ndarray:
        """For each output, the most over every point of every occupied cube."""
        fitted, worst = self.fitted, np.zeros(len(self.sigma))
        for region in range(len(fitted.evidence)):
            evidence = fitted.evidence[region]
            lower, upper = evidence.finest.corners()
            first, last = (fitted.frame.positions(corners.T) for corners in (lower, upper))
            first = np.minimum(first, np.nextafter(fitted.ladder.extent, 0))
            boxes = Box(first, np.maximum(last, np.nextafter(first, np.inf)))
            around = Box(boxes.lower.min(axis=0), boxes.upper.max(axis=0))
            for tile in np.flatnonzero(
                fitted.ladder.overlaps(around, fitted.patches.boxes)
            ).tolist():
                box = fitted.patches.boxes[tile]
                rows = np.flatnonzero(
                    ((boxes.lower < box.upper) & (boxes.upper > box.lower)).all(axis=1)
                )
                if len(rows):
                    low, high = extremes(fitted.patches[tile], boxes[rows])
                    bounds = self._least(evidence, lower[rows], upper[rows], low, high)
                    worst = np.maximum(worst, bounds.max(axis=0))
        return worst

    def check_slope(self) -> None:
        shelf, scales = self.fitted.evidence, []
        for region in range(0, len(shelf), -(-len(shelf) // _CHECKED_REGIONS)):
            evidence = shelf[region]
            for means in evidence.pyramid:
                lower, upper = means.corners()
                reach = self._noise_reach(evidence, means, slice(None), _FALSE_ALARM)
                scales.append(Boxes((lower + upper) / 2, (upper - lower) / 2, means.values, reach))
        warn_of_slopes(scales, self.lipschitz, stacklevel=4)

    def _least(
        self,
        evidence: Evidence,
        lower: np.ndarray,
        upper: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
    ) -> np.ndarray:
        """The best that any size of cube gives, for boxes over which s runs from low to high."""
        least, middles = np.full(low.shape, np.inf), tuple((lower / 2 + upper / 2).T.copy())
        for means in evidence.pyramid:
            if np.linalg.norm(means.keys.sides * self.lipschitz) / 4 > least.max():
                break
            rows = means.keys.nearest(middles)
            (first, last), values = means.corners(rows), means.values[rows]
            with np.errstate(over="ignore"):
                distances = np.maximum(upper - first, last - lower) * self.lipschitz
                bounds = np.linalg.norm(distances, axis=1, keepdims=True)
            bounds = bounds + np.maximum(high - values, values - low)
            least = np.minimum(least, bounds + self._noise_reach(evidence, means, rows, self.delta))
        return least

    def _noise_reach(
        self, evidence: Evidence, means: Means, rows: np.ndarray | slice, delta: float
    ) -> np.ndarray:
        """How far noise and rounding can have moved some means, all the model's at once."""
        n_means = _GRIDS * len(self.fitted.evidence) * len(means.worth) * len(self.sigma)
        tail = math.sqrt(2 * math.log(2 * n_means / delta))
        return tail * self.sigma / np.sqrt(means.worth[rows, None]) + evidence.rounding
