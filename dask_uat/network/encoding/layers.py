"""The hidden layers, a block of neurons at a time, on either device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.network.backend import backend_for
from dask_uat.network.backend.stream import LARGEST_NORMAL, Matrix, Stream
from dask_uat.network.encoding.job import Job

#: Screening draws the survivors twice, so it pays only where most neurons are dead.
_SCREEN_BELOW = 0.3
#: Nor does it pay for compiling its kernel on a small layer.
_SCREEN_FROM_WIDTH = 2**18
_PANEL = 256


@dataclass(frozen=True)
class Activations:
    """Some rows of Ψ, none of them zero, as arrays on the device."""

    neurons: Any
    #: κ × neurons: transposed, which is the order that LAPACK wants.
    values: Any


def first_layer(job: Job, codes: np.ndarray, neurons: range) -> Iterator[Activations]:
    """Rows of Ψ1."""
    return _gaussian_layer(job, Matrix.FIRST_LAYER, codes, neurons)


def second_layer(job: Job, inputs: np.ndarray, neurons: range) -> Iterator[Activations]:
    """Rows of Ψ2, from the codes if the method is dense, or else from Ψ1's root."""
    if job.method == "dense":
        return _dense_layer(job, inputs, neurons)
    return _gaussian_layer(job, Matrix.SECOND_LAYER, inputs.T, neurons)


def gather(job: Job, blocks: Iterator[Activations], neurons: range) -> np.ndarray:
    """The rows of Ψ that the CPU's blocks cover, with the zero rows put back."""
    out = np.zeros((len(neurons), job.n_codes))
    for block in blocks:
        out[block.neurons - neurons.start] = block.values.T
    return out


def spans(rows: range, length: int) -> Iterator[range]:
    return (rows[start : start + length] for start in range(0, len(rows), length))


def multiplier(left: np.ndarray, device: str) -> Callable[[Any], Any]:
    """``left @ right`` on the device. Skipping zeros a panel at a time halves a triangle's cost."""
    backend = backend_for(device)
    panels = [slice(start, start + _PANEL) for start in range(0, len(left), _PANEL)]
    lengths = [_used_columns(left[panel]) for panel in panels]
    on_device = backend.to_device(left)

    def multiply(right: Any) -> Any:
        out = backend.xp.empty((len(left), right.shape[1]))
        for panel, used in zip(panels, lengths, strict=True):
            backend.xp.matmul(on_device[panel, :used], right[:used], out=out[panel])
        return out

    return multiply


def _gaussian_layer(
    job: Job, matrix: Matrix, inputs: np.ndarray, neurons: range
) -> Iterator[Activations]:
    """The layer whose weights are the stream's rows, on κ inputs, one a row."""
    backend = backend_for(job.device)
    stream = Stream(job.seed, matrix)
    multiply = multiplier(inputs, job.device)
    for candidates in _candidates(job, stream, inputs, neurons):
        for start in range(0, len(candidates), job.block_rows):
            rows = candidates[start : start + job.block_rows]
            yield _rectify(job, rows, multiply(backend.normals(stream, rows, inputs.shape[1])))


def _used_columns(inputs: np.ndarray) -> int:
    return 1 + int(np.flatnonzero(inputs.any(axis=0)).max(initial=0))


def _candidates(job: Job, stream: Stream, inputs: np.ndarray, neurons: range) -> Iterator[Any]:
    """Neurons that may fire: all that do, and few others if the layer is worth screening."""
    backend = backend_for(job.device)
    if job.live_share > _SCREEN_BELOW or job.width < _SCREEN_FROM_WIDTH:
        for span in spans(neurons, job.block_rows):
            yield backend.xp.arange(span.start, span.stop, dtype=np.int64)
        return
    weights, threshold = screening_test(inputs, job.bias)
    weights = backend.to_device(weights)
    for span in spans(neurons, job.screen_rows):
        yield backend.screen(stream, span, weights, threshold)


def screening_test(inputs: np.ndarray, bias: float) -> tuple[np.ndarray, float]:
    """Inputs in float32, and a threshold that no neuron which fires in float64 can miss."""
    n_codes, length = inputs.shape
    # In units of the bias or of the largest input, nothing overflows float32.
    unit = max(float(np.abs(inputs).max()), abs(bias))
    weights = np.zeros((n_codes + -n_codes % 4, length + -length % 4), np.float32)
    weights[:n_codes, :length] = inputs / unit
    # Twice the classical bound on the rounding of a dot product, summed in any order.
    magnitude = LARGEST_NORMAL * float(np.abs(weights).sum(axis=1, dtype=np.float64).max())
    return weights, bias / unit - (length + 2) * 2.0**-23 * (magnitude + 1)


def _dense_layer(job: Job, codes: np.ndarray, neurons: range) -> Iterator[Activations]:
    backend = backend_for(job.device)
    stream = Stream(job.seed, Matrix.DENSE_SECOND_LAYER)
    for span in spans(neurons, job.dense_rows):
        sums = backend.xp.zeros((job.n_codes, len(span)))
        for below in first_layer(job, codes, range(job.width)):
            backend.add_product(stream, below.neurons, below.values, span.start, sums)
        rows = backend.xp.arange(span.start, span.stop, dtype=np.int64)
        for start in range(0, len(span), job.block_rows):
            block = slice(start, start + job.block_rows)
            yield _rectify(job, rows[block], sums[:, block])
        del sums


def _rectify(job: Job, neurons: Any, sums: Any) -> Activations:
    xp = backend_for(job.device).xp
    live = xp.flatnonzero(sums.max(axis=0) > job.bias)
    if len(live) < len(neurons):
        neurons, sums = neurons[live], sums.take(live, axis=1)
    sums = xp.ascontiguousarray(sums)
    sums -= job.bias
    xp.maximum(sums, 0.0, out=sums)
    sums *= job.gain
    return Activations(neurons, sums)
