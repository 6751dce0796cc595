"""Separable convolution over sorted cube ids, in time and memory that follow the cubes reached.

A sweep convolves the last axis, where a line's cubes are neighbours in the table, and writes its
result with that axis first. After a sweep for each axis the ids are in their own order again.
"""

from collections.abc import Sequence

import numpy as np

from dask_uat.denoising.grid import Grid
from dask_uat.runtime.jit import inlined, kernel

#: A sweep keeps a counter for each cube along its axis.
MAX_SWEPT_BITS = 24


def convolve(
    grid: Grid, ids: np.ndarray, values: np.ndarray, taps: Sequence[np.ndarray], limit: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The ids of the cubes that the taps reach, and their sums; None if they pass ``limit``.

    ``values`` is n × C. ``taps[axis][c, r + j]`` weighs column c of the cube j steps further on.
    """
    if max(grid.q) > 2**MAX_SWEPT_BITS:
        return None
    for q, axis_taps in zip(grid.q[::-1], taps[::-1], strict=True):
        if q == 1:
            values = values * axis_taps[:, 0]
            continue
        places = np.cumsum(np.cumsum(_coverage_steps(ids, q, axis_taps.shape[1] // 2)))
        n_reached = int(places[q])
        if n_reached > limit:
            return None
        swept = np.empty(n_reached, np.int64), np.empty((n_reached, values.shape[1]))
        _sweep(ids, values, axis_taps, q, grid.n_cells // q, places, *swept)
        ids, values = swept
    return ids, values


@inlined
def _segment(ids: np.ndarray, start: int, q: int, radius: int) -> tuple[int, int, int, int]:
    """The cubes from ``start`` on whose windows join up: their stop, line, and covered span."""
    line = ids[start] // q
    origin, stop = line * q, start + 1
    while (
        stop < len(ids) and ids[stop] - origin < q and ids[stop] - ids[stop - 1] <= 2 * radius + 1
    ):
        stop += 1
    first, last = ids[start] - origin - radius, ids[stop - 1] - origin + radius
    return stop, line, max(first, 0), min(last + 1, q)


@kernel
def _coverage_steps(ids: np.ndarray, q: int, radius: int) -> np.ndarray:
    """Summed once, entry j + 1 is the lines that cover cube j; twice, entry j is their place."""
    steps = np.zeros(q + 2, np.int64)
    start = 0
    while start < len(ids):
        start, _, first, end = _segment(ids, start, q, radius)
        steps[first + 1] += 1
        steps[end + 1] -= 1
    return steps


@kernel
def _sweep(
    ids: np.ndarray,
    values: np.ndarray,
    taps: np.ndarray,
    q: int,
    n_lines: int,
    places: np.ndarray,
    new_ids: np.ndarray,
    new_values: np.ndarray,
) -> None:
    n_columns, radius = len(taps), taps.shape[1] // 2
    padded, sums = np.empty(q + 2 * radius), np.empty((n_columns, q))
    start = 0
    while start < len(ids):
        stop, line, first, end = _segment(ids, start, q, radius)
        length, origin = end - first, line * q + first - radius
        for column in range(n_columns):
            for at in range(length + 2 * radius):
                padded[at] = 0.0
            for row in range(start, stop):
                padded[np.uint64(ids[row] - origin)] = values[np.uint64(row), column]
            for at in range(length):
                sums[column, at] = taps[column, 0] * padded[at]
            for step in range(1, 2 * radius + 1, 2):
                tap, next_tap = taps[column, step], taps[column, step + 1]
                for at in range(length):
                    # Unsigned indices spare Numba's test for negative ones, so this vectorises.
                    sums[column, np.uint64(at)] += (
                        tap * padded[np.uint64(at + step)]
                        + next_tap * padded[np.uint64(at + step + 1)]
                    )
        for at in range(length):
            place = np.uint64(places[np.uint64(first + at)])
            places[np.uint64(first + at)] += 1
            new_ids[place] = (first + at) * n_lines + line
            for column in range(n_columns):
                new_values[place, column] = sums[column, at]
        start = stop


@kernel
def rows_among(ids: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Where each id of a sorted subset is among the sorted ids."""
    rows = np.empty(len(subset), np.int64)
    at = 0
    for row in range(len(subset)):
        while at < len(ids) - 1 and ids[at] < subset[row]:
            at += 1
        rows[row] = at
    return rows
