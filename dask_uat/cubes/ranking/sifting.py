"""One pass of narrowing: the values in each target's window are counted in bins, or kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.binning import located_blocks
from dask_uat.cubes.grid import Grid
from dask_uat.cubes.hash_table import CubeFinder
from dask_uat.cubes.ranking.gathering import Values
from dask_uat.cubes.row_status import BLOCK_ROWS, flatten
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
            _absorb(bins, np.require(part.bins, requirements="CW"))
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
        all_windows = np.require(self.windows, requirements="CW")
        for block, ids, status in located_blocks(part, self.grid, self.schema):
            cubes = finder.rows(ids)
            for column, lanes in zip(block.outputs, all_windows, strict=True):
                for lane in lanes:
                    windows = lane.reshape(-1)
                    n = _sift(cubes, status, *flatten(column), windows, self.by_ordinal, *out)
                    yield out[0][:n], out[1][:n]


def ordinals(values: np.ndarray) -> np.ndarray:
    """Integers in the order of the floats, which differ by 1 between neighbours."""
    return np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)


def _empty_bins(n_bins: int) -> np.ndarray:
    bins = np.zeros((n_bins, 3))
    bins[:, 1], bins[:, 2] = np.inf, -np.inf
    return bins


@inlined
def _ordinal(value: float) -> int:
    size = np.float64(abs(value)).view(np.int64)
    return -size if value < 0 else size


@kernel
def _sift(
    cubes: np.ndarray,
    status: np.ndarray,
    values: np.ndarray,
    step: int,
    windows: np.ndarray,
    by_ordinal: bool,
    numbers: np.ndarray,
    kept: np.ndarray,
) -> int:
    n_rows, n_kept = len(cubes), 0
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            prefetch(windows, N_FIELDS * cubes[np.uint64(row + LOOK_AHEAD)])
            prefetch(windows, N_FIELDS * cubes[np.uint64(row + LOOK_AHEAD)] + LAST)
        if status[row] or cubes[row] < 0:
            continue
        at, value = np.uint64(N_FIELDS * cubes[row]), np.float64(values[np.uint64(row * step)])
        lo = windows[at + np.uint64(LO)]
        if (lo <= value) & (value <= windows[at + np.uint64(HI)]):
            if by_ordinal:
                offset = np.float64(np.uint64(_ordinal(value) - _ordinal(lo)))
            else:
                offset = value - windows[at + np.uint64(ORIGIN)]
            first, last = windows[at + np.uint64(FIRST)], windows[at + np.uint64(LAST)]
            number = first + offset * windows[at + np.uint64(SCALE)]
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
