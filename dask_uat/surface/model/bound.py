"""The worst-case bound. It compares the surface s with the mean m of any cube c, of any size:

|s(x) − f(x)| ≤ |s(x) − m| + L · (the farthest distance from x to c) + the noise's reach in m
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from dask_uat.models.slopes import Boxes, warn_of_slopes
from dask_uat.samples import Block
from dask_uat.surface.model.evidence import Evidence, Means
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.splines.extremes import extremes
from dask_uat.surface.splines.lattices import Box

#: δ is shared among this many grids: more than every halving of every table that a fit may make,
#: alone and blended, since which of them it keeps depends on the noise.
_GRIDS = 256
#: A cube is also blended with its 3ᵈ − 1 neighbours, up to this many inputs; in batches of cubes.
_MOST_BLENDED_AXES, _BATCH = 4, 2**13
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
            points = fitted.lattices.inside(fitted.frame.positions(places[left].T))
            is_found = np.zeros(len(left), bool)
            for evidence, found in fitted.evidence.under(fitted.lattices, points, margin):
                rows, is_found[found] = left[found], True
                at, values = (Box(each[rows], each[rows]) for each in (places, predictions))
                for reach in (0, 1):
                    bounds[rows] = np.minimum(
                        bounds[rows], self._least(evidence, at, values, reach)
                    )
            left, margin = left[~is_found], 4 * margin + 1
        return bounds

    def everywhere(self) -> np.ndarray:
        """For each output, the most over every point of every occupied cube."""
        worst = np.zeros(len(self.sigma))
        for evidence, cubes, values in self._cubes_by_tile():
            bounds = self._least(evidence, cubes, values, reach=0)
            # Neighbours tighten a bound but cost more, so they are asked only where it is highest.
            order = np.argsort(-(bounds / np.maximum(bounds.max(axis=0), 1e-300)).max(axis=1))
            while len(order):
                rows, order = order[:_BATCH], order[_BATCH:]
                tighter = self._least(evidence, cubes[rows], values[rows], reach=1)
                worst = np.maximum(worst, np.minimum(bounds[rows], tighter).max(axis=0))
                order = order[(bounds[order] > worst).any(axis=1)]
        return worst + self._drawing_to_poles()

    def _drawing_to_poles(self) -> np.ndarray | float:
        """How far that can move the surface inside its bounds: its range along that edge."""
        fitted, most = self.fitted, 0.0
        for start, pole in fitted.poles.caps() if fitted.poles else ():
            assert fitted.poles is not None
            edge, axis = fitted.lattices.box, fitted.poles.latitude
            end = float(np.clip(pole, 0, np.nextafter(edge.upper[axis], 0)))
            if (end - start) / (pole - start) > 1e-6:
                edge.lower[axis], edge.upper[axis] = end, np.nextafter(end, np.inf)
                tiles = np.flatnonzero(fitted.lattices.overlaps(edge, fitted.tiles.boxes)).tolist()
                ends = [extremes(fitted.tiles[n].surface, Box.stacked([edge])) for n in tiles]
                most = np.maximum(
                    most, np.ptp(np.vstack([end for pair in ends for end in pair]), axis=0)
                )
        return most

    def _cubes_by_tile(self) -> Iterator[tuple[Evidence, Box, Box]]:
        """The finest cubes with means that meet each tile, and the range of s over them there."""
        fitted = self.fitted
        for region in range(len(fitted.evidence)):
            evidence = fitted.evidence[region]
            cubes = Box(*evidence.finest.corners())
            first, last = (fitted.frame.positions(ends.T) for ends in (cubes.lower, cubes.upper))
            first = np.minimum(first, np.nextafter(fitted.lattices.extent, 0))
            boxes = Box(first, np.maximum(last, np.nextafter(first, np.inf)))
            around = Box(boxes.lower.min(axis=0), boxes.upper.max(axis=0))
            tiles = np.flatnonzero(fitted.lattices.overlaps(around, fitted.tiles.boxes))
            for tile in tiles.tolist():
                box = fitted.tiles.boxes[tile]
                meets = ((boxes.lower < box.upper) & (boxes.upper > box.lower)).all(axis=1)
                if meets.any():
                    yield (
                        evidence,
                        cubes[meets],
                        Box(*extremes(fitted.tiles[tile].surface, boxes[meets])),
                    )

    def check_slope(self) -> None:
        parts, scales = self.fitted.evidence, []
        for region in range(0, len(parts), -(-len(parts) // _CHECKED_REGIONS)):
            evidence = parts[region]
            for means in evidence.pyramid:
                lower, upper = means.corners()
                reach = self._noise_reach(evidence, means, means.worth[:, None], _FALSE_ALARM)
                scales.append(Boxes((lower + upper) / 2, (upper - lower) / 2, means.values, reach))
        warn_of_slopes(scales, self.lipschitz)

    def _least(self, evidence: Evidence, places: Box, values: Box, reach: int) -> np.ndarray:
        """The best that any size of cube gives, for boxes over which s stays within ``values``."""
        least = np.full(values.lower.shape, np.inf)
        middles = tuple((places.lower / 2 + places.upper / 2).T.copy())
        if reach and len(middles) > _MOST_BLENDED_AXES:
            return least
        for means in evidence.pyramid:
            if np.linalg.norm(means.keys.sides * self.lipschitz) / 4 > least.max():
                break
            mean, distance, worth = self._blend(means, means.keys.nearest(middles), places, reach)
            bounds = distance + np.maximum(values.upper - mean, mean - values.lower)
            least = np.minimum(
                least, bounds + self._noise_reach(evidence, means, worth, self.delta)
            )
        return least

    def _blend(self, means: Means, rows: np.ndarray, places: Box, reach: int) -> list[np.ndarray]:
        """The mean of cubes and their neighbours, L times the distance to it, and its worth."""
        grid, shape = means.keys.grid, (len(rows), 1)
        index = grid.index(means.keys.ids[rows])
        total, distance, variance = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        mean = np.zeros((len(rows), len(self.sigma)))
        for step in product(range(-reach, reach + 1), repeat=grid.n_axes):
            moved = tuple((index + step).T)
            others = means.keys.rows_of(np.ravel_multi_index(moved, grid.q, mode="clip"))
            is_there = (others >= 0) & ((index + step >= 0) & (index + step < grid.q)).all(axis=1)
            others, share = np.where(is_there, others, rows), 0.5 ** np.abs(step).sum()
            weight, (first, last) = (
                (share * is_there * means.worth[others])[:, None],
                means.corners(others),
            )
            with np.errstate(over="ignore", invalid="ignore"):
                far = np.maximum(places.upper - first, last - places.lower) * self.lipschitz
                distance += np.nan_to_num(
                    weight * np.linalg.norm(far, axis=1)[:, None], posinf=np.inf
                )
            total += weight
            mean += weight * means.values[others]
            variance += weight * share
        return [mean / total, distance / total, total**2 / variance]

    def _noise_reach(
        self, evidence: Evidence, means: Means, worth: np.ndarray, delta: float
    ) -> np.ndarray:
        """How far noise and rounding can have moved some means, all the model's at once."""
        n_means = _GRIDS * len(self.fitted.evidence) * len(means.worth) * len(self.sigma)
        tail = math.sqrt(2 * math.log(2 * n_means / delta))
        return tail * self.sigma / np.sqrt(worth) + evidence.rounding
