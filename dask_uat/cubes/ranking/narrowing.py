"""Percentiles of crowded cubes: each pass narrows the window of values that holds a rank.

A *target* is one percentile of one output in one cube. A pass counts its window's values in
bins, each of which also notes its least and greatest value. So the bin that holds the rank is
the next window, exactly, and ties end the search at once. When few values are left in all the
windows, a last pass fetches them.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.passes.graphs import map_parts
from dask_uat.cubes.passes.runs import ROWS_PER_RUN, Runs
from dask_uat.cubes.ranking import sifting
from dask_uat.cubes.ranking.gathering import Values
from dask_uat.cubes.ranking.picking import Figures, Groups, require_same_rows
from dask_uat.cubes.ranking.sifting import Histogram, Sieve, ordinals
from dask_uat.cubes.statistics import Percentile
from dask_uat.runtime import settings
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import compute
from dask_uat.samples.stamps import digest

_LEAST_BINS = 4
#: Of a task's memory, for each bin and for each fetched value: several are alive at a time.
_BYTES_PER_BIN, _BYTES_PER_VALUE = 8 * 24, 96
#: More bins than a value in this many cost more to clear and merge than they save.
_VALUES_PER_BIN = 16
#: After these passes bins are equal in ordinals. That ends any search within 64 bits' worth of
#: passes, where equal widths could take hundreds on values of every magnitude.
_PASSES_BY_VALUE = 2
_MOST_DEVIATIONS = 4.0


def most_crowded(targets_per_cube: int) -> int:
    return max(1, _most_bins() // (_LEAST_BINS * targets_per_cube))


def narrowed_figures(
    runs: Runs, grid: Grid, crowded: Totals, percentiles: Sequence[Percentile]
) -> Figures:
    search, n_passes = _Search(crowded, percentiles), 0
    while n_left := int(search.inside.sum()):
        if n_left <= settings.task_memory() // _BYTES_PER_VALUE:
            sieve = Sieve(grid, runs.schema, crowded.keys, search.fetching_windows(), False)
            search.settle(_read(runs, sieve, sieve.keep, Values))
            break
        by_ordinal = n_passes >= _PASSES_BY_VALUE
        windows = search.counting_windows(min(_most_bins(), n_left // _VALUES_PER_BIN), by_ordinal)
        sieve = Sieve(grid, runs.schema, crowded.keys, windows, by_ordinal)
        search.narrow(windows, _read(runs, sieve, sieve.count, Histogram))
        n_passes += 1
    count = crowded.moments.count
    figures = [
        percentile.between(count, search.lower[:, number], search.upper[:, number])
        for number, percentile in enumerate(percentiles)
    ]
    return Figures(crowded.keys, count, np.transpose(figures))


def _most_bins() -> int:
    return settings.task_memory() // _BYTES_PER_BIN


def _read(runs: Runs, sieve: Sieve, summarise: Callable[[Any], Any], kind: Any) -> Any:
    grid, arrays = sieve.grid, (sieve.ids, sieve.windows)
    hashes = [hashlib.sha256(array.data).hexdigest() for array in arrays]
    name = (
        f"ranks-{digest(grid.lower, grid.upper, grid.q, kind.__name__, sieve.by_ordinal, hashes)}"
    )
    # A histogram is large, so runs are long, and are merged in pairs as they come.
    calls = runs.calls(name, runs.split(4 * ROWS_PER_RUN), summarise, kind.from_arrays, grid.bounds)
    bag = merge_tree(map_parts(calls, "ranks"), kind.merge, fan_in=2)
    ((result,),) = compute(bag, label="percentiles", total=runs.samples.n_rows)
    runs.require_unchanged()
    return result


class _Search:
    """Every array is outputs × percentiles × cubes."""

    def __init__(self, crowded: Totals, percentiles: Sequence[Percentile]) -> None:
        moments = crowded.moments
        shape = (moments.mean.shape[1], len(percentiles), len(crowded))
        ranks, fractions = zip(*(each.ranks(moments.count) for each in percentiles), strict=True)
        #: The values in the window, or 0 once the target is found; and the rank among them.
        self.inside = np.broadcast_to(moments.count, shape).copy()
        self._rank = np.broadcast_to(ranks, shape).copy()
        self._needs_next = np.broadcast_to(fractions, shape) > 0
        #: The window's ends; at last, the values of the rank and of the next one.
        self.lower, self.upper = np.full(shape, -np.inf), np.full(shape, np.inf)
        # By Cantelli's inequality, the percentile lies between these. They only place the bins.
        shares = np.array([each.share for each in percentiles])[:, None]
        mean, spread = moments.mean.T[:, None], (moments.m2.T / moments.weight)[:, None] ** 0.5
        with np.errstate(all="ignore"):
            odds = np.sqrt(shares / (1 - shares))
            below, above = (np.minimum(side, _MOST_DEVIATIONS) for side in (1 / odds, odds))
            self._likely = mean - below * spread, mean + above * spread

    def fetching_windows(self) -> np.ndarray:
        windows = self._windows()
        numbers = np.arange(self.inside.size).reshape(self.inside.shape)
        windows[..., sifting.FIRST] = windows[..., sifting.LAST] = numbers
        return windows

    def counting_windows(self, n_bins: int, by_ordinal: bool) -> np.ndarray:
        """Windows that share about ``n_bins`` bins, by the values that each holds."""
        shares = (self.inside * (n_bins / self.inside.sum())).astype(np.int64)
        bins = np.where(self.inside > 0, np.maximum(shares, _LEAST_BINS), 0)
        ends, windows = np.cumsum(bins).reshape(bins.shape), self._windows()
        windows[..., sifting.FIRST], windows[..., sifting.LAST] = ends - bins, ends - 1
        lo, hi = self._likely
        with np.errstate(all="ignore"):
            width = (ordinals(hi) - ordinals(lo)).view(np.uint64) if by_ordinal else hi - lo
            windows[..., sifting.ORIGIN], windows[..., sifting.SCALE] = lo, bins / width
        return windows

    def _windows(self) -> np.ndarray:
        windows = np.zeros((*self.inside.shape, sifting.N_FIELDS))
        windows[..., sifting.LO] = np.where(self.inside > 0, self.lower, np.inf)
        windows[..., sifting.HI] = self.upper
        return windows

    def narrow(self, windows: np.ndarray, histogram: Histogram) -> None:
        is_open = self.inside > 0
        first, last = windows[is_open][:, [sifting.FIRST, sifting.LAST]].T.astype(np.int64)
        count, least, greatest = histogram.bins.T
        ends = np.cumsum(count, dtype=np.int64)
        start = ends[first] - count[first].astype(np.int64)
        require_same_rows(ends[last] - start == self.inside[is_open])
        found = np.searchsorted(ends, start + self._rank[is_open], "right")
        inside = count[found].astype(np.int64)
        rank = start + self._rank[is_open] - (ends[found] - inside)
        lower, upper, following = (
            least[found],
            greatest[found],
            np.searchsorted(ends, ends[found], "right"),
        )
        is_last = rank == inside - 1
        is_least = (rank == 0) & ~self._needs_next[is_open]
        is_done = is_last | is_least | (lower == upper) | (inside == 2)
        after = np.where(following <= last, least.take(following, mode="clip"), upper)
        self.lower[is_open] = np.where(is_last, upper, lower)
        self.upper[is_open] = np.where(is_least, lower, np.where(is_last, after, upper))
        self.inside[is_open], self._rank[is_open] = np.where(is_done, 0, inside), rank
        self._likely = self.lower, self.upper

    def settle(self, fetched: Values) -> None:
        count = self.inside.reshape(-1)
        require_same_rows(np.bincount(fetched.keys, minlength=len(count)) == count)
        lower, upper = Groups(fetched.keys, fetched.values, count).pick(self._rank.reshape(-1))
        is_open = self.inside > 0
        self.lower[is_open], self.upper[is_open] = lower[count > 0], upper[count > 0]
