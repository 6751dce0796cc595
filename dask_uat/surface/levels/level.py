"""One level's fit to what the coarser ones left: a ridge whose strength varies from knot to knot.

A level's *energy* is the variance of the signal at its scale. ``docs/surface.md`` has the steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.surface.splines.basis import Basis

#: The finer levels' signal is noise to this one, and has about this share of its energy.
_FINER_SHARE = 0.6
#: A spline averages its coefficients, so they vary twice as much as it does for each axis. This is
#: on top of that: what a level fails to take, finer ones can take only with more noise.
_COEFFICIENT_GAIN = 2.0
#: Local evidence lowers the energy to no less than this share of what the parent level expects.
_LEAST_SHARE = 0.3
#: No cube's noise is taken to be less than this share of the median's.
_NOISE_FLOOR = 0.05
#: How far the energy at a knot may stray from the parent level's, as a relative variance.
_VARIETY = 0.3
#: In standard errors: evidence this strong is believed, however quiet the parent level was.
_CERTAIN = 4.0
#: In its own expected squares: no cube says more than this of the level as a whole, or one peak
#: would make the plain around it rough.
_MOST_SAY = 10
#: Against the largest square: it keeps every weight finite where the data are exact.
_TINY = 1e-14


@dataclass(frozen=True, eq=False)
class Cubes:
    """One output's residuals, pooled in cubes narrower than the knots."""

    weight: np.ndarray
    mean: np.ndarray
    #: The variance of a sample of weight 1, going by neighbours, times the smoothing.
    scatter: np.ndarray
    #: The parent level's energy, on any scale.
    parent: np.ndarray

    @cached_property
    def scale(self) -> float:
        return float(max(np.abs(self.mean).max(), np.sqrt((self.scatter / self.weight).max())))

    def shows_signal(self) -> bool:
        """Whether the means are beyond their noise, all together or at any one place."""
        squares, own = (self.mean / self.scale) ** 2, self.scatter / self.scale / self.scale
        typical = np.mean(own) + _TINY * self.weight.mean()
        excess = squares * self.weight - own
        if excess.sum() > _CERTAIN * np.sqrt(np.square(excess).sum()):
            return True
        largest = (squares * self.weight / np.maximum(own, typical)).max()
        return bool(largest > _CERTAIN + 2 * np.log(len(own)))


@dataclass(frozen=True, eq=False)
class Fit:
    #: For each knot.
    coefficients: np.ndarray
    #: For each cube: the energy there, and the variance of its mean's noise.
    energy: np.ndarray
    noise: np.ndarray

    def by_cell(self, basis: Basis, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's energy, and the inverse of the variance with which its data show it."""
        starts, counts = basis.edges[:-1], np.diff(basis.edges)
        # The finer levels' signal is much the same across half a cell, however many cubes it has.
        finer = np.repeat(_FINER_SHARE * np.maximum(counts / 2**n_axes, 1), counts) * self.energy
        energy = np.add.reduceat(self.energy, starts) / counts
        return energy, np.add.reduceat(1 / (self.noise + finer), starts)


def fit_level(basis: Basis, cubes: Cubes, n_axes: int, finer: float) -> Fit:
    """``finer`` is how much to leave to finer levels: 1, or less if there are none."""
    scale = cubes.scale
    weight, mean = cubes.weight / cubes.weight.mean(), cubes.mean / scale
    scatter = cubes.scatter / (cubes.weight.mean() * scale * scale)
    nearby = basis.at_points(basis.at_knots(weight * scatter) / (basis.at_knots(weight) + 1e-300))
    floor = _NOISE_FLOOR * np.median(nearby[:: len(nearby) // 1024 + 1]) + _TINY
    noise, excess = (nearby + floor) / weight, mean * mean - scatter / weight

    level_energy = _mean_energy(mean, excess, np.mean(weight * scatter) / weight)
    prior = level_energy * (cubes.parent / cubes.parent.mean()) + _TINY
    prior *= _correction(prior, noise, excess)
    at_knots = _local_energy(basis, prior, noise, excess)
    energy = basis.at_points(at_knots)

    information = 1 / (noise + finer * _FINER_SHARE * energy)
    ridge = 1 / (_COEFFICIENT_GAIN * 2**n_axes * at_knots)
    coefficients = basis.solve(mean, information, ridge)
    return Fit(coefficients * scale, energy * scale**2, noise * scale**2)


def _mean_energy(mean: np.ndarray, excess: np.ndarray, noise: np.ndarray) -> float:
    """The mean excess, weighted by how well each cube can tell it, which depends on the answer."""
    energy = float(np.mean(mean * mean)) + _TINY
    for _ in range(3):
        trust = 1 / np.square(noise + energy)
        total = trust.sum()
        # An energy of zero could never be raised by local evidence.
        energy = max((trust * excess).sum() / total, 1e-3 * np.sqrt(2 / total), _TINY)
    return energy


def _correction(prior: np.ndarray, noise: np.ndarray, excess: np.ndarray) -> float:
    """The multiple of the prior that most cubes bear out, now that each has its own."""
    multiple = 1.0
    for _ in range(2):
        share = 1 / (1 + noise / (multiple * prior))
        say = np.minimum(excess / (noise + multiple * prior), _MOST_SAY)
        total = np.square(share).sum()
        multiple *= max((share * say).sum() / total, min(1.0, 0.1 * np.sqrt(2 / total)), 1e-3)
    return multiple


def _local_energy(
    basis: Basis, prior: np.ndarray, noise: np.ndarray, excess: np.ndarray
) -> np.ndarray:
    """At each knot, the prior, moved toward the local excess as far as that can be trusted."""
    trust = 1 / np.square(noise + prior)
    share = 1 / (basis.at_knots(trust) + 1e-300)
    local = basis.at_knots(trust * excess) * share
    expected = basis.at_knots(trust * prior) * share + _TINY
    doubt = 2 * (basis.squares_at_knots(trust) * share) * share
    variety = _VARIETY * expected * expected
    energy = expected + variety / (variety + doubt) * (local - expected)
    beyond_doubt = local - _CERTAIN * np.sqrt(doubt)
    return np.maximum(np.maximum(energy, _LEAST_SHARE * expected), beyond_doubt)
