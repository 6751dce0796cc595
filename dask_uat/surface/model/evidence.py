"""What a model keeps of its table: which cubes held samples, and rounded means of coarser ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.keys import CubeKeys
from dask_uat.store import Record
from dask_uat.surface.model.rounding import narrowed
from dask_uat.surface.splines.lattices import Box

#: Means are rounded to this share of the usual step between neighbours, which the bound includes.
_STEP_SHARE = 0.5
#: A mean's worth in samples is rounded down to one of this many figures in each doubling.
_WORTHS_PER_OCTAVE = 3


@dataclass(frozen=True, eq=False)
class Means:
    """The cubes of one grid. ``worth`` is 1 / ‖a‖², for the weights a of the samples in a mean."""

    keys: CubeKeys
    values: np.ndarray
    worth: np.ndarray
    #: The table's own upper bounds, which the last cubes may overhang.
    upper: tuple[float, ...]

    def corners(self, rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        centers, half = self.keys.centers(rows), self.keys.sides / 2
        return centers - half, np.minimum(centers + half, self.upper)

    def halved(self) -> "Means":
        grid, ids, groups = _pooled(self.keys.grid, self.keys.ids, [1] * len(self.upper))
        worth, values = _weighted_means(groups, self.worth, self.values)
        return Means(CubeKeys(grid, ids), values, worth, self.upper)


@dataclass(frozen=True, eq=False)
class Evidence:
    occupied: CubeKeys
    finest: Means
    #: For each output, how far rounding moved a mean at most.
    rounding: np.ndarray

    @cached_property
    def pyramid(self) -> list[Means]:
        pyramid = [self.finest]
        while len(pyramid[-1].worth) > 1:
            pyramid.append(pyramid[-1].halved())
        return pyramid


@dataclass(frozen=True)
class EvidenceCodec:
    grid: Grid
    #: For each axis, log₂ of the table's cubes in an occupied cube, and of those in a mean's.
    occupied_shifts: tuple[int, ...]
    mean_shifts: tuple[int, ...]

    def record(self, table: CubeTable) -> Record:
        grid, occupied, rows = _pooled(self.grid, table.ids, self.occupied_shifts)
        _, ids, groups = _pooled(grid, occupied, self.mean_shifts)
        groups, moments = groups[rows], table.moments
        moments = moments.pool(groups, len(ids))
        means = moments.mean - moments.mean[0]
        step = _STEP_SHARE * np.abs(np.diff(means, axis=0, append=means[-1:])).mean(axis=0)
        counts = np.rint(means / np.where(step > 0, step, 1.0))
        worth = np.log2(np.maximum(moments.weight / moments.typical_weight, 1.0))
        arrays = {
            "occupied": occupied,
            "cubes": ids,
            "means": narrowed(np.diff(counts.T, prepend=0)),
            "worth": np.floor(_WORTHS_PER_OCTAVE * worth).astype(np.uint8),
            "scale": np.array([moments.mean[0], step]),
        }
        return Record({}, arrays)

    def __call__(self, record: Record, box: Box) -> Evidence:
        arrays, fine = record.arrays, coarser(self.grid, self.occupied_shifts)
        first, step = arrays["scale"]
        values = first + step * np.cumsum(arrays["means"], axis=1, dtype=np.float64).T
        keys = _keys(coarser(fine, self.mean_shifts), arrays["cubes"])
        if values.shape != (len(keys), len(step)) or arrays["worth"].shape != (len(keys),):
            raise ValueError("The surface is damaged: its means do not fit their cubes.")
        means = Means(keys, values, 2.0 ** (arrays["worth"] / _WORTHS_PER_OCTAVE), self.grid.upper)
        return Evidence(_keys(fine, arrays["occupied"]), means, step / 2)


def _keys(grid: Grid, stored: np.ndarray) -> CubeKeys:
    ids = stored.astype(np.int64)
    is_sorted = ids.ndim == 1 and len(ids) and ids[0] >= 0 and np.all(ids[1:] > ids[:-1])
    if not is_sorted or int(ids[-1]) >= grid.n_cells:
        raise ValueError("The surface is damaged: its cubes do not fit their grid.")
    return CubeKeys(grid, ids)


def coarser(grid: Grid, shifts: Sequence[int]) -> Grid:
    """A grid whose cubes are 2^shift of these along each axis, or span it. It may overhang."""
    upper, counts = list(grid.upper), list(grid.q)
    for axis, shift in enumerate(shifts):
        counts[axis] = -(-grid.q[axis] >> shift)
        if counts[axis] > 1 and counts[axis] << shift != grid.q[axis]:
            upper[axis] = grid.lower[axis] + float(grid.sides[axis]) * (counts[axis] << shift)
    return Grid(grid.lower, tuple(upper), tuple(counts))


def _pooled(
    grid: Grid, ids: np.ndarray, shifts: Sequence[int]
) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The coarser grid, its occupied cubes, and which of those holds each of these."""
    coarse, parents = coarser(grid, shifts), np.zeros_like(ids)
    for axis, shift in enumerate(shifts):
        parents = parents * coarse.q[axis] + (grid.axis_index(ids, axis) >> shift)
    if coarse.n_cells > 8 * len(ids):
        return coarse, *np.unique(parents, return_inverse=True)
    is_occupied = np.zeros(coarse.n_cells, bool)
    is_occupied[parents] = True
    return coarse, np.flatnonzero(is_occupied), (np.cumsum(is_occupied) - 1)[parents]


def _weighted_means(
    groups: np.ndarray, weight: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, ...]:
    totals = np.bincount(groups, weight)
    sums = np.column_stack([np.bincount(groups, weight * column) for column in values.T])
    return totals, sums / totals[:, None]
