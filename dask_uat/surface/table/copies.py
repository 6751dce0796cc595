"""Near-copies of rows, as when a survey is merged with itself after a change of format.

A copy is not a second sample. Left in, it would show that the samples have no noise.
"""

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.table.rows import Rows

#: Each step from a row to the next is set against the upper quartile of this many.
_STEPS = tuning.SCALE_RATIO**2


def without_copies(rows: Rows) -> Rows:
    """If copies are common, each is pooled with its original."""
    n_steps = (len(rows) - 1) // _STEPS * _STEPS
    if n_steps == 0:
        return rows
    # A copy is a scale nearer than rows usually are, and its value two scales more alike.
    nearer, more_alike = tuning.SCALE_RATIO, tuning.SCALE_RATIO**2
    some = np.arange(0, n_steps, _STEPS * (n_steps // 2**15 + 1))[:, None] + np.arange(_STEPS)
    is_copy = _are_small(_distances(rows.points[some + 1] - rows.points[some]), nearer)
    changes = np.abs(rows.values[some + 1] - rows.values[some])
    for column in np.moveaxis(changes, 2, 0)[changes.any(axis=(0, 1))]:
        is_copy &= _are_small(column, more_alike)
    if not changes.any() or is_copy.mean() < tuning.CHANCE_COPIES + 1 / np.sqrt(is_copy.size):
        return rows
    steps = _distances(np.diff(rows.points, axis=0))
    is_close = _are_small(
        np.pad(steps, (0, -len(steps) % _STEPS), "reflect").reshape(-1, _STEPS), nearer
    )
    return rows.pooled(np.flatnonzero(np.r_[True, ~is_close.ravel()[: len(steps)], True]))


def _distances(steps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", steps, steps))


def _are_small(sizes: np.ndarray, ratio: float) -> np.ndarray:
    return ratio * sizes < np.sort(sizes, axis=1)[:, [3 * _STEPS // 4]]
