"""The readout that takes the design to the class values (Equations 10 and 20)."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dask_uat.network.backend.lapack import clear_below_diagonal
from dask_uat.network.backend.placement import threads_per_task
from dask_uat.network.readout.least_squares import solve_factor
from dask_uat.runtime.blas import blas_threads

#: The largest miss that counts as interpolation, as a share of half an output's range.
MAX_RESIDUAL = 1e-7


@dataclass(frozen=True)
class Readout:
    """A solved readout, and how the solve went."""

    #: κ × D; row 0 is the intercept.
    coefficients: np.ndarray
    #: κ × D: ``design @ coefficients``, with the values' offset added last.
    fitted: np.ndarray
    rank: int
    condition: float
    #: The largest miss, as a share of half that output's range.
    residual: float


def solve_readout(design: np.ndarray, values: np.ndarray) -> Readout:
    """Interpolate κ × D ``values`` by a design whose first column is ones, or raise."""
    values = np.asarray(values, np.float64)
    if not np.isfinite(values).all():
        raise ValueError("Some class values are not finite. Rescale y so that its sums are finite.")
    # Halving first keeps the range of huge values finite.
    centre = values.min(axis=0) + (values.max(axis=0) / 2 - values.min(axis=0) / 2)
    scale = np.abs(values - centre).max(axis=0)
    scale[scale == 0] = 1.0
    readout = fit_readout(design, (values - centre) / scale)
    if not readout.residual <= MAX_RESIDUAL:
        raise ValueError(
            f"The readout does not interpolate the {len(design):,} class values: it misses by "
            f"{readout.residual:.1e} of their scale, and the limit is {MAX_RESIDUAL:.0e} (the "
            f"design has rank {readout.rank:,} and condition {readout.condition:.1e}). Use a "
            f"greater width (at least {max(4096, 4 * len(design)):,}), codes='spread', a larger "
            "eps for fewer classes, or another random_state."
        )
    with np.errstate(over="ignore"):
        coefficients = readout.coefficients * scale
        coefficients[0] += centre
    if not np.isfinite(coefficients).all():
        raise ValueError(
            f"Values as large as {np.abs(values).max():.1e} overflow the readout. Rescale y."
        )
    fitted = readout.fitted * scale + centre
    return Readout(coefficients, fitted, readout.rank, readout.condition, readout.residual)


def fit_readout(design: np.ndarray, values: np.ndarray) -> Readout:
    """The closest readout to values in [-1, 1], whether or not it interpolates them."""
    size = len(design)
    stacked = np.empty((size, size + values.shape[1]), order="F")
    stacked[:, :size], stacked[:, size:] = design, values
    with blas_threads(threads_per_task(1, size)):
        # A square design is one block, and its R needs no more than κ rows at any D.
        packed = scipy.linalg.lapack.dgeqrt(min(size, 64), stacked, overwrite_a=True)[0]
        solution = solve_factor(clear_below_diagonal(packed), size)
        fitted = design @ solution.coefficients
    residual = float(np.abs(fitted - values).max())
    return Readout(solution.coefficients, fitted, solution.rank, solution.condition, residual)
