"""Square roots of ΨᵀΨ, through which the projected method draws a Gaussian matrix times Ψ."""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrcon

from dask_uat.network.readout.tsqr import diagonal_signs, factor_if_well_conditioned

#: Rounding can move R by its condition number times 1e-16, so past this the blocks would show.
_LEAST_RECIPROCAL_CONDITION = 1e-7


def root_of(factor: np.ndarray) -> np.ndarray:
    """A κ × κ matrix S with Ψ = Q S, which does not depend on how Ψ's R factor was reached.

    That is R with a positive diagonal. Where Ψ is nearly singular R is not unique, and S is the
    symmetric root, which costs an SVD.
    """
    if _is_stable(factor):
        return factor * diagonal_signs(factor)[:, None]
    _, singular, right = scipy.linalg.svd(factor)
    return (right.T * singular) @ right


def basis_of(features: np.ndarray) -> np.ndarray:
    """The Q that goes with ``root_of``, for a Ψ that is held whole."""
    if len(features) >= features.shape[1]:
        # The rows are sparse, and Householder reflections would fill them in.
        if (factor := factor_if_well_conditioned([features], features.shape[1])) is not None:
            return scipy.linalg.solve_triangular(factor, features.T, "T", check_finite=False).T
        basis, factor = scipy.linalg.qr(features, mode="economic")
        if _is_stable(factor):
            return basis * diagonal_signs(factor)
    left, _, right = scipy.linalg.svd(features, full_matrices=False)
    return left @ right


def _is_stable(factor: np.ndarray) -> bool:
    return bool(dtrcon(factor)[0] > _LEAST_RECIPROCAL_CONDITION)
