"""Where two lines cross, they differ by more than their offsets: by the height of flight, say.

Were that left out, a few crossings would seem exact, and would stripe lines that are level.
"""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids

#: Two groups' difference is common to a cube with this side, in widths of the map.
SIDE = 1 / 32
#: Errors follow Student's t with few degrees, since a few crossings on an anomaly's flank must not
#: set a whole line's level. The second is its median square.
DEGREES, _MEDIAN_SQUARE = 4, 0.5486
#: The rows that the drift is fitted to, and twice the log likelihood that it must gain.
_FITTED_ROWS, _PLAINLY = 2**14, 10.0


@dataclass(frozen=True, eq=False)
class Exposure:
    """What a drift of the variance 1 adds to each hidden row's variance, as a share of it."""

    own: np.ndarray
    #: The sum for all the rows that see the same difference, and so must count as one.
    shared: np.ndarray

    @classmethod
    def of(
        cls, loads: np.ndarray, scales: np.ndarray, cubes: np.ndarray, pairs: np.ndarray
    ) -> "Exposure":
        """For each row: its squared terms for groups, its local scale, its cube and two groups."""
        # A row's own scale has grown with the very difference, which would draw offsets to zero.
        numbers = np.unique(cubes, return_inverse=True)[1]
        logs = np.bincount(numbers, np.log(scales + 1e-300)) / np.bincount(numbers)
        own = loads * np.exp(logs)[numbers]
        for groups in np.sort(pairs, axis=0):
            cubes = hash_ids(cubes ^ groups.astype(np.uint64))
        numbers = np.unique(cubes, return_inverse=True)[1]
        return cls(own, np.bincount(numbers, own)[numbers])

    def drift(self, squares: np.ndarray) -> float:
        """The likeliest variance for the rows' squared errors, if it is plainly not 0."""
        step = len(squares) // _FITTED_ROWS + 1
        squares, own = squares[::step] + 1e-300, self.own[::step]
        if not own.any():
            return 0.0
        drifts = np.append(0, 2.0 ** np.arange(-2, 17)) / np.quantile(own[own > 0], 0.9)
        variances = 1 + np.outer(drifts, own)
        variances *= np.median(squares / variances, axis=1, keepdims=True) / _MEDIAN_SQUARE
        costs = np.log(variances) + (DEGREES + 1) * np.log1p(squares / variances / DEGREES)
        return float(drifts[np.argmin(costs.sum(axis=1) + _PLAINLY * (drifts > 0))])
