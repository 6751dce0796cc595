"""Stray positions: a few samples so far from the rest that they stretch the grid."""

from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.places import spelled_bounds, spelled_place
from dask_uat.runtime.warning import warn

#: A stray lies beyond a gap of this many times the extent of the rest. Nearer, it does no harm.
_LEAST_GAP = 10
#: The gap must be longer where the rest reach far past their middle half, as heavy tails do. This
#: caps the factor, for samples that crowd at one spot, as a ship's do in port.
_MOST_TAIL_FACTOR = 1000
#: More samples or places than these are a second survey.
_MOST_SHARE, _FEW_ROWS, MOST_PLACES = 0.001, 3, 32
#: With fewer samples for each stray, a wide gap may be chance.
_SAMPLES_PER_STRAY = 50
_BINS = 64


@dataclass(frozen=True, eq=False)
class Strays:
    #: The table's cubes that hold them, the farthest first.
    rows: np.ndarray
    #: d × 2: the box of the other cubes.
    bounds: np.ndarray


def warn_of_strays(table: CubeTable) -> np.ndarray | None:
    """Warn if there are strays, and give the bounds of the other samples."""
    strays = _find(table)
    if strays is None:
        return None
    n_strays = int(table.count[strays.rows].sum())
    place = spelled_place(_position(table, strays.rows[0]), table.schema)
    subject = "A stray sample lies" if n_strays == 1 else f"Of {n_strays:,} stray samples, one lies"
    warn(
        f"{subject} at {place}, far from the others, which are within "
        f"{spelled_bounds(strays.bounds, table.schema)}. That stretches the grid over empty "
        "space. If it is a mistake, leave it out by giving bounds (--bounds in a command).",
    )
    return strays.bounds


def _find(table: CubeTable) -> Strays | None:
    grid, n_samples = table.grid, table.n_samples
    most = min(max(_FEW_ROWS, int(_MOST_SHARE * n_samples)), n_samples // _SAMPLES_PER_STRAY)
    remoteness = np.zeros(len(table))
    for axis in range(grid.n_axes):
        if most and grid.q[axis] > _LEAST_GAP and axis not in table.schema.date_parts:
            numbers = grid.axis_index(table.ids, axis)
            if _crowd(numbers, table.count, 2 * most):
                first, last = _body(numbers, table.count, most)
                beyond = np.maximum(first - numbers, numbers - last)
                remoteness = np.maximum(remoteness, beyond / (last - first + 1))
    rows = np.flatnonzero(remoteness > 0)
    if not 0 < len(rows) <= MOST_PLACES:
        return None
    return Strays(rows[np.argsort(-remoteness[rows])], _box(grid, np.delete(table.ids, rows)))


def _crowd(numbers: np.ndarray, counts: np.ndarray, n_others: int) -> bool:
    """Whether all but some samples lie in a short stretch. It spares most tables a sort."""
    bins = (numbers - numbers.min()) * (_BINS / (np.ptp(numbers) + 1))
    totals = np.bincount(bins.astype(np.int64), counts)
    stretches = np.convolve(totals, np.ones(_BINS // _LEAST_GAP + 2))
    return bool(stretches.max() >= totals.sum() - n_others)


def _body(numbers: np.ndarray, counts: np.ndarray, most: int) -> tuple[int, int]:
    """The first and last cube along an axis, without up to ``most`` strays at each end."""
    places, groups = np.unique(numbers, return_inverse=True)
    ranks = np.cumsum(np.bincount(groups, counts))
    n_samples = ranks[-1]
    wanted = [most, n_samples / 4, 3 * n_samples / 4, n_samples - most - 1]
    first, lower, upper, last = np.searchsorted(ranks, wanted, side="right")
    core = 2 * (places[upper] - places[lower]) + 1
    return (
        -_end(-places[first::-1], -places[last], core),
        _end(places[last:], places[first], core),
    )


def _end(outward: np.ndarray, other_end: int, core: int) -> int:
    """The last of some ascending cubes before a gap that only strays lie beyond."""
    extents = outward[:-1] - other_end + 1.0
    tails = np.clip(extents / core, 1, _MOST_TAIL_FACTOR)
    is_cut = np.diff(outward) > _LEAST_GAP * extents * tails
    return int(outward[np.argmax(is_cut) if is_cut.any() else -1])


def _box(grid: Grid, ids: np.ndarray) -> np.ndarray:
    box = np.empty((grid.n_axes, 2))
    for axis in range(grid.n_axes):
        numbers = grid.axis_index(ids, axis)
        box[axis] = grid.axis_centers(np.array([numbers.min() - 0.5, numbers.max() + 0.5]), axis)
    return box


def _position(table: CubeTable, row: int) -> np.ndarray:
    """Where a cube's samples are. In an outermost cube, one of them set the bound."""
    grid, ids = table.grid, table.ids[row : row + 1]
    index = grid.index(ids)[0]
    ends = np.where(index == 0, grid.lower, grid.upper)
    return np.where((index == 0) | (index == table.q - 1), ends, grid.centers(ids)[0])
