"""Fit and save a network from Zarr, on two one-thread workers of 2 GiB.

python -m benchmarks.network_scale [--rows 2e7]

The width is half of the rows. A tenth of the rows is fitted first, to show how the time grows.
"""

import argparse
import tempfile
from functools import partial

import numpy as np
import psutil
import zarr

from benchmarks.measure import MIB, in_fresh_process, local_cluster, peak_memory, timed
from benchmarks.network import rmse
from benchmarks.network_tasks import linkage
from dask_uat import NetworkRegressor, load, open_samples

CHUNK_ROWS = 250_000
#: A twentieth of the function's spread.
NOISE = 0.026


def write(path, n_rows):
    group, random = zarr.open_group(path, mode="w"), np.random.default_rng(0)
    X = group.create_array("X", shape=(n_rows, 8), chunks=(CHUNK_ROWS, 8), dtype="f4")
    y = group.create_array("y", shape=(n_rows,), chunks=(CHUNK_ROWS,), dtype="f4")
    for start in range(0, n_rows, CHUNK_ROWS):
        rows = random.random((min(CHUNK_ROWS, n_rows - start), 8), np.float32)
        X[start : start + len(rows)] = rows
        y[start : start + len(rows)] = random.normal(linkage(rows), NOISE)


def fit(path, n_rows):
    """The client's process holds the scheduler too, whose memory counts as the client's."""
    points = np.random.default_rng(1).random((100_000, 8))
    with local_cluster(2, "2GiB") as client:
        NetworkRegressor(3000).fit(points[:2000], linkage(points[:2000]))
        workers, model = set(client.nthreads()), NetworkRegressor(n_rows // 2)
        with peak_memory([psutil.Process()]) as peak:
            seconds, _ = timed(partial(model.fit, open_samples(path)))
            seconds += timed(partial(model.save, f"{path}.model"))[0]
        n_lost = len(workers - set(client.nthreads()))
    error = rmse(load(f"{path}.model").predict(points), linkage(points))
    print(
        f"{n_rows:,} rows, width {model.width_:,}: {seconds:.0f} s, error {error:.4f}, the "
        f"client's peak {peak.bytes / MIB:.0f} MiB, {n_lost} workers lost",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=2e7)
    most = int(parser.parse_args().rows)
    for n_rows in (most // 10, most):
        with tempfile.TemporaryDirectory() as folder:
            write(f"{folder}/rows.zarr", n_rows)
            in_fresh_process(fit, f"{folder}/rows.zarr", n_rows)
