"""A table past ``uat.max-cubes``, with centroids, on two workers of 2 GiB; then saved by them.

Run as ``python -m benchmarks.shards [--rows 1e8] [--q 8192]``. It needs 15 GB of temporary disk.
"""

import argparse
import tempfile
from functools import partial

import dask
import psutil

from benchmarks.measure import MIB, local_cluster, peak_memory, timed
from benchmarks.stores import UNIT_SQUARE, write_waves
from dask_uat import open_samples
from dask_uat.cubes import denoise_any


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--q", type=int, default=8192)
    options = parser.parse_args()
    grid = {"q": options.q, "bounds": UNIT_SQUARE, "statistics": ["centroid"]}
    with tempfile.TemporaryDirectory() as folder, dask.config.set({"uat.max-cubes": 4e6}):
        path = write_waves(f"{folder}/samples.zarr", int(options.rows), compressed=False)
        with local_cluster(2, "2GiB") as client, peak_memory() as peak:
            workers = set(client.nthreads())
            seconds, table = timed(partial(denoise_any, open_samples(path), **grid))
            busy = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
            print(f"{table}: {seconds:.1f} s, {busy:.1f} s of the workers' processor time")
            seconds, _ = timed(partial(table.save, f"{folder}/table.zarr"))
            print(f"saved in {seconds:.1f} s")
            print(f"the client holds {psutil.Process().memory_info().rss / MIB:.0f} MiB")
            assert table.n_samples == options.rows
            assert set(client.nthreads()) == workers, "a worker was restarted"
        print(f"peak memory of all processes {peak.bytes / MIB:.0f} MiB")


if __name__ == "__main__":
    main()
