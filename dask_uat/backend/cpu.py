"""The CPU back end: NumPy, Numba and LAPACK."""

import numpy as np

from dask_uat.backend import philox
from dask_uat.backend.lapack import fold_rows
from dask_uat.backend.stream import Stream

__all__ = ["add_product", "fold_rows", "normals", "screen", "to_device", "to_host", "xp"]

xp = np
to_device = to_host = np.asarray


def normals(stream: Stream, rows: np.ndarray, n_columns: int) -> np.ndarray:
    """The first columns of the given int64 rows, transposed, in float32."""
    out = np.empty((n_columns + -n_columns % 4, len(rows)), np.float32)
    philox.fill_normals(stream.words, rows, out)
    return out[:n_columns]


def screen(stream: Stream, rows: range, weights: np.ndarray, threshold: float) -> np.ndarray:
    """The rows whose float32 product with some row of ``weights`` passes the threshold."""
    out = np.empty(len(rows), np.int64)
    found = philox.screen_rows(stream.words, rows.start, rows.stop, weights, threshold, out)
    return out[:found].copy()


def add_product(
    stream: Stream, rows: np.ndarray, weights: np.ndarray, first_column: int, out: np.ndarray
) -> None:
    """``out += weights @ stream[rows, first_column:...]``, for weights that are mostly zero."""
    numbers, codes = np.divmod(np.flatnonzero((weights != 0).T), len(weights))
    starts = np.searchsorted(numbers, np.arange(len(rows) + 1))
    values = weights[codes, numbers]
    philox.add_sparse_product(stream.words, rows, starts, codes, values, first_column, out)
