"""Kriging of held-out samples from given neighbours, with the weights and the errors."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.points import Points
from dask_uat.surface.kriging.estimation import estimate_variogram
from dask_uat.surface.kriging.patches import Sites
from dask_uat.surface.kriging.systems import solve
from dask_uat.surface.kriging.variogram import Variogram

#: A variogram needs this many samples.
FEWEST_ROWS = 4
_BATCH_ROWS = 2**12


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each held-out row."""

    #: n × k: the kriging weights of its neighbours.
    weights: np.ndarray
    errors: np.ndarray
    #: What the variogram expects of the error, and the multiple of that which the neighbours show.
    variance: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Kriger:
    """Of one column of values."""

    layout: Layout
    variogram: Variogram
    #: The units of the variogram's values and weights.
    spread: float
    weight: float

    @classmethod
    def fit(cls, layout: Layout, points: Points, values: np.ndarray, seed: int) -> "Kriger":
        spread, weight = float(np.std(values)) or 1.0, float(points.weight.mean())
        scaled = (values - values.mean()) / spread
        sites = Sites(layout.space, points.inputs, points.weight / weight, scaled)
        variogram = estimate_variogram(sites, np.inf, seed)
        return cls(layout, variogram, spread, weight)

    @property
    def anisotropy(self) -> np.ndarray:
        """For the search of neighbours: none on a map, since line offsets mimic anisotropy."""
        anisotropy = self.variogram.anisotropy
        return np.eye(2) if self.layout.space.is_map and len(anisotropy) == 2 else anisotropy

    def held_out(
        self, points: Points, values: np.ndarray, rows: np.ndarray, neighbours: np.ndarray
    ) -> HeldOut:
        """``neighbours`` has at least one for each of the rows, nearest first, padded with −1."""
        variogram, weight = self.variogram, points.weight / self.weight
        sites = Sites(self.layout.space, points.inputs, weight, values / self.spread)
        found = HeldOut(np.empty(neighbours.shape), *np.empty((3, len(rows))))

        def fill(start: int) -> None:
            batch = slice(start, start + _BATCH_ROWS)
            own = rows[batch]
            systems = sites.systems(sites.points.take(own, axis=0), neighbours[batch], variogram)
            centres = np.zeros((len(own), len(variogram.anisotropy))), np.arange(len(own) + 1)
            solved = solve(systems, variogram, variogram.anisotropy, *centres, with_weights=True)
            found.weights[batch] = solved.weights[:, 1]
            found.errors[batch] = values[own] - self.spread * solved.mean
            variance = solved.variance + variogram.nugget / weight[own]
            found.variance[batch] = self.spread**2 * variance
            found.scale[batch] = solved.scale(variogram.prior_degrees)

        in_threads(fill, range(0, len(rows), _BATCH_ROWS))
        return found
