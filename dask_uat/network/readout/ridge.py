"""Ridge regression with a free intercept, from the R factor of ``√w · [1 | features | y]``."""

import math

import numpy as np
import scipy.linalg

from dask_uat.network.readout.least_squares import RANK_TOLERANCE, Solution, solve_factor
from dask_uat.network.readout.tsqr import factor_blocks


def solve_ridge(factor: np.ndarray, n_features: int, ridge: float) -> Solution:
    """Minimise the weighted mean squared error plus ``ridge`` · ‖β‖², with the least ‖β‖.

    Row 0 of the coefficients is the intercept; the rank and condition are those of the rest.
    ``factor`` may have fewer rows than columns.
    """
    # R[0, 0]² is the sum of the weights. The first row then holds the columns' means, and the
    # others are the factor of the centred columns, in which the intercept has no part.
    factor = factor / factor[0, 0]
    means, centred = factor[0, 1:], factor[1:, 1:]
    features, targets = centred[:, :n_features], centred[:, n_features:]
    if np.linalg.norm(features) <= RANK_TOLERANCE * np.linalg.norm(means[:n_features]):
        # The features are constant, and what centring left is rounding.
        slopes = Solution(np.zeros((n_features, targets.shape[1])), 0, math.inf)
    elif len(features) < n_features:
        # The answer lies in the span of the rows, so a few samples need only a small solve.
        basis, triangle = scipy.linalg.qr(features.T, mode="economic")
        small = _solve(np.hstack([triangle.T, targets]), len(features), ridge)
        slopes = Solution(basis @ small.coefficients, small.rank, small.condition)
    else:
        slopes = _solve(centred, n_features, ridge)
    intercept = means[n_features:] - means[:n_features] @ slopes.coefficients
    return Solution(np.vstack([intercept, slopes.coefficients]), slopes.rank, slopes.condition)


def _solve(rows: np.ndarray, n_unknowns: int, ridge: float) -> Solution:
    n_columns = rows.shape[1]
    blocks = [rows, math.sqrt(ridge) * np.eye(n_unknowns, n_columns)] if ridge else [rows]
    return solve_factor(factor_blocks(blocks, n_columns), n_unknowns)
