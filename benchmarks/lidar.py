"""A LAZ file: to means beside laspy and NumPy, and to a GeoTIFF beside PDAL's triangulation.

Run as ``python -m benchmarks.lidar means [--points 2e7] [--formats 3 6] [--repeats 2]``, or as
``python -m benchmarks.lidar map [--points 3e6] [--cells 1000] [--formats 6] [--repeats 2]``.
The map is made by whole commands, and needs ``pdal`` on the path.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np
import rasterio

from benchmarks.measure import MIB, in_fresh_process, timed
from benchmarks.parquet import measure

Q = 256
#: In metres. A power of two, so that both tools put a point on an edge in the same cube.
SIDE = 1024
LINE_POINTS = 1000


def ground(x, y):
    """The true heights, at shares of the side."""
    return 50 * np.sin(6 * x) * np.cos(5 * y)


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
            points.z = ground(x, y) + rng.standard_normal(len(number))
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


def compare_means(small, large, options):
    times, tables = {}, {}
    for name, tool in {"dask-uat": with_dask_uat, "laspy": with_laspy}.items():
        times[name], n_bytes, tables[name] = in_fresh_process(
            measure, tool, small, large, options.repeats
        )
        print(f"  {name:9}{times[name]:7.2f} s{n_bytes / MIB:7.0f} MiB", flush=True)
        np.testing.assert_allclose(tables[name], tables["dask-uat"], atol=1e-9)
    print(f"  {times['laspy'] / times['dask-uat']:.2f} times as fast as the peer")


def our_command(path, out, n_cells):
    columns = ["--inputs", "x,y", "--target", "z"]
    grid = ["--spacing", str(SIDE / n_cells), "--bounds", f"0:{SIDE},0:{SIDE}"]
    return [sys.executable, "-m", "dask_uat", "surface", path, *columns, *grid, "--out", out]


def pdal_command(path, out, n_cells):
    grid = {"origin_x": 0, "origin_y": 0, "width": n_cells, "height": n_cells}
    stages = [
        path,
        {"type": "filters.delaunay"},
        {"type": "filters.faceraster", "resolution": SIDE / n_cells, **grid},
        {"type": "writers.raster", "filename": out, "data_type": "float32"},
    ]
    Path(pipeline := f"{out}.json").write_text(json.dumps(stages))
    return ["pdal", "pipeline", pipeline]


def run(command):
    """The seconds of a command, by the clock and of the processor."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, done = timed(lambda: subprocess.run(command, capture_output=True, text=True))
    assert not done.returncode, done.stderr
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def error_of(path, n_cells):
    """The root mean square, against the true ground, of the cells that have a value."""
    with rasterio.open(path) as raster:
        heights = raster.read(1, masked=True)
        assert heights.shape == (n_cells, n_cells)
        x, y = raster.transform * np.meshgrid(*[np.arange(n_cells) + 0.5] * 2)
    return np.sqrt(np.mean(np.ma.masked_invalid(heights - ground(x / SIDE, y / SIDE)) ** 2))


def compare_maps(small, large, options):
    """The tools take turns. The first turn, on the small file, compiles our kernels."""
    tools, n_cells = {"dask-uat": our_command, "PDAL": pdal_command}, options.cells
    runs = {name: [] for name in tools}
    for turn, path in enumerate([small] + [large] * options.repeats):
        for name, command in tools.items():
            runs[name].append(run(command(path, f"{large}.{name}.{turn}.tif", n_cells)))
    best = {name: np.min(each[1:], axis=0) for name, each in runs.items()}
    for name, (seconds, processor) in best.items():
        error = error_of(f"{large}.{name}.1.tif", n_cells)
        print(f"  {name:9}{seconds:7.2f} s{processor:7.2f} s of processor; error {error:.3f} m")
    print(f"  {best['PDAL'][0] / best['dask-uat'][0]:.2f} times as fast as the peer")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["means", "map"], nargs="?", default="means")
    parser.add_argument("--points", type=float)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--formats", type=int, nargs="+")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    jobs = {"means": (compare_means, 2e7, [3, 6]), "map": (compare_maps, 3e6, [6])}
    compare, n_points, formats = jobs[options.job]
    n_points = int(options.points or n_points)
    for point_format in options.formats or formats:
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, name)) for name in ("small.laz", "large.laz")]
            write(paths[0], min(n_points, 500_000), point_format)
            write(paths[1], n_points, point_format)
            side = options.cells if options.job == "map" else Q
            print(f"{n_points:,} points of format {point_format}, to {side:,} × {side:,} cells")
            compare(*paths, options)


if __name__ == "__main__":
    main()
