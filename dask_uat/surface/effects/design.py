"""The columns of the regression: numbers and their bends, and a step for each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.effects.bends import Bends
from dask_uat.surface.effects.factors import Factor, Role
from dask_uat.surface.effects.points import Points

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Design:
    #: n × curves: the numbers less their ``centres``, and then their bends; all over ``scales``.
    curves: np.ndarray
    centres: np.ndarray
    bends: Bends
    scales: np.ndarray
    #: n × labels: each covariate's classes, any places, and last the groups.
    steps: "csr_array"
    factors: list[Factor]

    @classmethod
    def of(cls, points: Points, labels: Sequence[tuple[Role, np.ndarray]]) -> "Design":
        """``labels`` has each column's role, and the samples of each of its labels."""
        from scipy.sparse import csr_array

        centres = points.numbers.mean(axis=0)
        numbers = points.numbers - centres
        bends = Bends.of(numbers)
        scales = np.array([_scale(column) for column in numbers.T])
        scales = np.append(scales, scales[bends.owners])
        edges = np.cumsum([0, *(len(counts) for _, counts in labels)]).tolist()
        factors = [Factor(slice(*edges[n : n + 2]), *each) for n, each in enumerate(labels)]
        columns = (points.labels + np.array(edges[:-1], np.int32)).ravel()
        starts = np.arange(len(points) + 1, dtype=np.int32) * len(labels)
        steps = csr_array((np.ones(len(columns)), columns, starts), (len(points), edges[-1]))
        curves = np.hstack([numbers, bends.at(numbers)]) / scales
        return cls(curves, centres, bends, scales, steps, factors)

    def with_reference(self, group: int) -> "Design":
        return replace(
            self, factors=[*self.factors[:-1], replace(self.factors[-1], reference=group)]
        )

    def terms(self, role: Role) -> np.ndarray:
        """The columns of ``steps`` that have a role."""
        own = [np.r_[each.terms] for each in self.factors if each.role == role]
        return np.concatenate([np.empty(0, int), *own])

    def steps_through(self, weights: np.ndarray, rows: np.ndarray) -> "csr_array":
        """m × labels: weighted sums of m × k of the rows of ``steps``."""
        from scipy.sparse import csr_array, eye_array

        n_rows, n_labels = self.steps.shape
        columns = self.steps.indices.reshape(n_rows, len(self.factors)).take(rows, axis=0)
        starts = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1] * len(self.factors)
        entries = weights.repeat(len(self.factors)), columns.ravel(), starts
        # The product adds up each row's repeats, and unlike ``sum_duplicates`` it does not sort.
        return csr_array(entries, (len(rows), n_labels)) @ eye_array(n_labels, format="csr")

    def effect(self, weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.curves @ weights + self.steps @ steps


def _scale(column: np.ndarray) -> float:
    """The spread without the tails. A constant gets no effect."""
    for values in (column.clip(*np.quantile(column, [tuning.TAIL, 1 - tuning.TAIL])), column):
        if np.ptp(values):
            return float(values.std())
    return np.inf
