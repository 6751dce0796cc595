"""``denoise`` on Parquet, beside the same group-by in DuckDB and in Polars.

Run as ``python -m benchmarks.parquet [--rows 1e8] [--compression snappy] [--repeats 2]``.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed

Q = 256
GROUP_ROWS = 1_000_000


def write(path, n_rows, compression):
    rng = np.random.default_rng(0)
    schema = pa.schema(dict.fromkeys("xyz", pa.float32()))
    with pq.ParquetWriter(path, schema, compression=compression) as writer:
        for start in range(0, n_rows, GROUP_ROWS):
            size = min(GROUP_ROWS, n_rows - start)
            x, y = rng.random((2, size), dtype=np.float32)
            z = np.sin(6 * x) * np.cos(5 * y) + 0.5 * rng.standard_normal(size, dtype=np.float32)
            writer.write_table(pa.table([x, y, z], schema=schema))


def with_dask_uat(path):
    from dask_uat import denoise, open_samples

    table = denoise(open_samples(path, inputs=["x", "y"], target="z"), q=Q, bounds=[(0, 1)] * 2)
    return table.count, table.mean, table.variance


def with_duckdb(path):
    import duckdb

    query = f"""
        SELECT count(*), avg(z), var_samp(z) FROM read_{Path(path).suffix[1:]}(?)
        GROUP BY floor(x * {Q})::INT * {Q} + floor(y * {Q})::INT
        ORDER BY floor(x * {Q})::INT * {Q} + floor(y * {Q})::INT
    """
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        return tuple(connection.execute(query, [path]).fetchnumpy().values())


def with_polars(path):
    import polars as pl

    x, y = ((pl.col(name) * Q).cast(pl.Int32) for name in "xy")
    z = pl.col("z").cast(pl.Float64)
    scan = pl.scan_csv if path.endswith(".csv") else pl.scan_parquet
    groups = scan(path).group_by(cube=x * Q + y)
    table = groups.agg(count=pl.len(), mean=z.mean(), variance=z.var()).sort("cube")
    return tuple(column.to_numpy() for column in table.collect(engine="streaming").drop("cube"))


def measure(tool, small_path, path, repeats):
    """The least seconds, the peak memory and the table, after a small file has warmed it up."""
    tool(small_path)
    with peak_memory() as peak:
        runs = [timed(partial(tool, path)) for _ in range(repeats)]
    return min(seconds for seconds, _ in runs), peak.bytes, runs[0][1]


def compare(paths, repeats):
    """Time each tool on the second file, and check that their tables agree."""
    tools = {"dask-uat": with_dask_uat, "DuckDB": with_duckdb, "Polars": with_polars}
    times, tables = {}, {}
    for name, tool in tools.items():
        times[name], n_bytes, tables[name] = in_fresh_process(measure, tool, *paths, repeats)
        print(f"  {name:9}{times[name]:7.2f} s{n_bytes / MIB:7.0f} MiB", flush=True)
        np.testing.assert_allclose(tables[name], tables["dask-uat"], atol=1e-9)
    ours = times.pop("dask-uat")
    print(f"  {min(times.values()) / ours:.2f} times as fast as the faster peer")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--compression", nargs="+", default=["snappy", "zstd"])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for compression in options.compression:
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, name)) for name in ("small.parquet", "large.parquet")]
            write(paths[0], GROUP_ROWS, compression)
            write(paths[1], int(options.rows), compression)
            print(f"{options.rows:,.0f} float32 rows, {compression}, q = {Q}")
            compare(paths, options.repeats)


if __name__ == "__main__":
    main()
