"""The grids and bandwidths that the automatic choice may try, and their scores."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising.table import CubeTable
from dask_uat.runtime.scheduling import local_threads
from dask_uat.smoothing.scoring import Score, Scorer
from dask_uat.smoothing.sums import KernelSums

#: Bandwidths in cubes: off, then half octaves from 0.35 to 32.
BANDWIDTHS = (0.0, *(2 ** (rung / 2) for rung in range(-3, 11)))
#: Candidates scored at once. Each holds its own copy of the smoothed table.
_MOST_THREADS = 4
#: Coarsened tables are kept for later candidates while their cubes number no more than this.
_CACHED_CUBES = 2**23
#: A nearly empty grid is slow to export and to search, so each doubling past these sizes must
#: lower the squared error by this share.
_COST_OF_DOUBLING = 0.01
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
        self._scorers = {fine.grid.q: Scorer(fine)}
        self._scores: dict[Candidate, Score | None] = {}
        whole = fine.moments.pool(np.zeros(len(fine), np.int64), 1)
        spread = whole.m2[0] / whole.weight[0]
        # A constant output has no say, whatever rounding leaves of its spread.
        self._scales = np.where(spread > (2.0**-46 * whole.mean[0]) ** 2, spread, np.inf)

    def table(self, q: tuple[int, ...]) -> CubeTable:
        return self._scorer(q).table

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
            with ThreadPoolExecutor(threads) as pool:
                grids = list(dict.fromkeys(candidate.q for candidate in batch))
                scorers = dict(zip(grids, pool.map(self._coarsen, grids), strict=True))
                scores = [pool.submit(scorers[c.q].score, c.smoothing, self._limit) for c in batch]
            self._scores.update(zip(batch, (score.result() for score in scores), strict=True))
            for scorer in scorers.values():
                self._keep(scorer)
        return [self._loss(candidate) for candidate in candidates]

    def _loss(self, candidate: Candidate) -> float:
        score = self._scores[candidate]
        loss = math.inf if score is None else float(np.mean(score.errors / self._scales))
        free_cells = max(_FREE_CELLS, _FREE_CELLS_PER_SAMPLE * self.fine.n_samples)
        loss *= 1 + _COST_OF_DOUBLING * max(0.0, math.log2(math.prod(candidate.q) / free_cells))
        return math.inf if math.isnan(loss) else loss

    def _scorer(self, q: tuple[int, ...]) -> Scorer:
        scorer = self._coarsen(q)
        self._keep(scorer)
        return scorer

    def _coarsen(self, q: tuple[int, ...]) -> Scorer:
        if q in self._scorers:
            return self._scorers[q]
        tables = (scorer.table for scorer in self._scorers.values())
        finer = (table for table in tables if not np.any(table.q % q))
        return Scorer(min(finer, key=len).coarsened(q))

    def _keep(self, scorer: Scorer) -> None:
        self._scorers[scorer.table.grid.q] = scorer
        for q in list(self._scorers)[1:-1]:
            if sum(len(kept.table) for kept in self._scorers.values()) > _CACHED_CUBES:
                del self._scorers[q]
