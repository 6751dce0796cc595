"""The encoder as a dask graph: each task draws its neurons and returns κ × κ numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from dask.delayed import Delayed

from dask_uat.network.backend import backend_for, cpu
from dask_uat.network.backend.placement import task, tasks, threads_per_task
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.network.encoding.job import Job
from dask_uat.network.encoding.layers import (
    Activations,
    first_layer,
    gather,
    multiplier,
    second_layer,
)
from dask_uat.network.encoding.roots import root_of
from dask_uat.network.readout.tsqr import (
    factor_blocks,
    factor_if_well_conditioned,
    merge_factors,
    reduce_tree,
)
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.settings import task_memory

if TYPE_CHECKING:
    import dask.array as da

Layer = Callable[[Job, np.ndarray, range], Iterator[Activations]]

#: dask lists the size of every chunk of an array.
_MAX_CHUNKS = 2**24


@dataclass(frozen=True)
class Encoding:
    """Lazy results that share their tasks; only those that are computed cost anything."""

    codes: Delayed
    first_factor: Delayed
    second_inputs: Delayed
    second_factor: Delayed
    design: Delayed


def encode(job: Job, codes: np.ndarray) -> Encoding:
    """The graph of both layers and the projection."""
    source = dask.delayed(codes, traverse=False)
    alone = threads_per_task(1, job.n_codes)
    parts = _over_neurons(
        job, "first-layer", partial(_factor, first_layer), source, job.code_length
    )
    first = reduce_tree(parts, merge_factors, job.n_codes)
    if job.method == "dense":
        parts = _over_neurons(job, "second-layer", _dense_part, source, job.live_share * job.width)
        both: Any = reduce_tree(parts, _merge_dense_parts, job.n_codes)
        return Encoding(source, first, source, both[0], task("design", _design, both[1]))
    root = task("root", root_of, first, threads=alone)
    parts = _over_neurons(job, "second-layer", partial(_factor, second_layer), root, job.n_codes)
    second = reduce_tree(parts, merge_factors, job.n_codes)
    last_root = task("root", root_of, second, threads=alone)
    design = task("design", _projected_design, job, last_root, threads=alone)
    return Encoding(source, first, root, second, design)


def lazy_features(job: Job, codes: np.ndarray, layer: int) -> "da.Array":
    """Ψ1 or Ψ2, in chunks of rows that take a quarter of a task's memory."""
    draw: Layer
    if layer == 1:
        draw, inputs = first_layer, dask.delayed(codes, traverse=False)
    else:
        draw, inputs = second_layer, encode(job, codes).second_inputs
    # Even a narrow Ψ is split, so that no task holds it whole.
    rows = max(1, min(task_memory() // 4 // (8 * job.n_codes), -(-job.width // 2)))
    if job.width > rows * _MAX_CHUNKS:
        raise ValueError(
            f"The features at width {job.width:,} would have {job.width // rows:,} chunks, and the "
            f"limit is {_MAX_CHUNKS:,}. Raise uat.task-memory, or use spectra() or design()."
        )
    import dask.array as da

    chunks = da.core.normalize_chunks((rows, -1), (job.width, job.n_codes))
    chunk = partial(_chunk, draw, job, rows)
    return da.map_blocks(chunk, inputs, chunks=chunks, meta=np.empty((0, 0)), token="features")


def _over_neurons(
    job: Job, name: str, function: Callable[..., Any], inputs: Delayed, n_inputs: float
) -> list[Delayed]:
    runs = job.split(n_inputs)
    threads = threads_per_task(len(runs), job.n_codes)
    calls = [(function, job, run, inputs) for run in runs]
    return tasks(name, calls, device=job.device, threads=threads)


def _factor(layer: Layer, job: Job, neurons: range, inputs: np.ndarray) -> np.ndarray:
    def blocks() -> Iterator[Any]:
        return (block.values.T for block in layer(job, inputs, neurons))

    factor = factor_if_well_conditioned(blocks(), job.n_codes, job.device)
    return factor_blocks(blocks(), job.n_codes, job.device) if factor is None else factor


def _dense_part(job: Job, neurons: range, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These neurons' R factor, and their term of (Π Ψ2)ᵀ, from one pass."""
    backend = backend_for(job.device)
    stream = Stream(job.seed, Matrix.DENSE_PROJECTION)
    total = backend.xp.zeros((job.n_codes, job.n_codes - 1))

    def blocks() -> Iterator[Any]:
        for block in second_layer(job, codes, neurons):
            weights = backend.normals(stream, block.neurons, job.n_codes - 1)
            backend.xp.add(total, block.values @ weights.T, out=total)
            yield block.values.T

    return factor_blocks(blocks(), job.n_codes, job.device), backend.to_host(total)


def _merge_dense_parts(*parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    factors, totals = zip(*parts, strict=True)
    return merge_factors(*factors), sum(totals[1:], totals[0])


def _projected_design(job: Job, root: np.ndarray) -> np.ndarray:
    stream = Stream(job.seed, Matrix.PROJECTION)
    weights = cpu.normals(stream, np.arange(job.n_codes - 1), job.n_codes)
    return _design(multiplier(root.T, "cpu")(weights))


def _design(projected: np.ndarray) -> np.ndarray:
    n_codes = len(projected)
    design = np.ones((n_codes, n_codes))
    np.divide(projected, np.sqrt(n_codes - 1), out=design[:, 1:])
    return design


def _chunk(
    layer: Layer, job: Job, n_rows: int, inputs: np.ndarray, block_id: tuple[int, int] = (0, 0)
) -> np.ndarray:
    neurons = range(job.width)[block_id[0] * n_rows :][:n_rows]
    with blas_threads(1):
        return gather(job, layer(job, inputs, neurons), neurons)
