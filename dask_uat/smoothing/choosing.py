"""Automatic ``q`` and ``smoothing``: which fine table to make, and what the search found on it."""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising import CubeTable, Passes
from dask_uat.denoising.grid import Grid
from dask_uat.runtime import settings
from dask_uat.smoothing.candidates import BANDWIDTHS, Candidate, Candidates, halvings
from dask_uat.smoothing.scoring import Score, Scorer
from dask_uat.smoothing.searching import Search
from dask_uat.smoothing.sweeping import MAX_SWEPT_BITS

#: The most keys that an automatic choice may have.
_BUDGET = 2**23
#: Up to this many samples, the fine table can give each a cube of its own.
_FEW_SAMPLES = 2**22
_ID_BITS = 62
_MOST_REFINEMENTS = 2


@dataclass(frozen=True)
class Choice:
    table: CubeTable
    smoothing: tuple[float, ...]
    #: The leave-one-out RMSE of each output; None for a given grid without smoothing.
    error: list[float] | None = None
    #: ln C, for the C candidates that could have been chosen.
    log_candidates: float = 0.0


def choose_on(fine: CubeTable, smoothing: tuple[float, ...] | None, *, regrid: bool) -> Choice:
    """Choose the bandwidths if they are None and, with ``regrid``, a coarsening of the table."""
    if smoothing is not None and not regrid:
        score = Scorer(fine).score(smoothing, settings.max_cubes()) if any(smoothing) else None
        return Choice(fine, smoothing, _rmse(score, fine))
    limit = min(max(64 * fine.n_samples, 2**16), _BUDGET)
    limit = min(limit if regrid else max(limit, 4 * len(fine)), settings.max_cubes())
    candidates = Candidates(fine, limit)
    search = Search(candidates, regrid=regrid)
    best = search.best() if smoothing is None else search.best_grid(smoothing)
    if smoothing is None:
        best = Candidate(
            best.q, tuple(s * (q > 1) for q, s in zip(best.q, best.smoothing, strict=True))
        )
    error = _rmse(candidates.score(best), fine)

    # Every rung counts, not just those visited: the path of the search depends on the noise.
    # So can the fine table itself, hence the longest ladder that any would have.
    rungs = [max(len(halvings(q)), MAX_SWEPT_BITS + 1) if regrid else 1 for q in fine.grid.q]
    n_bandwidths = len(BANDWIDTHS) if smoothing is None else 1
    log_candidates = sum(math.log(n * n_bandwidths) for n in rungs)
    return Choice(candidates.table(best.q), best.smoothing, error, log_candidates)


def choose_from(passes: Passes, smoothing: tuple[float, ...] | None) -> Choice:
    """Choose the grid for samples, in memory that does not grow with their number.

    Many samples are first binned on a grid small enough to stay in the cache. Only if the best
    choice lies at its finest level are they binned again, more finely along the axes that need it.
    """
    n_axes, n_rows = passes.samples.schema.n_inputs, passes.samples.n_rows
    if n_axes > _ID_BITS:
        raise ValueError(
            f"There are {n_axes} inputs, but a grid can split at most {_ID_BITS}. "
            "Reduce the inputs first, or use q=None to memorise the points."
        )
    bounds, budget = passes.bounds(), min(_BUDGET, settings.max_cubes())
    n_spread = max(1, int(np.sum(bounds[:, 1] > bounds[:, 0])))
    most_bits = min(_ID_BITS // n_spread, MAX_SWEPT_BITS)

    def table(bits: list[int]) -> CubeTable:
        return passes.table(Grid.over(bounds, [2**n for n in bits]))

    few = min(_FEW_SAMPLES, budget)
    if n_rows is None or n_rows > few:
        first_bits = min(18 if n_spread <= 2 else 21, budget.bit_length() - 1)
        fine = table([max(1, first_bits // n_spread)] * n_axes)
        n_rows = fine.n_samples
    if n_rows <= few:
        return choose_on(table([most_bits] * n_axes), smoothing, regrid=True)
    choice = choose_on(fine, smoothing, regrid=True)
    for _ in range(_MOST_REFINEMENTS):
        bits = _finer_bits(fine, choice, smoothing is None, most_bits, budget)
        if bits is None:
            break
        fine = table(bits)
        choice = choose_on(fine, smoothing, regrid=True)
    return choice


def _rmse(score: Score | None, table: CubeTable) -> list[float] | None:
    return None if score is None or table.n_samples == 1 else np.sqrt(score.errors).tolist()


def _finer_bits(
    fine: CubeTable, choice: Choice, chose_smoothing: bool, most_bits: int, budget: int
) -> list[int] | None:
    """log₂ q of the next fine table; None if this one was fine enough, or fills the budget."""
    wanting = [
        axis
        for axis, (q, finest) in enumerate(zip(choice.table.grid.q, fine.grid.q, strict=True))
        if 1 < q == finest < 2**most_bits and not (chose_smoothing and choice.smoothing[axis] > 1)
    ]
    q = tuple(np.minimum(2 * choice.table.q, fine.q).tolist())
    # Each further bit at most doubles the occupied cubes.
    spare_bits = (budget // len(fine.coarsened(q))).bit_length() - 1
    if not wanting or spare_bits < 1:
        return None
    bits = [count.bit_length() - 1 for count in q]
    for turn in range(min(spare_bits, 6 * len(wanting))):
        axis = wanting[turn % len(wanting)]
        bits[axis] = min(bits[axis] + 1, most_bits)
    return bits
