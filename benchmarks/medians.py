"""Medians of Parquet rows beside DuckDB and Polars, and what other statistics add to the mean.

Run as ``python -m benchmarks.medians [--rows 5e7] [--repeats 1]``. With ``--copies 10`` it
compares our memory on the file and on ten copies of it, and runs no peer.
"""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import MIB, best_of_each, in_fresh_process
from benchmarks.parquet import GROUP_ROWS, Q, measure, write


def table_of(path, statistics):
    from dask_uat import denoise, open_samples

    samples = open_samples(path, inputs=["x", "y"], target="z")
    return denoise(samples, q=Q, bounds=[(0, 1)] * 2, statistics=statistics)


def with_dask_uat(path):
    return table_of(path, ["median"])["median"]


def with_duckdb(path):
    import duckdb

    query = f"""
        SELECT floor(x * {Q})::INT * {Q} + floor(y * {Q})::INT AS cube, median(z) AS median
        FROM read_parquet(?) GROUP BY 1 ORDER BY 1
    """
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        return connection.execute(query, [path]).fetchnumpy()["median"]


def with_polars(path, engine):
    import polars as pl

    x, y = ((pl.col(name) * Q).cast(pl.Int32) for name in "xy")
    table = pl.scan_parquet(path).group_by(cube=x * Q + y).agg(pl.col("z").median()).sort("cube")
    return table.collect(engine=engine)["z"].to_numpy()


def compare_medians(small, path, repeats):
    tools = {
        "dask-uat": with_dask_uat,
        "DuckDB": with_duckdb,
        "Polars": partial(with_polars, engine="in-memory"),
        "Polars, streaming": partial(with_polars, engine="streaming"),
    }
    times, medians = {}, {}
    for name, tool in tools.items():
        times[name], n_bytes, medians[name] = in_fresh_process(measure, tool, small, path, repeats)
        print(f"  {name:18}{times[name]:7.2f} s{n_bytes / MIB:7.0f} MiB", flush=True)
        # The peers interpolate in float32.
        np.testing.assert_allclose(medians[name], medians["dask-uat"], atol=1e-6)
    ours = times.pop("dask-uat")
    print(f"  {min(times.values()) / ours:.2f} times as fast as the fastest peer")


def time_extras(path, repeats):
    extras = [[], ["min", "max"], ["centroid"]]
    mean, *others = best_of_each([partial(table_of, path, names) for names in extras], repeats)
    print(f"the mean alone: {mean:.2f} s")
    for names, seconds in zip(extras[1:], others, strict=True):
        print(f"  with {' and '.join(names)}: {seconds / mean - 1:+.0%}")


def compare_lengths(small, path, copies):
    longer = Path(path).with_name("longer")
    longer.mkdir()
    for number in range(copies):
        shutil.copy(path, longer / f"{number}.parquet")
    for label, source in (("once", path), (f"{copies} times", str(longer))):
        seconds, n_bytes, _ = in_fresh_process(measure, with_dask_uat, small, source, 1)
        print(f"  the rows {label}: {seconds:.2f} s, {n_bytes / MIB:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=5e7)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--copies", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small, path = (str(Path(folder, name)) for name in ("small.parquet", "large.parquet"))
        # Enough rows that the warm-up runs the same kernels.
        write(small, 4 * GROUP_ROWS, "snappy")
        write(path, int(options.rows), "snappy")
        os.sync()
        print(f"medians of {options.rows:,.0f} float32 rows, q = {Q}")
        if options.copies > 1:
            compare_lengths(small, path, options.copies)
        else:
            compare_medians(small, path, options.repeats)
            time_extras(path, 2 * options.repeats + 1)


if __name__ == "__main__":
    main()
