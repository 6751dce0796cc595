"""Passes over the samples: for their range, for a cube table, or for their distinct points."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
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
from dask_uat.cubes.markers import Markers
from dask_uat.cubes.periods import unwrapped_bounds
from dask_uat.cubes.request import GridRequest, around_date_parts
from dask_uat.cubes.row_counts import Tally
from dask_uat.cubes.statistics import parse_statistics
from dask_uat.cubes.statistics.running import extra_bytes_per_slot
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
#: Samples lie on edges if this share of at least this many do.
_ON_EDGES, _LEAST_PROBES = 0.9, 5


def denoise(
    X: Any,
    y: Any = None,
    *,
    q: Any = None,
    spacing: Any = None,
    bounds: Any = None,
    period: Any = None,
    align: str = "edges",
    statistics: str | Iterable[str] = (),
    sample_weight: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> CubeTable:
    """Reduce samples to the count, mean and variance of each occupied cube of a grid.

    Give ``q``, the cubes per axis, or ``spacing``, a cube's side: one number, or one per axis.
    ``bounds`` is one ``(lo, hi)`` per axis; without it, a first pass finds the samples' range.
    ``period`` is one per axis, None for an ordinary one. ``align`` says whether the cubes'
    "edges" or "centers" lie on the multiples of a spacing. ``statistics`` names more figures:
    "min", "max", "centroid", "median", or a percentile such as "p95".
    ``checkpoint`` is a folder from which an interrupted call resumes.
    """
    if q is None and spacing is None:
        raise ValueError("Give q, the number of cubes per axis, or spacing, the side of a cube.")
    samples = as_samples(X, y, sample_weight)
    request = GridRequest.parse(samples.schema, q, spacing, bounds, period, align)
    names = [statistic.name for statistic in parse_statistics(statistics)]
    passes = Passes(samples, request, checkpoint)
    return passes.table(passes.grid(), names)


class Passes:
    """The passes of one job, which share a checkpoint."""

    def __init__(
        self,
        samples: Samples,
        request: GridRequest,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.samples, self._request, self._checkpoint = samples, request, None
        self.schema = request.resolve(samples.schema)
        self._version, self._extent = samples.version(), None
        self._warned: set[tuple[int, float]] = set()
        if checkpoint is not None:
            shape = {
                "inputs": samples.schema.n_inputs,
                "outputs": samples.schema.n_outputs,
                "weighted": samples.weighted,
                "pieces": samples.n_pieces,
            }
            job = {"samples": shape, "grid": request.description()}
            self._checkpoint = Checkpoint.open(checkpoint, job)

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

    def _find_extent(self) -> Extent:
        if self._extent is None:
            options = {"periods": self.schema.periods, "spacing": self._request.spacing}
            summarise = partial(Extent.of, n_inputs=self.schema.n_inputs, **options)
            bag = self._map("bounds", self._runs(), summarise, Extent.from_arrays)
            ((extent,),) = compute(merge_tree(bag, Extent.merge), label="bounds")
            self._review(extent.tally, extent.markers)
            self._extent = extent
        return self._extent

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
                warnings.warn(
                    f"The samples of {self.schema.input_labels[axis]!r} lie on the edges of the "
                    "cubes, so values shift by half a cube, and rounding may leave stripes. Give "
                    f"align={other!r} (--align {other} in a command) to centre the cubes on them.",
                    stacklevel=4,
                )
                return

    def _review(self, tally: Tally, markers: Markers | None) -> None:
        """What follows every pass."""
        if self.samples.version() != self._version:
            raise ValueError(
                f"The source changed while it was being read: {self.samples!r}. The result would "
                "mix two versions of it. Run this again once nothing writes to it."
            )
        tally.require_usable()
        for suspect, message in markers.warnings(self.schema, tally.usable) if markers else ():
            if suspect not in self._warned:
                self._warned.add(suspect)
                warnings.warn(message, stacklevel=5)

    def table(self, grid: Grid, statistics: str | Iterable[str] = ()) -> CubeTable:
        return CubeTable(self._collect(self.table_bag(grid, statistics)), self.schema, grid)

    def table_bag(self, grid: Grid, statistics: str | Iterable[str] = ()) -> Bag:
        """The graph of the table: one partition of totals for each shard of the cube ids."""
        extras = parse_statistics(statistics)
        slot_bytes = bytes_per_slot(self.schema.n_outputs, self.samples.weighted)
        slot_bytes += extra_bytes_per_slot(extras, self.schema)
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
        summarise = partial(bin_cubes, statistics=extras, **options)
        name = f"cubes-{digest(grid.lower, grid.upper, grid.q, *(s.name for s in extras))}"
        restore = partial(Totals.from_arrays, statistics=extras)
        bag = self._map(name, runs, summarise, restore, grid.bounds)
        return shuffle(bag, n_shards, settings.max_cubes())

    def points(self) -> PointTable:
        bounds = self.bounds() if self._request.bounds or any(self.schema.periods) else None
        summarise = partial(bin_points, bounds=bounds, **self._binning_options())
        bag = self._map("points", self._runs(), summarise, Totals.from_arrays, bounds)
        return PointTable(self._collect(shuffle(bag, 1, settings.max_cubes())), self.schema)

    def _binning_options(self) -> dict[str, Any]:
        return {
            "schema": self.schema,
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
        bounds: np.ndarray | None = None,
    ) -> Bag:
        samples = self.samples
        if bounds is not None and self._request.bounds is not None:
            samples = samples.within(unwrapped_bounds(bounds, self.schema))
        if self._checkpoint is None:
            calls = [(summarise, samples.part(run)) for run in runs]
        else:
            calls = self._checkpoint.calls(name, samples, runs, summarise, restore)
        return map_parts(calls, name.partition("-")[0])

    def _collect(self, bag: Bag) -> Totals:
        # Computing the bag itself would end in one task that gathers every shard on a worker.
        partitions = compute(*bag.to_delayed(optimize_graph=False), label="denoise")
        totals = Totals.merge([shard for (shard,) in partitions]).check_size(settings.max_cubes())
        self._review(totals.tally, totals.markers)
        moments = totals.moments
        if not all(np.isfinite(a).all() for a in (moments.mean, moments.weights) if a is not None):
            raise ValueError("Sums of the samples overflow float64. Rescale the target or weights.")
        tally = totals.tally + Tally(filtered=0 if self.samples.is_filtered else None)
        return replace(totals, tally=tally, markers=None)
