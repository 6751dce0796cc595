"""Automatic ``q`` and ``smoothing``: which fine table to make, and what the search found on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable, Passes
from dask_uat.cubes.grid import Grid
from dask_uat.runtime import settings
from dask_uat.uniform.smoothing.candidates import BANDWIDTHS, Candidate, Candidates, halvings
from dask_uat.uniform.smoothing.dilation import MAX_SWEPT_BITS
from dask_uat.uniform.smoothing.scoring import Score, score
from dask_uat.uniform.smoothing.searching import Search

#: The most keys that an automatic choice may have.
_BUDGET = 2**23
#: Up to this many samples, the fine table can give each a cube of its own.
_FEW_SAMPLES = 2**22
_ID_BITS = 62
_MOST_REFINEMENTS = 2
#: Samples that crowd into fewer cubes than this need finer ones before anything can be chosen.
_FEW_CUBES = 2**10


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
    _check_squares_fit(fine)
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

    Many samples are first binned on a grid small enough to stay in the cache. They are binned
    again only if that table shows nothing, or the best choice lies at its finest level.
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
    may_be_blind = n_rows > few
    for _ in range(_MOST_REFINEMENTS):
        if may_be_blind and _shows_nothing(fine, choice):
            bits = _finer_bits(fine, range(n_axes), budget)
        else:
            bits = _bits_for_choice(fine, choice, smoothing is None, budget)
        if bits is None:
            break
        coarser, fine = fine, table(bits)
        choice = choose_on(fine, smoothing, regrid=True)
        # If finer cubes parted no samples, these lie on a few points.
        may_be_blind &= len(fine) > len(coarser)
    return choice


def _check_squares_fit(table: CubeTable) -> None:
    """Errors are weighted squares, which must neither overflow nor vanish."""
    moments = table.moments
    sizes = np.abs(moments.mean).max(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.outer([1.0, moments.weight.sum()], sizes[sizes > 0] ** 2)
        if np.all((squares > 1e-280) & (squares < 1e300)) and np.isfinite(moments.m2.sum()):
            return
    raise ValueError(
        f"Outputs of size {sizes.tolist()}, with weights of up to {moments.weight.max():.3g} in a "
        "cube, have squares beyond the range of float64. Rescale the target or the weights."
    )


def _rmse(found: Score | None, table: CubeTable) -> list[float] | None:
    return None if found is None or table.n_samples == 1 else np.sqrt(found.errors).tolist()


def _shows_nothing(fine: CubeTable, choice: Choice) -> bool:
    """The field may hide inside the cubes: a stray point has stretched them, or it is too fine."""
    shares = fine.count / fine.n_samples
    is_flat = len(choice.table) == 1 and any(choice.error or [])
    return is_flat or 1 / (shares @ shares) < _FEW_CUBES


def _bits_for_choice(
    fine: CubeTable, choice: Choice, chose_smoothing: bool, budget: int
) -> list[int] | None:
    """A table that is finer where the choice is at the finest level, and coarser elsewhere."""
    wanting = [
        axis
        for axis, (q, finest) in enumerate(zip(choice.table.grid.q, fine.grid.q, strict=True))
        if 1 < q == finest and not (chose_smoothing and choice.smoothing[axis] > 1)
    ]
    if not wanting:
        return None
    start = fine.coarsened(tuple(np.minimum(2 * choice.table.q, fine.q).tolist()))
    return _finer_bits(start, wanting, budget)


def _finer_bits(table: CubeTable, axes: Sequence[int], budget: int) -> list[int] | None:
    """log₂ q after halving these axes in turn as often as is safe; None if that is never."""
    bits = [q.bit_length() - 1 for q in table.grid.q]
    axes = [axis for axis in axes if bits[axis] < MAX_SWEPT_BITS and table.grid.sides[axis] > 0]
    spare_bits = _ID_BITS - sum(bits)
    if table.n_samples > budget:
        # Each further bit at most doubles the occupied cubes.
        spare_bits = min(spare_bits, (budget // len(table)).bit_length() - 1)
    if not axes or spare_bits < 1:
        return None
    for turn in range(spare_bits):
        axis = axes[turn % len(axes)]
        bits[axis] = min(bits[axis] + 1, MAX_SWEPT_BITS)
    return bits
