"""Passes over the samples: for their range, for a cube table, or for their distinct points."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes.binning.extent import Extent
from dask_uat.cubes.binning.mapping import bin_cubes, bin_points
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.grid import MAX_CELLS, Grid
from dask_uat.cubes.geometry.request import GridRequest, around_date_parts
from dask_uat.cubes.passes.graphs import Call, map_parts, partitions_of
from dask_uat.cubes.passes.holding import Holding
from dask_uat.cubes.passes.reducing import Reduction, wave_size
from dask_uat.cubes.passes.runs import MAX_RUNS, Runs
from dask_uat.cubes.ranking import sharded_with_percentiles, with_percentiles
from dask_uat.cubes.statistics import Statistic, parse_statistics
from dask_uat.cubes.tables.sharded import ShardedTable, hold_shards, reduction_to_shards
from dask_uat.cubes.tables.shards import slot_bytes
from dask_uat.cubes.tables.table import CubeTable, PointTable
from dask_uat.runtime import settings
from dask_uat.runtime.heap import trim_heap
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import active_client, compute
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples
from dask_uat.samples.stamps import digest

#: For a table that ends on the client.
_MAX_SPARSE_RUNS, _MAX_REGIONS = 1024, 256
#: Samples lie on edges if this share of at least this many do.
_ON_EDGES, _LEAST_PROBES = 0.9, 5
#: Bytes. To make a table, the threads' heaps grow to several times its size.
_WORTH_TRIMMING = 2**25

Names = str | Iterable[str]


class Passes:
    """The passes of one job, which share a checkpoint."""

    def __init__(
        self,
        samples: Samples,
        request: GridRequest,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._request, self._runs = request, Runs(samples, request, checkpoint)
        self.samples, self.schema = samples, self._runs.schema
        self._extent: Extent | None = None

    @property
    def n_rows(self) -> int | None:
        """The usable rows if a pass for the bounds has counted them, else all rows if known."""
        return self._extent.tally.usable if self._extent else self.samples.n_rows

    def bounds(self) -> np.ndarray:
        """The given bounds, or else the range of the usable rows."""
        if self._request.bounds is not None:
            return np.array(self._request.bounds)
        periods = self.schema.periods
        return around_date_parts(self._find_extent().bounds(periods), self.schema, periods)

    def grid(self) -> Grid:
        """The requested grid, with a warning if the samples lie on its cubes' edges."""
        grid = self._request.grid(self.bounds())
        if self._request.spacing is not None and self._request.bounds is None:
            self._warn_of_edges(self._find_extent())
        return grid

    def table(self, grid: Grid, statistics: Names = ()) -> CubeTable:
        """The table in this process. Past ``uat.max-cubes`` this raises ``TooManyCubes``."""
        wanted = parse_statistics(statistics)
        calls, reduction = self._for_client(grid, _mergeable(wanted))
        regions, share_left = reduction.start(calls)
        holding = Holding.start([], regions)
        del regions
        totals = self._collect(holding, reduction.progress(share_left))
        table = CubeTable(totals, self.schema, grid)
        is_whole = len(table.statistics) == len(wanted)
        return table if is_whole else with_percentiles(table, wanted, self._runs)

    def sharded(self, grid: Grid, statistics: Names = ()) -> ShardedTable:
        """The table of any size, which stays on the workers."""
        wanted = parse_statistics(statistics)
        extras = _mergeable(wanted)
        calls, reduction = self._for_shards(grid, extras, self._most_cubes(grid))
        size = self._slot_bytes(extras)
        shards, tally, markers = hold_shards(reduction, calls, self.schema, size)
        tally, names = self._review(tally, markers), tuple(s.name for s in extras)
        table = ShardedTable(self.schema, grid, tally, self.samples.weighted, names, shards)
        return table if extras == wanted else sharded_with_percentiles(table, wanted, self._runs)

    def table_or_shards(self, grid: Grid, statistics: Names = ()) -> CubeTable | ShardedTable:
        """The table in this process if it fits, and else in shards, from the same passes."""
        if self._most_cubes(grid) <= settings.max_cubes():
            return self.table(grid, statistics)
        table = self.sharded(grid, statistics)
        return table.collect() if table.fits else table

    def points(self) -> PointTable:
        bounds = self.bounds() if self._request.bounds or any(self.schema.periods) else None
        limit, schema, weighted = settings.max_cubes(), self.schema, self.samples.weighted
        read = partial(bin_points, bounds=bounds, schema=schema, weighted=weighted, max_cubes=limit)
        calls = self._runs.calls("points", self._runs.split(), read, Totals.from_arrays, bounds)
        bag = merge_tree(map_parts(calls, "points"), partial(Totals.merge_within, limit))
        progress = {"label": "denoise", "total": self.samples.n_rows}
        return PointTable(self._collect(Holding.start([], partitions_of(bag)), progress), schema)

    def _find_extent(self) -> Extent:
        if self._extent is None:
            schema, spacing = self.schema, self._request.spacing
            summarise = partial(
                Extent.of,
                n_inputs=schema.n_inputs,
                n_outputs=schema.n_outputs,
                periods=schema.periods,
                spacing=spacing,
            )
            calls = self._runs.calls("bounds", self._runs.split(), summarise, Extent.from_arrays)
            bag = merge_tree(map_parts(calls, "bounds"), Extent.merge)
            ((extent,),) = compute(bag, label="bounds", total=self.samples.n_rows)
            self._review(extent.tally, extent.markers)
            self._extent = extent
        return self._extent

    def _review(self, tally: Tally, markers: Markers | None) -> Tally:
        return self._runs.review(tally, markers)

    def _warn_of_edges(self, extent: Extent) -> None:
        for axis, (n_probed, on_multiples, halfway) in enumerate(extent.probes.tolist()):
            is_centered = axis in self._request.centered
            on_edges = halfway if is_centered else on_multiples
            if (
                on_edges >= max(_LEAST_PROBES, _ON_EDGES * n_probed)
                and extent.lower[axis] < extent.upper[axis]
                and axis not in self.schema.date_parts
            ):
                other = "edges" if is_centered else "centers"
                warn(
                    f"The samples of {self.schema.input_labels[axis]!r} lie on the edges of the "
                    "cubes, so values shift by half a cube, and rounding may leave stripes. Give "
                    f"align={other!r} (--align {other} in a command) to centre the cubes on them."
                )
                return

    def _most_cubes(self, grid: Grid) -> int:
        return grid.n_cells if self.n_rows is None else min(grid.n_cells, self.n_rows)

    def _slot_bytes(self, extras: Sequence[Statistic]) -> int:
        return slot_bytes(self.schema, self.samples.weighted, extras)

    def _for_client(
        self, grid: Grid, extras: tuple[Statistic, ...]
    ) -> tuple[list[Call], Reduction]:
        limit, per_task = settings.max_cubes(), settings.task_memory() // self._slot_bytes(extras)
        calls = self._binning(grid, extras, _MAX_SPARSE_RUNS, limit)
        # Runs that would all be held in this process anyway gain nothing from being split.
        n_unsplit = 1 if active_client() else wave_size()
        is_whole = grid.n_cells <= per_task // 2 or len(calls) <= n_unsplit
        most_regions = 1 if is_whole else _MAX_REGIONS
        most_cubes, n_rows = min(self._most_cubes(grid), limit), self.samples.n_rows
        return calls, Reduction(
            grid, max(1, per_task // 4), most_regions, most_cubes, limit, n_rows
        )

    def _for_shards(
        self, grid: Grid, extras: tuple[Statistic, ...], most_cubes: int
    ) -> tuple[list[Call], Reduction]:
        reduction = reduction_to_shards(
            grid, self._slot_bytes(extras), most_cubes, self.samples.n_rows
        )
        return self._binning(grid, extras, MAX_RUNS, MAX_CELLS), reduction

    def _binning(
        self, grid: Grid, extras: tuple[Statistic, ...], most_sparse_runs: int, max_cubes: int
    ) -> list[Call]:
        size, n_rows, budget = self._slot_bytes(extras), self.samples.n_rows, settings.task_memory()
        # In a sparse run every row may have a cube of its own: a slot, hash entries and a copy.
        most_slots = max(1, budget // (2 * size + 64))
        dense = grid.n_cells * size <= budget // 2
        runs = self._runs.split() if dense else self._runs.split(most_slots, most_sparse_runs)
        run_rows = 0 if n_rows is None else max(self.samples.count_rows(run) or 0 for run in runs)
        # Clearing and scanning a slot for every cube does not pay for a few rows.
        dense &= n_rows is None or grid.n_cells <= 4 * run_rows + 2**16
        summarise = partial(
            bin_cubes,
            grid=grid,
            schema=self.schema,
            weighted=self.samples.weighted,
            statistics=extras,
            dense=dense,
            n_slots=grid.n_cells if dense else min(run_rows, 2 * most_slots),
            max_cubes=max_cubes,
        )
        name = f"cubes-{digest(grid.lower, grid.upper, grid.q, *(s.name for s in extras))}"
        restore = partial(Totals.from_arrays, statistics=extras)
        return self._runs.calls(name, runs, summarise, restore, grid.bounds)

    def _collect(self, holding: Holding, progress: dict[str, Any]) -> Totals:
        _, partitions = holding.wait(**progress)
        totals = Totals.merge_within(settings.max_cubes(), [shard for (shard,) in partitions])
        del partitions
        if sys.getsizeof(totals) > _WORTH_TRIMMING:
            trim_heap()
        tally = self._review(totals.tally, totals.markers)
        return replace(totals.check_finite(), tally=tally, markers=None, census=None)


def _mergeable(statistics: Iterable[Statistic]) -> tuple[Statistic, ...]:
    return tuple(statistic for statistic in statistics if statistic.is_mergeable)
