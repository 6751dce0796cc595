"""The choice on one fine table."""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.runtime import settings
from dask_uat.uniform.smoothing.choosing.candidates import (
    BANDWIDTHS,
    Candidate,
    Candidates,
    halvings,
)
from dask_uat.uniform.smoothing.choosing.scoring import Score, score
from dask_uat.uniform.smoothing.choosing.searching import Search
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS
from dask_uat.uniform.smoothing.convolving.dilation import MAX_SWEPT_BITS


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
        is_wanted = any(smoothing) or len(fine) <= THRESHOLDS.few_samples
        found = score(fine, smoothing, settings.max_cubes()) if is_wanted else None
        return Choice(fine, smoothing, _rmse(found, fine))
    candidates = Candidates(fine, _most_keys(fine, regrid))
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


def _most_keys(fine: CubeTable, regrid: bool) -> int:
    useful = THRESHOLDS.useful_keys(fine.n_samples)
    given = 0 if regrid else THRESHOLDS.keys_per_given_cube * len(fine)
    most = max(min(useful, THRESHOLDS.budget(fine.schema.n_outputs)), given)
    return min(most, settings.max_cubes())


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
