"""The CPU back end: NumPy, Numba and LAPACK."""

import numpy as np

from dask_uat.network.backend import kernels
from dask_uat.network.backend.lapack import fold_rows, solve_normal
from dask_uat.network.backend.simd import CODES
from dask_uat.network.backend.stream import Stream

__all__ = [
    "add_gram",
    "add_product",
    "fold_rows",
    "normals",
    "screen",
    "solve_normal",
    "to_device",
    "to_host",
    "xp",
]

xp = np
to_device = to_host = np.asarray

#: With more entries than this share not zero, BLAS beats skipping the zeros.
_SPARSE = 0.15


def normals(stream: Stream, rows: np.ndarray, n_columns: int) -> np.ndarray:
    """The first columns of the given int64 rows, transposed: float32 numbers held in float64."""
    out = np.empty((n_columns, len(rows)))
    kernels.fill_normals(stream.words, rows, out)
    return out


def screen(stream: Stream, rows: range, weights: np.ndarray, threshold: float) -> np.ndarray:
    """The rows whose float32 product with some row of ``weights`` may pass the threshold.

    Both sides of ``weights`` are multiples of four.
    """
    used = weights.reshape(-1, CODES, weights.shape[1]).any(axis=1)
    lengths = (used * np.arange(1, weights.shape[1] + 1)).max(axis=1)
    out = np.empty(len(rows), np.int64)
    found = kernels.screen_rows(stream.words, rows.start, weights, lengths, threshold, out)
    return out[:found].copy()


def add_product(
    stream: Stream, rows: np.ndarray, weights: np.ndarray, first_column: int, out: np.ndarray
) -> None:
    """``out += weights @ stream[rows, first_column:...]``, for weights that are mostly zero."""
    kernels.add_sparse_product(stream.words, rows, weights, first_column, out)


def add_gram(values: np.ndarray, gram: np.ndarray) -> None:
    """``gram += values @ values.T``; only the lower triangle can be relied on."""
    sample = values[:, :16]
    if np.count_nonzero(sample) > _SPARSE * sample.size:
        gram += values @ values.T
    else:
        kernels.add_sparse_gram(values, gram)
