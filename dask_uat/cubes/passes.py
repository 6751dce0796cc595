"""Passes over the samples: for their range, for a cube table, or for their distinct points."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from dask.bag import Bag

from dask_uat.cubes.accumulating import bytes_per_slot
from dask_uat.cubes.binning import bin_cubes, bin_points
from dask_uat.cubes.checkpoint import Checkpoint
from dask_uat.cubes.extent import Extent
from dask_uat.cubes.graphs import map_parts, merge_tree, shuffle
from dask_uat.cubes.grid import Grid
from dask_uat.cubes.request import GridRequest
from dask_uat.cubes.table import CubeTable, PointTable
from dask_uat.cubes.totals import Totals
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client, compute, parallelism
from dask_uat.samples import Part, Samples, as_samples
from dask_uat.samples.stamps import digest

#: About a tenth of a second of binning, against which a task's overhead is small.
_ROWS_PER_RUN = 2**25
_MAX_RUNS = 4096
_MAX_SPARSE_RUNS = 1024
_MAX_SHARDS = 256
#: With at least this many runs, a job that dies loses little.
_CHECKPOINT_RUNS = 64


def denoise(
    X: Any,
    y: Any = None,
    *,
    q: Any = None,
    spacing: Any = None,
    bounds: Any = None,
    sample_weight: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> CubeTable:
    """Reduce samples to the count, mean and variance of each occupied cube of a grid.

    Give ``q``, the cubes per axis, or ``spacing``, a cube's side: one number, or one per axis.
    ``bounds`` is one ``(lo, hi)`` per axis; without it, a first pass finds the samples' range.
    ``checkpoint`` is a folder from which an interrupted call resumes.
    """
    if q is None and spacing is None:
        raise ValueError("Give q, the number of cubes per axis, or spacing, the side of a cube.")
    samples = as_samples(X, y, sample_weight)
    request = GridRequest.parse(samples.schema, q, spacing, bounds)
    passes = Passes(samples, request, checkpoint)
    return passes.table(request.grid(passes.bounds()))


class Passes:
    """The passes of one job, which share a checkpoint."""

    def __init__(
        self,
        samples: Samples,
        request: GridRequest,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.samples, self._request, self._checkpoint = samples, request, None
        if checkpoint is not None:
            shape = {
                "inputs": samples.schema.n_inputs,
                "outputs": samples.schema.n_outputs,
                "weighted": samples.weighted,
                "pieces": samples.n_pieces,
            }
            job = {"samples": shape, "grid": asdict(request)}
            self._checkpoint = Checkpoint.open(checkpoint, job)

    def bounds(self) -> np.ndarray:
        """The given bounds, or else the range of the usable rows."""
        if self._request.bounds is not None:
            return np.array(self._request.bounds)
        summarise = partial(Extent.of, n_inputs=self.samples.schema.n_inputs)
        bag = self._map("bounds", self._runs(), summarise, Extent.from_arrays)
        ((extent,),) = compute(merge_tree(bag, Extent.merge), label="bounds")
        extent.tally.require_usable()
        return np.column_stack([extent.lower, extent.upper])

    def table(self, grid: Grid) -> CubeTable:
        return CubeTable(self._collect(self.table_bag(grid)), self.samples.schema, grid)

    def table_bag(self, grid: Grid) -> Bag:
        """The graph of the table: one partition of totals for each shard of the cube ids."""
        slot_bytes = bytes_per_slot(self.samples.schema.n_outputs, self.samples.weighted)
        n_rows, budget = self.samples.n_rows, settings.task_memory()
        # In a sparse run every row may have a cube of its own: a slot, hash entries and a copy.
        most_slots = max(1, budget // (2 * slot_bytes + 64))
        dense, n_shards = grid.n_cells * slot_bytes <= budget // 2, 1
        runs = self._runs() if dense else self._runs(most_slots, _MAX_SPARSE_RUNS)
        if not dense:
            most_cubes = min(grid.n_cells, settings.max_cubes(), n_rows or grid.n_cells)
            wanted = -(-most_cubes * slot_bytes * 4 // budget)
            n_shards = min(1 << (wanted - 1).bit_length(), _MAX_SHARDS)
        run_rows = 0 if n_rows is None else -(-n_rows // len(runs))
        # Clearing and scanning a slot for every cube does not pay for a few rows.
        dense &= n_rows is None or grid.n_cells <= 4 * run_rows + 2**16
        n_slots = grid.n_cells if dense else min(run_rows, most_slots)
        options = {"grid": grid, "dense": dense, "n_slots": n_slots, **self._binning_options()}
        summarise = partial(bin_cubes, **options)
        name = f"cubes-{digest(grid.lower, grid.upper, grid.q)}"
        bag = self._map(name, runs, summarise, Totals.from_arrays)
        return shuffle(bag, n_shards, settings.max_cubes())

    def points(self) -> PointTable:
        bounds = None if self._request.bounds is None else np.array(self._request.bounds)
        summarise = partial(bin_points, bounds=bounds, **self._binning_options())
        bag = self._map("points", self._runs(), summarise, Totals.from_arrays)
        return PointTable(self._collect(shuffle(bag, 1, settings.max_cubes())), self.samples.schema)

    def _binning_options(self) -> dict[str, Any]:
        return {
            "schema": self.samples.schema,
            "weighted": self.samples.weighted,
            "max_cubes": settings.max_cubes(),
        }

    def _runs(self, rows_per_run: int = _ROWS_PER_RUN, most: int = _MAX_RUNS) -> list[range]:
        n_rows = self.samples.n_rows
        if n_rows is None:
            n_rows = self.samples.n_pieces * 2**20
        # Spare runs even out the load; a cluster may also gain and lose workers.
        least = 2 * parallelism() if active_client() is None else max(8, 4 * parallelism())
        if self._checkpoint is not None:
            least = max(least, _CHECKPOINT_RUNS)
        return self.samples.runs(max(least, min(-(-n_rows // rows_per_run), most)))

    def _map(
        self,
        name: str,
        runs: list[range],
        summarise: Callable[[Part], Any],
        restore: Callable[[dict[str, np.ndarray]], Any],
    ) -> Bag:
        if self._checkpoint is None:
            calls = [(summarise, self.samples.part(run)) for run in runs]
        else:
            calls = self._checkpoint.calls(name, self.samples, runs, summarise, restore)
        return map_parts(calls, name.partition("-")[0])

    @staticmethod
    def _collect(bag: Bag) -> Totals:
        # Computing the bag itself would end in one task that gathers every shard on a worker.
        partitions = compute(*bag.to_delayed(optimize_graph=False), label="denoise")
        totals = Totals.merge([shard for (shard,) in partitions]).check_size(settings.max_cubes())
        totals.tally.require_usable()
        moments = totals.moments
        if not all(np.isfinite(a).all() for a in (moments.mean, moments.weights) if a is not None):
            raise ValueError("Sums of the samples overflow float64. Rescale the target or weights.")
        return totals
