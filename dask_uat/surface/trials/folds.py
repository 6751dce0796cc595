"""Small sets of rows on which settings are tried, each with some held out singly and in blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.hashing import hash_ids
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.rows.scales import Scales
from dask_uat.surface.rows.source import RowSource
from dask_uat.surface.rows.sums import TableSums
from dask_uat.surface.splines.lattices import KEY_BITS, Lattices

#: The rows of one trial, over all its folds: enough to tell settings apart by a percent or two.
#: With many inputs or outputs, they are limited by the splines over them all.
_TRIAL_ROWS, _TRIAL_SPLINES, _FEWEST_TRIAL_ROWS = 2**17, 2**23, 2**12
#: Pooling beyond this many rows would save no time to speak of.
_FEW_ROWS = 2**14
#: Few rows are held out in several ways, while the splines over them all are within this.
_MOST_FOLDS, _REPEATED_SPLINES = 4, 2**20
#: A sample of a large table is of whole windows, since thinning the rows would change the answer.
#: With more inputs than this a window is nearly all edge, so the table is pooled instead.
_WINDOW_ROWS, _MOST_WINDOW_AXES = 2**11, 3
_SPLINES_FOR_THREADS = 2**17
_SINGLE_SHARE = 0.12
#: Blocks hold about these many rows, and each size takes this share of the rows.
_BLOCK_ROWS, _BLOCK_SHARE = (6, 24, 96, 384), 0.035
#: A size is used if there are this many such blocks.
_FEWEST_BLOCKS = 12


@dataclass(frozen=True, eq=False)
class Fold:
    kept: Rows
    held: Rows
    #: For each held row: whether its neighbours were held out too.
    in_block: np.ndarray
    #: For each held row and output: the variance of a sample of weight 1, going by its neighbour.
    scatter: np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows for trials: the whole table, pooled as far as is harmless, or windows on it."""

    lattices: Lattices
    #: A fold is made of each, or several of the only one.
    sets: list[Rows]

    @classmethod
    def of(cls, source: RowSource, scales: Scales, sums: TableSums) -> "Sample":
        lattices = scales.lattices
        splines = 4**lattices.n_axes * len(sums.largest)
        most = int(np.clip(_TRIAL_SPLINES // splines, _FEWEST_TRIAL_ROWS, _TRIAL_ROWS))
        bits = min(scales.signal_bits(sums) + lattices.n_axes, KEY_BITS)
        bits = max(bits, scales.bits_for(min(_FEW_ROWS, most)))
        if (
            lattices.n_axes > _MOST_WINDOW_AXES
            or scales.count(max(bits - lattices.n_axes, 0)) <= most
        ):
            bits = min(bits, scales.bits_for(most))
        graph, parts = Graph(), source.parts(lattices)
        counts = scales.part_counts[:, bits]
        if scales.count(bits) <= most:
            found = [graph.call(_pooled, part.rows(graph), bits) for part in parts]
            return cls(lattices, [_pooled(Rows.joined(graph.run(found, "Sampling")), bits)])
        n_windows, ends = max(2, most // _WINDOW_ROWS), np.cumsum(counts)
        starts = (np.arange(n_windows) * (ends[-1] / n_windows)).astype(np.int64)
        owners = np.searchsorted(ends, starts, side="right")
        found = []
        for owner in np.unique(owners):
            own = starts[owners == owner] - (ends[owner] - counts[owner])
            found.append(graph.call(_windows, parts[owner].rows(graph), bits, own))
        windows = [window for some in graph.run(found, "Sampling") for window in some]
        halves = [Rows.joined(windows[half::2]) for half in range(2)]
        return cls(lattices, [_pooled(half, bits) for half in halves])

    def folds(self, seed: int) -> list[Fold]:
        n_splines = sum(rows.values.size for rows in self.sets) * 4**self.lattices.n_axes
        repeats = int(np.clip(_REPEATED_SPLINES // n_splines, 1, _MOST_FOLDS))
        folds = (_fold(self.lattices, rows, seed, n) for rows in self.sets for n in range(repeats))
        return [fold for fold in folds if len(fold.held) and len(fold.kept) > 1]


def threads_for(folds: Sequence[Fold]) -> int | None:
    """None for all. Small fits are mostly Python, so threads would only fight for its lock."""
    rows = folds[0].kept
    return 1 if len(rows) * 4 ** rows.points.shape[1] < _SPLINES_FOR_THREADS else None


def _pooled(rows: Rows, bits: int) -> Rows:
    return rows.pooled(rows.edges(bits))


def _windows(rows: Rows, bits: int, starts: np.ndarray) -> list[Rows]:
    rows = _pooled(rows, bits)
    stops = np.minimum(starts + _WINDOW_ROWS, len(rows))
    return [rows.take(np.arange(start, stop)) for start, stop in zip(starts, stops, strict=True)]


def _fold(lattices: Lattices, rows: Rows, seed: int, number: int) -> Fold:
    def drawn(bits: int, share: float) -> np.ndarray:
        """The rows of a share of the cubes, and other cubes for each fold."""
        cubes = (rows.keys >> (KEY_BITS - bits)) ^ (1 << bits)
        return hash_ids(cubes, seed) // np.uint64(share * 2**64) == number

    in_block = np.zeros(len(rows), bool)
    for size in _BLOCK_ROWS:
        if len(rows) >= _FEWEST_BLOCKS * size:
            in_block |= drawn(_bits_of_blocks(rows, size), _BLOCK_SHARE)
    is_held = in_block | drawn(KEY_BITS, _SINGLE_SHARE)
    held, others = rows.take(is_held), rows.take(rows.neighbours(lattices.spacing(0))[0][is_held])
    scatter = (
        np.square(held.values - others.values) / (1 / held.weight + 1 / others.weight)[:, None]
    )
    return Fold(rows.take(~is_held), held, in_block[is_held], scatter)


def _bits_of_blocks(rows: Rows, size: int) -> int:
    """The scale at which the typical row's cube holds about so many."""
    apart = np.median((rows.keys[size // 2 :] ^ rows.keys[: -size // 2])[:: len(rows) // 512 + 1])
    return KEY_BITS - min(math.frexp(apart)[1], KEY_BITS)
