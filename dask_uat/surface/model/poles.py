"""Longitudes meet at a pole, so near one a surface is drawn to its mean round that pole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dask_uat.surface.table.frame import Frame

Function = Callable[[np.ndarray], np.ndarray]

#: In degrees from a pole: the drawing begins where the bounds end, but between these.
_NEAREST, _FARTHEST = 0.5, 10.0
_N_LONGITUDES, _BATCH = 32, 2**12


@dataclass(frozen=True, eq=False)
class Poles:
    frame: Frame
    longitude: int
    latitude: int

    def caps(self) -> list[tuple[float, float]]:
        """In positions: where the drawing to each pole begins, and the pole."""
        origin, unit = self.frame.origin[self.latitude], self.frame.unit[self.latitude]
        ends = {-1: origin, 1: origin + unit * self.frame.extent[self.latitude]}
        starts = {
            way: way * (90 - np.clip(90 - way * end, _NEAREST, _FARTHEST))
            for way, end in ends.items()
        }
        return [((starts[way] - origin) / unit, (90 * way - origin) / unit) for way in ends]

    def are_near(self, positions: np.ndarray) -> bool:
        (south, _), (north, _) = self.caps()
        return bool(
            np.any((positions[:, self.latitude] < south) | (positions[:, self.latitude] > north))
        )

    def drawn(self, function: Function, positions: np.ndarray) -> np.ndarray:
        """A function, less more of what it differs by at the pole, the nearer that is."""
        results = function(positions)
        for rows, at_pole, shares, _ in self.near(positions):
            results[rows] += shares * (self._mean_round(function, at_pole) - function(at_pole))
        return results

    def drawn_slopes(
        self, values: Function, slopes: Function, positions: np.ndarray, width: int
    ) -> np.ndarray:
        """Those of ``drawn(values)``, from the slopes of the values themselves."""
        results = slopes(positions).reshape(len(positions), width, -1)
        for rows, at_pole, shares, rate in self.near(positions):
            mean = self._mean_round(slopes, at_pole).reshape(len(rows), width, -1)
            mean[:, :, self.longitude] = 0.0
            steps = shares[:, :, None] * (mean - slopes(at_pole).reshape(mean.shape))
            steps[:, :, self.latitude] = rate * (
                self._mean_round(values, at_pole) - values(at_pole)
            )
            results[rows] += steps
        return results.reshape(len(positions), -1)

    def near(
        self, positions: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        """Batches of rows: their places moved to the pole, their shares, and a share's slope."""
        for start, pole in self.caps():
            shares = (positions[:, self.latitude] - start) / (pole - start)
            near, rate = (
                np.flatnonzero(shares > 0),
                1 / ((pole - start) * self.frame.unit[self.latitude]),
            )
            for first in range(0, len(near), _BATCH):
                at_pole = positions[rows := near[first : first + _BATCH]]
                at_pole[:, self.latitude] = pole
                yield rows, at_pole, np.minimum(shares[rows, None], 1.0), rate

    def _mean_round(self, function: Function, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[:, self.longitude] = 0.0
        places, back = np.unique(points, axis=0, return_inverse=True)
        ring = np.repeat(places, _N_LONGITUDES, axis=0)
        turns = (np.arange(_N_LONGITUDES) + 0.5) / _N_LONGITUDES * self.frame.extent[self.longitude]
        ring[:, self.longitude] = np.tile(turns, len(places))
        return function(ring).reshape(len(places), _N_LONGITUDES, -1).mean(axis=1)[back.ravel()]
