"""Crossover errors: where two lines cross, they differ by more than their offsets.

Were that left out, a few crossings would seem exact, and would stripe lines that are level.
"""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.surface import tuning

#: The rows that their variance is fitted to.
_FITTED_ROWS = 2**14


@dataclass(frozen=True, eq=False)
class Crossovers:
    """What a crossover error of variance 1 adds to each innovation's variance, as a share of it."""

    own: np.ndarray
    #: The sum for all the rows that see the same difference, and so must count as one.
    shared: np.ndarray

    @classmethod
    def of(
        cls, loads: np.ndarray, scales: np.ndarray, cubes: np.ndarray, pairs: np.ndarray
    ) -> "Crossovers":
        """For each row: its squared terms for groups, its local scale, its cube and two groups."""
        import pandas as pd

        # The cube's scale, since a row's own has grown with the difference that is being fitted.
        numbers = pd.factorize(cubes)[0]
        own = loads * np.exp(np.bincount(numbers, np.log(scales)) / np.bincount(numbers))[numbers]
        for groups in (pairs.min(axis=0), pairs.max(axis=0)):
            cubes = hash_ids(cubes ^ groups.astype(np.uint64))
        numbers = pd.factorize(cubes)[0]
        return cls(own, np.bincount(numbers, own)[numbers])

    def variance(self, squares: np.ndarray) -> float:
        """The likeliest for the rows' squared residuals, if it is plainly not 0."""
        from scipy.special import stdtrit

        step, degrees = len(squares) // _FITTED_ROWS + 1, tuning.DEGREES
        squares, own = squares[::step], self.own[::step]
        if not own.any() or not np.median(squares) > 0:
            return 0.0
        tried = np.append(0, 2.0 ** np.arange(-2, 17)) / np.quantile(own[own > 0], 0.9)
        variances = 1 + np.outer(tried, own)
        variances *= np.median(squares / variances, 1, keepdims=True) / stdtrit(degrees, 0.75) ** 2
        costs = np.log(variances) + (degrees + 1) * np.log1p(squares / variances / degrees)
        return float(tried[np.argmin(costs.sum(axis=1) / 2 + tuning.EVIDENCE * (tried > 0))])
