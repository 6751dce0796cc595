"""The mean on a 256 × 256 grid of 1e8 float32 rows of Zarr, beside datashader and boost-histogram.

Run as ``python -m benchmarks.denoising``. It needs 4 GB of temporary disk.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from operator import add

import numpy as np
import zarr
from dask.system import CPU_COUNT

from benchmarks.measure import MIB, best_of_each, in_fresh_process, peak_memory
from benchmarks.stores import CHUNK_ROWS, UNIT_SQUARE, write_waves
from dask_uat import denoise, open_samples

N_ROWS, Q = 100_000_000, 256


def ours(path):
    return denoise(open_samples(path), q=Q, bounds=UNIT_SQUARE).mean.reshape(Q, Q)


def read_chunk(path, start):
    group = zarr.open_group(path, mode="r")
    X, y = (group[name][start : start + CHUNK_ROWS] for name in ("X", "y"))
    return {"a": X[:, 0], "b": X[:, 1], "y": y}


def with_datashader(path):
    import dask.dataframe as dd
    import datashader
    import pandas as pd

    frame = dd.from_map(
        lambda start: pd.DataFrame(read_chunk(path, start), copy=False),
        range(0, N_ROWS, CHUNK_ROWS),
        meta=dict.fromkeys("aby", "f4"),
        enforce_metadata=False,
    )
    canvas = datashader.Canvas(Q, Q, *UNIT_SQUARE)
    return canvas.points(frame, "a", "b", datashader.mean("y")).values.T


def with_boost_histogram(path):
    import boost_histogram as bh

    def fill(starts):
        axes = (bh.axis.Regular(Q, *ends) for ends in UNIT_SQUARE)
        histogram = bh.Histogram(*axes, storage=bh.storage.Mean())
        for start in starts:
            chunk = read_chunk(path, start)
            histogram.fill(chunk["a"], chunk["b"], sample=chunk["y"])
        return histogram

    starts = range(0, N_ROWS, CHUNK_ROWS)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return reduce(
            add, pool.map(fill, (starts[n::CPU_COUNT] for n in range(CPU_COUNT)))
        ).values()


def our_peak(path):
    with peak_memory() as peak:
        ours(path)
    return peak.bytes


def main():
    for label, compressed in (("zstd", True), ("uncompressed", False)):
        with tempfile.TemporaryDirectory() as folder:
            path = write_waves(f"{folder}/samples.zarr", N_ROWS, compressed=compressed)
            longer = write_waves(f"{folder}/longer.zarr", 2 * N_ROWS, compressed=compressed)
            peers = (with_datashader, with_boost_histogram)
            for peer in peers:
                np.testing.assert_allclose(peer(path), ours(path), atol=1e-4)
            calls = [partial(ours, longer), *(partial(call, path) for call in (ours, *peers))]
            doubled, seconds, shader, boost = best_of_each(calls, 7)
            print(f"{label}: ours {seconds:.2f} s, datashader {shader:.2f} s, boost {boost:.2f} s")
            print(f"  {min(shader, boost) / seconds:.2f} times as fast as the faster peer")
            print(f"  peak memory {in_fresh_process(our_peak, path) / MIB:.0f} MiB")
            print(f"  twice the rows take {doubled / seconds:.2f} times as long")


if __name__ == "__main__":
    main()
