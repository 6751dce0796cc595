"""Split the leave-one-out error into the samples' noise and the model's own error.

Samples that share a cube differ by their noise, and by the field's rise across the cube. What the
leave-one-out error has beyond their spread is the model's; so is that rise, which it flattens.
"""

import math

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.models.keys import CubeKeys
from dask_uat.uniform.support import Support

#: Samples beyond the first in their cube, below which the noise is too uncertain to estimate.
LEAST_REPEATS = 30
#: Means over the cubes are taken from about this many.
_MOST_CUBES = 2**16


def error_parts(
    support: Support, table: CubeTable | PointTable, error: list[float] | None
) -> dict[str, list[float] | None]:
    """``noise`` and ``model_error`` as RMS figures, on the cubes that ``error`` was found on."""
    moments, keys = table.moments, support.lookup.keys
    if error is None or moments.n_repeats < LEAST_REPEATS:
        return {"noise": None, "model_error": None}
    assert isinstance(table, CubeTable)
    assert isinstance(keys, CubeKeys)
    # An odd step, since an even one may stay in a few columns of the grid.
    some = slice(None, None, len(table) // _MOST_CUBES | 1)
    ids, weights = table.ids[some], moments.weight[some] / moments.weight.max()
    rows, denoised = keys.rows_of(ids), support.denoised
    total, spread = np.square(error), moments.pooled_variance
    variance = np.average(denoised.errors[rows] ** 2, axis=0, weights=weights)
    if support.log_candidates and support.is_smoothed:
        # At the best bandwidth, the squared bias is a quarter of the variance for each axis.
        variance *= 1 + np.count_nonzero(support.smoothing) / 4
    # One standard error of the difference is put down to chance.
    chance = spread * math.sqrt(2 / moments.n_repeats - 2 / table.n_samples)
    rise = np.clip(_rise_inside(support, keys, ids, weights), 0, spread)
    own = np.minimum(np.maximum(total - spread - chance, variance) + rise, total)
    shifts = support.lookup.values(rows) - denoised.values[rows]
    parts = total - own, own + np.average(shifts**2, axis=0, weights=weights)
    noise, model_error = (np.sqrt(p).tolist() if np.isfinite(p).all() else None for p in parts)
    return {"noise": noise, "model_error": model_error}


def _rise_inside(
    support: Support, keys: CubeKeys, ids: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The variance of the field inside a cube: a twelfth of its squared rise along each axis.

    The square is the rise from one neighbour times the rise to the other, which is 0 at a cliff.
    """
    grid, values, errors = keys.grid, support.denoised.values, support.denoised.errors
    variance = np.zeros(values.shape[1])
    for axis in np.flatnonzero(np.greater(grid.q, 2)).tolist():
        numbers = grid.axis_index(ids, axis)
        inner = np.flatnonzero((numbers > 0) & (numbers < grid.q[axis] - 1))
        rows = np.array([keys.rows_of(ids[inner] + n * grid.stride(axis)) for n in (-1, 0, 1)])
        is_whole = (rows >= 0).all(axis=0)
        if not is_whole.any():
            continue
        below, here, above = rows[:, is_whole]
        # Neighbouring keys share noise by this correlation, and those two apart by its 4th power.
        shared = math.exp(-0.25 / max(support.smoothing[axis], 1e-3) ** 2)
        squares = (values[here] - values[below]) * (values[above] - values[here])
        squares -= errors[here] ** 2 * (2 * shared - 1 - shared**4)
        variance += np.average(squares, axis=0, weights=weights[inner][is_whole] + 1e-300) / 12
    return variance
