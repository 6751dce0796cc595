"""Separable convolution on an array of the whole grid, for tables that fill much of it."""

from collections.abc import Sequence

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime.jit import kernel

#: Lines convolved side by side, and values summed at a time: both keep the work in the cache.
_LINES, _STRIP = 16, 1024


def convolve_at(
    grid: Grid, ids: np.ndarray, values: np.ndarray, taps: Sequence[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """Sums of the cubes' n × C ``values`` at the sorted ``targets``.

    ``taps[axis][c, r + j]`` weighs column c of the cube that is j steps further along that axis.
    """
    cells, sums = np.empty(grid.n_cells), np.empty((len(targets), values.shape[1]))
    for column in range(values.shape[1]):
        cells.fill(0.0)
        cells[ids] = values[:, column]
        for axis, q in enumerate(grid.q):
            if taps[axis][column].tolist() != [1.0]:
                _convolve_axis(cells, q, grid.stride(axis), taps[axis][column].copy())
        sums[:, column] = cells[targets]
    return sums


def _convolve_axis(cells: np.ndarray, q: int, stride: int, taps: np.ndarray) -> None:
    # Arrays are made out here because Numba takes long to compile the making of one.
    width = min(_LINES, len(cells) // q)
    padded, sums = np.zeros((q + len(taps) - 1) * width), np.empty(q * width)
    _convolve_lines(cells, q, stride, taps, padded, sums, np.empty(width, np.int64))


@kernel
def _convolve_lines(
    cells: np.ndarray,
    q: int,
    stride: int,
    taps: np.ndarray,
    padded: np.ndarray,
    sums: np.ndarray,
    origins: np.ndarray,
) -> None:
    """In place. Unsigned indices spare Numba's test for negative ones, so the loops vectorise."""
    radius, n_lines, width = len(taps) // 2, len(cells) // q, len(origins)
    for first in range(0, n_lines, width):
        n_side = min(width, n_lines - first)
        for side in range(n_side):
            origins[side] = (first + side) // stride * stride * q + (first + side) % stride
        for step in range(q):
            for side in range(n_side):
                cell = np.uint64(origins[side] + step * stride)
                padded[np.uint64((step + radius) * width + side)] = cells[cell]
        for start in range(0, len(sums), _STRIP):
            strip = sums[start : start + _STRIP]
            for at in range(len(strip)):
                strip[at] = taps[0] * padded[np.uint64(start + at)]
            for tap in range(1, len(taps), 2):
                one, other, shift = taps[tap], taps[tap + 1], start + tap * width
                for at in range(len(strip)):
                    near, far = np.uint64(shift + at), np.uint64(shift + width + at)
                    strip[at] += one * padded[near] + other * padded[far]
        for step in range(q):
            for side in range(n_side):
                cell = np.uint64(origins[side] + step * stride)
                cells[cell] = sums[np.uint64(step * width + side)]
