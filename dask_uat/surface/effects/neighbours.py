"""Each sample's nearest others."""

from typing import TYPE_CHECKING

import numpy as np

from dask_uat.runtime.scheduling import in_threads

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_BATCH_ROWS = 2**12


def nearest(places: np.ndarray, count: int) -> np.ndarray:
    """n × ``count``, or fewer: the other rows round each."""
    return _query(_tree(places), 0, count + 1)[:, 1:]


def nearest_before(places: np.ndarray, count: int) -> np.ndarray:
    """n × ``count``, padded with −1: the nearest of the rows that come before each."""
    found, stop = np.full((len(places), count), -1, np.int32), len(places)
    while stop:
        # At least three quarters of this tree's rows come before any that it is asked about.
        start = stop * 3 // 4
        rows = _query(_tree(places[:stop]), start, count * 5 // 4 + 1)
        rows = packed(rows, rows < np.arange(start, stop)[:, None], count)
        found[start:stop, : rows.shape[1]], stop = rows, start
    return found


def packed(rows: np.ndarray, is_kept: np.ndarray, count: int) -> np.ndarray:
    """The first ``count`` that are kept in each line, padded with −1."""
    order = np.argsort(~is_kept, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(is_kept, rows, -1), order, axis=1)


def _tree(places: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(places, balanced_tree=False, compact_nodes=False)


def _query(tree: "KDTree", start: int, count: int) -> np.ndarray:
    """The neighbours of the tree's own rows from ``start`` on."""
    # In the tree's order, each search finds what it needs still in the cache.
    order, ranks = tree.indices[tree.indices >= start], np.arange(1, min(count, tree.n) + 1)
    found = np.empty((len(order), len(ranks)), np.int32)

    def fill(first: int) -> None:
        rows = order[first : first + _BATCH_ROWS]
        found[rows - start] = tree.query(tree.data[rows], ranks)[1]

    in_threads(fill, range(0, len(order), _BATCH_ROWS))
    return found
