"""What its neighbours say of a sample that is hidden from them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.effects.points import Points
from dask_uat.surface.effects.subset import Layout
from dask_uat.surface.kriging.estimation import estimate_variogram
from dask_uat.surface.kriging.patches import Sites
from dask_uat.surface.kriging.systems import solve
from dask_uat.surface.kriging.variogram import Variogram

if TYPE_CHECKING:
    from scipy.spatial import KDTree

#: Fewer samples than this say nothing of each other.
FEWEST_ROWS = 4
_BATCH_ROWS = 2**12
#: Against the values' variance: the noise is no more than all of it, with room for uneven weights.
_MOST_NOISE = 10.0


@dataclass(frozen=True, eq=False)
class Guesses:
    """For each hidden row."""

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
        variogram = estimate_variogram(sites, _MOST_NOISE, seed)
        return cls(layout, variogram, spread, weight)

    @property
    def anisotropy(self) -> np.ndarray:
        """That in which neighbours are sought. On a map, stripes must not pass for a grain."""
        anisotropy = self.variogram.anisotropy
        return np.eye(2) if self.layout.space.is_map and len(anisotropy) == 2 else anisotropy

    def guess(
        self, points: Points, values: np.ndarray, rows: np.ndarray, neighbours: np.ndarray
    ) -> Guesses:
        """``neighbours`` has at least one for each of the rows, nearest first, padded with −1."""
        variogram, weight = self.variogram, points.weight / self.weight
        sites = Sites(self.layout.space, points.inputs, weight, values / self.spread)
        found = Guesses(np.empty(neighbours.shape), *np.empty((3, len(rows))))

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


def nearest(places: np.ndarray, count: int) -> np.ndarray:
    """n × ``count``, or fewer: the other rows round each."""
    return _query(_tree(places), 0, count + 1)[:, 1:]


def nearest_before(places: np.ndarray, count: int) -> np.ndarray:
    """n × ``count``, padded with −1: the nearest of the rows that come before each."""
    found, stop = np.full((len(places), count), -1, np.int32), len(places)
    while stop:
        # At least three quarters of this tree's rows come before any that it is asked about.
        start = stop * 3 // 4
        rows = _query(_tree(places[:stop]), start, count * 5 // 4 + 1)
        rows = packed(rows, rows < np.arange(start, stop)[:, None], count)
        found[start:stop, : rows.shape[1]], stop = rows, start
    return found


def packed(rows: np.ndarray, is_kept: np.ndarray, count: int) -> np.ndarray:
    """The first ``count`` that are kept in each line, padded with −1."""
    order = np.argsort(~is_kept, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(is_kept, rows, -1), order, axis=1)


def _tree(places: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(places, balanced_tree=False)


def _query(tree: "KDTree", start: int, count: int) -> np.ndarray:
    """The neighbours of the tree's own rows from ``start`` on."""
    # In the tree's order, each search finds what it needs still in the cache.
    order, ranks = tree.indices[tree.indices >= start], np.arange(1, min(count, tree.n) + 1)
    found = np.empty((len(order), len(ranks)), np.int32)

    def fill(first: int) -> None:
        rows = order[first : first + _BATCH_ROWS]
        found[rows - start] = tree.query(tree.data[rows], ranks)[1]

    in_threads(fill, range(0, len(order), _BATCH_ROWS))
    return found
