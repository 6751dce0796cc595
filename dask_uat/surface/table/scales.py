"""What the rows are like at every scale: how many cubes they fill, and how much they vary.

A scale is a number of leading bits of the Morton key. Each further bit halves the cubes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.jit import kernel
from dask_uat.surface import tuning
from dask_uat.surface.splines.lattices import KEY_BITS, Lattices
from dask_uat.surface.table.restless import count_restless
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowSource
from dask_uat.surface.table.sums import TableSums

#: Places that stand for the rows when tiles are planned: in all, and the range for one part.
_PLACES, _PLACES_PER_PART = 2**15, (16, 256)


@dataclass(frozen=True, eq=False)
class Scales:
    lattices: Lattices
    #: Parts × scales: the cubes of each.
    part_counts: np.ndarray
    #: n × d places, and n × scales: the cubes that each stands for.
    places: np.ndarray
    place_counts: np.ndarray
    #: For each bit, the cubes that it splits in two; and for each output, their sum of squares and
    #: the norm of those squares, which shows how few of them make the sum.
    splits: np.ndarray
    squares: np.ndarray
    norms: np.ndarray
    #: The runs of rows that vary far more than those round them.
    n_restless: int = 0

    @classmethod
    def of(cls, source: RowSource, lattices: Lattices) -> "Scales":
        graph, parts = Graph(), source.parts(lattices)
        n_places = int(np.clip(_PLACES // len(parts), *_PLACES_PER_PART))
        results = [part.call(graph, _count, lattices, n_places) for part in parts]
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
            np.hypot.reduce([part.norms for part in parts]),
            sum(part.n_restless for part in parts),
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
        groups = self._groups(sums)
        if len(groups.sizes) == 0:
            return np.outer([0.0, np.inf], np.ones(len(sums.largest)))
        # Splits that are all ties, as among rare events, set no limit.
        most = np.where(groups.variances > 0, groups.ceilings, groups.variances.max(axis=0))
        plateau, doubt = groups.plateau()
        least = plateau * np.maximum(1 - doubt * (1 + 6 * doubt), 0.0)
        return np.array([least, np.maximum(plateau, most.min(axis=0))])

    def are_noisy(self, sums: TableSums) -> np.ndarray:
        """For each output, whether noise is plainly most of what neighbours differ by."""
        least, most = self.noise_range(sums)
        return 2 * least > most

    def shows_slopes(self, sums: TableSums) -> bool:
        """Whether neighbouring samples differ by the slope rather than by noise, in any output."""
        groups = self._groups(sums)
        if len(groups.sizes) == 0:
            return False
        return bool(np.any((groups.plateau()[0] == 0) & groups.variances.any(axis=0)))

    def signal_bits(self, sums: TableSums) -> int:
        """The scale below which the rows differ by little more than their noise."""
        groups = self._groups(sums, tuning.FINE_GROUP_SHARE)
        if len(groups.sizes) == 0:
            return KEY_BITS
        quietest = groups.ceilings.argmin(axis=0), np.arange(len(sums.largest))
        # The finest splits show the noise's own tails. Heavier ones are those of a peak or a cliff.
        of_noise = groups.spreads[0] * np.sqrt(groups.sizes[0] / groups.sizes)[:, None]
        spreads = np.minimum(groups.spreads, of_noise)
        doubt = np.hypot(spreads, spreads[quietest])
        most = groups.variances[quietest] * (1 + tuning.CERTAIN * doubt)
        return int(groups.bits[(groups.variances > most).any(axis=1)].max(initial=0))

    def finest_ratios(self, sums: TableSums) -> np.ndarray:
        """For each axis, the variance of its finest splits over that inside the cubes."""
        ratios, varies = np.zeros(self.lattices.n_axes), sums.squares > 0
        if sums.n_repeats >= tuning.MOST_ROWS and varies.any():
            inside = sums.squares[varies] / sums.n_repeats
            for bit, axis in enumerate(self.lattices.split_axes):
                if self.splits[bit] >= min(tuning.MOST_ROWS, max(self.splits.max() // 4, 1)):
                    ratios[axis] = (self.squares[bit, varies] / self.splits[bit] / inside).max()
        return ratios

    def in_lines(self, bits: int) -> float:
        """0 if the rows fill space at this scale, and 1 if they lie on lines: by counting boxes."""
        n_axes = max(int((self.lattices.depths > 0).sum()), 1)
        bits = min(bits, self.bits_for(self.n_rows / 2))
        dimension = np.log2(self.count(bits) / self.count(max(bits - n_axes, 0)))
        return float(np.clip(n_axes - dimension, 0.0, 1.0)) ** 2

    def crowded_levels(self, crowd: float) -> int:
        """How many levels have that many rows to a cell at some place."""
        for level in range(self.lattices.finest + 1):
            # A place's first cell may have begun at the place before.
            cells = self.place_counts[:, self.lattices.bits(level)] + 1
            if not np.any(self.place_counts[:, -1] >= crowd * cells):
                return level
        return self.lattices.finest + 1

    def _groups(self, sums: TableSums, fine_share: float = 0.0) -> "_Groups":
        splits = np.append(self.splits, sums.n_repeats)[::-1]
        least, ends, size = min(tuning.MOST_ROWS, max(splits.sum() // 4, 1)), [0], 0
        for at in np.flatnonzero(splits):
            size, is_fine = size + splits[at], splits[: at + 1].sum() < splits.sum() / 2
            if size >= max(least, is_fine * fine_share * splits.sum()):
                ends, size = [*ends, int(at) + 1], 0

        def grouped(operation: np.ufunc, by_bit: np.ndarray, inside: np.ndarray) -> np.ndarray:
            rows = np.vstack([by_bit, inside])[::-1]
            found = [operation.reduce(rows[start:stop]) for start, stop in pairwise(ends)]
            return np.reshape(found, (-1, len(inside)))

        sizes = np.diff(np.append(0, np.cumsum(splits))[ends])
        squares = grouped(np.add, self.squares, sums.squares)
        norms = grouped(np.hypot, self.norms, 0 * sums.squares) / (squares + 1e-300)
        finest = [start + np.argmax(splits[start:] > 0) for start in ends[:-1]]
        bits = np.minimum(len(splits) - np.array(finest, int), KEY_BITS)
        spreads = np.sqrt(np.maximum(norms**2 - 1 / sizes[:, None], 2 / sizes[:, None]))
        return _Groups(bits, sizes, squares / sizes[:, None], spreads)


@dataclass(frozen=True, eq=False)
class _Groups:
    """Scales that have enough splits between them, finest first."""

    #: The finest scale of each, and its splits.
    bits: np.ndarray
    sizes: np.ndarray
    #: Groups × D: the splits' variance, and its relative standard error, which follows their tails.
    variances: np.ndarray
    spreads: np.ndarray

    @property
    def ceilings(self) -> np.ndarray:
        return self.variances * (1 + tuning.CERTAIN * self.spreads)

    def plateau(self) -> tuple[np.ndarray, np.ndarray]:
        """The variance of the finer half of the splits, less its rise to the next quarter.

        With it comes its relative standard error, which is √6 times that of the finer half.
        """
        sizes, ranks = self.sizes, np.cumsum(self.sizes) / self.sizes.sum()
        n_fine = int(np.searchsorted(ranks, 0.4)) + 1
        n_wide = max(n_fine + 1, int(np.searchsorted(ranks, (1 + ranks[n_fine - 1]) / 2)) + 1)
        totals = (sizes[:, None] * self.variances)[:n_fine]
        doubt = np.linalg.norm(totals / (totals.sum(0) + 1e-300) * self.spreads[:n_fine], axis=0)
        if n_fine == len(sizes):
            return 0 * doubt, doubt
        fine = totals.sum(axis=0) / sizes[:n_fine].sum()
        wide = np.average(self.variances[n_fine:n_wide], 0, sizes[n_fine:n_wide])
        return np.clip(2 * fine - wide, 0.0, fine), math.sqrt(6) * doubt


def _count(rows: Rows, lattices: Lattices, n_places: int) -> Scales:
    shared = rows.shared_bits()
    step, n_scales = max(-(-len(rows) // n_places), min(len(rows) // 32, 32)), KEY_BITS + 1
    # A row starts a cube at each scale with more bits than it shares with the row before.
    slots = np.arange(len(rows)) // step * (n_scales + 1) + np.append(0, shared + 1)
    places = rows.points[np.minimum(np.arange(0, len(rows), step) + step // 2, len(rows) - 1)]
    starts = np.bincount(slots, minlength=len(places) * (n_scales + 1)).reshape(len(places), -1)
    counts = np.cumsum(starts[:, :-1], axis=1, dtype=np.int32)
    squares = np.zeros((rows.values.shape[1], n_scales, 2))
    for sums, column in zip(squares, rows.values.T, strict=True):
        _add_splits(np.append(shared, -1), rows.weight.copy(), column.copy(), sums)
    # The last entry is of rows that share a finest cube.
    splits = np.bincount(shared, minlength=n_scales)
    totals = counts.sum(axis=0, dtype=np.int64)[None]
    return Scales(
        lattices, totals, places, counts, splits, squares.T[0], squares.T[1], count_restless(rows)
    )


@kernel
def _add_splits(shared: np.ndarray, weight: np.ndarray, mean: np.ndarray, sums: np.ndarray) -> None:
    """Join the halves of each cube in turn. The arrays' own starts serve as the stack."""
    height = 0
    for row in range(len(weight)):
        bits, total, value = shared[row], weight[row], mean[row]
        while height and shared[height - 1] >= bits:
            height -= 1
            share, gap = total / (total + weight[height]), value - mean[height]
            square, at = weight[height] * share * gap * gap, shared[height]
            sums[at, 0], sums[at, 1] = sums[at, 0] + square, math.hypot(sums[at, 1], square)
            total, value = total + weight[height], mean[height] + share * gap
        shared[height], weight[height], mean[height] = bits, total, value
        height += 1
