"""How far apart points are: along straight axes, and round periodic ones."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Space:
    #: For each axis: the map's widths in one step of a position. Zero leaves the axis out.
    scales: np.ndarray
    #: In positions, or infinite.
    periods: np.ndarray

    @property
    def axes(self) -> np.ndarray:
        return np.flatnonzero(self.scales)

    def offsets(self, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Flat coordinates round the centres, the shorter way round each period."""
        steps = points - centres
        for axis in np.flatnonzero(np.isfinite(self.periods)):
            steps[..., axis] -= self.periods[axis] * np.rint(steps[..., axis] / self.periods[axis])
        return steps.reshape(-1, len(self.scales)).dot(self._map).reshape(*steps.shape[:-1], -1)

    def embedded(self, points: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """Points in which a tree can search for neighbours. A periodic axis becomes a circle."""
        matrix, wraps = self._map @ stretch, np.isfinite(self.periods)
        if not wraps.any():
            return points @ matrix
        radii = np.linalg.norm(matrix[wraps], axis=1) * self.periods[wraps] / (2 * np.pi)
        angles = 2 * np.pi * points[:, wraps] / self.periods[wraps]
        straight = points[:, ~wraps] @ matrix[~wraps]
        return np.hstack([straight, radii * np.cos(angles), radii * np.sin(angles)])

    def lengths(self, stretch: np.ndarray) -> np.ndarray:
        """The stretched length of one step along each axis."""
        return np.linalg.norm(self._map @ stretch, axis=1)

    @property
    def _map(self) -> np.ndarray:
        return np.diag(self.scales)[:, self.axes]
