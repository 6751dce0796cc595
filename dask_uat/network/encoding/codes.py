"""The unit vectors that stand for classes."""

import numpy as np

from dask_uat.network.backend import cpu
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.runtime.arguments import seed_from

SPREAD_LENGTH = 32


def spread_codes(n_codes: int, seed: int) -> np.ndarray:
    """Random unit vectors, one a row. A row does not depend on how many there are.

    >>> from dask_uat.encoding import spread_codes
    >>> codes = spread_codes(3, seed=0)
    >>> codes.shape, np.linalg.norm(codes, axis=1)
    ((3, 32), array([1., 1., 1.]))
    """
    stream = Stream(seed_from(seed), Matrix.CODES)
    normals = cpu.normals(stream, np.arange(n_codes), SPREAD_LENGTH)
    codes = np.ascontiguousarray(normals.T)
    return codes / np.linalg.norm(codes, axis=1, keepdims=True)


def position_codes(unit_points: np.ndarray) -> np.ndarray:
    """Points of the unit cube, centred and lifted to the sphere of one more dimension.

    >>> from dask_uat.encoding import position_codes
    >>> position_codes(np.array([[0.5, 0.5]]))
    array([[0., 0., 1.]])
    """
    points = np.asarray(unit_points, np.float64)
    centred = (2 * points - 1) / np.sqrt(points.shape[1])
    squared = np.sum(centred**2, axis=1, keepdims=True)
    return np.hstack([2 * centred, 1 - squared]) / (1 + squared)
