"""Neighbours at every scale: the nearest rows, and the nearest in ever thinner sets of them."""

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.surface import tuning


class Neighbours:
    def __init__(self, points: np.ndarray) -> None:
        """``points`` run from coarse to fine: each leading part of them is spread evenly."""
        from scipy.spatial import KDTree

        #: The rows of each set, from the whole down.
        self.sizes = [len(points)]
        while self.sizes[-1] >= 2 * tuning.SCALE_RATIO:
            self.sizes.append(self.sizes[-1] // tuning.SCALE_RATIO)
        self._trees = [KDTree(points[:size], balanced_tree=False) for size in self.sizes]

    def nearest(self, targets: np.ndarray, ranks: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The distance to, and the number of, each target's nearest row of each rank from 1."""
        tree = self._trees[0]
        return tree.query(targets, [min(rank, tree.n) for rank in ranks])

    def around(self, targets: np.ndarray, n_near: int, hole: int = 0, first: int = 0) -> np.ndarray:
        """The nearest in the ``first`` set, and half as many in each thinner one; padded with −1.

        The ``hole`` nearest rows of that set are held out.
        """
        found, radius = [], np.full((len(targets), 1), -1.0)
        for number, tree in enumerate(self._trees[first : first + 1 + tuning.THINNED_SETS]):
            wanted = n_near // 2 if number else n_near
            # Thinning is even in space and not by count, so a hole may hold more than its share.
            n_extra = min(hole, 2 * hole // tuning.SCALE_RATIO**number + 1)
            ranks = np.arange(1, min(wanted + n_extra, tree.n) + 1)
            distances, rows = tree.query(targets, ranks)
            if hole and not number:
                radius, rows = distances[:, hole - 1, None], rows[:, hole:]
            elif hole:
                places = (distances <= radius).sum(axis=1, keepdims=True) + np.arange(wanted)
                padded = np.c_[rows, -np.ones(len(rows), int)]
                rows = np.take_along_axis(padded, np.minimum(places, len(ranks)), 1)
            found.append(rows)
        rows = np.hstack(found)
        return rows[:, : _drop_repeats(rows, np.full(self.sizes[first], -1, np.int32))]


@kernel
def _drop_repeats(rows: np.ndarray, last_taker: np.ndarray) -> int:
    """Each target's distinct rows move to the front, in order. Gives the most that any has."""
    most = 1
    for target in range(len(rows)):
        count = 0
        for place in range(rows.shape[1]):
            row, rows[target, place] = rows[target, place], -1
            if row >= 0 and last_taker[row] != target:
                rows[target, count], last_taker[row] = row, target
                count += 1
        most = max(most, count)
    return most
