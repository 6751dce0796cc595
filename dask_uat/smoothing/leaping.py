"""Convolution at chosen cubes by a search for each: slow, but bounded for any window and grid."""

from collections.abc import Sequence

import numpy as np

from dask_uat.denoising.grid import Grid
from dask_uat.runtime.jit import kernel


def convolve_at(
    grid: Grid, ids: np.ndarray, values: np.ndarray, taps: Sequence[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """The sums that ``sweeping.convolve`` would give at ``targets``."""
    radii = np.array([axis_taps.shape[1] // 2 for axis_taps in taps])
    padded = np.zeros((len(taps), 2 * radii.max() + 1, values.shape[1]))
    for axis, axis_taps in enumerate(taps):
        padded[axis, : axis_taps.shape[1]] = axis_taps.T
    strides = np.array([grid.stride(axis) for axis in range(grid.n_axes)])
    sums = np.zeros((len(targets), values.shape[1]))
    _gather(ids, values, padded, radii, np.array(grid.q), strides, targets, sums)
    return sums


@kernel
def _gather(
    ids: np.ndarray,
    values: np.ndarray,
    taps: np.ndarray,
    radii: np.ndarray,
    q: np.ndarray,
    strides: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Walk the sorted ids, and leap past each stretch that lies outside the target's window."""
    n_axes = len(q)
    center, steps = np.empty(n_axes, np.int64), np.empty(n_axes, np.int64)
    for target in range(len(targets)):
        for axis in range(n_axes):
            center[axis] = targets[target] // strides[axis] % q[axis]
        row = 0
        while row < len(ids):
            skip_to = -1
            for axis in range(n_axes):
                whole = ids[row] // strides[axis]
                number = whole % q[axis]
                steps[axis] = number - center[axis] + radii[axis]
                if steps[axis] < 0:
                    skip_to = (whole - steps[axis]) * strides[axis] - 1
                    break
                if steps[axis] > 2 * radii[axis]:
                    skip_to = (whole - number + q[axis] - 1) * strides[axis] + (strides[axis] - 1)
                    break
            if skip_to >= 0:
                row = _first_above(ids, row, skip_to)
                continue
            for column in range(values.shape[1]):
                term = values[row, column]
                for axis in range(n_axes):
                    term *= taps[axis, steps[axis], column]
                sums[target, column] += term
            row += 1


@kernel
def _first_above(ids: np.ndarray, row: int, cube: int) -> int:
    """A galloping search from a row that is not above ``cube``."""
    leap = 1
    while row + leap < len(ids) and ids[row + leap] <= cube:
        row, leap = row + leap, 2 * leap
    while leap > 1:
        leap //= 2
        if row + leap < len(ids) and ids[row + leap] <= cube:
            row += leap
    return row + 1
