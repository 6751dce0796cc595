"""Automatic ``q`` and ``smoothing``: which fine table to make, and what the search found on it."""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising import CubeTable, Passes
from dask_uat.denoising.grid import Grid
from dask_uat.runtime import settings
from dask_uat.smoothing.candidates import BANDWIDTHS, Candidate, Candidates, halvings
from dask_uat.smoothing.reaching import MAX_SWEPT_BITS
from dask_uat.smoothing.scoring import Score, score
from dask_uat.smoothing.searching import Search

#: The most keys that an automatic choice may have.
_BUDGET = 2**23
#: Up to this many samples, the fine table can give each a cube of its own.
_FEW_SAMPLES = 2**22
_ID_BITS = 62
#: Further passes, and the halvings of an axis that each may add.
_MOST_REFINEMENTS, _MOST_NEW_BITS = 2, 6


@dataclass(frozen=True)
class Choice:
    table: CubeTable
    smoothing: tuple[float, ...]
    #: The leave-one-out RMSE of each output; None where it would be dear to find.
    error: list[float] | None = None
    #: ln C, for the C candidates that could have been chosen.
    log_candidates: float = 0.0


def choose_on(fine: CubeTable, smoothing: tuple[float, ...] | None, *, regrid: bool) -> Choice:
    """Choose the bandwidths if they are None and, with ``regrid``, a coarsening of the table."""
    if smoothing is not None and not regrid:
        # Without smoothing the error is only reported, which is not worth a search of a huge table.
        is_wanted = any(smoothing) or len(fine) <= _FEW_SAMPLES
        found = score(fine, smoothing, settings.max_cubes()) if is_wanted else None
        return Choice(fine, smoothing, _rmse(found, fine))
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

    def table(bits: list[int]) -> CubeTable:
        return passes.table(Grid.over(bounds, [2**n for n in bits]))

    few = min(_FEW_SAMPLES, budget)
    if n_rows is None or n_rows > few:
        first_bits = min(18 if n_spread <= 2 else 21, budget.bit_length() - 1)
        fine = table([max(1, first_bits // n_spread)] * n_axes)
        n_rows = fine.n_samples
    if n_rows <= few:
        fine = table([min(_ID_BITS // n_spread, MAX_SWEPT_BITS)] * n_axes)
    choice = choose_on(fine, smoothing, regrid=True)
    for _ in range(_MOST_REFINEMENTS):
        bits = _finer_bits(fine, choice, smoothing is None, budget)
        if bits is None:
            break
        fine = table(bits)
        choice = choose_on(fine, smoothing, regrid=True)
    return choice


def _rmse(found: Score | None, table: CubeTable) -> list[float] | None:
    return None if found is None or table.n_samples == 1 else np.sqrt(found.errors).tolist()


def _finer_bits(
    fine: CubeTable, choice: Choice, chose_smoothing: bool, budget: int
) -> list[int] | None:
    """log₂ q of the next fine table; None if this one was fine enough, or fills the budget."""
    wanting = [
        axis
        for axis, (q, finest) in enumerate(zip(choice.table.grid.q, fine.grid.q, strict=True))
        if 1 < q == finest < 2**MAX_SWEPT_BITS
        and not (chose_smoothing and choice.smoothing[axis] > 1)
    ]
    if not wanting:
        return None
    q = tuple(np.minimum(2 * choice.table.q, fine.q).tolist())
    bits = [count.bit_length() - 1 for count in q]
    spare_bits = min(_ID_BITS - sum(bits), _MOST_NEW_BITS * len(wanting))
    if fine.n_samples > budget:
        # Each further bit at most doubles the occupied cubes.
        spare_bits = min(spare_bits, (budget // len(fine.coarsened(q))).bit_length() - 1)
    for turn in range(spare_bits):
        axis = wanting[turn % len(wanting)]
        bits[axis] = min(bits[axis] + 1, MAX_SWEPT_BITS)
    return bits if spare_bits > 0 else None
