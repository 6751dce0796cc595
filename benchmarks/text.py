"""``denoise`` on CSV, beside the same group-by in DuckDB and in Polars; and many small files.

Run as ``python -m benchmarks.text [--rows 1e7] [--decimals 6] [--files 3000] [--repeats 2]``.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import best_of
from benchmarks.parquet import GROUP_ROWS, Q, compare


def write(path, n_rows, decimals):
    import polars as pl

    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        for start in range(0, n_rows, GROUP_ROWS):
            # Below 1 even when rounded, since the peers would put 1 in a cube of its own.
            x, y = 0.999 * rng.random((2, min(GROUP_ROWS, n_rows - start)))
            z = np.sin(6 * x) * np.cos(5 * y) + 0.5 * rng.standard_normal(len(x))
            frame = pl.DataFrame({"x": x, "y": y, "z": z})
            frame.write_csv(file, include_header=not start, float_precision=decimals)


def open_many(folder, n_files):
    from dask_uat import open_samples

    write(folder / "0.csv", 1000, 6)
    for number in range(1, n_files):
        (folder / f"{number}.csv").write_bytes((folder / "0.csv").read_bytes())
    seconds = best_of(lambda: open_samples(folder, inputs=["x", "y"], target="z"), repeats=1)
    print(f"Opening {n_files:,} files of 1,000 rows: {1000 * seconds / n_files:.2f} ms each")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--decimals", type=int, nargs="*", default=[6])
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for decimals in options.decimals:
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, name)) for name in ("small.csv", "large.csv")]
            write(paths[0], GROUP_ROWS, decimals)
            write(paths[1], int(options.rows), decimals)
            print(f"{options.rows:,.0f} rows with {decimals} decimals, q = {Q}")
            compare(paths, options.repeats)
    if options.files:
        with tempfile.TemporaryDirectory() as folder:
            open_many(Path(folder), options.files)


if __name__ == "__main__":
    main()
