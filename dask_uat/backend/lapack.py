"""LAPACK's update of a QR factor, called without the GIL."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

# SciPy's Python wrapper holds the GIL, which would stall other tasks and a worker's heartbeat.
_dtpqrt = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 12)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dtpqrt")
)


def fold_rows(factor: np.ndarray, block: np.ndarray, triangular: bool = False) -> np.ndarray:
    """The R factor of ``factor`` stacked on ``block``. Both may be overwritten."""
    factor = np.require(factor, np.float64, ["F", "W"])
    block = np.require(block, np.float64, ["F", "W"])
    n_rows, n_columns = block.shape
    if factor.shape != (n_columns, n_columns):
        raise ValueError(f"A block of {n_columns} columns cannot join a {factor.shape} factor.")
    if block.size == 0:
        return factor
    panel = min(n_columns, 8 if n_columns < 128 else 16 if n_columns < 768 else 32)
    reflectors, work = np.empty((2, panel * n_columns))
    m, n, trapezoid, nb, info = (
        ctypes.byref(ctypes.c_int(value))
        for value in (n_rows, n_columns, n_rows * triangular, panel, 0)
    )
    a, b, t, w = (array.ctypes.data for array in (factor, block, reflectors, work))
    _dtpqrt(m, n, trapezoid, nb, a, n, b, m, t, nb, w, info)
    return factor
