"""Least squares from the R factor of ``[matrix | targets]``."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dtrmv, dtrsv
from scipy.linalg.lapack import dtrcon
from scipy.sparse.linalg import LinearOperator, eigsh

#: Singular values below this share of the largest count as zero. It is well above the rounding
#: that a long QR gathers, so that the rank does not depend on the blocks.
RANK_TOLERANCE = 1e-12
#: Up to this size, all singular values cost less than iterating for two.
_SMALL = 256


@dataclass(frozen=True)
class Solution:
    """The least-squares coefficients of least norm, and how well they are determined."""

    coefficients: np.ndarray
    rank: int
    #: In the 2-norm; infinite if a singular value is zero.
    condition: float


def solve_factor(factor: np.ndarray, n_unknowns: int) -> Solution:
    """Solve for each column of ``factor`` after the first ``n_unknowns``."""
    triangle = np.asfortranarray(factor[:n_unknowns, :n_unknowns])
    targets = factor[:n_unknowns, n_unknowns:]
    # The estimate is in the 1-norm, which is within a factor n of the 2-norm.
    if dtrcon(triangle)[0] * n_unknowns > RANK_TOLERANCE:
        condition = _condition(triangle)
        if condition * RANK_TOLERANCE < 1:
            return Solution(scipy.linalg.solve_triangular(triangle, targets), n_unknowns, condition)
    coefficients, _, rank, singular = scipy.linalg.lstsq(triangle, targets, cond=RANK_TOLERANCE)
    return Solution(coefficients, int(rank), _spread(singular))


def _spread(singular: np.ndarray) -> float:
    return float(singular[0]) / float(singular[-1]) if singular[-1] > 0 else np.inf


def _condition(triangle: np.ndarray) -> float:
    if len(triangle) <= _SMALL:
        return _spread(scipy.linalg.svdvals(triangle))
    return _norm(dtrmv, triangle) * _norm(dtrsv, triangle)


def _norm(apply: Callable[..., np.ndarray], triangle: np.ndarray) -> float:
    """The 2-norm of the triangle or of its inverse, by Lanczos iteration."""
    gram = LinearOperator(
        triangle.shape, lambda x: apply(triangle, apply(triangle, x), trans=1), dtype=np.float64
    )
    start = np.cos(np.arange(len(triangle)))
    return float(np.sqrt(eigsh(gram, 1, v0=start, ncv=8, tol=1e-6, return_eigenvectors=False)[0]))
