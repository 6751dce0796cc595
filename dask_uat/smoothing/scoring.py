"""Leave-one-out error of a smoothed table, with no pass over the samples."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.attention.tree import Tree
from dask_uat.denoising.table import CubeTable
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.jit import kernel
from dask_uat.smoothing.sums import KernelSums

#: Lone samples whose neighbour is searched for; the rest are taken to be like them.
_MOST_SEARCHES = 2**15


@dataclass(frozen=True)
class Score:
    #: The weighted mean squared error of each output.
    errors: np.ndarray
    #: The mean share of a sample in its own cube's value.
    leverage: float


class Scorer:
    """Scores bandwidths on one table, from any number of threads."""

    def __init__(self, table: CubeTable) -> None:
        self.table = table
        self._tree: Tree | None = None
        self._lock = threading.Lock()

    def score(self, smoothing: Sequence[float], limit: int) -> Score | None:
        """None if that would mean holding more than ``limit`` cubes."""
        sums, moments = KernelSums(self.table, smoothing), self.table.moments
        found = sums.quickly_at(self.table.ids, [sums.weights(), sums.means()], limit)
        if found is None:
            return None
        totals, weighted_means = found
        errors, is_lone = np.zeros(moments.mean.shape[1]), np.zeros(len(moments), bool)
        leverage = _add_errors(
            totals,
            weighted_means,
            moments.count,
            sums.weight[:, 0],
            moments.typical_weight / sums.weight_scale,
            moments.mean - sums.shift,
            moments.m2 / sums.weight_scale,
            errors,
            is_lone,
        )
        errors += self._lone_errors(np.flatnonzero(is_lone), sums.weight[:, 0])
        return Score(errors / sums.weight.sum(), leverage / sums.weight.sum())

    def _lone_errors(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray | float:
        """Samples with no neighbour in reach answer to the nearest other cube."""
        if len(rows) == 0 or len(self.table) == 1:
            return 0.0
        grid, ids, mean = self.table.grid, self.table.ids, self.table.moments.mean
        lone_weight = weight[rows].sum()
        # A search costs about twice as much for each further axis.
        most = max(256, _MOST_SEARCHES >> max(0, sum(q > 1 for q in grid.q) - 3))
        if len(rows) > most:
            rows = np.sort(rows[np.argpartition(hash_ids(ids[rows]), most)[:most]])
        with self._lock:
            if self._tree is None:
                self._tree = Tree(self.table.index)
        others = self._tree.nearest(grid.index(ids[rows]), excluded=rows)
        return lone_weight * np.average((mean[rows] - mean[others]) ** 2, 0, weight[rows])


@kernel
def _add_errors(
    totals: np.ndarray,
    weighted_means: np.ndarray,
    count: np.ndarray,
    weight: np.ndarray,
    typical_weight: np.ndarray,
    mean: np.ndarray,
    m2: np.ndarray,
    errors: np.ndarray,
    is_lone: np.ndarray,
) -> float:
    leverage = 0.0
    for cube in range(len(count)):
        total = totals[cube, 0]
        leverage += weight[cube] * typical_weight[cube] / total
        if not total - typical_weight[cube] > 1e-10 * total:
            is_lone[cube] = True
            continue
        growth = total / (total - typical_weight[cube])
        # The same as growth for equal weights. Where one sample outweighs the rest, the spread in
        # the cube is the others', whose errors hardly grow when they are left out.
        mean_growth = total / (total - weight[cube] / count[cube])
        for output in range(len(errors)):
            gap = mean[cube, output] - weighted_means[cube, output] / total
            errors[output] += growth * (
                mean_growth * m2[cube, output] + growth * weight[cube] * gap * gap
            )
    return leverage
