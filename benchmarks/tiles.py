"""Fit and save a surface at the spacing 1/8192: two workers of 2 GiB, ``uat.max-cubes`` 4e6.

Run as ``python -m benchmarks.tiles [--rows 1.6e7 4e7]``. The first size is fitted on two threads
too, in turns, and each has its best. Fewer rows cover less of the unit square, at the same density.
"""

import argparse
import tempfile
import time
from functools import partial

import dask
import numpy as np
import psutil
import zarr

from benchmarks.measure import MIB, in_fresh_process, local_cluster, peak_memory, timed
from benchmarks.stores import CHUNK_ROWS
from dask_uat import SurfaceRegressor, open_samples

CUBES, FULL_ROWS, SIGMA = 8192, 1e8, 0.05
#: In cubes.
WAVELENGTHS = (3000, 400, 60, 16, 6)


def field(points):
    x, y = 2 * np.pi * CUBES * points.T.astype(float)
    return sum(
        length**0.25 * np.sin((x + 0.3 * y) / length) * np.cos((y - 0.2 * x) / length)
        for length in WAVELENGTHS
    )


def write(path, n_rows):
    group, random = zarr.open_group(path, mode="w"), np.random.default_rng(0)
    X = group.create_array("X", shape=(n_rows, 2), chunks=(CHUNK_ROWS, 2), dtype="f4")
    y = group.create_array("y", shape=(n_rows,), chunks=(CHUNK_ROWS,), dtype="f4")
    for start in range(0, n_rows, CHUNK_ROWS):
        points = side_of(n_rows) * random.random((min(CHUNK_ROWS, n_rows - start), 2), np.float32)
        X[start : start + len(points)] = points
        y[start : start + len(points)] = field(points) + random.normal(0, SIGMA, len(points))


def side_of(n_rows):
    return (n_rows / FULL_ROWS) ** 0.5


def written_to_disk(dask_worker):
    return dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)


def fit(path, n_rows, n_workers):
    """The client's process holds the scheduler too, whose time and memory count as the client's."""
    side = side_of(n_rows)
    model = SurfaceRegressor(spacing=1 / CUBES, bounds=[(0, side)] * 2)
    with dask.config.set({"uat.max-cubes": 4e6}), local_cluster(n_workers, "2GiB") as client:
        workers, start = set(client.nthreads()), time.process_time()
        with peak_memory([psutil.Process()]) as peak:
            seconds, _ = timed(partial(model.fit, open_samples(path)))
            model.save(f"{path}.model", overwrite=True)
        busy = (time.process_time() - start) / seconds
        points = min(side, 0.1) * np.random.default_rng(1).random((10_000, 2))
        error = np.sqrt(np.mean((model.predict(points) - field(points)) ** 2))
        spilled = sum(client.run(written_to_disk).values())
        assert set(client.nthreads()) == workers, "a worker was restarted"
    facts = model.summary()
    print(
        f"{n_rows:,} rows on {n_workers} worker(s): {seconds:.1f} s, {facts['n_cubes']:,} cubes in "
        f"{facts['n_tiles']} tiles, RMSE {error:.3f}; client {peak.bytes / MIB:.0f} MiB "
        f"and busy {busy:.0%} of the time; {spilled / MIB:.0f} MiB spilled",
        flush=True,
    )
    return seconds


def fit_on_threads(path, n_rows):
    model = SurfaceRegressor(spacing=1 / CUBES, bounds=[(0, side_of(n_rows))] * 2)
    with dask.config.set({"uat.max-cubes": 4e6, "num_workers": 2}), peak_memory() as peak:
        seconds, _ = timed(partial(model.fit, open_samples(path)))
    print(f"{n_rows:,} rows on 2 threads: {seconds:.1f} s, {peak.bytes / MIB:.0f} MiB", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[1.6e7, 4e7])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for number, n_rows in enumerate(map(int, options.rows)):
        with tempfile.TemporaryDirectory() as folder:
            write(path := f"{folder}/samples.zarr", n_rows)
            if number:
                in_fresh_process(fit, path, n_rows, 2)
                continue
            jobs = [(fit, path, n_rows, 2), (fit_on_threads, path, n_rows)]
            turns = [[in_fresh_process(*job) for job in jobs] for _ in range(options.repeats)]
            ratio = np.divide(*np.min(turns, axis=0))
            print(f"The workers take {ratio:.2f} times as long as the threads", flush=True)


if __name__ == "__main__":
    main()
