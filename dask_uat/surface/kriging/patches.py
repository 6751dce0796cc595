"""Kriged values at many targets: patches of them share a system, and are blended."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.neighbours import Neighbours
from dask_uat.surface.kriging.space import Space
from dask_uat.surface.kriging.systems import Systems, solve
from dask_uat.surface.kriging.variogram import Variogram, exponential

#: The rows of a system: the nearest, and the nearest in each thinned set.
_N_NEAR, _N_FAR = 24, 12
#: A patch's reach is the distance from its centre to the row of this rank.
REACH_RANK = 12
#: A neighbour's extra noise, as a share of its variogram to the patch that it serves. Without it,
#: two close rows would set the slope across a whole gap.
DOUBT = 0.02
#: On a map, each place may also be stretched by e to 1, in one of six directions.
_TURNS = [
    0.5 * np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    for angle in np.arange(6) * np.pi / 3
]
#: Neighbours' evidence for a direction is divided by this, since no direction is the true one.
_TEMPER = 4
#: Directions and patches with less than this share of a value are left out, to save time.
_LEAST_SHARE = 0.09
#: In variances of the values. A smooth variogram is fitted with a far higher sill than any gap has.
MOST_VARIANCE = 3.0
#: A gap is neither quite as quiet nor quite as rough as the rows round it.
_SCALE_POWER = 0.85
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
        doubt = DOUBT * variogram.at(doubted_squares(offsets, counts, variogram))
        noise = variogram.nugget / self.weight.take(rows) + doubt
        return Systems(counts, offsets, self.values.take(rows), noise)


def doubted_squares(offsets: np.ndarray, counts: np.ndarray, variogram: Variogram) -> np.ndarray:
    """The mean squared distance from each row to the targets of a patch."""
    stretched = offsets.reshape(-1, offsets.shape[2]) @ variogram.anisotropy
    squares = np.einsum("ij,ij->i", stretched, stretched).reshape(offsets.shape[:2])
    return squares + squares[np.arange(len(counts)), np.minimum(counts, REACH_RANK) - 1, None] / 4


@dataclass(frozen=True, eq=False)
class Kriged:
    mean: np.ndarray
    variance: np.ndarray
    #: The least and the greatest of the rows round the gap.
    low: np.ndarray
    high: np.ndarray
    #: The variance before the local scale, over the noise of a row of the mean weight.
    over_noise: np.ndarray


@dataclass(frozen=True, eq=False)
class Kriging:
    sites: Sites
    variogram: Variogram

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.embedded(self.sites.points))

    def embedded(self, points: np.ndarray) -> np.ndarray:
        return self.sites.space.embedded(points, self.variogram.anisotropy)

    def at(self, targets: np.ndarray, n_hidden: int = 0) -> Kriged:
        """With a patch for each target, from which its nearest rows may be hidden."""
        each = np.arange(len(targets))
        return self._blended(targets, targets, each, each, np.ones(len(each)), n_hidden)

    def between(self, targets: np.ndarray, centres: np.ndarray, n_threads: int = 1) -> Kriged:
        """With the patches of the nearest centres, whose weights fall smoothly to zero."""
        from scipy.spatial import KDTree

        n_blended = min(len(self.sites.space.axes) + 2, len(centres))
        tree = KDTree(self.embedded(centres), balanced_tree=False)
        distances, patches = tree.query(self.embedded(targets), n_blended + 1, workers=n_threads)
        shares = np.square(1 + 1e-9 - np.square(distances[:, :-1] / (distances[:, -1:] + 1e-300)))
        shares = _without_slight(shares)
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
        n_hidden: int,
        n_threads: int | None = None,
    ) -> Kriged:
        """Each of the ``owners`` takes a share of its value from one of the sorted ``patches``."""
        used, counts = np.unique(patches, return_counts=True)
        edges, found = np.append(0, np.cumsum(counts)), np.empty((5, len(owners)))
        _ = self.neighbours, self.variogram.pieces

        def fill(first: int) -> None:
            batch = slice(first, first + _BATCH_PATCHES)
            pairs = slice(edges[first], edges[min(batch.stop, len(used))])
            offsets = self.sites.space.offsets(
                targets.take(owners[pairs], axis=0), centres.take(patches[pairs], axis=0)
            )
            found[:, pairs] = self._solved(centres[used[batch]], offsets, counts[batch], n_hidden)

        in_threads(fill, range(0, len(used), _BATCH_PATCHES), n_threads)
        return Kriged(*(np.bincount(owners, shares * each, len(targets)) for each in found))

    def _solved(
        self, centres: np.ndarray, targets: np.ndarray, counts: np.ndarray, n_hidden: int
    ) -> list[np.ndarray]:
        variogram = self.variogram
        rows = self.neighbours.around(self.embedded(centres), _N_NEAR, _N_FAR, n_hidden)
        systems = self.sites.systems(centres, rows, variogram)
        first = np.repeat(systems.values[:, 0], counts)
        mean, square, plain = np.zeros((3, len(targets)))
        for anisotropy, shares in zip(*self._directions(systems), strict=True):
            patches, own = np.flatnonzero(shares), np.flatnonzero(np.repeat(shares, counts))
            edges = np.append(0, np.cumsum(counts[patches]))
            found = solve(systems.take(patches), variogram, anisotropy, targets.take(own, 0), edges)
            share, step = np.repeat(shares[patches], counts[patches]), found.mean - first.take(own)
            mean[own] += share * step
            scale = found.scale(variogram.prior_degrees) ** _SCALE_POWER
            square[own] += share * (np.minimum(found.variance, MOST_VARIANCE) * scale + step**2)
            plain[own] += share * found.variance / variogram.nugget
        ends = (np.repeat(each, counts) for each in _rim(systems, variogram))
        return [first + mean, np.maximum(square - mean**2, 1e-12 * square), *ends, plain]

    def _directions(self, systems: Systems) -> tuple[list[np.ndarray], np.ndarray]:
        """The anisotropies, and each patch's share of each, by how well it explains the rows."""
        variogram, n_patches = self.variogram, len(systems.counts)
        if len(variogram.log_anisotropy) != 2:
            return [variogram.anisotropy], np.ones((1, n_patches))
        anisotropies = [exponential(variogram.log_anisotropy + turn) for turn in (0.0, *_TURNS)]
        nowhere = np.empty((0, 2)), np.zeros(n_patches + 1, np.int64)
        some = systems.thinned() if systems.counts.min() > 2 * _N_NEAR else systems
        found = [solve(some, variogram, each, *nowhere) for each in anisotropies]
        evidence = np.array([each.evidence(some.counts, variogram.prior_degrees) for each in found])
        shares = np.exp(
            (evidence - evidence.max(axis=0)) * (systems.counts / some.counts) / _TEMPER
        )
        return anisotropies, _without_slight(shares.T).T


