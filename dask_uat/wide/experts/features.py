"""An expert's random features: cosines of its rows' coordinates, in a frame of its own."""

from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from dask_uat.network.backend import backend_for
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.runtime.jit import relaxed_kernel
from dask_uat.wide.embedding.embedding import stretches
from dask_uat.wide.experts.attention import Pairs

#: The most features of one expert. Its solve then costs less than its rows' products.
FEATURES = 128
#: The spread of the logarithms of the features' frequencies.
_FREQUENCY_SPREAD = 0.6
_FRAME_ROWS = 128


class Frames(NamedTuple):
    """For each expert, how to centre and scale its rows' points and hidden units."""

    point_centres: np.ndarray
    metrics: np.ndarray
    hidden_centres: np.ndarray
    hidden_scales: np.ndarray


def frames_of(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    pairs: Pairs,
    starts: np.ndarray,
    spreads: tuple[float, float],
) -> Frames:
    """Frames that give each key's points and hidden units these spreads.

    ``rows`` are the points, the hidden units and the slopes. The pairs are in the order of their
    keys, and each key's first few are enough, since the rows are shuffled.
    """
    chosen = starts[:-1, None] + np.arange(_FRAME_ROWS)
    shares = pairs.shares.take(chosen, mode="clip") * (chosen < starts[1:, None])
    shares = (shares / (shares.sum(axis=1, keepdims=True) + float32(1e-30)))[:, None]
    points, hidden, slopes = (x.take(pairs.rows.take(chosen, mode="clip"), axis=0) for x in rows)

    def scales(offsets: np.ndarray, spread: float) -> np.ndarray:
        # Rows that differ by no more than rounding are not pulled apart.
        squares = shares @ np.einsum("krc,krc->kr", offsets, offsets)[..., None] + float32(1e-6)
        return spread / np.sqrt(squares)

    axes, lengths = stretches(slopes.mT * shares @ slopes)
    metrics = axes * lengths[:, None] @ axes.mT
    point_centres, hidden_centres = shares @ points, shares @ hidden
    metrics *= scales((points - point_centres) @ metrics, spreads[0])
    hidden_scales = scales(hidden - hidden_centres, spreads[1]).ravel()
    return Frames(point_centres[:, 0], metrics, hidden_centres[:, 0], hidden_scales)


@lru_cache(maxsize=256)
def random_weights(seed: int, layer: int, shape: tuple[int, int], device: str) -> np.ndarray:
    """Coordinates × features, and then the phases. They are drawn again wherever they are used."""
    backend, (n_coordinates, n_features) = backend_for(device), shape
    rows = backend.to_device(layer * FEATURES + np.arange(n_features))
    drawn = backend.to_host(backend.normals(Stream(seed, Matrix.EXPERTS), rows, n_coordinates + 2))
    frequencies, phases = np.exp(_FREQUENCY_SPREAD * drawn[0]), np.pi * drawn[1]
    return np.vstack([frequencies * drawn[2:], phases]).astype(float32)


def features(
    backend: ModuleType,
    weights: Any,
    frames: Frames,
    points: np.ndarray,
    hidden: np.ndarray,
    pairs: Pairs,
) -> Any:
    """Pairs × features. They and the weights are on the device."""
    coordinates = np.empty((len(pairs.rows), len(weights)), float32)
    _localise(frames, points, hidden, pairs.rows, pairs.keys, coordinates)
    angles = backend.to_device(coordinates) @ weights
    return backend.xp.cos(angles, out=angles)


@relaxed_kernel
def _localise(
    frames: Frames,
    points: np.ndarray,
    hidden: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each pair's point and hidden units in its key's frame, and then a 1."""
    point_centres, metrics, hidden_centres, hidden_scales = frames
    n_axes, n_units = points.shape[1], hidden.shape[1]
    offsets = np.empty(n_axes, float32)
    for pair in range(len(rows)):
        row, key = np.uint64(rows[pair]), np.uint64(keys[pair])
        for axis in range(n_axes):
            offsets[axis] = points[row, axis] - point_centres[key, axis]
        for axis in range(n_axes):
            total = float32(0)
            for other in range(n_axes):
                total += metrics[key, axis, other] * offsets[other]
            out[pair, n_units + axis] = total
        scale = hidden_scales[key]
        for unit in range(n_units):
            out[pair, unit] = scale * (hidden[row, unit] - hidden_centres[key, unit])
        out[pair, n_units + n_axes] = 1
