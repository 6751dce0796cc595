"""The small network's values and gradients, on float32 rows.

Each layer's last unit is held at 1, so the last row of a matrix of weights is its biases.
"""

import numpy as np
from numpy import float32, int32

from dask_uat.runtime.jit import inlined, kernel

Weights = tuple[np.ndarray, ...]


@inlined
def sigmoid(x: float32) -> float32:
    """To a few roundings, and with no call, so that loops over it vectorise."""
    power = min(max(x * float32(-1.4426950408889634), float32(-60)), float32(60))
    whole = np.floor(power + float32(0.5))
    t = (power - whole) * float32(0.6931471805599453)
    series = float32(1 / 24) + t * (float32(1 / 120) + t * float32(1 / 720))
    series = float32(1) + t * (float32(1) + t * (float32(0.5) + t * (float32(1 / 6) + t * series)))
    return float32(1) / (float32(1) + series * int32((int32(whole) + 127) << 23).view(float32))


@kernel
def _activate(values: np.ndarray, slopes: np.ndarray) -> None:
    """SiLU in place, and its slope."""
    flat, flat_slopes = values.reshape(-1), slopes.reshape(-1)
    for at in range(len(flat)):
        gate = sigmoid(flat[at])
        value = flat[at] * gate
        flat[at], flat_slopes[at] = value, gate + value * (float32(1) - gate)
    for row in range(len(values)):
        values[row, -1], slopes[row, -1] = 1, 0


@kernel
def _multiply(values: np.ndarray, factors: np.ndarray) -> None:
    flat, flat_factors = values.reshape(-1), factors.reshape(-1)
    for at in range(len(flat)):
        flat[at] *= flat_factors[at]


@kernel
def forward(
    weights: Weights, inputs: np.ndarray, hidden: np.ndarray, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``hidden`` and ``slopes``, which are layers × rows × units, and the outputs."""
    for layer in range(len(hidden)):
        np.dot(hidden[layer - 1] if layer else inputs, weights[layer], hidden[layer])
        _activate(hidden[layer], slopes[layer])
    np.dot(hidden[len(hidden) - 1], weights[-1], out)


@kernel
def backward(
    weights: Weights, errors: np.ndarray, slopes: np.ndarray, spare: np.ndarray, out: np.ndarray
) -> None:
    """From gradients at the outputs to those at the inputs.

    ``slopes`` become the gradients at each layer's sums.
    """
    for layer in range(len(slopes) - 1, -1, -1):
        above = errors if layer == len(slopes) - 1 else slopes[layer + 1]
        np.dot(above, weights[layer + 1].T, spare)
        _multiply(slopes[layer], spare)
    np.dot(slopes[0], weights[0].T, out)
