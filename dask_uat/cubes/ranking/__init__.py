"""Exact percentiles, in memory that does not follow the number of samples.

A first pass has counted each cube's samples. *Crowded* cubes are few enough for every task to
know them all, and further passes close in on their ranks (``narrowing``). The samples of the
others are brought together region by region, and picked from there (``gathering``).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.regions import Regions
from dask_uat.cubes.passes.graphs import each
from dask_uat.cubes.passes.holding import Holding
from dask_uat.cubes.passes.runs import Runs
from dask_uat.cubes.ranking.gathering import gathered_figures, region_cuts, region_rows
from dask_uat.cubes.ranking.narrowing import most_crowded, narrowed_figures
from dask_uat.cubes.ranking.picking import Figures, require_same_rows
from dask_uat.cubes.statistics import Percentile, Statistic
from dask_uat.cubes.tables.sharded import ShardedTable
from dask_uat.cubes.tables.table import CubeTable
from dask_uat.runtime.scheduling import compute

#: Where not all cubes can be crowded, fewer samples than this are cheaper to gather.
_LEAST_CROWD = 1024


def with_percentiles(table: CubeTable, statistics: Sequence[Statistic], runs: Runs) -> CubeTable:
    """The table, completed so that it has all of ``statistics``."""
    percentiles = _percentiles(statistics)
    survey = _Survey.of(_least_crowd(table, percentiles), region_rows(table.schema), table)
    found = [narrowed_figures(runs, table.grid, survey.crowded, percentiles)]
    if survey.n_other_rows:
        regions = Regions(table.grid, survey.cuts[1:])
        crowded = survey.crowded.keys
        with gathered_figures(runs, regions, crowded, survey.n_other_rows, percentiles) as lazy:
            found += compute(*lazy, optimize_graph=False, **_progress(runs))
    runs.require_unchanged()
    return _completed(statistics, table, *found)


def sharded_with_percentiles(
    table: ShardedTable, statistics: Sequence[Statistic], runs: Runs
) -> ShardedTable:
    percentiles, tables = _percentiles(statistics), [shard.table for shard in table.shards]
    survey = partial(_Survey.of, _least_crowd(table, percentiles), region_rows(table.schema))
    surveys = compute(*each(survey, "survey", tables), optimize_graph=False, label="percentiles")
    crowded = Totals.merge([survey.crowded for survey in surveys])
    narrowed = narrowed_figures(runs, table.grid, crowded, percentiles)
    own = [narrowed.take(np.searchsorted(crowded.keys, s.crowded.keys)) for s in surveys]
    regions = Regions(table.grid, np.concatenate([survey.cuts for survey in surveys])[1:])
    starts = np.cumsum([0, *(len(survey.cuts) for survey in surveys)]).tolist()
    n_rows = sum(survey.n_other_rows for survey in surveys)
    with gathered_figures(runs, regions, crowded.keys, n_rows, percentiles) as lazy:
        gathered = [lazy[starts[n] : starts[n + 1]] for n in range(len(tables))]
        tables = each(partial(_completed, statistics), "complete", tables, own, gathered)
        tables, _ = Holding.start(tables, each(len, "size", tables)).wait(**_progress(runs))
    runs.require_unchanged()
    return table.with_tables(tables, [statistic.name for statistic in statistics])


@dataclass(frozen=True)
class _Survey:
    """How the percentiles of a table or a shard will be found."""

    crowded: Totals
    n_other_rows: int
    #: The first Morton code of each region in which the others are gathered.
    cuts: np.ndarray

    @classmethod
    def of(cls, least_crowd: int, rows_per_region: int, table: CubeTable) -> "_Survey":
        is_crowded = table.count >= least_crowd
        counts = np.where(is_crowded, 0, table.count)
        crowded = replace(table.totals, extras={}).take(np.flatnonzero(is_crowded))
        cuts = region_cuts(table.grid, table.ids, counts, rows_per_region)
        return cls(crowded, int(counts.sum()), cuts)


def _progress(runs: Runs) -> dict[str, Any]:
    return {"label": "percentiles", "total": runs.samples.n_rows}


def _percentiles(statistics: Sequence[Statistic]) -> list[Percentile]:
    return [statistic for statistic in statistics if isinstance(statistic, Percentile)]


def _least_crowd(table: CubeTable | ShardedTable, percentiles: Sequence[Percentile]) -> int:
    """The fewest samples of a crowded cube."""
    if table.n_samples <= region_rows(table.schema):
        return table.n_samples + 1
    most = most_crowded(table.schema.n_outputs * len(percentiles))
    return 1 if len(table) <= most else max(_LEAST_CROWD, table.n_samples // most + 1)


def _completed(statistics: Sequence[Statistic], table: CubeTable, *found: Figures) -> CubeTable:
    percentiles = _percentiles(statistics)
    values = np.empty((len(percentiles), len(table), table.schema.n_outputs, 1))
    require_same_rows(sum(len(figures.ids) for figures in found) == len(table))
    for figures in found:
        rows = np.searchsorted(table.ids, figures.ids).clip(max=len(table) - 1)
        require_same_rows((table.ids[rows] == figures.ids) & (table.count[rows] == figures.count))
        values[..., 0][:, rows] = figures.values.transpose(2, 0, 1)
    known = dict(table.totals.extras)
    known.update(zip(percentiles, values, strict=True))
    extras = {statistic: known[statistic] for statistic in statistics}
    return replace(table, totals=replace(table.totals, extras=extras))
