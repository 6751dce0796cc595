"""How large the errors are at any place among the samples, as the held-out rows show.

Two small networks learn two sizes. One is that of the residuals, which is a new sample's error. The
other is that of the networks' disagreement and of what the layers had to mend, which stands for
the model's own error. Noise is what that leaves of the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy import float32
from scipy.special import erf

from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import in_threads
from dask_uat.wide.chance import effective_rows
from dask_uat.wide.embedding.descent import Descent, Parameters
from dask_uat.wide.embedding.embedding import Learnt
from dask_uat.wide.embedding.net import Net
from dask_uat.wide.embedding.training import Team, train
from dask_uat.wide.widening import HeldOut

_STEPS = 128
#: No size is taken to be less than this share of the mean one, or more than its inverse.
_LEAST_SIZE = 1e-3
#: A normal law's half-widths, in standard deviations, at which the residuals' own are kept.
_SIGMAS = np.linspace(0, 5, 101)


@dataclass(frozen=True, eq=False)
class Size:
    """A standard deviation for each output, that varies with the inputs."""

    net: Net
    scales: np.ndarray

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.scales * np.exp(
            np.clip(self.net(places), *np.log([_LEAST_SIZE, 1 / _LEAST_SIZE]))
        )


@dataclass(frozen=True, eq=False)
class Errors:
    total: Size
    own: Size
    #: Outputs × ``_SIGMAS``: the half-widths of intervals, in units of the total.
    half_widths: np.ndarray

    @classmethod
    def of(cls, learnt: Learnt, parts: Sequence[HeldOut], n_rows: int, seed: int) -> "Errors":
        rows = HeldOut(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        values = [net(rows.places) for member in learnt.members for net in member.nets]
        # The squared difference of two networks; half of what the layers found, for what they
        # did not; what chance may have hidden; and the error of a plain mean.
        own = 2 * np.var(values, axis=0, ddof=1) + rows.added**2 / 2
        own += np.average(rows.residuals**2, 0, rows.weights) * (learnt.doubt + 1 / n_rows)

        def learn(errors: np.ndarray) -> Size:
            return _learn_size(learnt, rows, errors, np.random.default_rng(seed))

        total, of_own = in_threads(learn, [np.abs(rows.residuals), np.sqrt(own)])
        ratios = np.abs(rows.residuals) / (total(rows.places) + 1e-300)
        return cls(total, of_own, np.array([_half_widths(each, rows) for each in ratios.T]))

    def __call__(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variances of the model's own error, and of the noise."""
        total = self.total(places) ** 2
        own = np.minimum(self.own(places) ** 2, total)
        return own, total - own

    def half_width(self, level: float, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """Of an interval, from the variance that is learnt, and any more, taken to be normal."""
        n_sigmas = NormalDist().inv_cdf(0.5 + level / 2)
        found = np.array([np.interp(n_sigmas, _SIGMAS, own) for own in self.half_widths])
        return np.sqrt((found * max(1, n_sigmas / _SIGMAS[-1])) ** 2 * near + n_sigmas**2 * far)


def _learn_size(
    learnt: Learnt, rows: HeldOut, errors: np.ndarray, random: np.random.Generator
) -> Size:
    channels, (learnt_table, weights) = learnt.members[0].nets[0].channels, learnt.parameters
    means = np.average(errors, 0, rows.weights)
    targets = np.maximum(errors / np.where(means, means, 1), _LEAST_SIZE).astype(float32)
    # From the embedding, whose hidden units already follow what matters.
    start = Parameters(learnt_table, (*weights[:-1], np.zeros_like(weights[-1])))
    is_held = rows.units % 4 == 1
    if is_held.any() and not is_held.all():
        data = rows.places, targets
        descent = Descent(channels, start, data, rows.weights * ~is_held, random, of_sizes=True)
        team = Team(
            [descent],
            rows.places[is_held],
            targets[is_held],
            rows.weights[is_held],
            rows.units[is_held],
        )
        with stage("Learning the errors", _STEPS) as progress:
            start = train([team], _STEPS, _STEPS, progress).networks[0][0]
    shape = Size(start.net(channels), np.ones(len(means)))
    return Size(shape.net, np.sqrt(np.average((errors / shape(rows.places)) ** 2, 0, rows.weights)))


def _half_widths(ratios: np.ndarray, rows: HeldOut) -> np.ndarray:
    """A new ratio falls below the k-th of n with the chance k/(n + 1), whatever their law.

    Past the last of them, the half-width grows as a normal law's does.
    """
    order, n_rows = np.argsort(ratios), effective_rows(ratios, rows.weights, rows.units)
    chances = np.cumsum(rows.weights[order], dtype=float)
    chances *= n_rows / (n_rows + 1) / chances[-1]
    last = NormalDist().inv_cdf(0.5 + min(chances[-1], 1 - 1e-9) / 2)
    found = np.interp(erf(_SIGMAS / np.sqrt(2)), np.r_[0, chances], np.r_[0, ratios[order]])
    return found * np.maximum(1, _SIGMAS / last)
