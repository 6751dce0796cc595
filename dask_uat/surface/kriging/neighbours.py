"""Neighbours at every scale. The nearest alone would all lie on one survey line."""

import numpy as np

#: Each of the thinned sets of rows is this many times smaller than the last.
_THINNING, _THINNED_SETS = 3, 5


class Neighbours:
    def __init__(self, points: np.ndarray) -> None:
        """``points`` run from coarse to fine: each leading part of them is spread evenly."""
        from scipy.spatial import KDTree

        sizes = [len(points) // _THINNING**n for n in range(1 + _THINNED_SETS)]
        self._trees = [
            KDTree(points[:size], balanced_tree=False)
            for size in sizes
            if size > 1 or size == len(points)
        ]

    def nearest(self, targets: np.ndarray, ranks: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The distance to, and the number of, each target's nearest row of each rank from 1."""
        tree = self._trees[0]
        return tree.query(targets, [min(rank, tree.n) for rank in ranks])

    def around(self, targets: np.ndarray, n_near: int, n_far: int, n_hidden: int = 0) -> np.ndarray:
        """The nearest rows, then the nearest in each thinned set, each once and padded with −1.

        The ``n_hidden`` nearest rows are left out.
        """
        found, radius = [], np.full((len(targets), 1), -1.0)
        for number, tree in enumerate(self._trees):
            wanted = n_far if number else n_near
            # Thinning is even in space and not by count, so a hole may hold more than its share.
            n_extra = min(n_hidden, 2 * n_hidden // _THINNING**number + 1)
            ranks = np.arange(1, min(wanted + n_extra, tree.n) + 1)
            distances, rows = tree.query(targets, ranks)
            if n_hidden and not number:
                radius, rows = distances[:, n_hidden - 1, None], rows[:, n_hidden:]
            elif n_hidden:
                places = (distances <= radius).sum(axis=1, keepdims=True) + np.arange(wanted)
                rows = np.take_along_axis(
                    np.c_[rows, -np.ones(len(rows), int)], np.minimum(places, len(ranks)), 1
                )
            found.append(rows)
        return _distinct(np.hstack(found))


def _distinct(rows: np.ndarray) -> np.ndarray:
    order = np.argsort(rows, axis=1, kind="stable")
    is_repeat = np.diff(np.take_along_axis(rows, order, 1), axis=1, prepend=-1) == 0
    np.put_along_axis(is_repeat, order, is_repeat.copy(), 1)
    rows = np.where(is_repeat, -1, rows)
    rows = np.take_along_axis(rows, np.argsort(is_repeat, axis=1, kind="stable"), 1)
    return rows[:, : (rows >= 0).sum(axis=1).max(initial=1)]
