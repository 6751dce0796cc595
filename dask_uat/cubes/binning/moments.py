"""Counts, means and squared deviations of groups of samples, and how they are pooled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.jit import kernel


@dataclass(frozen=True)
class Moments:
    """One row for each group. ``mean`` and ``m2`` (Σw(y − mean)²) are n × D."""

    count: np.ndarray
    mean: np.ndarray
    m2: np.ndarray
    #: n × 2: Σw, and Σw²/Σw, which unlike Σw² survives any scale. None if all weights are 1.
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.count)

    @property
    def weight(self) -> np.ndarray:
        """Σw."""
        return self.count.astype(np.float64) if self.weights is None else self.weights[:, 0]

    @property
    def typical_weight(self) -> np.ndarray:
        """Σw²/Σw."""
        return np.ones(len(self)) if self.weights is None else self.weights[:, 1]

    @property
    def freedom(self) -> np.ndarray:
        """Σw − Σw²/Σw, which is n − 1 for equal weights of 1."""
        return np.where(self.count > 1, np.maximum(self.weight - self.typical_weight, 0.0), 0.0)

    @property
    def n_repeats(self) -> int:
        """Samples beyond the first of their group, if none is empty."""
        return int(self.count.sum()) - len(self)

    @property
    def variance(self) -> np.ndarray:
        freedom = self.freedom
        return self.m2 / np.where(freedom > 0, freedom, np.nan)[:, None]

    @property
    def pooled_variance(self) -> np.ndarray:
        """The variance within groups, for each output; NaN if no group has two samples."""
        return self.m2.sum(axis=0) / (self.freedom.sum() or np.nan)

    def take(self, rows: np.ndarray) -> "Moments":
        return Moments(**{name: a.take(rows, axis=0) for name, a in self.to_arrays().items()})

    def pool(self, groups: np.ndarray, n_groups: int) -> "Moments":
        """The moments of larger groups, given the one that each row joins."""
        return pool([(self, groups)], n_groups, self.mean.shape[1], self.weights is not None)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Moments":
        return cls(arrays["count"], arrays["mean"], arrays["m2"], arrays.get("weights"))


def pool(
    sources: Iterable[tuple[Moments, np.ndarray]], n_groups: int, n_outputs: int, weighted: bool
) -> Moments:
    """Pool each source's rows into the groups given beside it. An empty group is all zeros."""
    count = np.zeros(n_groups, np.int64)
    mean, m2 = np.zeros((n_groups, n_outputs)), np.zeros((n_groups, n_outputs))
    weights = np.zeros((n_groups if weighted else 0, 2))
    for source, groups in sources:
        source_weights = weights
        if weighted:
            source_weights = np.column_stack([source.weight, source.typical_weight])
        into = (count, mean, m2, weights)
        _absorb(*into, groups, source.count, source.mean, source.m2, source_weights)
    return Moments(count, mean, m2, weights if weighted else None)


@kernel
def _absorb(
    count: np.ndarray,
    mean: np.ndarray,
    m2: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    new_count: np.ndarray,
    new_mean: np.ndarray,
    new_m2: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    """The pairwise update of Chan, Golub and LeVeque."""
    weighted = len(weights) > 0
    for row in range(len(groups)):
        group = groups[row]
        old = weights[group, 0] if weighted else np.float64(count[group])
        new = new_weights[row, 0] if weighted else np.float64(new_count[row])
        share = new / (old + new)
        count[group] += new_count[row]
        if weighted:
            weights[group, 0] = old + new
            weights[group, 1] += (new_weights[row, 1] - weights[group, 1]) * share
        for output in range(mean.shape[1]):
            gap = new_mean[row, output] - mean[group, output]
            mean[group, output] += gap * share
            m2[group, output] += new_m2[row, output] + old * share * gap * gap
