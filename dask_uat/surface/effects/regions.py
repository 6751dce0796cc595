"""Every sample beside its neighbours, for more samples than one process holds.

The map is cut into regions of about equal numbers. Each reading of the source serves as many
regions as the workers hold at once, which costs little beside the work that is done on them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_uat.cubes.passes.graphs import each, map_parts, partitions_of, shuffle
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import compute, parallelism
from dask_uat.samples import Samples
from dask_uat.surface.effects.census import Census
from dask_uat.surface.effects.layout import JITTER, Layout
from dask_uat.surface.effects.points import PointReader, Points
from dask_uat.surface.effects.subset import chained, points_of

#: The bytes that work on a region takes for each row, mostly for its neighbours.
_WORKING_BYTES = 1024
#: Each thread holds this many regions' plain rows, which is about a task's memory.
_REGIONS_PER_THREAD = 16


@dataclass(frozen=True, eq=False)
class Regions:
    """A tree of cuts, in the order of a heap."""

    layout: Layout
    axes: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, census: Census, layout: Layout, depth: int) -> "Regions":
        axes, cuts = np.zeros(2**depth, int), np.zeros(2**depth)
        places = {1: _places(census.places, census.keys, layout)}
        for node in range(1, 2**depth):
            own = places.pop(node)
            if len(own):
                axes[node] = np.argmax(np.ptp(np.quantile(own, [0.1, 0.9], axis=0), axis=0))
                cuts[node] = np.median(own[:, axes[node]])
            is_above = own[:, axes[node]] > cuts[node]
            places[2 * node], places[2 * node + 1] = own[~is_above], own[is_above]
        return cls(layout, axes, cuts)

    def numbers(self, points: Points) -> np.ndarray:
        places, nodes = _places(points.inputs, points.keys, self.layout), np.ones(len(points), int)
        for _ in range(len(self.cuts).bit_length() - 1):
            is_above = places[np.arange(len(points)), self.axes[nodes]] > self.cuts[nodes]
            nodes = 2 * nodes + is_above
        return nodes - len(self.cuts)

    def select(self, first: int, count: int, points: Points) -> Points:
        return points.take(self.numbers(points) // count == first // count)

    def split(self, parts: list[Points], n_before: int, n_ways: int) -> list[list[Points]]:
        joined = [Points.joined(parts)] if parts else []
        ways = [(each, self.numbers(each) // n_before % n_ways) for each in joined]
        return [[each.take(own == way) for each, own in ways] for way in range(n_ways)]


def map_regions(
    function: Callable[[Points], np.ndarray],
    samples: Samples,
    reader: PointReader,
    census: Census,
    layout: Layout,
) -> list[np.ndarray]:
    n_regions = census.n_samples * _WORKING_BYTES / settings.task_memory()
    regions = Regions.of(census, layout, max(math.ceil(math.log2(n_regions)), 0))
    at_once = min(len(regions.cuts), 1 << (_REGIONS_PER_THREAD * parallelism()).bit_length() - 1)
    results: list[np.ndarray] = []
    for first in range(0, len(regions.cuts), at_once):
        read = partial(points_of, reader, partial(regions.select, first, at_once))
        calls = [(read, samples.part(run)) for run in samples.runs(4 * parallelism())]
        runs = partitions_of(map_parts(calls, "regions"))
        gathered = partitions_of(shuffle(runs, at_once, regions.split, chained)[0])
        found = each(partial(_of_region, function), "judge", gathered)
        results += compute(*found, label="Judging the samples", optimize_graph=False)
    return results


def _places(inputs: np.ndarray, keys: np.ndarray, layout: Layout) -> np.ndarray:
    places = (inputs - layout.origin) * layout.space.scales
    return places + JITTER * (keys % np.uint64(2**32) / 2.0**32)[:, None]


def _of_region(
    function: Callable[[Points], np.ndarray], partition: list[list[Points]]
) -> np.ndarray:
    return function(Points.joined(partition[0])) if partition[0] else np.empty(0, np.uint64)
