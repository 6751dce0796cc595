"""Write a large GeoTIFF of a surface: its time and peak memory, and whether GDAL sees a COG.

    python -m benchmarks.grids [--side 16384] [--format tif]

It is written plain, and then projected to the next UTM zone and masked: by the samples' hull, and
by a jagged outline in degrees. Both masks keep most cells, so that they save little work.
The peer is the plain way: the whole grid in memory, then GDAL's COG driver.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import Transformer

from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed
from dask_uat import SurfaceRegressor, load
from dask_uat.export import write_grid

SIDE = 16_384
CRS, NEXT_ZONE, CORNER = "EPSG:32610", "EPSG:32611", np.array([740_000, 4_200_000])


def field(x, y):
    return 100 * np.sin(x / 900) * np.cos(y / 700) + 10 * np.sin(x / 90 + y / 110)


def fit(path, side):
    random = np.random.default_rng(0)
    X = random.random((500_000 * side // SIDE, 2)) * side
    y = field(*X.T) + random.normal(0, 1, len(X))
    SurfaceRegressor(bounds=CORNER[:, None] + [0, side]).fit(X + CORNER, y).save(path)


def by_tiles(model, path):
    write_grid(model, path, spacing=1, variable="prediction", crs=CRS)


def projected(model, path, mask):
    """As many cells as the plain grid has, about the same middle."""
    middle = Transformer.from_crs(CRS, NEXT_ZONE).transform(*model.bounds_.mean(axis=1))
    bounds = np.round(middle)[:, None] + np.ptp(model.bounds_[0]) * np.array([-0.5, 0.5])
    options = {"crs": CRS, "to_crs": NEXT_ZONE, "mask": mask, "variable": "prediction"}
    write_grid(model, path, spacing=1, bounds=bounds, **options)


def in_hull(model, path):
    projected(model, path, "hull")


def in_outline(model, path):
    square = shapely.box(*model.bounds_.T.ravel())
    ring = shapely.get_coordinates(shapely.segmentize(square, square.length / 20_000))[:-1]
    turn = np.linspace(0, 2 * np.pi, len(ring))[:, None]
    middle = model.bounds_.mean(axis=1)
    ring = middle + (ring - middle) * (0.97 + 0.02 * np.sin(60 * turn) + 0.005 * np.sin(900 * turn))
    degrees = Transformer.from_crs(CRS, 4326, always_xy=True).transform(*ring.T)
    outline = path.with_suffix(".geojson")
    outline.write_text(shapely.to_geojson(shapely.Polygon(np.column_stack(degrees))))
    projected(model, path, outline)


def all_at_once(model, path):
    values = model.to_xarray(spacing=1)["prediction"].astype("float32").to_numpy().T[::-1]
    side = len(values)
    place = {"crs": CRS, "transform": rasterio.Affine(1, 0, CORNER[0], 0, -1, CORNER[1] + side)}
    options = {"compress": "deflate", "level": 1, "predictor": "yes", "num_threads": "all_cpus"}
    options |= {"overview_resampling": "average", "dtype": "float32"}
    with rasterio.open(path, "w", "COG", side, side, 1, **place, **options) as file:
        file.write(values, 1)


def measured(write, model_path, path):
    model = load(model_path)
    start = time.process_time()
    with peak_memory() as peak:
        seconds, _ = timed(lambda: write(model, path))
    return seconds, time.process_time() - start, peak.bytes


def check(path, model, side):
    rows, columns = np.random.default_rng(1).integers(side, size=(2, 200))
    with rasterio.open(path) as file:
        layout, (x, y) = file.tags(ns="IMAGE_STRUCTURE").get("LAYOUT"), file.xy(rows, columns)
        found = np.ravel(list(file.sample(np.column_stack([x, y]))))
        points = np.column_stack(Transformer.from_crs(file.crs, CRS).transform(x, y))
        print(
            f"    GDAL reads {file.width:,} x {file.height:,} {file.dtypes[0]}, layout {layout}, "
            f"{len(file.overviews(1))} overviews; {np.isfinite(found).mean():.0%} have a value, "
            f"within {np.nanmax(np.abs(found - model.predict(points))):.1e} of predict"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=SIDE)
    parser.add_argument("--format", choices=["tif", "nc", "zarr"], default="tif")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    is_tif = arguments.format == "tif"
    with tempfile.TemporaryDirectory() as folder:
        model_path = Path(folder, "model.zip")
        in_fresh_process(fit, model_path, arguments.side)
        plain = None
        peers = [all_at_once] * (is_tif and not arguments.no_peer)
        for write in [by_tiles, in_hull, in_outline, *peers]:
            path = Path(folder, f"{write.__name__}.{arguments.format}")
            seconds, processor, peak = in_fresh_process(measured, write, model_path, path)
            size, plain = sum(f.stat().st_size for f in (path, *path.rglob("*"))), plain or seconds
            print(
                f"{write.__name__:<12} {seconds:6.1f} s ({seconds / plain:.2f} of plain), "
                f"processor {processor:.1f} s, peak {peak / MIB:6,.0f} MiB, "
                f"file {size / MIB:,.0f} MiB"
            )
            if is_tif:
                check(path, load(model_path), arguments.side)


if __name__ == "__main__":
    main()
