"""Write a large GeoTIFF of a surface: its time and peak memory, and whether GDAL sees a COG.

    python -m benchmarks.grids [--side 16384] [--format tif]

The peer is the plain way: the whole grid in memory, then GDAL's COG driver.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed
from dask_uat import SurfaceRegressor, load
from dask_uat.export import write_grid


def field(x, y):
    return 100 * np.sin(x / 900) * np.cos(y / 700) + 10 * np.sin(x / 90 + y / 110)


def fit(path, side):
    random = np.random.default_rng(0)
    X = random.random((500_000, 2)) * side
    y = field(*X.T) + random.normal(0, 1, len(X))
    SurfaceRegressor(bounds=[(0, side), (0, side)]).fit(X, y).save(path)


def by_tiles(model, path):
    write_grid(model, path, spacing=1, variable="prediction", crs="EPSG:32610")


def all_at_once(model, path):
    values = model.to_xarray(spacing=1)["prediction"].astype("float32").to_numpy().T[::-1]
    side = len(values)
    place = {"crs": "EPSG:32610", "transform": rasterio.Affine(1, 0, 0, 0, -1, side)}
    options = {"compress": "deflate", "level": 1, "predictor": "yes", "num_threads": "all_cpus"}
    options |= {"overview_resampling": "average", "dtype": "float32"}
    with rasterio.open(path, "w", "COG", side, side, 1, **place, **options) as file:
        file.write(values, 1)


def measured(write, model_path, path):
    model = load(model_path)
    with peak_memory() as peak:
        seconds, _ = timed(lambda: write(model, path))
    return seconds, peak.bytes


def check(path, model, side):
    points = np.random.default_rng(1).integers(side, size=(200, 2)) + 0.5
    with rasterio.open(path) as file:
        layout = file.tags(ns="IMAGE_STRUCTURE").get("LAYOUT")
        gap = np.abs(np.ravel(list(file.sample(points))) - model.predict(points)).max()
        print(
            f"GDAL reads {file.width:,} x {file.height:,} {file.dtypes[0]}, layout {layout}, "
            f"{len(file.overviews(1))} overviews, within {gap:.1e} of predict"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=16_384)
    parser.add_argument("--format", choices=["tif", "nc", "zarr"], default="tif")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    is_tif = arguments.format == "tif"
    with tempfile.TemporaryDirectory() as folder:
        model_path = Path(folder, "model.zip")
        in_fresh_process(fit, model_path, arguments.side)
        for write in [by_tiles] + [all_at_once] * (is_tif and not arguments.no_peer):
            path = Path(folder, f"{write.__name__}.{arguments.format}")
            seconds, peak = in_fresh_process(measured, write, model_path, path)
            size = sum(file.stat().st_size for file in (path, *path.rglob("*")))
            print(
                f"{write.__name__:<12} {seconds:6.1f} s, peak {peak / MIB:6,.0f} MiB, "
                f"file {size / MIB:,.0f} MiB"
            )
        if is_tif:
            check(Path(folder, "by_tiles.tif"), load(model_path), arguments.side)


if __name__ == "__main__":
    main()
