"""Groups of samples that vary far more than those round them.

A trench or a wall that is narrower than a group hardly moves its mean, but shows in its variance.
"""

import numpy as np
from scipy.special import chdtri, pdtrc

from dask_uat.surface import tuning
from dask_uat.surface.table.rows import Rows, pool, window_sums


def restless(variance: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Of n × D variances in Morton order, those that are restless together; the most so first."""
    n_groups, n_near = len(variance), tuning.FEWEST_ROWS
    if n_groups < n_near:
        return np.empty(0, np.int64)
    runs = variance[: n_groups // n_near * n_near].reshape(-1, n_near, variance.shape[1])
    usual = np.median(runs, axis=1).take(np.arange(n_groups) // n_near, axis=0, mode="clip")
    # Among rare events most groups have no variance, so the whole table's counts too.
    usual = np.maximum(usual, variance.mean(axis=0)) + 1e-300
    each, which = np.unique(degrees, return_inverse=True)
    by_chance = (chdtri(each, 1 / variance.size) / each)[which]
    ratios = (variance / usual).max(axis=1) / by_chance
    is_restless = ratios > tuning.CERTAIN
    found, near = np.flatnonzero(is_restless), window_sums(is_restless, n_near)
    # Heavy tails make restless groups too, but those are scattered.
    expected, others = 2 * n_near * is_restless.mean(), near[found] - 1
    found = found[(others > 0) & (pdtrc(others - 1, expected) * n_groups < 1)]
    return found[np.argsort(-ratios[found])]


def count_restless(rows: Rows) -> int:
    """Among runs of rows that are a neighbourhood long."""
    length = tuning.NEIGHBOURS
    rows = rows.take(slice(len(rows) // length * length))
    edges = np.arange(0, len(rows) + 1, length)
    means = pool(edges, rows.weight, rows.values)[1]
    squares = rows.weight[:, None] * np.square(rows.values - np.repeat(means, length, axis=0))
    variance = squares.reshape(len(means), length, means.shape[1]).sum(axis=1) / (length - 1)
    return len(restless(variance, np.full(len(means), length - 1)))
