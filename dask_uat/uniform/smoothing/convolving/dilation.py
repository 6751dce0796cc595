"""The cubes within reach of the occupied ones, in time and memory that follow their number.

A sweep widens the cubes along the last axis, where a line's cubes are neighbours in the table, and
writes them with that axis first. After a sweep for each axis the ids are in their own order again.
"""

from collections.abc import Sequence

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime.jit import inlined, kernel

#: A sweep keeps a counter for each cube along its axis.
MAX_SWEPT_BITS = 24


def reached(grid: Grid, ids: np.ndarray, radii: Sequence[int], limit: int) -> np.ndarray | None:
    """The sorted ids within ``radii`` steps of these; None if they pass ``limit``."""
    if max(grid.q) > 2**MAX_SWEPT_BITS:
        return None
    for q, radius in zip(grid.q[::-1], radii[::-1], strict=True):
        if len(ids) == grid.n_cells:
            break
        if q == 1:
            continue
        steps = np.zeros(q + 2, np.int64)
        _count_coverage(ids, q, radius, steps)
        places = np.cumsum(np.cumsum(steps))
        if places[q] > limit:
            return None
        old, ids = ids, np.empty(places[q], np.int64)
        _sweep(old, q, radius, grid.n_cells // q, places, ids)
    return ids


@inlined
def _segment(ids: np.ndarray, start: int, q: int, radius: int) -> tuple[int, int, int, int]:
    """The cubes from ``start`` on whose reaches join up: their stop, line, and covered span."""
    line = ids[start] // q
    origin, stop, widest = line * q, start + 1, 2 * radius + 1
    while stop < len(ids) and ids[stop] - origin < q and ids[stop] - ids[stop - 1] <= widest:
        stop += 1
    first, last = ids[start] - origin - radius, ids[stop - 1] - origin + radius
    return stop, line, max(first, 0), min(last + 1, q)


@kernel
def _count_coverage(ids: np.ndarray, q: int, radius: int, steps: np.ndarray) -> None:
    """Summed once, entry j + 1 is the lines that cover cube j; twice, entry j is their place."""
    start = 0
    while start < len(ids):
        start, _, first, end = _segment(ids, start, q, radius)
        steps[first + 1] += 1
        steps[end + 1] -= 1


@kernel
def _sweep(
    ids: np.ndarray, q: int, radius: int, n_lines: int, places: np.ndarray, new_ids: np.ndarray
) -> None:
    start = 0
    while start < len(ids):
        start, line, first, end = _segment(ids, start, q, radius)
        for number in range(first, end):
            new_ids[places[number]] = number * n_lines + line
            places[number] += 1
