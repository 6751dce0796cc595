"""Each key's squared bias: the field's rise across its cube, and what smoothing blurs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.models.keys import CubeKeys
from dask_uat.runtime import settings
from dask_uat.uniform.smoothing.convolving.smoothed import plain_surface
from dask_uat.uniform.smoothing.convolving.sums import KernelSums, Term

#: In standard errors: squared residuals up to this far above the noise's are put down to chance.
_CHANCE = 2.0
#: A lone sample's residual says nothing, and is not magnified by more than one over this.
_LEAST_KEPT = 0.1


def squared_rise(
    keys: CubeKeys, values: np.ndarray, errors: np.ndarray, smoothing: Sequence[float]
) -> np.ndarray:
    """K × D: a twelfth of the squared step to the next keys, summed over the axes.

    A key with no neighbour along an axis has the median of those that do.
    """
    total = np.zeros(values.shape)
    for axis, lower, upper in _neighbours(keys):
        # Neighbouring keys share noise by this correlation.
        shared = math.exp(-0.25 / max(smoothing[axis], 1e-3) ** 2)
        noise = np.nan_to_num((1 - shared) * (errors[lower] ** 2 + errors[upper] ** 2))
        with np.errstate(over="ignore"):
            squares = np.maximum(np.square(values[upper] - values[lower]) - noise, 0.0)
        sums, counts = np.zeros(values.shape), np.zeros((len(values), 1))
        for rows in (lower, upper):
            sums[rows] += squares
            counts[rows] += 1
        total += np.where(counts, sums / counts.clip(1), np.median(squares, axis=0)) / 12
    return total


def _neighbours(keys: CubeKeys) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each axis that has any, the rows of the keys that are side by side along it."""
    grid, ids = keys.grid, keys.defining_array
    for axis in range(grid.n_axes):
        lower = np.flatnonzero(grid.axis_index(ids, axis) < grid.q[axis] - 1)
        upper = keys.rows_of(ids[lower] + grid.stride(axis))
        if (upper >= 0).any():
            yield axis, lower[upper >= 0], upper[upper >= 0]


def squared_blur(
    table: CubeTable,
    keys: CubeKeys,
    values: np.ndarray,
    errors: np.ndarray,
    smoothing: Sequence[float],
    lone_variance: np.ndarray,
) -> np.ndarray:
    """K × D, from the cubes' residuals round each key.

    Their smoothed mean is Tukey's twicing, which shows a slight bias. Detail finer than the kernel
    cancels in that, and shows in their mean square instead.
    """
    sums, rows = KernelSums(table, smoothing), keys.rows_of(table.ids)
    # A sample draws its own key's value toward it, which leaving it out undoes.
    (totals,) = sums.at(table.ids, [sums.weights()], settings.max_cubes())
    kept = np.maximum(1 - sums.typical_weight / totals, _LEAST_KEPT)
    residuals = (table.moments.mean - values[rows]) / kept
    noise = np.square(plain_surface(table.ids, table.moments, lone_variance).errors) / kept
    terms = [Term(sums.weight * each, sums.kernel) for each in (residuals, residuals**2, noise)]
    totals, *found = sums.at(keys.defining_array, [sums.weights(), *terms], settings.max_cubes())
    mean, square, noise = (each / totals for each in found)
    # The share of a value's noise variance that is left in its twicing, for Gaussian kernels.
    n_axes = np.count_nonzero(smoothing)
    left = 1 - 2 * (2 / 3) ** (n_axes / 2) + 0.5 ** (n_axes / 2)
    excess = square - noise - _CHANCE * errors * np.sqrt(2 * noise)
    return np.fmax(np.fmax(np.square(mean) - left * np.square(errors), excess), 0.0)
