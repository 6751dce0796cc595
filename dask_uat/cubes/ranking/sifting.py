"""One pass of narrowing: the values in each target's window are counted in bins, or kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.binning.hash_table import CubeFinder
from dask_uat.cubes.binning.mapping import located_blocks
from dask_uat.cubes.binning.row_status import BLOCK_ROWS, flatten
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.ranking.gathering import Values
from dask_uat.runtime.jit import LOOK_AHEAD, inlined, kernel, prefetch
from dask_uat.samples import Part, Schema

#: A window's fields. A value from LO to HI goes to the bin FIRST + (value − ORIGIN) · SCALE, but
#: to none before FIRST or after LAST. Any rule would do that keeps the values' order.
LO, HI, ORIGIN, SCALE, FIRST, LAST = range(6)
N_FIELDS = 6


@dataclass(frozen=True)
class Histogram:
    #: For each bin, its count, its least value and its greatest.
    bins: np.ndarray

    def __sizeof__(self) -> int:
        return self.bins.nbytes

    @classmethod
    def merge(cls, parts: Sequence["Histogram"]) -> "Histogram":
        bins = parts[0].bins.copy()
        for part in parts[1:]:
            _absorb(bins, np.require(part.bins, requirements=["C", "W"]))
        return cls(bins)

    def to_arrays(self) -> dict[str, np.ndarray]:
        used = np.flatnonzero(self.bins[:, 0])
        return {"used": used, "bins": self.bins[used], "size": np.array([len(self.bins)])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Histogram":
        bins = _empty_bins(arrays["size"].item())
        bins[arrays["used"]] = arrays["bins"]
        return cls(bins)


@dataclass(frozen=True)
class Sieve:
    grid: Grid
    schema: Schema
    ids: np.ndarray
    #: outputs × percentiles × cubes × fields.
    windows: np.ndarray
    #: Bins are equal in the ``ordinals`` of the values, from that of LO on.
    by_ordinal: bool

    def count(self, part: Part) -> Histogram:
        bins = _empty_bins(int(self.windows[..., LAST].max()) + 1)
        for numbers, values in self._sifted(part):
            _count(bins.reshape(-1), numbers, values)
        return Histogram(bins)

    def keep(self, part: Part) -> Values:
        """The values themselves, keyed by their bins."""
        kept = [Values(numbers.copy(), values.copy()) for numbers, values in self._sifted(part)]
        return Values.merge([Values(np.empty(0, np.int64), np.empty(0)), *kept])

    def _sifted(self, part: Part) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        finder = CubeFinder(self.grid.n_cells, self.ids)
        out = np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS)
        # Copies of a task's own, and apart: most values need only one of the two, in one line.
        ends, rules = self.windows[..., :ORIGIN].copy(), self.windows[..., ORIGIN:].copy()
        is_open = bool(np.isinf(ends).all() and (ends[..., LO] < 0).all())
        for block, ids, status in located_blocks(part, self.grid, self.schema):
            cubes = finder.rows(ids)
            for output, number in np.ndindex(ends.shape[:2]):
                lane = ends[output, number].reshape(-1), rules[output, number].reshape(-1)
                values = flatten(block.outputs[output])
                n = _sift(cubes, status, *values, *lane, is_open, self.by_ordinal, *out)
                yield out[0][:n], out[1][:n]


def ordinals(values: np.ndarray) -> np.ndarray:
    """Integers in the order of the floats, which differ by 1 between neighbours."""
    return np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)


def _empty_bins(n_bins: int) -> np.ndarray:
    bins = np.zeros((n_bins, 3))
    bins[:, 1], bins[:, 2] = np.inf, -np.inf
    return bins


@inlined
def _ordinal(value: float) -> np.int64:
    size = np.float64(abs(value)).view(np.int64)
    return -size if value < 0 else size


@kernel
def _sift(
    cubes: np.ndarray,
    status: np.ndarray,
    values: np.ndarray,
    step: int,
    ends: np.ndarray,
    rules: np.ndarray,
    is_open: bool,
    by_ordinal: bool,
    numbers: np.ndarray,
    kept: np.ndarray,
) -> int:
    """With ``is_open`` every value is inside its window, whose ends are then not looked at."""
    n_rows, n_kept = len(cubes), 0
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            ahead = cubes[np.uint64(row + LOOK_AHEAD)]
            if is_open:
                prefetch(rules, 4 * ahead)
                prefetch(rules, 4 * ahead + 3)
            else:
                prefetch(ends, 2 * ahead)
        if status[row] or cubes[row] < 0:
            continue
        value, lo = np.float64(values[np.uint64(row * step)]), 0.0
        if not is_open:
            lo, hi = ends[np.uint64(2 * cubes[row])], ends[np.uint64(2 * cubes[row] + 1)]
            if not (lo <= value) & (value <= hi):
                continue
        at = np.uint64(4 * cubes[row])
        origin, scale = rules[at], rules[at + np.uint64(1)]
        first, last = rules[at + np.uint64(2)], rules[at + np.uint64(3)]
        if by_ordinal:
            number = first + np.float64(np.uint64(_ordinal(value) - _ordinal(lo))) * scale
        else:
            number = first + (value - origin) * scale
        # In this order, a NaN from 0 · inf goes to the first bin.
        number = number if number > first else first
        numbers[np.uint64(n_kept)] = np.int64(number if number < last else last)
        kept[np.uint64(n_kept)] = value
        n_kept += 1
    return n_kept


@kernel
def _count(bins: np.ndarray, numbers: np.ndarray, values: np.ndarray) -> None:
    n_rows = len(numbers)
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            prefetch(bins, 3 * numbers[np.uint64(row + LOOK_AHEAD)])
            prefetch(bins, 3 * numbers[np.uint64(row + LOOK_AHEAD)] + 2)
        at, value = np.uint64(3 * numbers[row]), values[row]
        least, greatest = bins[at + np.uint64(1)], bins[at + np.uint64(2)]
        bins[at] += 1
        bins[at + np.uint64(1)] = value if value < least else least
        bins[at + np.uint64(2)] = value if value > greatest else greatest


@kernel
def _absorb(bins: np.ndarray, other: np.ndarray) -> None:
    for at in range(len(bins)):
        bins[at, 0] += other[at, 0]
        bins[at, 1] = min(bins[at, 1], other[at, 1])
        bins[at, 2] = max(bins[at, 2], other[at, 2])
