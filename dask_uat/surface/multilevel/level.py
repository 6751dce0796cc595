"""One level's fit to what the coarser ones left: a ridge whose strength varies from knot to knot.

The ridge is the inverse of the *prior variance*: that of the signal at this level's scale, which
is estimated from the residuals themselves. ``docs/surface.md`` has the steps.
"""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.surface import tuning
from dask_uat.surface.multilevel.noise import local_noise
from dask_uat.surface.splines.basis import Basis
from dask_uat.surface.splines.knots import rounded

#: Against the largest square: it keeps every weight finite where the data are exact.
_TINY = 1e-14
#: The steps of scoring that fit each class's multiple.
_SCORING_STEPS = 4


@dataclass(frozen=True, eq=False)
class Residuals:
    """One output's residuals, pooled in cubes narrower than a level's knots."""

    #: The unit of the means. The rest are variances, in its square.
    scale: float
    mean: np.ndarray
    noise: np.ndarray
    #: A cube's squared mean, less its own noise.
    excess: np.ndarray
    #: The prior variance that is expected before a cube's own neighbourhood is looked at.
    expected: np.ndarray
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
    ) -> "Residuals":
        """``scatter`` is the variance at weight 1, and ``parent`` the last level's prior variance.

        ``tails`` makes it strict. It is the excess kurtosis of each cube's mean.
        """
        mean, scatter = mean / scale, scatter / (weight.mean() * scale * scale)
        weight = weight / weight.mean()
        noise = (local_noise(scatter, weight) + _TINY) / weight
        excess = mean * mean - scatter / weight
        expected, significance = _expected(parent / (parent.max() or 1.0) + _TINY, noise, excess)
        if tails is not None:
            expected = np.where(significance > tuning.CERTAIN, expected, _TINY * noise)
            # Bernstein's inequality: heavy tails put a mean further out than a normal's would.
            noise = noise * tuning.NOISE_DOUBT * np.square(1 + tuning.CERTAIN / 3 * np.sqrt(tails))
        return cls(scale, mean, noise, excess, expected, tails is not None)

    def show_signal(self) -> bool:
        """Whether any class of cubes is beyond its noise, or any one cube."""
        if not self.is_strict or np.any(self.expected > 2 * _TINY * self.noise):
            return True
        by_chance = 2 * math.log(len(self.noise))
        return bool((self.excess / self.noise).max() > tuning.CERTAIN + by_chance)


@dataclass(frozen=True, eq=False)
class Fit:
    #: For each knot.
    coefficients: np.ndarray
    #: For each cube: the prior variance there, and the variance of its mean's noise.
    prior: np.ndarray
    noise: np.ndarray

    def by_cell(self, starts: np.ndarray, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's prior variance and information. ``starts`` are its first cubes."""
        counts = np.diff(starts, append=len(self.prior))
        # The finer levels' signal is much the same across half a cell, however many cubes it has.
        shares = tuning.FINER_SHARE * np.maximum(counts / 2**n_axes, 1)
        information = 1 / (self.noise + np.repeat(shares, counts) * self.prior)
        return np.add.reduceat(self.prior, starts) / counts, np.add.reduceat(information, starts)


def fit_level(basis: Basis, residuals: Residuals, n_axes: int, finer: float) -> Fit:
    """``finer`` is how much to leave to finer levels: 1, or less if there are none."""
    at_knots, scale = _local_prior(basis, residuals), residuals.scale
    prior = basis.at_points(at_knots)
    information = 1 / (residuals.noise + finer * tuning.FINER_SHARE * prior)
    # A spline averages its coefficients, so they vary twice as much as it does for each axis.
    ridge = 1 / (tuning.COEFFICIENT_GAIN * 2**n_axes * at_knots)
    found, variance = basis.solve(residuals.mean, information, ridge)
    coefficients = rounded(found * scale, tuning.ROUNDING / 2 * scale * np.sqrt(variance))
    return Fit(coefficients, prior * scale**2, residuals.noise * scale**2)


def _expected(parent: np.ndarray, noise: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, ...]:
    """The parent's prior variance times the multiple that each class bears out; its significance.

    Cubes are classed by the parent's ratio of signal to noise. So a cliff or a dense patch keeps
    its detail, and a plain beside it gets none.
    """
    # The exponent of a float is its logarithm, so each bin is a factor of four wide.
    bins, fewest = (parent / noise).view(np.int64) >> 53, tuning.FEWEST_ROWS
    bins -= bins.min()
    before = np.cumsum(counts := np.bincount(bins)) - counts
    ranks = np.minimum(before, max(len(bins) - fewest, 0)) // fewest
    ranks = np.minimum(ranks, ranks[-1] - (len(bins) - before[-1] < fewest)).clip(0)
    classes = np.unique(ranks, return_inverse=True)[1].take(bins)
    multiples = np.bincount(classes, np.abs(excess) + _TINY) / (
        np.bincount(classes, parent) + 1e-300
    )
    for _ in range(_SCORING_STEPS):
        sums = np.zeros((len(multiples), 3))
        # A cube counts only so far, lest one peak roughen a whole plain.
        _score(classes, multiples, parent, noise, excess, tuning.CERTAIN**2, sums)
        total, found, squares = sums.T + np.array([[1e-300], [0], [0]])
        # A variance of zero could never be raised by local evidence.
        multiples *= np.maximum(found / total, np.clip(0.1 * np.sqrt(2 / total), 1e-3, 1.0))
    significance = found / np.sqrt(np.maximum(squares, 2 * total))
    return multiples.take(classes) * parent + _TINY * _TINY, significance.take(classes)


@kernel
def _score(
    classes: np.ndarray,
    multiples: np.ndarray,
    parent: np.ndarray,
    noise: np.ndarray,
    excess: np.ndarray,
    most: float,
    sums: np.ndarray,
) -> None:
    """For each class: the information on its log multiple, and its cubes' scores and squares."""
    for cube in range(len(classes)):
        own = np.uint64(classes[cube])
        prior = multiples[own] * parent[cube]
        inverse = 1 / (noise[cube] + prior)
        share = prior * inverse
        score = share * min(excess[cube] * inverse, most)
        sums[own, 0] += share * share
        sums[own, 1] += score
        sums[own, 2] += score * score


def _local_prior(basis: Basis, residuals: Residuals) -> np.ndarray:
    """At each knot, what is expected, shrunk toward the local excess as far as that is known."""
    weight = 1 / np.square(residuals.noise + residuals.expected)
    share = 1 / (basis.at_knots(weight) + 1e-300)
    local = basis.at_knots(weight * residuals.excess) * share
    expected = basis.at_knots(weight * residuals.expected) * share + _TINY * _TINY
    doubt = 2 * (basis.squares_at_knots(weight) * share) * share
    variety = tuning.VARIETY * expected * expected
    shrunk = expected + variety / (variety + doubt + 1e-300) * (local - expected)
    # Among many knots, some stand out by chance.
    beyond_doubt = local - (tuning.CERTAIN + math.log(len(weight)) / 3) * np.sqrt(doubt)
    return np.maximum(np.maximum(shrunk, tuning.LEAST_SHARE * expected), beyond_doubt)
