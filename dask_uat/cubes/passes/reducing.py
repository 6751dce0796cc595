"""The reduce step: the totals of runs become those of regions, which hold about as many cubes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.bag import Bag
from dask.delayed import Delayed

from dask_uat.cubes.binning.census import Census
from dask_uat.cubes.binning.totals import Totals, check_occupied
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.regions import Regions
from dask_uat.cubes.passes.graphs import Call, each, map_parts, partitions_of, shuffle
from dask_uat.cubes.passes.holding import Holding
from dask_uat.runtime.reduction import FAN_IN, merge_tree
from dask_uat.runtime.scheduling import parallelism

#: Cubes of the census in a region, which make its size vary by about a sixteenth.
_CENSUS_PER_REGION = 256
#: Once runs have met their cubes this often on average, later ones will mostly fall among them.
_ENOUGH_VISITS = 2
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Reduction:
    grid: Grid
    #: The cubes that a region should hold.
    region_cubes: int
    most_regions: int
    #: No more cubes than this can be occupied.
    most_cubes: int
    #: More than this are refused.
    max_cubes: int
    #: The rows that the runs read, for the report of progress.
    n_rows: int | None = None

    @property
    def is_split(self) -> bool:
        return self._n_regions(self.most_cubes) > 1

    def start(self, calls: Sequence[Call]) -> tuple[list[Delayed], float]:
        """Each region's partition in Morton order, and the share of the runs not yet binned.

        Regions must follow the cubes, which only the runs can find. So runs from all over the
        source are binned and held, in waves, until they overlap. What is held then stays within
        a few times the table, whatever the number of rows. If that took every run, the regions
        depend on the table alone.
        """
        if not self.is_split:
            return partitions_of(self._as_one(calls)), 1.0
        rate = min(1.0, _CENSUS_PER_REGION / self.region_cubes)
        calls = [(partial(_with_census, function, rate), value) for function, value in calls]
        runs, ids, visits = self._bin_in_waves(calls, rate)
        waiting = [number for number in range(len(calls)) if number not in runs]
        # As Good and Turing found, new cubes come as often as those that only one run has had.
        expected = len(ids) + int(np.count_nonzero(visits == 1)) * len(waiting) / len(runs)
        regions = Regions.balanced(self.grid, ids, self._n_regions(expected / rate))
        if waiting:
            later = partitions_of(map_parts([calls[number] for number in waiting], "cubes"))
            runs.update(zip(waiting, later, strict=True))
        ordered = [runs[number] for number in range(len(calls))]
        bag, order = shuffle(ordered, len(regions), regions.split, self._merge, is_held=not waiting)
        partitions = partitions_of(bag)
        return [partitions[n] for n in np.argsort(order)], len(waiting) / len(calls)

    def progress(self, share: float, label: str = "denoise") -> dict[str, Any]:
        """How to report the computation that bins this share of the runs."""
        total = round(self.n_rows * share) if self.n_rows and share else None
        return {"label": label if share else "merging", "total": total}

    def _bin_in_waves(
        self, calls: Sequence[Call], rate: float
    ) -> tuple[dict[int, Delayed], np.ndarray, np.ndarray]:
        """The held runs by number, the cubes of their census, and how many runs have each."""
        waiting = np.argsort(np.arange(len(calls)) * _GOLDEN_RATIO % 1).tolist()
        runs: dict[int, Delayed] = {}
        seen = np.empty(0, np.int64)
        while True:
            size = max(wave_size(), len(runs) // 2)
            wave, waiting = waiting[:size], waiting[size:]
            label = f"denoise (runs {len(runs) + 1} to {len(runs) + len(wave)} of {len(calls)})"
            progress = self.progress(len(wave) / len(calls), label)
            held, found = _bin_now([calls[number] for number in wave], progress)
            runs.update(zip(wave, held, strict=True))
            seen = np.concatenate([seen, *found])
            ids, visits = np.unique(seen, return_counts=True)
            check_occupied(Census(ids, rate).least_cubes, self.max_cubes)
            if not waiting or len(seen) >= max(_ENOUGH_VISITS * len(ids), _CENSUS_PER_REGION):
                return runs, ids, visits

    def _n_regions(self, n_cubes: float) -> int:
        wanted = max(1, math.ceil(min(n_cubes, self.most_cubes) / self.region_cubes))
        return min(1 << (wanted - 1).bit_length(), self.most_regions)

    def _as_one(self, calls: Sequence[Call]) -> Bag:
        return merge_tree(map_parts(calls, "cubes"), self._merge)

    def _merge(self, parts: list[Totals]) -> Totals:
        return Totals.merge_within(self.max_cubes, parts)


def wave_size() -> int:
    """The fewest runs that are binned and held together."""
    return max(FAN_IN, 2 * parallelism())


def _with_census(summarise: Callable[[Any], Totals], rate: float, argument: Any) -> Totals:
    totals = summarise(argument)
    return replace(totals, census=Census.of(totals.keys, rate))


def _census_ids(partition: list[Totals]) -> np.ndarray:
    assert partition[0].census is not None
    return partition[0].census.ids


def _bin_now(calls: list[Call], progress: dict[str, Any]) -> tuple[list[Delayed], list[np.ndarray]]:
    runs = partitions_of(map_parts(calls, "cubes"))
    return Holding.start(runs, each(_census_ids, "census", runs)).wait(once=True, **progress)
