"""A sample of a table in shards, for the checks that look at cubes in one process."""

from dataclasses import replace
from functools import partial

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.totals import Totals
from dask_uat.models.strays import MOST_PLACES
from dask_uat.models.wild.rule import of_parts

_SAMPLED_CUBES = 2**16


def glimpse(table: CubeTable | ShardedTable) -> CubeTable:
    """Some cubes from all over, with each shard's outermost ones and its extreme values."""
    if isinstance(table, CubeTable):
        return table
    # An odd step, since an even one may stay in a few columns of the grid.
    totals = Totals.join(of_parts(table, partial(_some, len(table) // _SAMPLED_CUBES | 1)))
    tally = Tally(usable=int(totals.moments.count.sum()))
    return CubeTable(replace(totals, tally=tally), table.schema, table.grid)


def _some(step: int, shard: CubeTable) -> Totals:
    means, last = shard.moments.mean, min(MOST_PLACES, len(shard) - 1)
    rows = [np.arange(0, len(shard), step), means.argmin(axis=0), means.argmax(axis=0)]
    # One more at each end than there can be strays, so that a second survey is seen for one.
    for axis in range(shard.grid.n_axes):
        order = np.argpartition(shard.grid.axis_index(shard.ids, axis), [last, -last - 1])
        rows += [order[: last + 1], order[-last - 1 :]]
    return shard.totals.take(np.unique(np.concatenate(rows)))
