"""The graph of a pass over samples that are spread evenly, built without running anything."""

import numpy as np

from dask_uat.cubes.geometry.regions import Regions
from dask_uat.cubes.passes.graphs import map_parts, partitions_of, shuffle
from dask_uat.cubes.statistics import parse_statistics


def table_bag(passes, grid):
    return planned(*passes._for_client(grid, ()))


def sharded_bag(passes, grid, statistics):
    extras = tuple(parse_statistics(statistics))
    return planned(*passes._for_shards(grid, extras, passes._most_cubes(grid)))


def planned(calls, reduction):
    if not reduction.is_split:
        return reduction._as_one(calls)
    n_regions = reduction._n_regions(reduction.most_cubes)
    ids = np.random.default_rng(0).integers(reduction.grid.n_cells, size=n_regions * 512)
    regions = Regions.balanced(reduction.grid, ids, n_regions)
    runs = partitions_of(map_parts(calls, "cubes"))
    return shuffle(runs, len(regions), regions.split, reduction._merge)[0]
