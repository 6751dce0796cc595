"""The peak memory of a million rows of Zarr with 50 targets, through both estimators in turn.

Run as ``python -m benchmarks.targets``.
"""

import tempfile

import numpy as np
import zarr

import dask_uat
from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed

N_ROWS, N_TARGETS, CHUNK_ROWS = 1_000_000, 50, 100_000


def write_samples(path):
    random = np.random.default_rng(0)
    X = random.random((N_ROWS, 2))
    y = np.sin(X @ random.normal(0, 6, (2, N_TARGETS))) + random.normal(0, 0.1, (N_ROWS, N_TARGETS))
    group = zarr.open_group(path, mode="w")
    for name, values in (("X", X), ("y", y.astype("f4"))):
        group.create_array(name, data=values, chunks=(CHUNK_ROWS, values.shape[1]))


def fit_both(path):
    for name in ("UniformRegressor", "SurfaceRegressor"):
        model, samples = getattr(dask_uat, name)(), dask_uat.open_samples(path)
        with peak_memory() as peak:
            seconds, _ = timed(lambda m=model, s=samples: m.fit(s))
        print(f"{name}: {seconds:.1f} s, and the process peaks at {peak.bytes / MIB:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_samples, f"{folder}/samples.zarr")
        in_fresh_process(fit_both, f"{folder}/samples.zarr")
