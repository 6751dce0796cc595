"""The network's explicit weights, for widths at which F × F numbers fit in memory."""

import numpy as np
import psutil
from dask.utils import format_bytes

from dask_uat.network.backend import cpu
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.network.encoding.job import Job, sparse_bias
from dask_uat.network.encoding.layers import first_layer, gather, second_layer, spans
from dask_uat.network.encoding.roots import basis_of

_STRIP = 512


def explicit_weights(
    width: int, seed: int, method: str, codes: np.ndarray
) -> dict[str, np.ndarray]:
    """W1, b1, W2, b2 and the projection, in float64 with the scales folded in."""
    n_codes, length = codes.shape
    # No task runs, so a task's budget has no say.
    job = Job(width, seed, method, "cpu", n_codes, length, sparse_bias(width), *[_STRIP] * 3)
    _require_memory(job)
    first = _transposed(job, Matrix.FIRST_LAYER, width, job.code_length).T
    second = _transposed(job, Matrix.DENSE_SECOND_LAYER, width, width)
    projection = _transposed(job, Matrix.DENSE_PROJECTION, width, n_codes - 1)
    if job.method == "projected":
        everything = range(width)
        features = gather(job, first_layer(job, codes, everything), everything)
        basis = basis_of(features)
        _steer(job, second, Matrix.SECOND_LAYER, basis)
        features = gather(job, second_layer(job, basis.T @ features, everything), everything)
        _steer(job, projection, Matrix.PROJECTION, basis_of(features))
    second *= job.gain
    bias = np.full(width, -job.bias * job.gain)
    return {
        "W1": np.ascontiguousarray(first * job.gain),
        "b1": bias,
        "W2": second,
        "b2": bias.copy(),
        "projection": projection / np.sqrt(max(1, n_codes - 1)),
    }


def _require_memory(job: Job) -> None:
    from distributed.system import memory_limit

    needed = 8 * job.width * (job.width + 3 * job.code_length + 6 * job.n_codes + 2 * _STRIP)
    # The first knows of containers and batch jobs, and the second of other programs.
    allowed = memory_limit() - psutil.Process().memory_info().rss
    limit = min(allowed, psutil.virtual_memory().available)
    if needed > limit:
        raise ValueError(
            f"The explicit weights at width {job.width:,} need {format_bytes(needed)} of memory "
            f"({job.width:,} × {job.width:,} numbers in W2), but {format_bytes(limit)} is free. "
            "Use a smaller width: it changes the conditioning, not the predictions."
        )


def _transposed(job: Job, matrix: Matrix, n_rows: int, n_columns: int) -> np.ndarray:
    out = np.empty((n_columns, n_rows))
    for span in spans(range(n_rows), _STRIP):
        rows = np.arange(span.start, span.stop)
        out[:, span.start : span.stop] = cpu.normals(Stream(job.seed, matrix), rows, n_columns)
    return out


def _steer(job: Job, weights: np.ndarray, matrix: Matrix, basis: np.ndarray) -> None:
    """Turn H into G Qᵀ + H (I − Q Qᵀ): as Gaussian as H, and acting on Ψ as the design did."""
    wanted = _transposed(job, matrix, len(weights), job.n_codes).T
    for start in range(0, len(weights), _STRIP):
        strip = weights[start : start + _STRIP]
        strip += (wanted[start : start + _STRIP] - strip @ basis) @ basis.T
