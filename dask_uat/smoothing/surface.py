"""The denoised value of every key, with its standard error."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising.moments import Moments
from dask_uat.denoising.table import CubeTable
from dask_uat.runtime import settings
from dask_uat.smoothing.scoring import Scorer
from dask_uat.smoothing.sums import KernelSums


@dataclass(frozen=True)
class Surface:
    """``values`` and ``errors`` are K × D; ``weights`` says how much data each value rests on."""

    ids: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


def plain_surface(ids: np.ndarray, moments: Moments) -> Surface:
    """Each group's own mean."""
    weight = moments.weight
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = (moments.typical_weight / weight)[:, None]
    errors = np.sqrt(_variances(moments, moments.pooled_variance) * shares)
    return Surface(ids, moments.mean, errors, weight / weight.max())


def smooth(table: CubeTable, smoothing: Sequence[float]) -> Surface:
    """Kernel-weighted means at the occupied cubes and the empty ones in their reach."""
    if not any(smoothing):
        return plain_surface(table.ids, table.moments)
    sums, limit = KernelSums(table, smoothing), settings.max_cubes()
    variances = _variances(table.moments, _common_variance(table, smoothing))
    terms = [sums.weights(), sums.means(), sums.variances(variances)]
    swept = sums.everywhere([*terms, sums.reach()], limit)
    if swept is None:
        warnings.warn(
            f"smoothing={list(smoothing)} covers more than uat.max-cubes ({limit:,}) cubes, or an "
            "axis has more than 2**24, so only the occupied cubes are keys. To fill the empty "
            "ones, use less smoothing or a smaller q.",
            stacklevel=2,
        )
        ids, (totals, means, squares) = table.ids, sums.gathered(table.ids, terms)
    else:
        ids, (totals, means, squares, reach) = swept
        kept = np.flatnonzero(reach[:, 0] > 0)
        ids, totals, means, squares = ids[kept], totals[kept], means[kept], squares[kept]
    return Surface(ids, sums.shift + means / totals, np.sqrt(squares) / totals, totals[:, 0])


def _variances(moments: Moments, fallback: np.ndarray) -> np.ndarray:
    variance = moments.variance
    return np.where(np.isnan(variance), fallback, variance)


def _common_variance(table: CubeTable, smoothing: Sequence[float]) -> np.ndarray:
    """The pooled variance or, if no cube holds two samples, the leave-one-out error."""
    pooled = table.moments.pooled_variance
    if len(table) > 1 and np.isnan(pooled).any():
        score = Scorer(table).score(smoothing, settings.max_cubes())
        return pooled if score is None else score.errors
    return pooled
