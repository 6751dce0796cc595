"""Seeded ReLU features with random biases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.network.backend import backend_for
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.runtime.blas import blas_threads
from dask_uat.samples import Block

#: About this many numbers of a block stay in a core's own cache.
CACHED_ENTRIES = 2**16


@dataclass(frozen=True)
class Architecture:
    """All that is needed to draw the weights again."""

    n_inputs: int
    width: int
    layers: int
    projection: int | None
    seed: int

    @property
    def n_features(self) -> int:
        return self.projection or self.width

    @property
    def n_weights(self) -> int:
        later = (self.layers - 1) * (self.width + 1) + (self.projection or 0)
        return self.width * (self.n_inputs + 1 + later)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map from each column's range to [-1, 1]; a column with no spread goes to 0."""

    centre: np.ndarray
    radius: np.ndarray

    @classmethod
    def between(cls, lower: np.ndarray, upper: np.ndarray) -> "Scaling":
        radius = upper / 2 - lower / 2
        return cls(lower + radius, np.where(radius > 0, radius, 1.0))

    def apply(self, columns: np.ndarray) -> np.ndarray:
        return (columns - self.centre[:, None]) / self.radius[:, None]


class Network:
    """The weights on a device, as a function from d × n scaled inputs to features × n.

    Each sum has a variance near 1, half of it from the bias, and the last layer is divided by the
    root of its size, so that ``ridge`` means the same at any width.
    """

    def __init__(self, shape: Architecture, device: str = "cpu") -> None:
        self.shape, self._device = shape, device
        self._hidden = []
        for layer in range(shape.layers):
            n_inputs = shape.width if layer else shape.n_inputs
            # A stream's row is a neuron: its bias, then its weights.
            drawn = self._draw(Matrix.BASELINE_LAYER + layer, shape.width, 1 + n_inputs)
            # The mean square is 1/3 for even inputs in [-1, 1], and 1/2 for the ReLU of N(0, 1).
            drawn[:, 1:] *= math.sqrt((2 if layer else 3) / n_inputs)
            drawn *= math.sqrt(0.5 / shape.width if layer == shape.layers - 1 else 0.5)
            self._hidden.append((drawn[:, 1:], drawn[:, :1]))
        self._projection = None
        if shape.projection:
            self._projection = self._draw(Matrix.BASELINE_PROJECTION, shape.projection, shape.width)
            self._projection /= math.sqrt(shape.projection)

    def __call__(self, values: Any) -> Any:
        for weights, biases in self._hidden:
            values = weights @ values
            values += biases
            backend_for(self._device).xp.maximum(values, 0.0, out=values)
        return values if self._projection is None else self._projection @ values

    def _draw(self, matrix: int, n_rows: int, n_columns: int) -> Any:
        backend = backend_for(self._device)
        rows = backend.xp.arange(n_rows, dtype=np.int64)
        return backend.normals(Stream(self.shape.seed, matrix), rows, n_columns).T


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """From a block of queries to their features or, given a readout, to their predictions."""

    network: Network
    scaling: Scaling
    #: Features × D coefficients, and D intercepts.
    readout: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, block: Block) -> np.ndarray:
        with blas_threads(1):
            return np.concatenate(list(self._slices(block)))

    def _slices(self, block: Block) -> Iterator[np.ndarray]:
        shape = self.network.shape
        for rows in block.slices(max(16, 2 * CACHED_ENTRIES // max(shape.width, shape.n_features))):
            inputs = np.array(rows.inputs, np.float64)
            missing = ~np.isfinite(inputs).all(axis=0)
            inputs[:, missing] = self.scaling.centre[:, None]
            results = self.network(self.scaling.apply(inputs)).T
            if self.readout is not None:
                results = results @ self.readout[0] + self.readout[1]
            results[missing] = np.nan
            yield results