def _without_slight(shares: np.ndarray) -> np.ndarray:
    """Each row made to sum to one. Slight shares fade out, so that no value jumps."""
    shares = np.maximum(shares / shares.sum(axis=1, keepdims=True) - _LEAST_SHARE, 0.0)
    return shares / shares.sum(axis=1, keepdims=True)


def _rim(systems: Systems, variogram: Variogram) -> tuple[np.ndarray, np.ndarray]:
    """The range of the nearest rows, of those within twice their distance, and of the nearest
    on each side: the nearest alone may all lie on one contour."""
    squares = doubted_squares(systems.offsets, systems.counts, variogram)
    ranks = np.arange(squares.shape[1])
    is_row = ranks < systems.counts[:, None]
    is_rim = (squares <= 4 * squares[:, :1]) | (ranks < _N_NEAR)
    axes = np.abs(systems.offsets).argmax(axis=2, keepdims=True)
    sides = (2 * axes + (np.take_along_axis(systems.offsets, axes, 2) > 0))[..., 0]
    for side in range(2 * systems.offsets.shape[2]):
        nearest = np.where(is_row & (sides == side), squares, np.inf).argmin(axis=1)
        is_rim[np.arange(len(nearest)), nearest] = True
    is_rim &= is_row
    return (
        systems.values.min(axis=1, where=is_rim, initial=np.inf),
        systems.values.max(axis=1, where=is_rim, initial=-np.inf),
    )
