"""A search of the sorted ids around each target: slow, but bounded for any window and grid."""

from collections.abc import Sequence

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.tree import extend_distance
from dask_uat.runtime.jit import inlined, kernel


def convolve_at(
    grid: Grid, ids: np.ndarray, values: np.ndarray, taps: Sequence[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """As ``dense.convolve_at``."""
    radii = np.array([axis_taps.shape[1] // 2 for axis_taps in taps])
    padded = np.zeros((len(taps), 2 * radii.max() + 1, values.shape[1]))
    for axis, axis_taps in enumerate(taps):
        padded[axis, : axis_taps.shape[1]] = axis_taps.T
    sums = np.zeros((len(targets), values.shape[1]))
    _gather(ids, values, padded, radii, *_layout(grid), grid.index(targets), sums)
    return sums


def nearest_others(grid: Grid, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The nearest other cube to each of some rows, by attention's rule. There must be one."""
    found, (steps, radii) = np.full(len(rows), -1), np.empty((2, grid.n_axes), np.int64)
    _nearest_others(ids, *_layout(grid), rows, grid.index(ids[rows]), steps, radii, found)
    return found


def _layout(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    return np.array(grid.q), np.array([grid.stride(axis) for axis in range(grid.n_axes)])


@inlined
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


@kernel
def _next_in_window(ids: np.ndarray, row: int, window: tuple[np.ndarray, ...]) -> int:
    """The first row from this one on that is in the window, with its ``steps`` from the centre."""
    q, strides, center, radii, steps = window
    axis = 0
    while row < len(ids) and axis < len(q):
        whole = ids[row] // strides[axis]
        number = whole % q[axis]
        steps[axis] = number - center[axis]
        if steps[axis] < -radii[axis]:
            skipped = (whole - steps[axis] - radii[axis]) * strides[axis] - 1
        elif steps[axis] > radii[axis]:
            skipped = (whole - number + q[axis] - 1) * strides[axis] + (strides[axis] - 1)
        else:
            axis += 1
            continue
        if skipped >= ids[-1]:
            return len(ids)
        row, axis = _first_above(ids, row, skipped), 0
    return row


@kernel
def _gather(
    ids: np.ndarray,
    values: np.ndarray,
    taps: np.ndarray,
    radii: np.ndarray,
    q: np.ndarray,
    strides: np.ndarray,
    centers: np.ndarray,
    sums: np.ndarray,
) -> None:
    steps = np.empty(len(q), np.int64)
    for target in range(len(centers)):
        window = (q, strides, centers[target], radii, steps)
        row = -1
        while True:
            row = _next_in_window(ids, row + 1, window)
            if row == len(ids):
                break
            for column in range(values.shape[1]):
                term = values[row, column]
                for axis in range(len(q)):
                    term *= taps[axis, steps[axis] + radii[axis], column]
                sums[target, column] += term


@kernel
def _nearest_others(
    ids: np.ndarray,
    q: np.ndarray,
    strides: np.ndarray,
    rows: np.ndarray,
    centers: np.ndarray,
    steps: np.ndarray,
    radii: np.ndarray,
    found: np.ndarray,
) -> None:
    """Windows double until one holds another cube, and shrink as nearer ones are found."""
    for target in range(len(rows)):
        window = (q, strides, centers[target], radii, steps)
        radius, row, best, best_squares = 1, len(ids), np.inf, np.inf
        while row < len(ids) or found[target] < 0:
            if row == len(ids):
                radius, row = 2 * radius, -1
            for axis in range(len(q)):
                radii[axis] = radius
            row = _next_in_window(ids, row + 1, window)
            if row == len(ids) or row == rows[target]:
                continue
            largest, squares = 0.0, 0.0
            for axis in range(len(q)):
                largest, squares = extend_distance(largest, squares, abs(np.float64(steps[axis])))
            if largest < best or (largest == best and squares < best_squares):
                found[target], best, best_squares, radius = row, largest, squares, int(largest)
