"""Zarr stores of noisy samples of sin(6x)cos(5y), for the benchmarks of the denoising pass."""

import os

import numpy as np
import zarr

CHUNK_ROWS = 2_000_000
UNIT_SQUARE = [(0, 1), (0, 1)]


def write_waves(path, n_rows, *, compressed):
    """A group of float32 ``X`` (N × 2) and ``y``, with σ = 0.5."""
    group = zarr.open_group(path, mode="w")
    options = {"dtype": "f4", "compressors": "auto" if compressed else None}
    X = group.create_array("X", shape=(n_rows, 2), chunks=(CHUNK_ROWS, 2), **options)
    y = group.create_array("y", shape=(n_rows,), chunks=(CHUNK_ROWS,), **options)
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, CHUNK_ROWS):
        points = rng.random((min(CHUNK_ROWS, n_rows - start), 2), np.float32)
        noise = 0.5 * rng.standard_normal(len(points), np.float32)
        X[start : start + len(points)] = points
        y[start : start + len(points)] = np.sin(6 * points[:, 0]) * np.cos(5 * points[:, 1]) + noise
    # The system would otherwise write these pages out during the timings.
    os.sync()
    return path
