"""One job's samples as runs of pieces, which passes read unless the checkpoint has them."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.periods import unwrapped_bounds
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.passes.checkpoint import Checkpoint
from dask_uat.cubes.passes.graphs import Call
from dask_uat.runtime.scheduling import active_client, parallelism
from dask_uat.runtime.warning import warn
from dask_uat.samples import Part, Samples
from dask_uat.samples.stamps import digest

#: About a tenth of a second of binning, against which a task's overhead is small.
ROWS_PER_RUN = 2**25
MAX_RUNS = 4096
#: A run on a thread is this many times as long, which still lets an interrupt through in seconds.
_LONGER_ON_THREADS = 8
#: With at least this many runs, a job that dies loses little.
_CHECKPOINT_RUNS = 64
#: The rows that a piece is taken to have, where only reading it can tell.
_USUAL_PIECE_ROWS = 2**20


class Runs:
    def __init__(
        self, samples: Samples, request: GridRequest, checkpoint: str | os.PathLike[str] | None
    ) -> None:
        self.samples, self.schema = samples, request.resolve(samples.schema)
        self._has_bounds, self._version = request.bounds is not None, samples.version()
        self._warned: set[tuple[int, float]] = set()
        self._checkpoint, self._suffix = None, ""
        if checkpoint is not None:
            shape = {
                "inputs": samples.schema.n_inputs,
                "outputs": samples.schema.n_outputs,
                "weighted": samples.weighted,
                "pieces": samples.n_pieces,
            }
            job = {"samples": shape, "grid": request.description()}
            self._checkpoint = Checkpoint.open(checkpoint, job, samples.storage_options)

    def switch_to(self, samples: Samples, reason: object) -> None:
        """Read fewer of the same rows from now on. ``reason`` is plain, and names their passes."""
        self.samples, self._suffix = samples, f"-{digest(self._suffix, reason)}"

    def split(self, rows_per_run: int | None = None, most: int = MAX_RUNS) -> list[range]:
        n_rows = self.samples.n_rows
        if n_rows is None:
            n_rows = self.samples.n_pieces * _USUAL_PIECE_ROWS
        # Spare runs even out the load; a cluster may also gain and lose workers.
        least = 2 * parallelism() if active_client() is None else max(8, 4 * parallelism())
        if self._checkpoint is not None:
            least = max(least, _CHECKPOINT_RUNS)
        n_runs = -(-n_rows // (rows_per_run or ROWS_PER_RUN))
        if rows_per_run is None and self._checkpoint is None and active_client() is None:
            # Each run's result waits in memory to be merged, and threads are never lost.
            n_runs = -(-n_runs // (_LONGER_ON_THREADS * parallelism())) * parallelism()
        return self.samples.runs(max(least, min(n_runs, most)))

    def calls(
        self,
        name: str,
        runs: list[range],
        summarise: Callable[[Part], Any],
        restore: Callable[[Mapping[str, np.ndarray]], Any],
        bounds: np.ndarray | None = None,
    ) -> list[Call]:
        """For each run a call that gives its summary, for a pass that only counts rows outside."""
        samples, wraps_longitudes = self.samples, False
        if bounds is not None and self._has_bounds:
            wider = unwrapped_bounds(bounds, self.schema)
            samples = samples.within(wider)
            wraps_longitudes = not np.array_equal(wider, bounds)
        if self._checkpoint is None:
            return [(summarise, samples.part(run)) for run in runs]
        name += self._suffix
        return self._checkpoint.calls(name, samples, runs, summarise, restore, wraps_longitudes)

    def require_unchanged(self) -> None:
        if self.samples.version() != self._version:
            raise ValueError(
                f"The source changed while it was being read: {self.samples!r}. The result would "
                "mix two versions of it. Run this again once nothing writes to it."
            )

    def review(self, tally: Tally, markers: Markers | None) -> Tally:
        """Check what a pass has found, and give its tally as a table keeps it."""
        self.require_unchanged()
        tally.require_usable()
        for suspect, message in markers.warnings(self.schema, tally.usable) if markers else ():
            if suspect not in self._warned:
                self._warned.add(suspect)
                warn(message)
        return tally + Tally(filtered=0 if self.samples.is_filtered else None)
