"""What statistics add to the mean, a table of one cube a sample, and memory at ten times the rows.

python -m benchmarks.tables [statistics] [sparse] [memory] [--rows 1e8]

``memory`` needs 13 GB of temporary disk at the default size, and runs only when it is named.
"""

import argparse
import tempfile
import tracemalloc
from functools import partial

import numpy as np

from benchmarks.measure import MIB, best_of, best_of_each, in_fresh_process, peak_memory
from benchmarks.stores import UNIT_SQUARE, write_waves
from dask_uat import denoise, open_samples


def table_of(path, names=()):
    return denoise(open_samples(path), q=256, bounds=UNIT_SQUARE, statistics=names)


def statistics(folder, n_rows):
    path = write_waves(f"{folder}/samples.zarr", n_rows, compressed=False)
    extras = [[], ["min", "max"], ["centroid"]]
    mean, *others = best_of_each([partial(table_of, path, names) for names in extras], 7)
    print(f"means of {n_rows:,} rows of uncompressed Zarr: {mean:.2f} s")
    for names, seconds in zip(extras[1:], others, strict=True):
        print(f"  with {' and '.join(names)}: {seconds / mean:.2f} times as long")


def sparse(_, n_rows):
    rng = np.random.default_rng(0)
    for n in (n_rows // 100, n_rows // 25):
        table = partial(denoise, rng.random((n, 2)), rng.random(n), q=2**24, statistics="centroid")
        seconds = best_of(table)
        tracemalloc.start()
        n_cubes, peak = len(table()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{n:,} samples in {n_cubes:,} cubes: {seconds:.2f} s, {peak / MIB:.0f} MiB of arrays"
        )


def peak_of(path):
    with peak_memory() as peak:
        table_of(path)
    return peak.bytes


def memory(folder, n_rows):
    paths = [write_waves(f"{folder}/{n}.zarr", n, compressed=True) for n in (n_rows, 10 * n_rows)]
    # So that neither measurement includes compiling.
    table_of(paths[0])
    few, many = (in_fresh_process(peak_of, path) for path in paths)
    print(f"peak memory: {few / MIB:.0f} MiB, and {many / MIB:.0f} MiB for ten times the rows")


def main():
    parts = {part.__name__: part for part in (statistics, sparse, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["statistics", "sparse"])
    parser.add_argument("--rows", type=float, default=1e8)
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](folder, int(options.rows))


if __name__ == "__main__":
    main()
