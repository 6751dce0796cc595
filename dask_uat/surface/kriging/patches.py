"""Kriged values at many targets: patches of them share a system, and are blended."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface import tuning
from dask_uat.surface.kriging.neighbours import Neighbours
from dask_uat.surface.kriging.space import Space
from dask_uat.surface.kriging.systems import Systems, solve
from dask_uat.surface.kriging.variogram import Variogram

_BATCH_PATCHES = 2**8


@dataclass(frozen=True, eq=False)
class Sites:
    """One output's rows, from coarse to fine. Values have unit variance, and weights mean 1."""

    space: Space
    points: np.ndarray
    weight: np.ndarray
    values: np.ndarray

    def systems(self, centres: np.ndarray, rows: np.ndarray, variogram: Variogram) -> Systems:
        offsets = self.space.offsets(self.points.take(rows, axis=0), centres[:, None])
        counts = (rows >= 0).sum(axis=1)
        doubt = tuning.DOUBT * variogram.at(doubted_squares(offsets, counts, variogram))
        noise = variogram.nugget / self.weight.take(rows) + doubt
        return Systems(counts, offsets, self.values.take(rows), noise)


def reach_rank() -> int:
    """A patch's reach is the distance from its centre to the row of this rank."""
    return tuning.NEIGHBOURS // 2


def doubted_squares(offsets: np.ndarray, counts: np.ndarray, variogram: Variogram) -> np.ndarray:
    """The mean squared distance from each row to the targets of a patch."""
    scaled = offsets.reshape(-1, offsets.shape[2]) @ variogram.anisotropy
    squares = np.einsum("ij,ij->i", scaled, scaled).reshape(offsets.shape[:2])
    return squares + squares[np.arange(len(counts)), np.minimum(counts, reach_rank()) - 1, None] / 4


@dataclass(frozen=True, eq=False)
class Kriged:
    mean: np.ndarray
    variance: np.ndarray
    #: The least and the greatest of the rows round the gap.
    low: np.ndarray
    high: np.ndarray
    #: From 0 where rows lie on every side to 1 outside their hull.
    outside: np.ndarray
    #: The variance before the local scale, over the noise of a row of the mean weight.
    over_noise: np.ndarray

    def step_into_rim(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high) - values


@dataclass(frozen=True, eq=False)
class Kriging:
    sites: Sites
    variogram: Variogram

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.embedded(self.sites.points))

    def embedded(self, points: np.ndarray) -> np.ndarray:
        return self.sites.space.embedded(points, self.variogram.anisotropy)

    def at(self, targets: np.ndarray, hole: int = 0) -> Kriged:
        """With a patch for each target, from which its nearest ``hole`` rows are held out."""
        each = np.arange(len(targets))
        return self._blended(targets, targets, each, each, np.ones(len(each)), hole)

    def between(self, targets: np.ndarray, centres: np.ndarray, n_threads: int = 1) -> Kriged:
        """With the patches of the nearest centres, whose weights fall smoothly to zero."""
        from scipy.spatial import KDTree

        n_blended = min(len(self.sites.space.axes) + 2, len(centres))
        tree = KDTree(self.embedded(centres), balanced_tree=False)
        distances, patches = tree.query(self.embedded(targets), n_blended + 1, workers=n_threads)
        shares = np.square(1 + 1e-9 - np.square(distances[:, :-1] / (distances[:, -1:] + 1e-300)))
        # Slight shares fade out, so that no value jumps.
        shares = np.maximum(shares / shares.sum(axis=1, keepdims=True) - tuning.SLIGHT_SHARE, 0.0)
        shares /= shares.sum(axis=1, keepdims=True)
        owners, ranks = np.nonzero(shares)
        order = np.argsort(patches[owners, ranks], kind="stable")
        owners, ranks = owners.take(order), ranks.take(order)
        return self._blended(
            targets, centres, patches[owners, ranks], owners, shares[owners, ranks], 0, n_threads
        )

    def _blended(
        self,
        targets: np.ndarray,
        centres: np.ndarray,
        patches: np.ndarray,
        owners: np.ndarray,
        shares: np.ndarray,
        hole: int,
        n_threads: int | None = None,
    ) -> Kriged:
        """Each of the ``owners`` takes a share of its value from one of the sorted ``patches``."""
        used, counts = np.unique(patches, return_counts=True)
        edges, found = np.append(0, np.cumsum(counts)), np.empty((6, len(owners)))
        _ = self.neighbours, self.variogram.pieces

        def fill(first: int) -> None:
            batch = slice(first, first + _BATCH_PATCHES)
            pairs = slice(edges[first], edges[min(batch.stop, len(used))])
            offsets = self.sites.space.offsets(
                targets.take(owners[pairs], axis=0), centres.take(patches[pairs], axis=0)
            )
            found[:, pairs] = self._solved(centres[used[batch]], offsets, counts[batch], hole)

        in_threads(fill, range(0, len(used), _BATCH_PATCHES), n_threads)
        return Kriged(*(np.bincount(owners, shares * each, len(targets)) for each in found))

    def _solved(
        self, centres: np.ndarray, targets: np.ndarray, counts: np.ndarray, hole: int
    ) -> list[np.ndarray]:
        variogram, edges = self.variogram, np.append(0, np.cumsum(counts))
        rows = self.neighbours.around(self.embedded(centres), tuning.NEIGHBOURS, hole)
        systems = self.sites.systems(centres, rows, variogram)
        found = solve(systems, variogram, _local_anisotropy(systems, variogram), targets, edges)
        scale = found.scale(variogram.prior_degrees)
        variance = np.minimum(found.variance, tuning.MOST_VARIANCE) * scale
        ends = (np.repeat(each, counts) for each in _rim(systems, variogram))
        return [found.mean, variance, *ends, found.variance / variogram.nugget]


