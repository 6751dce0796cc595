"""The denoised value of every key, with its standard error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import psutil
from dask.utils import format_bytes

from dask_uat.cubes.binning.moments import Moments
from dask_uat.cubes.tables.table import CubeTable
from dask_uat.runtime import settings
from dask_uat.runtime.warning import warn
from dask_uat.uniform.smoothing.convolving.routes import Window
from dask_uat.uniform.smoothing.convolving.seam import closed_axes
from dask_uat.uniform.smoothing.convolving.sums import KernelSums


@dataclass(frozen=True)
class Surface:
    """``values`` and ``errors`` are K × D; ``weights`` says how much data each value rests on."""

    ids: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


def lone_variance(moments: Moments, error: list[float] | None) -> np.ndarray:
    """The variance inside cubes or, if none holds two samples, the leave-one-out ``error``'s."""
    pooled = moments.pooled_variance
    return pooled if error is None else np.where(np.isnan(pooled), np.square(error), pooled)


def plain_surface(ids: np.ndarray, moments: Moments, lone: np.ndarray) -> Surface:
    """Each group's own mean. One with a single sample is taken to have the variance ``lone``."""
    weight = moments.weight
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = (moments.typical_weight / weight)[:, None]
    errors = np.sqrt(_variances(moments, lone) * shares)
    return Surface(ids, moments.mean, errors, weight / weight.max())


def smooth(table: CubeTable, smoothing: Sequence[float], lone: np.ndarray) -> Surface:
    """Kernel-weighted means at the occupied cubes and the empty ones in their reach."""
    if not any(smoothing):
        return plain_surface(table.ids, table.moments, lone)
    limit = settings.max_cubes()
    ids = KernelSums(table, smoothing).keys(limit)
    if ids is None:
        warn(
            f"smoothing={list(smoothing)} reaches more than uat.max-cubes ({limit:,}) cubes, or an "
            "axis has more than 2**24, so only the occupied cubes are keys. To fill the empty "
            "ones, use less smoothing or a smaller q."
        )
        ids = table.ids
    _check_fits(len(ids), table.schema.n_outputs)
    return smooth_at(ids, table, smoothing, lone)


def smooth_at(
    ids: np.ndarray, table: CubeTable, smoothing: Sequence[float], lone: np.ndarray
) -> Surface:
    sums, variances = KernelSums(table, smoothing), _variances(table.moments, lone)
    terms = [sums.weights(), sums.means(), sums.variances(variances)]
    totals, means, squares = sums.at(ids, terms, settings.max_cubes())
    return Surface(ids, sums.shift + means / totals, np.sqrt(squares) / totals, totals[:, 0])


def work(table: CubeTable, smoothing: Sequence[float], n_keys: int) -> float:
    """What ``smooth_at`` costs, in taps."""
    window = Window(smoothing, table.grid.q, closed_axes(table))
    n_columns = 1 + 2 * table.schema.n_outputs
    return n_columns * window.work(len(table), n_keys, settings.max_cubes())


def _check_fits(n_keys: int, n_outputs: int) -> None:
    # The ids and the totals, then two sums and two results for each output.
    needed, limit = 8 * n_keys * (2 + 4 * n_outputs), psutil.virtual_memory().total
    if needed > limit:
        raise ValueError(
            f"Smoothing makes {n_keys:,} keys with {n_outputs:,} outputs, which need "
            f"{format_bytes(needed)}, but this machine has {format_bytes(limit)}. Use a smaller q "
            "or less smoothing, or leave both automatic."
        )


def _variances(moments: Moments, fallback: np.ndarray) -> np.ndarray:
    variance = moments.variance
    return np.where(np.isnan(variance), fallback, variance)
