"""The denoised value of every key, with its standard error."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.moments import Moments
from dask_uat.cubes.table import CubeTable
from dask_uat.runtime import settings
from dask_uat.uniform.smoothing.sums import KernelSums


@dataclass(frozen=True)
class Surface:
    """``values`` and ``errors`` are K × D; ``weights`` says how much data each value rests on."""

    ids: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


def plain_surface(ids: np.ndarray, moments: Moments, pooled: np.ndarray | None = None) -> Surface:
    """Each group's own mean."""
    weight = moments.weight
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = (moments.typical_weight / weight)[:, None]
    pooled = moments.pooled_variance if pooled is None else pooled
    errors = np.sqrt(_variances(moments, pooled) * shares)
    return Surface(ids, moments.mean, errors, weight / weight.max())


def smooth(table: CubeTable, smoothing: Sequence[float], error: list[float] | None) -> Surface:
    """Kernel-weighted means at the occupied cubes and the empty ones in their reach.

    The leave-one-out ``error`` stands in for the noise if no cube holds two samples.
    """
    pooled = table.moments.pooled_variance
    if error is not None:
        pooled = np.where(np.isnan(pooled), np.square(error), pooled)
    if not any(smoothing):
        return plain_surface(table.ids, table.moments, pooled)
    sums, limit = KernelSums(table, smoothing), settings.max_cubes()
    variances = _variances(table.moments, pooled)
    terms = [sums.weights(), sums.means(), sums.variances(variances)]
    ids = sums.keys(limit)
    if ids is None:
        warnings.warn(
            f"smoothing={list(smoothing)} reaches more than uat.max-cubes ({limit:,}) cubes, or an "
            "axis has more than 2**24, so only the occupied cubes are keys. To fill the empty "
            "ones, use less smoothing or a smaller q.",
            stacklevel=2,
        )
        ids = table.ids
    totals, means, squares = sums.at(ids, terms, limit)
    return Surface(ids, sums.shift + means / totals, np.sqrt(squares) / totals, totals[:, 0])


def _variances(moments: Moments, fallback: np.ndarray) -> np.ndarray:
    variance = moments.variance
    return np.where(np.isnan(variance), fallback, variance)
