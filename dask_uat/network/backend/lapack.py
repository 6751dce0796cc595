"""LAPACK routines, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which would stall other tasks and a worker's heartbeat.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


def fold_rows(factor: np.ndarray, block: np.ndarray, triangular: bool = False) -> np.ndarray:
    """The R factor of ``factor`` stacked on ``block``. Both may be overwritten."""
    factor, block = _writable(factor), _writable(block)
    m, n = block.shape
    if factor.shape != (n, n):
        raise ValueError(f"A block of {n} columns cannot join a factor of shape {factor.shape}.")
    if block.size:
        panel = min(n, 8 if n < 128 else 32)
        reflectors, work = np.empty((2, panel * n))
        _call("dtpqrt", m, n, m * triangular, panel, factor, n, block, m, reflectors, panel, work)
    return factor


def cholesky(gram: np.ndarray) -> np.ndarray | None:
    """R from the upper triangle of RᵀR, which may be overwritten; None if there is no such R."""
    factor = _writable(gram)
    if _call("dpotrf", b"U", len(factor), factor, len(factor)):
        return None
    return clear_below_diagonal(factor)


def solve_normal(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve RᵀR x = ``right`` through R, from the symmetric RᵀR. Both may be overwritten."""
    gram, right = _writable(gram.T), _writable(right)
    n, n_right = right.shape
    if _call("dposv", b"L", n, n_right, gram, n, right, n):
        raise np.linalg.LinAlgError("The normal equations are singular.")
    return right


def clear_below_diagonal(packed: np.ndarray) -> np.ndarray:
    """``np.triu`` in place: LAPACK leaves other numbers there."""
    for column in range(len(packed)):
        packed[column + 1 :, column] = 0.0
    return packed


def _writable(matrix: np.ndarray) -> np.ndarray:
    return np.require(matrix, np.float64, ["F", "W"])


def _call(name: str, *arguments: int | bytes | np.ndarray) -> int:
    """Pass everything by reference, as Fortran does, and give the status."""
    status = np.zeros(1, np.intc)
    held = [np.array(value, np.intc) if isinstance(value, int) else value for value in arguments]
    pointers = [value if isinstance(value, bytes) else value.ctypes.data for value in held]
    _routine(name, len(pointers) + 1)(*pointers, status.ctypes.data)
    return int(status[0])


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
