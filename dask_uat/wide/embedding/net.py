"""A small network as it is kept: its table and its weights."""

from dataclasses import dataclass

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import kernel
from dask_uat.wide.embedding.channels import Channels, look_up
from dask_uat.wide.embedding.kernels import Weights, backward, forward

#: The units of each hidden layer, with the one that carries the biases.
UNITS, N_HIDDEN = 64, 3
#: Rows at a time, so that the hidden layers stay in the cache.
_STRIP = 256


@dataclass(frozen=True, eq=False)
class Seen:
    """What a network makes of some rows."""

    #: The channels' values, and then a 1.
    inputs: np.ndarray
    #: The last hidden layer.
    hidden: np.ndarray
    outputs: np.ndarray
    #: The slopes along the channels of some mix of the outputs; no rows unless a mix was given.
    slopes: np.ndarray


@dataclass(frozen=True, eq=False)
class Net:
    channels: Channels
    table: np.ndarray
    weights: Weights

    @property
    def n_outputs(self) -> int:
        return self.weights[-1].shape[1]

    def inputs(self, places: np.ndarray) -> np.ndarray:
        values = np.empty((len(places), len(self.weights[0])), float32)
        look_up(self.channels, self.table, np.ascontiguousarray(places), values)
        return values

    def see(self, places: np.ndarray, mix: np.ndarray | None = None) -> Seen:
        """``mix`` has a factor for each output of each row."""
        inputs = self.inputs(places)
        mix = np.empty((0, self.n_outputs), float32) if mix is None else mix
        hidden, outputs = (np.empty((len(places), n), float32) for n in (UNITS, self.n_outputs))
        slopes = np.empty((len(mix), inputs.shape[1]), float32)
        _see(self.weights, inputs, mix, hidden, outputs, slopes)
        return Seen(inputs, hidden, outputs, slopes)

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.see(places).outputs


@kernel
def _see(
    weights: Weights,
    inputs: np.ndarray,
    mix: np.ndarray,
    last: np.ndarray,
    outputs: np.ndarray,
    slopes: np.ndarray,
) -> None:
    memory = np.empty((2, N_HIDDEN * min(_STRIP, len(inputs)) * UNITS), float32)
    for start in range(0, len(inputs), _STRIP):
        stop = min(start + _STRIP, len(inputs))
        shape, size = (N_HIDDEN, stop - start, UNITS), N_HIDDEN * (stop - start) * UNITS
        hidden, rates = memory[0, :size].reshape(shape), memory[1, :size].reshape(shape)
        forward(weights, inputs[start:stop], hidden, rates, outputs[start:stop])
        for row in range(stop - start):
            source, target = hidden[N_HIDDEN - 1, row], last[start + row]
            for unit in range(UNITS):
                target[unit] = source[unit]
        if len(mix):
            backward(weights, mix[start:stop], rates, hidden[0], slopes[start:stop])
