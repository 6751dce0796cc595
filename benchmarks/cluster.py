"""The denoising pass on worker processes: a billion rows, and a large sparse grid.

Run as ``python -m benchmarks.cluster [billion] [sparse]``. It needs 12 GB of temporary disk.
"""

import sys
import tempfile
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import zarr

from benchmarks.measure import (
    MIB,
    best_of_each,
    in_fresh_process,
    local_cluster,
    peak_memory,
    timed,
)
from benchmarks.stores import CHUNK_ROWS, UNIT_SQUARE, write_waves
from dask_uat import denoise, open_samples

SPARSE_ROWS, SPARSE_Q = 20_000_000, 4096


def one_pass(path):
    return denoise(open_samples(path), q=256, bounds=UNIT_SQUARE)


def spilled_bytes(dask_worker):
    return dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)


def billion(folder):
    small = write_waves(f"{folder}/small.zarr", 10**8, compressed=True)
    large = write_waves(f"{folder}/large.zarr", 10**9, compressed=True)

    def both():
        return best_of_each([partial(one_pass, small), partial(one_pass, large)], 4)

    with local_cluster(1, "1GiB"):
        alone = both()
    with local_cluster(2, "1GiB") as client:
        workers = set(client.nthreads())
        paired = both()
        for rows, one, two in zip(("1e8", "1e9"), alone, paired, strict=True):
            print(f"{rows} rows: one worker {one:.2f} s, two {two:.2f} s ({one / two:.2f} times)")
        print(f"On two workers of 1 GiB, 1e9 rows take {paired[1] / paired[0]:.1f} times 1e8")
        spilled = sum(client.run(spilled_bytes).values())
        print(f"  {spilled:.0f} bytes spilled, {len(workers - set(client.nthreads()))} restarts")


def our_groups(path):
    return len(denoise(open_samples(path), q=SPARSE_Q, bounds=[(0, 1)] * 3))


def frame_of(path, start):
    group = zarr.open_group(path, mode="r")
    X, y = (group[name][start : start + CHUNK_ROWS] for name in ("X", "y"))
    cubes = np.ravel_multi_index((X * SPARSE_Q).astype(np.int64).T, (SPARSE_Q,) * 3)
    return pd.DataFrame({"cube": cubes, "y": y.astype(np.float64)})


def dataframe_groups(path, split_out):
    starts = range(0, zarr.open_group(path, mode="r")["y"].shape[0], CHUNK_ROWS)
    frame = dd.from_map(partial(frame_of, path), starts, meta={"cube": "i8", "y": "f8"})
    groups = frame.groupby("cube", sort=False)["y"]
    return len(groups.agg(["count", "mean", "var"], split_out=split_out).compute())


def on_fresh_cluster(function, warm_up, path):
    with local_cluster(2, "8GiB"):
        function(warm_up)
        with peak_memory() as peak:
            seconds, n_cubes = timed(partial(function, path))
    return f"{n_cubes:,} cubes in {seconds:.1f} s, peak {peak.bytes / MIB:,.0f} MiB"


def write_scattered(path, n_rows):
    rng, group = np.random.default_rng(0), zarr.open_group(path, mode="w")
    group.create_array("X", data=rng.random((n_rows, 3), np.float32), chunks=(CHUNK_ROWS, 3))
    group.create_array("y", data=rng.random(n_rows, np.float32), chunks=(CHUNK_ROWS,))
    return path


def sparse(folder):
    warm_up = write_scattered(f"{folder}/few.zarr", 2 * CHUNK_ROWS)
    path = write_scattered(f"{folder}/scattered.zarr", SPARSE_ROWS)
    contenders = {"ours": our_groups}
    for split_out in (1, 8):
        name = f"dask.dataframe, split_out={split_out}"
        contenders[name] = partial(dataframe_groups, split_out=split_out)
    for name, function in contenders.items():
        print(f"{name}: {in_fresh_process(on_fresh_cluster, function, warm_up, path)}")


if __name__ == "__main__":
    for part in (billion, sparse):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(folder)
