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
        means = uncertainty.means(block)
        means = means.reshape(-1, n_instants, means.shape[1]).mean(axis=1)
        if not self.has_std:
            return means
        picks, counts = self.period.nodes()
        some = block.take((n_instants * np.arange(len(means))[:, None] + picks).ravel())
        rows, spread = uncertainty.at(some)
        places, nodes = np.divmod(rows, len(picks))
        sides, grain = np.zeros((2, len(rows), len(block.inputs)))
        sides[:, self.period.axis] = counts[nodes] * self.period.step
        grain[:, self.period.axis] = self.period.is_discrete / counts[nodes]
        loads = uncertainty.sizes(spread) * (counts[nodes] / n_instants)[:, None]
        (variance,) = uncertainty.variances(
            spread, loads[None], Sums(places, len(means), sides, grain)
        )
        std = np.where(np.isnan(means), np.nan, np.sqrt(variance))
        return np.hstack(
            [means, std] + ([] if self.thresholds is None else [self._chance(means, std)])
        )

    def _chance(self, means: np.ndarray, std: np.ndarray) -> np.ndarray:
        effects = self.uncertainty.effects
        assert self.thresholds is not None
        if effects.transform.name == "log":
            # The lognormal that has this mean and std.
            std = np.sqrt(np.log1p(np.square(std / means)))
            means = np.log(means) - np.square(std) / 2
        return chance(effects, self.thresholds, means, std)
