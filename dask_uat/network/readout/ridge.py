"""Ridge regression from an R factor, and the choice of the ridge from the same factor."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dask_uat.network.readout.least_squares import RANK_TOLERANCE, solve_factor
from dask_uat.network.readout.tsqr import factor_blocks

#: The candidates, against the largest eigenvalue of AᵀA: from one that leaves nothing of the fit,
#: down to a hundred times the eigenvalues' rounding. The error hardly changes within a step.
_RIDGES = 10.0 ** np.arange(4, -14.01, -0.125)


@dataclass(frozen=True, eq=False)
class RidgeFit:
    #: Row 0 is the intercept.
    coefficients: np.ndarray
    #: That of the centred features, with the ridge's rows.
    rank: int
    ridge: float


def choose_ridge(factor: np.ndarray, n_unknowns: int, n_rows: int) -> float:
    """The λ for ‖Aβ − y‖² + λ‖β‖², from the R of ``[A | y]``, which has ``n_rows`` rows.

    It maximises the marginal likelihood of y under β ~ N(0, σ²/λ), with each target's σ² profiled
    out. Generalised cross-validation chooses less, and errs more at inputs of high leverage.
    ``factor`` may have fewer rows than columns. The cost is one symmetric eigendecomposition.
    """
    matrix, targets = factor[:n_unknowns, :n_unknowns], factor[:, n_unknowns:]
    targets = targets[:, targets.any(axis=0)]
    if not (matrix.any() and targets.size):
        return 0.0
    eigenvalues, vectors = scipy.linalg.eigh(matrix @ matrix.T, overwrite_a=True, driver="evd")
    ridges = _RIDGES * eigenvalues[-1]
    # The share of each component of y that a ridge leaves in the residual.
    shares = ridges[:, None] / (ridges[:, None] + eigenvalues.clip(0))
    squares = shares @ np.square(vectors.T @ targets[:n_unknowns])
    squares += np.square(targets[n_unknowns:]).sum(axis=0)
    costs = n_rows * np.log(squares).mean(axis=1) - np.log(shares).sum(axis=1)
    # Of ridges that only rounding tells apart, the largest.
    return float(ridges[np.argmax(costs <= costs.min() + 1e-6)])


def solve_ridge(factor: np.ndarray, n_features: int, ridge: float | None, n_rows: int) -> RidgeFit:
    """Minimise the weighted mean squared error plus ``ridge`` · ‖β‖², with the least ‖β‖.

    ``factor`` is the R of the ``n_rows`` rows ``√w · [1 | features | y]``, and may have fewer rows
    than columns. The intercept is free. A ridge of None is chosen.
    """
    # R[0, 0]² is the sum of the weights. The first row then holds the columns' means, and the
    # others are the factor of the centred columns, in which the intercept has no part.
    factor = factor / factor[0, 0]
    means, centred = factor[0, 1:], factor[1:, 1:]
    features, targets = centred[:, :n_features], centred[:, n_features:]
    if np.linalg.norm(features) <= RANK_TOLERANCE * np.linalg.norm(means[:n_features]):
        # The features are constant, and what centring left is rounding.
        slopes, rank, ridge = np.zeros((n_features, targets.shape[1])), 0, ridge or 0.0
    else:
        ridge = choose_ridge(centred, n_features, n_rows - 1) if ridge is None else ridge
        if len(features) < n_features:
            # The answer lies in the span of the rows, so a few samples need only a small solve.
            basis, triangle = scipy.linalg.qr(features.T, mode="economic")
            slopes, rank = _solve(np.hstack([triangle.T, targets]), len(features), ridge)
            slopes = basis @ slopes
        else:
            slopes, rank = _solve(centred, n_features, ridge)
    intercept = means[n_features:] - means[:n_features] @ slopes
    return RidgeFit(np.vstack([intercept, slopes]), rank, ridge)


def _solve(rows: np.ndarray, n_unknowns: int, ridge: float) -> tuple[np.ndarray, int]:
    """The coefficients, and the rank."""
    n_columns, root = rows.shape[1], math.sqrt(ridge)
    # No singular value is below the ridge's root, so the rank is known without a search.
    is_full = root > RANK_TOLERANCE * np.linalg.norm(rows[:, :n_unknowns])
    blocks = [rows, root * np.eye(n_unknowns, n_columns)] if ridge else [rows]
    factor = factor_blocks(blocks, n_columns)
    if is_full:
        triangle, targets = np.hsplit(factor[:n_unknowns], [n_unknowns])
        return scipy.linalg.solve_triangular(triangle, targets), n_unknowns
    solution = solve_factor(factor, n_unknowns)
    return solution.coefficients, solution.rank
