"""The baseline's two passes: one for the samples' range, and one for the R of their features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from dask_uat.cubes.binning.extent import Extent
from dask_uat.cubes.binning.row_status import USABLE, mark_missing, screen_values
from dask_uat.cubes.passes.graphs import map_parts
from dask_uat.models.wild.markers import announced, blanked
from dask_uat.network.backend import backend_for
from dask_uat.network.backend.memory import spare_task_memory
from dask_uat.network.backend.placement import require_device, task, tasks, threads_per_task
from dask_uat.network.baseline.features import CACHED_ENTRIES, Architecture, Network, Scaling
from dask_uat.network.readout.ridge import solve_ridge
from dask_uat.network.readout.tsqr import factor_blocks, merge_factors, reduce_tree
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import compute, parallelism
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.base import short_blocks

_MAX_RUNS = 2048
#: Rows times columns squared: about a second of QR on a core.
_RUN_WORK = 2**33
_LEAST_BLOCK_ROWS = 16


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A fitted baseline, but for the weights that its seed gives."""

    shape: Architecture
    scaling: Scaling
    #: Features × D, in y's units.
    coefficients: np.ndarray
    intercept: np.ndarray
    rank: int
    ridge: float


def fit_features(
    samples: Samples, shape: Architecture, ridge: float | None, device: str
) -> LinearFit:
    """A ridge of None is chosen."""
    require_device(device)
    n_columns = 1 + shape.n_features + samples.schema.n_outputs
    n_rows = samples.n_rows
    is_short = n_rows is not None and n_rows < n_columns
    block_rows = _block_rows(shape, n_columns, min(n_rows or n_columns, n_columns), device)

    extent = _find_extent(samples)
    while spans := announced(extent.markers, samples, extent.tally.usable):
        extent = _find_extent(samples := blanked(samples, spans))
    inputs = Scaling.between(extent.lower[: shape.n_inputs], extent.upper[: shape.n_inputs])
    outputs = Scaling.between(extent.lower[shape.n_inputs :], extent.upper[shape.n_inputs :])
    rows = _Rows(shape, inputs, outputs, block_rows, device)
    if is_short:
        whole = samples.part(range(samples.n_pieces))
        lazy = task("features", rows.short_factor, whole, device=device)
    else:
        rounds = -(-extent.tally.usable * n_columns**2 // (_RUN_WORK * parallelism()))
        runs = samples.runs(min(rounds * parallelism(), _MAX_RUNS))
        threads = threads_per_task(len(runs), n_columns)
        calls = [(rows.factor, samples.part(run)) for run in runs]
        parts = tasks("features", calls, device=device, threads=threads)
        lazy = reduce_tree(parts, merge_factors, n_columns)
    (factor,) = compute(lazy, label="features", total=n_rows)
    with blas_threads(threads_per_task(1, len(factor))):
        solution = solve_ridge(factor, shape.n_features, ridge, extent.tally.usable)
    scaled = solution.coefficients * outputs.radius
    intercept = scaled[0] + outputs.centre
    return LinearFit(shape, inputs, scaled[1:], intercept, solution.rank, solution.ridge)


def _block_rows(shape: Architecture, n_columns: int, factor_rows: int, device: str) -> int:
    """How many samples to take at a time, or a refusal before any is read."""
    row_bytes = 8 * (2 * shape.width + 3 * n_columns + 3 * shape.n_inputs)
    # A merge holds two factors and a copy of each.
    fixed = 8 * (shape.n_weights + 4 * factor_rows * n_columns)
    spare = spare_task_memory(
        fixed + _LEAST_BLOCK_ROWS * row_bytes,
        f"A solve for {shape.n_features:,} random features at width {shape.width:,}",
        "Use a smaller width or a small projection",
    )
    rows = _LEAST_BLOCK_ROWS + spare // 2 // row_bytes
    return min(rows, max(256, CACHED_ENTRIES // n_columns)) if device == "cpu" else rows


def _find_extent(samples: Samples) -> Extent:
    """The range of the usable rows' inputs, followed by that of their outputs."""
    n_columns = samples.schema.n_inputs + samples.schema.n_outputs
    summarise = partial(_extent_of, n_columns)
    runs = samples.runs(min(max(samples.n_pieces // 16, 2 * parallelism()), _MAX_RUNS))
    bag = map_parts([(summarise, samples.part(run)) for run in runs], "bounds")
    ((extent,),) = compute(merge_tree(bag, Extent.merge), label="bounds", total=samples.n_rows)
    extent.tally.require_usable()
    return extent


def _extent_of(n_columns: int, part: Part) -> Extent:
    return Extent.of(_OutputsAsInputs(part), n_inputs=n_columns)


@dataclass(frozen=True)
class _OutputsAsInputs:
    part: Part

    def blocks(self) -> Iterator[Block]:
        for block in self.part.blocks():
            yield replace(block, inputs=block.inputs + block.outputs, outputs=())


@dataclass(frozen=True, eq=False)
class _Rows:
    """Makes the rows √w · [1, features, outputs] of the usable samples."""

    shape: Architecture
    inputs: Scaling
    outputs: Scaling
    block_rows: int
    device: str

    def factor(self, part: Part) -> np.ndarray:
        n_columns = 1 + self.shape.n_features + len(self.outputs.centre)
        return factor_blocks(self._blocks(part), n_columns, self.device)

    def short_factor(self, part: Part) -> np.ndarray:
        """With fewer samples than features, R has only as many rows as there are samples."""
        to_host = backend_for(self.device).to_host
        rows = np.concatenate([to_host(block) for block in self._blocks(part)])
        return scipy.linalg.qr(rows, mode="r", overwrite_a=True)[0]

    def _blocks(self, part: Part) -> Iterator[Any]:
        backend = backend_for(self.device)
        network, n_features = Network(self.shape, self.device), self.shape.n_features
        for inputs, outputs, roots in self._usable(part):
            for start in range(0, len(roots), self.block_rows):
                rows = slice(start, start + self.block_rows)
                block = backend.xp.empty((1 + n_features + len(outputs), len(roots[rows])))
                block[0] = 1.0
                block[1 : 1 + n_features] = network(backend.to_device(inputs[:, rows]))
                block[1 + n_features :] = backend.to_device(outputs[:, rows])
                if (roots[rows] != 1).any():
                    block *= backend.to_device(roots[rows])
                yield block.T

    def _usable(self, part: Part) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Scaled inputs and outputs, a column a sample, and the roots of the weights."""
        step = max(self.block_rows, CACHED_ENTRIES // self.shape.n_inputs)
        for block in short_blocks(part, step):
            status = screen_values(block)
            for column in block.inputs:
                mark_missing(column, status)
            usable = status == USABLE
            weights = np.ones(len(block)) if block.weight is None else block.weight
            yield (
                self.inputs.apply(np.array(block.inputs, np.float64).compress(usable, axis=1)),
                self.outputs.apply(np.array(block.outputs, np.float64).compress(usable, axis=1)),
                np.sqrt(weights[usable], dtype=np.float64),
            )
