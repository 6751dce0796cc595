"""The reduce step: the totals of runs become those of regions, which hold about as many cubes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.bag import Bag
from dask.delayed import Delayed

from dask_uat.cubes.census import Census
from dask_uat.cubes.graphs import FAN_IN, Call, each, map_parts, merge_tree, partitions_of, shuffle
from dask_uat.cubes.grid import Grid
from dask_uat.cubes.holding import Holding
from dask_uat.cubes.regions import Regions
from dask_uat.cubes.totals import Totals, check_occupied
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

    def planned(self, calls: Sequence[Call]) -> Bag:
        """The graph for samples that are spread evenly, built without running anything."""
        n_regions = self._n_regions(self.most_cubes)
        if n_regions == 1:
            return self._as_one(calls)
        ids = np.random.default_rng(0).integers(self.grid.n_cells, size=n_regions * 512)
        regions = Regions.balanced(self.grid, ids, n_regions)
        runs = partitions_of(map_parts(calls, "cubes"))
        return shuffle(runs, len(regions), regions.split, self._merge)[0]

    def start(
        self, calls: Sequence[Call], rows: Sequence[int]
    ) -> tuple[list[Delayed], dict[Any, int]]:
        """Each region's partition in Morton order, and the rows that tasks have yet to bin.

        Regions must follow the cubes, which only the runs can find. So runs from all over the
        source are binned and held, in waves, until they overlap. What is held then stays within
        a few times the table, whatever the number of rows.
        """
        if len(calls) == 1 or self._n_regions(self.most_cubes) == 1:
            return partitions_of(self._as_one(calls)), {}
        rate = min(1.0, _CENSUS_PER_REGION / self.region_cubes)
        calls = [(partial(_with_census, function, rate), value) for function, value in calls]
        waiting = np.argsort(np.arange(len(calls)) * _GOLDEN_RATIO % 1).tolist()
        runs: dict[int, Delayed] = {}
        seen = np.empty(0, np.int64)
        while waiting:
            size = max(FAN_IN, 2 * parallelism(), len(runs) // 2)
            wave, waiting = waiting[:size], waiting[size:]
            held, found = _bin_now([calls[n] for n in wave], [rows[n] for n in wave])
            runs.update(zip(wave, held, strict=True))
            seen = np.concatenate([seen, *found])
            ids, visits = np.unique(seen, return_counts=True)
            check_occupied(Census(ids, rate).least_cubes, self.max_cubes)
            if len(seen) >= max(_ENOUGH_VISITS * len(ids), _CENSUS_PER_REGION):
                break
        # As Good and Turing found, new cubes come as often as those that only one run has had.
        expected = len(ids) + np.count_nonzero(visits == 1) * len(waiting) / len(runs)
        regions = Regions.balanced(self.grid, ids, self._n_regions(expected / rate))
        later = partitions_of(map_parts([calls[n] for n in waiting], "cubes")) if waiting else []
        runs.update(zip(waiting, later, strict=True))
        ordered = [runs[number] for number in range(len(calls))]
        bag, numbers = shuffle(
            ordered, len(regions), regions.split, self._merge, is_held=not waiting
        )
        partitions = partitions_of(bag)
        amounts = {runs[number].key: rows[number] for number in waiting}
        return [partitions[n] for n in np.argsort(numbers)], amounts

    def _n_regions(self, n_cubes: float) -> int:
        wanted = max(1, math.ceil(min(n_cubes, self.most_cubes) / self.region_cubes))
        return min(1 << (wanted - 1).bit_length(), self.most_regions)

    def _as_one(self, calls: Sequence[Call]) -> Bag:
        return merge_tree(map_parts(calls, "cubes"), self._merge)

    def _merge(self, parts: list[Totals]) -> Totals:
        return Totals.merge_within(self.max_cubes, parts)


def _with_census(summarise: Callable[[Any], Totals], rate: float, argument: Any) -> Totals:
    totals = summarise(argument)
    return replace(totals, census=Census.of(totals.keys, rate))


def _census_ids(partition: list[Totals]) -> np.ndarray:
    assert partition[0].census is not None
    return partition[0].census.ids


def _bin_now(calls: list[Call], rows: list[int]) -> tuple[list[Delayed], list[np.ndarray]]:
    runs = partitions_of(map_parts(calls, "cubes"))
    return Holding.start(runs, each(_census_ids, "census", runs)).wait(once=True, label="denoise")
