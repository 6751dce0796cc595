"""The grids and bandwidths that the automatic choice may try, and their scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import mod

import numpy as np

from dask_uat.cubes.tables.table import CubeTable
from dask_uat.runtime.scheduling import in_threads, local_threads
from dask_uat.uniform.smoothing.choosing.scoring import Score, score
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS
from dask_uat.uniform.smoothing.convolving.sums import KernelSums

#: Bandwidths in cubes: off, then half octaves from 0.35 to 32.
BANDWIDTHS = (0.0, *(2 ** (rung / 2) for rung in range(-3, 11)))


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
        self._key_counts: dict[Candidate, float] = {}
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
        if not any(candidate.smoothing) or not self.has_more_keys(candidate, self._limit):
            return True
        self._scores[candidate] = None
        return False

    def has_more_keys(self, candidate: Candidate, n_keys: int) -> bool:
        if math.prod(candidate.q) <= n_keys:
            return False
        if candidate not in self._key_counts:
            keys = KernelSums(self.table(candidate.q), candidate.smoothing).keys(self._limit)
            self._key_counts[candidate] = math.inf if keys is None else len(keys)
        return self._key_counts[candidate] > n_keys

    def losses(self, candidates: Sequence[Candidate]) -> list[float]:
        """The leave-one-out error as a share of the variance; infinite past the limit."""
        new = [c for c in dict.fromkeys(candidates) if c not in self._scores]
        threads = min(local_threads(), THRESHOLDS.most_threads)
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
        free_cells = max(
            THRESHOLDS.free_cells, THRESHOLDS.free_cells_per_sample * self.fine.n_samples
        )
        doublings = max(0.0, math.log2(math.prod(candidate.q) / free_cells))
        cost = THRESHOLDS.cost_of_doubling * found.leverage * doublings
        loss = float(np.mean(found.errors / self._scales)) * (1 + cost)
        return math.inf if math.isnan(loss) else loss

    def _score(self, candidate: Candidate) -> Score | None:
        return score(self._coarsen(candidate.q), candidate.smoothing, self._limit)

    def _coarsen(self, q: tuple[int, ...]) -> CubeTable:
        if q in self._tables:
            return self._tables[q]
        finer = (table for own, table in self._tables.items() if not any(map(mod, own, q)))
        return min(finer, key=len).coarsened(q)

    def _keep(self, table: CubeTable) -> None:
        """Make it the newest in the cache, and drop the oldest but for the fine table."""
        if table is not self.fine:
            self._tables.pop(table.grid.q, None)
            self._tables[table.grid.q] = table
        most_cubes = THRESHOLDS.most_values // self.fine.schema.n_outputs
        n_cubes = sum(map(len, self._tables.values()))
        for q in list(self._tables)[1 : -THRESHOLDS.most_threads]:
            if n_cubes <= most_cubes and len(self._tables) <= THRESHOLDS.most_tables:
                break
            n_cubes -= len(self._tables.pop(q))
