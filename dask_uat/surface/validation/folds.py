"""Folds: a set of rows with some held out, singly and in blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.surface import tuning
from dask_uat.surface.splines.lattices import KEY_BITS
from dask_uat.surface.table.rows import Rows

_SPLINES_FOR_THREADS = 2**17


@dataclass(frozen=True, eq=False)
class Fold:
    rows: Rows
    is_held_out: np.ndarray
    #: For each held-out row: whether its neighbours are held out too.
    in_block: np.ndarray

    @property
    def kept(self) -> Rows:
        return self.rows.take(~self.is_held_out)

    @property
    def held_out(self) -> Rows:
        return self.rows.take(self.is_held_out)


def folds_of(
    sets: Sequence[Rows], seed: int, groups_of: Callable[[Rows], np.ndarray] | None = None
) -> list[Fold]:
    """A handful of rows make one fold, which may hold out none. A group is one more block."""
    n_splines = sum(rows.values.size for rows in sets) * 4 ** sets[0].points.shape[1]
    repeats = int(np.clip(tuning.REPEATED_SPLINES // n_splines, 1, tuning.MOST_FOLDS))
    pairs = [(rows, groups_of(rows) if groups_of else None) for rows in sets]
    folds = [_fold(*pair, seed, number) for pair in pairs for number in range(repeats)]
    usable = [fold for fold in folds if 0 < fold.is_held_out.sum() < len(fold.rows) - 1]
    return usable or [Fold(sets[0], np.zeros(len(sets[0]), bool), np.zeros(0, bool))]


def threads_for(folds: Sequence[Fold]) -> int | None:
    """None for all. Small fits are mostly Python, so threads would only fight for its lock."""
    rows = folds[0].rows
    return 1 if len(rows) * 4 ** rows.points.shape[1] < _SPLINES_FOR_THREADS else None


def _fold(rows: Rows, groups: np.ndarray | None, seed: int, number: int) -> Fold:
    def drawn(bits: int, share: float) -> np.ndarray:
        """The rows of a share of the cubes, and other cubes for each fold."""
        cubes = (rows.keys >> (KEY_BITS - bits)) ^ (1 << bits)
        return hash_ids(cubes, seed) // np.uint64(share * 2**64) == number

    in_block, share = np.zeros(len(rows), bool), tuning.HELD_OUT_SHARE / len(tuning.BLOCK_ROWS)
    for size in tuning.BLOCK_ROWS:
        left = np.arange(len(rows))
        # One cube may hold a whole dense patch, which then needs finer blocks of its own.
        while len(left) >= tuning.FEWEST_BLOCKS * size:
            bits = _bits_of_blocks(some := rows.take(left), size)
            counts = np.diff(some.edges(bits))
            is_crowded = np.repeat(counts > tuning.SCALE_RATIO**2 * size, counts)
            in_block[left] |= drawn(bits, share)[left] & ~is_crowded
            left = left[is_crowded & ~is_crowded.all()]
    if groups is not None and len(np.unique(groups)) >= tuning.FEWEST_BLOCKS:
        in_block |= hash_ids(groups, seed) // np.uint64(2 * share * 2**64) == number
    is_held_out = in_block | drawn(KEY_BITS, tuning.HELD_OUT_SHARE)
    return Fold(rows, is_held_out, in_block[is_held_out])


def _bits_of_blocks(rows: Rows, size: int) -> int:
    """The scale at which the typical row's cube holds about so many."""
    apart = np.median((rows.keys[size // 2 :] ^ rows.keys[: -size // 2])[:: len(rows) // 512 + 1])
    return KEY_BITS - min(math.frexp(apart)[1], KEY_BITS)
