"""The grids and bandwidths that the automatic choice may try, and their scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.table import CubeTable
from dask_uat.runtime.scheduling import in_threads, local_threads
from dask_uat.uniform.smoothing.scoring import Score, score
from dask_uat.uniform.smoothing.sums import KernelSums

#: Bandwidths in cubes: off, then half octaves from 0.35 to 32.
BANDWIDTHS = (0.0, *(2 ** (rung / 2) for rung in range(-3, 11)))
#: Candidates scored at once. Each holds its own copy of the smoothed table.
_MOST_THREADS = 4
#: Coarsened tables are kept for later candidates while their cubes number no more than this.
_CACHED_CUBES = 2**23
#: A nearly empty grid is slow to export and to search, so each doubling past these sizes must
#: lower the squared error by this share of the part that is the surface's own, not the noise's.
_COST_OF_DOUBLING = 0.015
_FREE_CELLS, _FREE_CELLS_PER_SAMPLE = 2**20, 8


@dataclass(frozen=True)
class Candidate:
    q: tuple[int, ...]
    smoothing: tuple[float, ...]

    @property
    def size(self) -> tuple[int, float]:
        """Of candidates that tie, the one for which this is least wins."""
        return math.prod(self.q), sum(self.smoothing)


def halvings(q: int) -> list[int]:
    """The counts of cubes, from 1 up to ``q``, whose edges are among those of ``q``."""
    counts = [q]
    while counts[-1] > 1:
        counts.append(1 if counts[-1] % 2 else counts[-1] // 2)
    return counts[::-1]


class Candidates:
    """Scores candidates on coarsened copies of one fine table, each at most once."""

    def __init__(self, fine: CubeTable, limit: int) -> None:
        """``limit`` is the most keys that a candidate may have."""
        self.fine, self._limit = fine, limit
        self._tables = {fine.grid.q: fine}
        self._scores: dict[Candidate, Score | None] = {}
        whole = fine.moments.pool(np.zeros(len(fine), np.int64), 1)
        spread = whole.m2[0] / whole.weight[0]
        # A constant output has no say, whatever rounding leaves of its spread.
        self._scales = np.where(spread > (2.0**-46 * whole.mean[0]) ** 2, spread, np.inf)

    def table(self, q: tuple[int, ...]) -> CubeTable:
        table = self._coarsen(q)
        self._keep(table)
        return table

    def score(self, candidate: Candidate) -> Score | None:
        self.losses([candidate])
        return self._scores[candidate]

    def fits(self, candidate: Candidate) -> bool:
        """Whether its keys are within the limit. Counting them is dear, so ask only of winners."""
        if math.prod(candidate.q) <= self._limit or not any(candidate.smoothing):
            return True
        if KernelSums(self.table(candidate.q), candidate.smoothing).keys(self._limit) is not None:
            return True
        self._scores[candidate] = None
        return False

    def losses(self, candidates: Sequence[Candidate]) -> list[float]:
        """The leave-one-out error as a share of the variance; infinite past the limit."""
        new = [c for c in dict.fromkeys(candidates) if c not in self._scores]
        threads = min(local_threads(), _MOST_THREADS)
        for start in range(0, len(new), threads):
            batch = new[start : start + threads]
            for table in in_threads(self._coarsen, list(dict.fromkeys(c.q for c in batch))):
                self._keep(table)
            self._scores.update(zip(batch, in_threads(self._score, batch), strict=True))
        return [self._loss(candidate) for candidate in candidates]

    def _loss(self, candidate: Candidate) -> float:
        found = self._scores[candidate]
        if found is None:
            return math.inf
        free_cells = max(_FREE_CELLS, _FREE_CELLS_PER_SAMPLE * self.fine.n_samples)
        doublings = max(0.0, math.log2(math.prod(candidate.q) / free_cells))
        cost = _COST_OF_DOUBLING * found.leverage * doublings
        loss = float(np.mean(found.errors / self._scales)) * (1 + cost)
        return math.inf if math.isnan(loss) else loss

    def _score(self, candidate: Candidate) -> Score | None:
        return score(self._coarsen(candidate.q), candidate.smoothing, self._limit)

    def _coarsen(self, q: tuple[int, ...]) -> CubeTable:
        if q in self._tables:
            return self._tables[q]
        finer = (table for table in self._tables.values() if not np.any(table.q % q))
        return min(finer, key=len).coarsened(q)

    def _keep(self, table: CubeTable) -> None:
        """Make it the newest in the cache, and drop the oldest but for the fine table."""
        if table is not self.fine:
            self._tables.pop(table.grid.q, None)
            self._tables[table.grid.q] = table
        for q in list(self._tables)[1:-_MOST_THREADS]:
            if sum(map(len, self._tables.values())) > _CACHED_CUBES:
                del self._tables[q]