def _local_anisotropy(systems: Systems, variogram: Variogram) -> np.ndarray:
    """On a map, P × 2 × 2: the likeliest for each patch's rows.

    Its logarithm has two free parts. The likelihood at no turn, and at three evenly spaced ones,
    gives its slope and curvature in those, and one step of Newton's method follows.
    """
    if len(variogram.anisotropy) != 2:
        return variogram.anisotropy
    size, angles = tuning.MOST_TURN, np.arange(3) * 2 * np.pi / 3
    probes = size * np.column_stack([np.cos(angles), np.sin(angles)])
    some = systems.thinned() if systems.counts.min() > 2 * tuning.NEIGHBOURS else systems
    nowhere = np.empty((0, 2)), np.zeros(len(systems.counts) + 1, np.int64)
    plain, *turned = (
        solve(some, variogram, each, *nowhere).evidence(some.counts, variogram.prior_degrees)
        for each in variogram.anisotropy @ _turning(np.vstack([np.zeros(2), probes]))
    )
    slopes = np.transpose(turned) @ probes * (2 / 3 / size**2)
    curvature = np.maximum(2 * (plain - np.mean(turned, axis=0)) / size**2, 0.0)
    prior = tuning.TURN_PRECISION * 2 * some.counts / systems.counts
    precision = np.maximum(curvature + prior, np.linalg.norm(slopes, axis=1) / size)
    return variogram.anisotropy @ _turning(slopes / precision[:, None])


def _turning(parts: np.ndarray) -> np.ndarray:
    """For each (a, b), the exponential of [[a, b], [b, −a]]."""
    sizes = np.linalg.norm(parts, axis=1)
    a, b = parts.T * np.divide(np.sinh(sizes), sizes, out=np.ones(len(sizes)), where=sizes > 0)
    return np.stack([np.cosh(sizes) + a, b, b, np.cosh(sizes) - a], axis=1).reshape(-1, 2, 2)


def _rim(systems: Systems, variogram: Variogram) -> tuple[np.ndarray, ...]:
    """The range of the rows round each patch, and whether one side has none.

    The nearest alone may all lie on one contour. So those within twice their distance count too,
    and the nearest on each side.
    """
    squares = doubted_squares(systems.offsets, systems.counts, variogram)
    ranks = np.arange(squares.shape[1])
    is_row = ranks < systems.counts[:, None]
    is_rim = (squares <= 4 * squares[:, :1]) | (ranks < tuning.NEIGHBOURS)
    axes = np.abs(systems.offsets).argmax(axis=2, keepdims=True)
    sides = (2 * axes + (np.take_along_axis(systems.offsets, axes, 2) > 0))[..., 0]
    is_outside = np.zeros(len(squares), bool)
    for side in range(2 * systems.offsets.shape[2]):
        is_there = is_row & (sides == side)
        nearest = np.where(is_there, squares, np.inf).argmin(axis=1)
        is_outside |= ~is_there.any(axis=1)
        is_rim[np.arange(len(nearest)), nearest] = True
    is_rim &= is_row
    return (
        systems.values.min(axis=1, where=is_rim, initial=np.inf),
        systems.values.max(axis=1, where=is_rim, initial=-np.inf),
        is_outside,
    )
