"""Means along one input at fixed places, with errors that respect the correlation along it."""

from dataclasses import dataclass

import numpy as np

from dask_uat.maps.periods import Period
from dask_uat.samples import Block
from dask_uat.surface.effects.chances import chance
from dask_uat.surface.simulation.uncertainty import Sums, Uncertainty


@dataclass(frozen=True, eq=False)
class Average:
    """Takes a row at each of a period's instants, place after place.

    It gives D means for each place; then D std, and D chances if there are thresholds.
    """

    uncertainty: Uncertainty
    period: Period
    has_std: bool
    thresholds: np.ndarray | None

    def __call__(self, block: Block) -> np.ndarray:
        uncertainty, n_instants = self.uncertainty, len(self.period.instants)
        values = uncertainty.means(block)
        values = values.reshape(-1, n_instants, values.shape[1])
        means = values.mean(axis=1)
        if not self.has_std:
            return means
        picks, counts = self.period.nodes()
        some = block.take((n_instants * np.arange(len(means))[:, None] + picks).ravel())
        rows, spread = uncertainty.at(some)
        places, nodes = np.divmod(rows, len(picks))
        sides, grain = np.zeros((2, len(rows), len(block.inputs)))
        sides[:, self.period.axis] = counts[nodes] * self.period.step
        grain[:, self.period.axis] = self.period.is_discrete / counts[nodes]
        sums, shares = Sums(places, len(means), sides, grain), counts[nodes, None] / n_instants

        def std_of(sizes: np.ndarray) -> np.ndarray:
            (variance,) = uncertainty.variances(spread, (sizes * shares)[None], sums)
            return np.where(np.isnan(means), np.nan, np.sqrt(variance))

        sizes = uncertainty.sizes(spread)
        std = std_of(sizes)
        if self.thresholds is None:
            return np.hstack([means, std])
        if uncertainty.effects.limits is None:
            return np.hstack([means, std, self._chance(means, std)])
        # A chance is of a value that is yet to be cut off, so undo the cut that all instants share.
        free = uncertainty.without_limits()
        cuts = free.means(block).reshape(values.shape) - values
        centres = means + np.clip(0, cuts.min(axis=1), cuts.max(axis=1))
        most_kept = np.full(means.shape, 1e-300)
        np.maximum.at(most_kept, places, sizes / (free.sizes(spread) + 1e-300))
        return np.hstack([means, std, self._chance(centres, std_of(sizes / most_kept[places]))])

    def _chance(self, means: np.ndarray, std: np.ndarray) -> np.ndarray:
        effects = self.uncertainty.effects
        assert self.thresholds is not None
        if effects.transform.name == "log":
            # The lognormal that has this mean and std.
            std = np.sqrt(np.log1p(np.square(std / means)))
            means = np.log(means) - np.square(std) / 2
        return chance(effects, self.thresholds, means, std)
