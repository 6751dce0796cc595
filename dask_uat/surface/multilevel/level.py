"""One level's fit to what the coarser ones left: a ridge whose strength varies from knot to knot.

A level's *energy* is the variance of the signal at its scale. ``docs/surface.md`` has the steps.
"""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.surface.multilevel.noise import local_noise
from dask_uat.surface.splines.basis import Basis
from dask_uat.surface.splines.knots import rounded

#: The finer levels' signal is noise to this one, and has about this share of its energy.
_FINER_SHARE = 0.6
#: A spline averages its coefficients, so they vary twice as much as it does for each axis. This is
#: on top of that: what a level fails to take, finer ones can take only with more noise.
_COEFFICIENT_GAIN = 4.0
#: Local evidence lowers the energy to no less than this share of what the parent level expects.
_LEAST_SHARE = 0.3
#: How far the energy at a knot may stray from the parent level's, as a relative variance.
_VARIETY = 0.4
#: In standard errors: evidence this strong is believed, however quiet the parent level was.
_CERTAIN = 4.0
#: Among a million cubes, the noise of some is underrated by this factor.
_NOISE_DOUBT = 1.5
#: In its own expected squares: no cube says more than this of its class, or one peak would make
#: the plain around it rough.
_MOST_SAY = 10
#: Cubes whose parents stood out about equally from the noise form a class of at least this many.
_CLASS_CUBES = 64
#: A coefficient's digits below this share of its standard error are noise, and are not kept.
_DIGITS_KEPT = 0.3
#: Against the largest square: it keeps every weight finite where the data are exact.
_TINY = 1e-14


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one output's residuals show of a level, in cubes narrower than its knots."""

    #: The unit of the means. The rest are variances, in its square.
    scale: float
    mean: np.ndarray
    noise: np.ndarray
    #: A cube's squared mean, less its own noise.
    excess: np.ndarray
    #: The energy that is expected before a cube's own neighbourhood is looked at.
    prior: np.ndarray
    #: Whether only what is beyond doubt may be fitted.
    is_strict: bool

    @classmethod
    def of(
        cls,
        weight: np.ndarray,
        mean: np.ndarray,
        scatter: np.ndarray,
        parent: np.ndarray,
        scale: float,
        tails: np.ndarray | None,
    ) -> "Evidence":
        """``scatter`` is the variance at weight 1, and ``parent`` an energy on any scale.

        ``tails`` makes it strict. It is the excess kurtosis of each cube's mean.
        """
        mean, scatter = mean / scale, scatter / (weight.mean() * scale * scale)
        weight = weight / weight.mean()
        noise = (local_noise(scatter, weight) + _TINY) / weight
        excess = mean * mean - scatter / weight
        prior, significance = _prior(parent / parent.max() + _TINY, noise, excess)
        if tails is not None:
            prior = np.where(significance > _CERTAIN, prior, _TINY * noise)
            # Bernstein's inequality: heavy tails put a mean further out than a normal's would.
            noise = noise * (_NOISE_DOUBT * np.square(1 + _CERTAIN / 3 * np.sqrt(tails)))
        return cls(scale, mean, noise, excess, prior, tails is not None)

    def shows_signal(self) -> bool:
        """Whether any class of cubes is beyond its noise, or any one cube."""
        if not self.is_strict or np.any(self.prior > 2 * _TINY * self.noise):
            return True
        return bool((self.excess / self.noise).max() > _CERTAIN + 2 * math.log(len(self.noise)))


@dataclass(frozen=True, eq=False)
class Fit:
    #: For each knot.
    coefficients: np.ndarray
    #: For each cube: the energy there, and the variance of its mean's noise.
    energy: np.ndarray
    noise: np.ndarray

    def by_cell(self, starts: np.ndarray, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's energy, and the inverse of the variance with which its data show it.

        ``starts`` are the cells' first cubes.
        """
        counts = np.diff(starts, append=len(self.energy))
        # The finer levels' signal is much the same across half a cell, however many cubes it has.
        finer = np.repeat(_FINER_SHARE * np.maximum(counts / 2**n_axes, 1), counts) * self.energy
        energy = np.add.reduceat(self.energy, starts) / counts
        return energy, np.add.reduceat(1 / (self.noise + finer), starts)


def fit_level(basis: Basis, evidence: Evidence, n_axes: int, finer: float) -> Fit:
    """``finer`` is how much to leave to finer levels: 1, or less if there are none."""
    at_knots, scale = _local_energy(basis, evidence), evidence.scale
    energy = basis.at_points(at_knots)
    information = 1 / (evidence.noise + finer * _FINER_SHARE * energy)
    ridge = 1 / (_COEFFICIENT_GAIN * 2**n_axes * at_knots)
    found, variance = basis.solve(evidence.mean, information, ridge)
    return Fit(
        rounded(found * scale, _DIGITS_KEPT * scale * np.sqrt(variance)),
        energy * scale**2,
        evidence.noise * scale**2,
    )


def _prior(parent: np.ndarray, noise: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, ...]:
    """The parent's energy times the multiple that each class bears out, and its significance.

    So a cliff or a dense patch keeps its detail, and a plain beside it gets none.
    """
    # The exponent of a float is its logarithm, so each bin is a factor of four wide.
    bins = (parent / noise).view(np.int64) >> 53
    bins -= bins.min()
    before = np.cumsum(counts := np.bincount(bins)) - counts
    ranks = np.minimum(before, max(len(bins) - _CLASS_CUBES, 0)) // _CLASS_CUBES
    classes = np.unique(
        np.minimum(ranks, ranks[-1] - (len(bins) - before[-1] < _CLASS_CUBES)).clip(0),
        return_inverse=True,
    )[1].take(bins)
    multiples = np.bincount(classes, np.abs(excess) + _TINY) / (
        np.bincount(classes, parent) + 1e-300
    )
    for _ in range(4):
        prior = multiples.take(classes) * parent
        share = prior / (inverse := noise + prior)
        say = share * np.minimum(excess / inverse, _MOST_SAY)
        total, found = np.bincount(classes, share * share) + 1e-300, np.bincount(classes, say)
        # An energy of zero could never be raised by local evidence.
        multiples *= np.maximum(found / total, np.clip(0.1 * np.sqrt(2 / total), 1e-3, 1.0))
    significance = found / np.sqrt(np.maximum(np.bincount(classes, say * say), 2 * total))
    return multiples.take(classes) * parent + _TINY * _TINY, significance.take(classes)


def _local_energy(basis: Basis, evidence: Evidence) -> np.ndarray:
    """At each knot, the prior, moved toward the local excess as far as that can be trusted."""
    prior = evidence.prior
    trust = 1 / np.square(evidence.noise + prior)
    share = 1 / (basis.at_knots(trust) + 1e-300)
    local = basis.at_knots(trust * evidence.excess) * share
    expected = basis.at_knots(trust * prior) * share + _TINY * _TINY
    doubt = 2 * (basis.squares_at_knots(trust) * share) * share
    variety = _VARIETY * expected * expected
    energy = expected + variety / (variety + doubt + 1e-300) * (local - expected)
    # Among many knots, some stand out by chance.
    beyond_doubt = local - (_CERTAIN + math.log(len(prior)) / 3) * np.sqrt(doubt)
    return np.maximum(np.maximum(energy, _LEAST_SHARE * expected), beyond_doubt)
