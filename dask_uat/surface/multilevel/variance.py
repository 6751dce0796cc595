"""The levels' own variance at any point, from their cells' prior variance and information."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.splines.spline import Spline

#: A level that was not worth fitting still hands some prior variance down to the next.
_LEAST_DECAY = 1e-3
#: In squared widths of the domain: the variance stops growing here, so that it stays finite.
_FARTHEST = 1e12
#: Stored models are read with these two: the least multiple of the variance beyond the bounds, and
#: the most that is left of a prior variance past the last level.
_LEAST_BEYOND, _MOST_FINER = 2.0, 0.25


@dataclass(frozen=True, eq=False)
class Variance:
    """n × D each, before calibration."""

    #: What the data leave unsure, what lies where there are none, and what lies past the bounds.
    unsure: np.ndarray
    unseen: np.ndarray
    beyond: np.ndarray | float


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The prior variance of places with no data: levels × D each."""

    #: Each level's prior variance over its parent's; for the first, its own.
    decays: np.ndarray
    #: What is added deep in a gap.
    in_gaps: np.ndarray

    @classmethod
    def of(cls, prior_sums: np.ndarray, n_cells: np.ndarray, n_widespread: int) -> "Spectrum":
        """Levels past the first ``n_widespread`` have cells only where samples crowd."""
        means = prior_sums / np.maximum(n_cells, 1)[:, None]
        decays = means.copy()
        for number in range(1, len(means)):
            parent = decays[:number].prod(axis=0)
            ratio = np.divide(means[number], parent, out=np.zeros_like(parent), where=parent > 0)
            decays[number] = np.clip(ratio, _LEAST_DECAY, 1.0)
        means[n_widespread:] = 0.0
        return cls(decays, tuning.GAP_SHARE * means)

    @property
    def finer(self) -> np.ndarray:
        """Past the last level the prior variance falls as it did before, and fourfold at least."""
        last = self.decays[-1] if len(self.decays) > 1 else np.ones(self.decays.shape[1])
        return np.minimum(last, _MOST_FINER)

    def down_to(self, n_levels: int) -> "Spectrum":
        more = np.tile(self.finer, (n_levels - len(self.decays), 1))
        return Spectrum(np.vstack([self.decays, more]), np.vstack([self.in_gaps, 0 * more]))

    def by_level(self, spline: Spline, points: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each level, n × D: the prior variance, its share from gaps, and the information."""
        width = spline.n_outputs
        prior = np.ones((len(points), width))
        for level, decay, in_gap in zip(spline.levels, self.decays, self.in_gaps, strict=False):
            sums = np.zeros((len(points), 1 + 2 * width))
            level.cells.add_to(sums, points, offset=0.5)
            gap, seen = np.maximum(1 - sums[:, :1], 0.0), sums[:, 1 : 1 + width]
            unseen = prior * (decay * gap) + in_gap * np.square(gap)
            prior = unseen + seen
            yield prior, unseen, sums[:, 1 + width :]

    def variance(
        self, spline: Spline, points: np.ndarray, steps: np.ndarray | None = None
    ) -> Variance:
        """Each level adds its prior variance, and its data then take some away.

        ``steps`` are n × d, from the points to queries outside the domain.
        """
        total, gaps, prior = np.zeros((3, len(points), spline.n_outputs))
        beyond: np.ndarray | float = 0.0
        if steps is not None:
            outside, beyond = np.flatnonzero(np.abs(steps) @ np.ones(len(steps.T))), total.copy()
            squares = np.square(steps.take(outside, axis=0))
        for number, (prior, unseen, information) in enumerate(self.by_level(spline, points)):
            total += prior
            left = 1 / (1 + total * information)
            total *= left
            gaps += unseen
            gaps *= left
            if isinstance(beyond, np.ndarray):
                far = (squares @ spline.lattices.spacing(number) ** -2.0)[:, None]
                beyond[outside] += prior[outside] * np.minimum(far, 1.0 if number else _FARTHEST)
        return Variance(np.maximum(total - gaps, 0.0) + self.finer * prior, gaps, beyond)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    spectrum: Spectrum
    #: For each output: the multiples of the two shares of the variance.
    unsure: np.ndarray
    unseen: np.ndarray
    #: For each output: what is added last, and the variance of the samples' mean, which is added
    #: before kriging's ratio is applied.
    floor: np.ndarray
    of_mean: np.ndarray

    def inside(self, raw: Variance) -> np.ndarray:
        return self.unsure * raw.unsure + self.unseen * raw.unseen + self.of_mean

    def variance(
        self,
        spline: Spline,
        points: np.ndarray,
        steps: np.ndarray | None = None,
        log_ratio: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """n × D. ``log_ratio`` is what kriging adds to its logarithm, inside the domain."""
        raw = self.spectrum.variance(spline, points, steps)
        # No hidden row lies beyond the bounds, so none can make the error there smaller.
        beyond = np.maximum(self.unseen, _LEAST_BEYOND) * raw.beyond
        return self.inside(raw) * np.exp(log_ratio) + beyond + self.floor


def last_prior(spline: Spline, points: np.ndarray) -> np.ndarray:
    """n × D, at points with data: that of the finest level that has any there."""
    prior = np.ones((len(points), spline.n_outputs))
    for level in spline.levels:
        sums = np.zeros((len(points), 1 + 2 * spline.n_outputs))
        level.cells.add_to(sums, points, offset=0.5)
        own = sums[:, 1 : 1 + spline.n_outputs]
        np.divide(own, sums[:, :1], out=prior, where=own > 0)
    return prior


def prior_sums(spline: Spline) -> np.ndarray:
    """Levels × (1 + D): the cells in the spline's box, and their summed prior variance."""
    cells = (level.cells for level in spline.levels)
    sums = [c.values[c.lie_in(spline.box), : 1 + spline.n_outputs].sum(axis=0) for c in cells]
    return np.reshape(sums, (-1, 1 + spline.n_outputs))
