"""The demo's known truth: the Jacksboro fault, from matplotlib's sample data."""

from dataclasses import dataclass

import numpy as np
from matplotlib import cbook
from scipy.ndimage import map_coordinates

_METRES_PER_DEGREE = 111_195


@dataclass(frozen=True)
class Terrain:
    """Heights on a grid, joined bilinearly. Everything is in metres."""

    #: As (north, east), from the south-west corner.
    heights: np.ndarray
    #: Between neighbouring heights, eastward and northward.
    steps: np.ndarray

    @classmethod
    def jacksboro(cls) -> "Terrain":
        with np.load(str(cbook.get_sample_data("jacksboro_fault_dem.npz", False))) as dem:
            latitude = np.radians((dem["ymin"] + dem["ymax"]) / 2)
            steps = _METRES_PER_DEGREE * np.array([dem["dx"] * np.cos(latitude), dem["dy"]])
            return cls(dem["elevation"][::-1].astype(np.float64), steps)

    @property
    def size(self) -> np.ndarray:
        return self.steps * (np.array(self.heights.shape[::-1]) - 1)

    @property
    def steepest_slope(self) -> float:
        """The Lipschitz constant: a bilinear patch is steepest at one of its corners."""
        east = np.abs(np.diff(self.heights, axis=1)) / self.steps[0]
        north = np.abs(np.diff(self.heights, axis=0)) / self.steps[1]
        steeper_east = np.maximum(east[:-1], east[1:])
        steeper_north = np.maximum(north[:, :-1], north[:, 1:])
        return float(np.hypot(steeper_east, steeper_north).max())

    def scatter(self, n_points: int, random: np.random.Generator) -> np.ndarray:
        return random.random((n_points, 2)) * self.size

    def height(self, points: np.ndarray) -> np.ndarray:
        return map_coordinates(self.heights, (points / self.steps).T[::-1], order=1, mode="nearest")
