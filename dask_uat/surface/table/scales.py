"""What the rows are like at every scale: how many cubes they fill, and how much they vary.

A scale is a number of leading bits of the Morton key. Each further bit halves the cubes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.jit import kernel
from dask_uat.surface.splines.lattices import KEY_BITS, Lattices
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowSource
from dask_uat.surface.table.sums import TableSums

#: Places that stand for the rows when tiles are planned: in all, and the range for one part.
_PLACES, _PLACES_PER_PART = 2**15, (16, 256)
#: Splits are judged in groups of at least this many, which know their variance to a tenth.
_GROUP_SPLITS = 200
#: The finest splits are of single samples, whose noise may have any tails. To show a signal, they
#: go in groups of this share of all.
_FINE_GROUP_SHARE = 0.15
#: A scale holds signal if its splits vary this much more than the noise alone would make them.
_SIGNAL_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class Scales:
    lattices: Lattices
    #: Parts × scales: the cubes of each.
    part_counts: np.ndarray
    #: n × d places, and n × scales: the cubes that each stands for.
    places: np.ndarray
    place_counts: np.ndarray
    #: For each bit, the cubes that it splits in two; and for each output, their sum of squares.
    splits: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, source: RowSource, lattices: Lattices) -> "Scales":
        graph, parts = Graph(), source.parts(lattices)
        n_places = int(np.clip(_PLACES // len(parts), *_PLACES_PER_PART))
        results = [graph.call(_count, part.rows(graph), lattices, n_places) for part in parts]
        return cls.joined(graph.run(results, "Counting"))

    @classmethod
    def joined(cls, parts: Sequence["Scales"]) -> "Scales":
        return cls(
            parts[0].lattices,
            np.vstack([part.part_counts for part in parts]),
            np.vstack([part.places for part in parts]),
            np.vstack([part.place_counts for part in parts]),
            np.sum([part.splits for part in parts], axis=0),
            np.sum([part.squares for part in parts], axis=0),
        )

    @property
    def n_rows(self) -> int:
        return self.count(KEY_BITS)

    def count(self, bits: int) -> int:
        """The occupied cubes. One that several parts share may count more than once."""
        return min(int(self.part_counts[:, bits].sum()), 2**bits)

    def cells(self, level: int) -> int:
        return self.count(self.lattices.bits(level))

    def bits_for(self, most_cubes: float) -> int:
        """The finest scale with no more than so many cubes."""
        return max(bits for bits in range(KEY_BITS + 1) if self.count(bits) <= max(most_cubes, 1))

    def level_for(self, least_cells: float) -> int:
        """The coarsest level with at least so many cells, or else the finest."""
        levels = range(self.lattices.finest + 1)
        return next((level for level in levels if self.cells(level) >= least_cells), levels[-1])

    def noise_range(self, sums: TableSums) -> np.ndarray:
        """2 × D: the least and the most that the variance of a sample of weight 1 can be.

        No splits vary less than the noise, and it is all that makes them vary if wider ones vary
        no more.
        """
        _, sizes, variances = self._spectrum(sums)
        if len(sizes) == 0:
            return np.outer([0.0, np.inf], np.ones(len(sums.largest)))
        # Splits that are all ties, as among rare events, set no limit.
        most = np.where(
            variances > 0, variances * (1 + 3 * _spread(sizes)), variances.max(axis=0)
        ).min(axis=0)
        # The plateau is twice the variance of half the splits, less that of a quarter.
        plateau, doubt = _of_plateau(sizes, variances), np.sqrt(24 / sizes.sum())
        return np.array(
            [plateau * max(1 - doubt * (1 + 6 * doubt), 0.0), np.maximum(plateau, most)]
        )

    def shows_slopes(self, sums: TableSums) -> bool:
        """Whether neighbouring samples differ by the slope rather than by noise, in any output."""
        _, sizes, variances = self._spectrum(sums)
        if len(sizes) == 0:
            return False
        return bool(np.any((_of_plateau(sizes, variances) == 0) & variances.any(axis=0)))

    def signal_bits(self, sums: TableSums) -> int:
        """The scale below which the rows differ by little more than their noise."""
        bits, sizes, variances = self._spectrum(sums, _FINE_GROUP_SHARE)
        if len(bits) == 0:
            return KEY_BITS
        quietest = (variances * (1 + 3 * _spread(sizes))).argmin(axis=0)
        doubt = np.hypot(_spread(sizes), _spread(sizes)[quietest, 0])
        noise = variances[quietest, np.arange(variances.shape[1])]
        has_signal = (variances > noise * (_SIGNAL_RATIO + 3 * doubt)).any(axis=1)
        return int(bits[has_signal].max(initial=0))

    def finest_ratios(self, sums: TableSums) -> np.ndarray:
        """For each axis, the variance of its finest splits over that inside the cubes."""
        ratios, varies = np.zeros(self.lattices.n_axes), sums.squares > 0
        if sums.n_repeats >= _GROUP_SPLITS and varies.any():
            inside = sums.squares[varies] / sums.n_repeats
            for bit, axis in enumerate(self.lattices.split_axes):
                if self.splits[bit] >= min(_GROUP_SPLITS, max(self.splits.max() // 4, 1)):
                    ratios[axis] = (self.squares[bit, varies] / self.splits[bit] / inside).max()
        return ratios

    def crowded_levels(self, crowd: float) -> int:
        """How many levels have that many rows to a cell at some place."""
        for level in range(self.lattices.finest + 1):
            # A place's first cell may have begun at the place before.
            cells = self.place_counts[:, self.lattices.bits(level)] + 1
            if not np.any(self.place_counts[:, -1] >= crowd * cells):
                return level
        return self.lattices.finest + 1

    def _spectrum(
        self, sums: TableSums, fine_share: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For groups of scales, finest first: the finest of each, its splits and their variance."""
        splits = np.append(self.splits, sums.n_repeats)
        squares = np.vstack([self.squares, sums.squares])
        groups, least = [], min(_GROUP_SPLITS, max(splits.sum() // 4, 1))
        finest, size, total = 0, 0, np.zeros(squares.shape[1])
        for bit in np.flatnonzero(splits)[::-1]:
            finest = finest if size else min(bit + 1, KEY_BITS)
            size, total = size + splits[bit], total + squares[bit]
            is_fine = splits[bit:].sum() < splits.sum() / 2
            if size >= max(least, is_fine * fine_share * splits.sum()):
                groups.append((finest, size, *total / size))
                size, total = 0, np.zeros_like(total)
        table = np.reshape(groups, (-1, 2 + squares.shape[1]))
        return table[:, 0], table[:, 1], table[:, 2:]


def _spread(sizes: np.ndarray) -> np.ndarray:
    """The relative standard error of a variance from so many splits, as a column."""
    return np.sqrt(2 / sizes)[:, None]


def _of_plateau(sizes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The variance of the finer half of the splits, less its rise to the next quarter."""
    ranks = np.cumsum(sizes) / sizes.sum()
    n_fine = int(np.searchsorted(ranks, 0.4)) + 1
    if n_fine == len(sizes):
        return np.zeros(variances.shape[1])
    n_wide = max(n_fine + 1, int(np.searchsorted(ranks, (1 + ranks[n_fine - 1]) / 2)) + 1)
    fine = np.average(variances[:n_fine], 0, sizes[:n_fine])
    wide = np.average(variances[n_fine:n_wide], 0, sizes[n_fine:n_wide])
    return np.clip(2 * fine - wide, 0.0, fine)


def _count(rows: Rows, lattices: Lattices, n_places: int) -> Scales:
    shared = rows.shared_bits()
    step, n_scales = max(-(-len(rows) // n_places), min(len(rows) // 32, 32)), KEY_BITS + 1
    # A row starts a cube at each scale with more bits than it shares with the row before.
    slots = np.arange(len(rows)) // step * (n_scales + 1) + np.append(0, shared + 1)
    places = rows.points[np.minimum(np.arange(0, len(rows), step) + step // 2, len(rows) - 1)]
    starts = np.bincount(slots, minlength=len(places) * (n_scales + 1)).reshape(len(places), -1)
    counts = np.cumsum(starts[:, :-1], axis=1, dtype=np.int32)
    squares = np.zeros((rows.values.shape[1], n_scales))
    for sums, column in zip(squares, rows.values.T, strict=True):
        _add_splits(np.append(shared, -1), rows.weight.copy(), column.copy(), sums)
    # The last entry is of rows that share a finest cube.
    splits = np.bincount(shared, minlength=n_scales)
    totals = counts.sum(axis=0, dtype=np.int64)[None]
    return Scales(lattices, totals, places, counts, splits, squares.T)


@kernel
def _add_splits(shared: np.ndarray, weight: np.ndarray, mean: np.ndarray, sums: np.ndarray) -> None:
    """Join the halves of each cube in turn. The arrays' own starts serve as the stack."""
    height = 0
    for row in range(len(weight)):
        bits, total, value = shared[row], weight[row], mean[row]
        while height and shared[height - 1] >= bits:
            height -= 1
            share, gap = total / (total + weight[height]), value - mean[height]
            sums[shared[height]] += weight[height] * share * gap * gap
            total, value = total + weight[height], mean[height] + share * gap
        shared[height], weight[height], mean[height] = bits, total, value
        height += 1
