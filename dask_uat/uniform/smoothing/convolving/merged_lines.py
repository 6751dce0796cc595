"""Convolution at chosen cubes of a sparse table, by one merge pass for each line of the window."""

import itertools
from collections.abc import Sequence

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime.jit import kernel
from dask_uat.runtime.scheduling import in_threads

#: Targets whose passes are made together, so that their part of the table stays in the cache.
_BATCH = 2**15


def convolve_at(
    grid: Grid, ids: np.ndarray, values: np.ndarray, taps: Sequence[np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """As ``dense.convolve_at``."""
    radii = [axis_taps.shape[1] // 2 for axis_taps in taps]
    lines = list(itertools.product(*(range(-radius, radius + 1) for radius in radii[:-1])))
    steps = np.array(lines, np.int64).reshape(len(lines), grid.n_axes - 1)
    line_taps = np.tile(taps[-1].T, (len(lines), 1, 1))
    jumps = np.zeros(len(lines), np.int64)
    for axis in range(grid.n_axes - 1):
        line_taps *= taps[axis].T[steps[:, axis] + radii[axis], None, :]
        jumps += steps[:, axis] * grid.stride(axis)
    sums = np.zeros((len(targets), values.shape[1]))

    def slide_batch(start: int) -> None:
        batch = targets[start : start + _BATCH]
        firsts = np.searchsorted(ids, batch[0] - radii[-1] + np.minimum(jumps, ids[-1] - batch[0]))
        window = (steps, jumps, line_taps, firsts)
        _slide(ids, values, *window, np.array(grid.q), batch, grid.index(batch), sums[start:])

    in_threads(slide_batch, range(0, len(targets), _BATCH))
    return sums


@kernel
def _slide(
    ids: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    jumps: np.ndarray,
    taps: np.ndarray,
    firsts: np.ndarray,
    q: np.ndarray,
    targets: np.ndarray,
    index: np.ndarray,
    sums: np.ndarray,
) -> None:
    radius, last = taps.shape[1] // 2, len(q) - 1
    for line in range(len(steps)):
        first = firsts[line]
        for target in range(len(targets)):
            is_inside = True
            for axis in range(last):
                is_inside &= 0 <= index[target, axis] + steps[line, axis] < q[axis]
            if not is_inside:
                continue
            middle = targets[target] + jumps[line]
            low = middle - min(radius, index[target, last])
            high = middle + min(radius, q[last] - 1 - index[target, last])
            while first < len(ids) and ids[np.uint64(first)] < low:
                first += 1
            row = first
            while row < len(ids) and ids[np.uint64(row)] <= high:
                tap = np.uint64(ids[np.uint64(row)] - middle + radius)
                for column in range(values.shape[1]):
                    sums[target, column] += taps[line, tap, column] * values[np.uint64(row), column]
                row += 1
