"""``denoise`` on a LAZ file, beside ``laspy.read`` with its parallel decoder and NumPy.

Run as ``python -m benchmarks.lidar [--points 2e7] [--formats 3 6] [--repeats 2]``.
"""

import argparse
import tempfile
from pathlib import Path

import laspy
import numpy as np

from benchmarks.measure import MIB, in_fresh_process
from benchmarks.parquet import measure

Q = 256
#: In metres. A power of two, so that both tools put a point on an edge in the same cube.
SIDE = 1024
LINE_POINTS = 1000


def write(path, n_points, point_format):
    """Scan lines over rolling ground, with every usual dimension filled as a scanner would."""
    rng, header = np.random.default_rng(0), laspy.LasHeader(point_format=point_format)
    header.scales = [0.01] * 3
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, n_points, 10**6):
            number = np.arange(start, min(n_points, start + 10**6))
            points = laspy.ScaleAwarePointRecord.zeros(len(number), header=header)
            x = (number % LINE_POINTS + rng.random(len(number))) / LINE_POINTS
            y = (number + LINE_POINTS * rng.random(len(number))) / (n_points + LINE_POINTS)
            points.x, points.y = (SIDE - 0.01) * x, (SIDE - 0.01) * y
            points.z = 50 * np.sin(6 * x) * np.cos(5 * y) + rng.standard_normal(len(number))
            points.gps_time = number * 1e-5
            points.classification = rng.integers(1, 3, len(number))
            for name in {"intensity", "red", "green", "blue"} & set(
                header.point_format.dimension_names
            ):
                points[name] = rng.integers(100, 140, len(number))
            writer.write_points(points)


def with_dask_uat(path):
    from dask_uat import denoise, open_samples

    samples = open_samples(path, inputs=["x", "y"], target="z")
    table = denoise(samples, q=Q, bounds=[(0, SIDE)] * 2)
    return table.count, table.mean


def with_laspy(path):
    """The peer too decodes only the layers that it needs, and it finds no variance."""
    layers = laspy.DecompressionSelection.base().decompress_z()
    backend = laspy.LazBackend.LazrsParallel
    cloud = laspy.read(path, laz_backend=backend, decompression_selection=layers)
    x, y = ((np.asarray(axis) * (Q / SIDE)).astype(np.intp) for axis in (cloud.x, cloud.y))
    cubes = x * Q + y
    count, total = np.bincount(cubes), np.bincount(cubes, np.asarray(cloud.z))
    return count[count > 0], total[count > 0] / count[count > 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=float, default=2e7)
    parser.add_argument("--formats", type=int, nargs="+", default=[3, 6])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for point_format in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, name)) for name in ("small.laz", "large.laz")]
            write(paths[0], 500_000, point_format)
            write(paths[1], int(options.points), point_format)
            print(f"{options.points:,.0f} points of format {point_format}, q = {Q}")
            times, tables = {}, {}
            for name, tool in {"dask-uat": with_dask_uat, "laspy": with_laspy}.items():
                times[name], n_bytes, tables[name] = in_fresh_process(
                    measure, tool, *paths, options.repeats
                )
                print(f"  {name:9}{times[name]:7.2f} s{n_bytes / MIB:7.0f} MiB", flush=True)
                np.testing.assert_allclose(tables[name], tables["dask-uat"], atol=1e-9)
            print(f"  {times['laspy'] / times['dask-uat']:.2f} times as fast as the peer")


if __name__ == "__main__":
    main()
