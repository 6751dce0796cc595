"""From a lidar cloud to a terrain model that map tools open.

    python examples/lidar_terrain.py [CLOUD.laz] [--crs EPSG:2992] [--spacing 2] [--out DIR]

Without a file, it makes up a cloud: hills, a river bank, and a lake that returns no pulses.
It needs the extra ``geo``. Every return is used, so filter a real cloud to its ground returns
first if you want the bare earth.
"""

import argparse
from pathlib import Path

import laspy
import numpy as np

from dask_uat import UniformRegressor, open_samples
from dask_uat.export import plot_model, write_grid


def make_cloud(path):
    random = np.random.default_rng(0)
    x, y = random.uniform(0, [600, 400], (400_000, 2)).T
    z = 120 + 12 * np.sin(x / 70) * np.cos(y / 55) + 6 * np.tanh((y - 0.4 * x - 60) / 8)
    dry = np.hypot((x - 430) / 70, (y - 110) / 45) > 1
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = [494_000, 4_877_000, 0], [0.01, 0.01, 0.01]
    cloud = laspy.LasData(header)
    cloud.x, cloud.y = 494_000 + x[dry], 4_877_000 + y[dry]
    cloud.z = z[dry] + random.normal(0, 0.3, dry.sum())
    cloud.write(path)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cloud", nargs="?", help="a LAS or LAZ file, folder or glob")
parser.add_argument("--crs", help="the cloud's coordinate reference system")
parser.add_argument("--spacing", type=float, default=2, help="a pixel's side, in the cloud's units")
parser.add_argument("--out", type=Path, default=Path("lidar-terrain"))
parser.add_argument("--overwrite", action="store_true")
arguments = parser.parse_args()
out, overwrite = arguments.out, arguments.overwrite
if any(out.glob("*")) and not overwrite:
    parser.error(f"{out} is not empty. Choose another --out, or give --overwrite.")
out.mkdir(parents=True, exist_ok=True)
if arguments.cloud is None:
    arguments.cloud, arguments.crs = out / "made-up.laz", arguments.crs or "EPSG:32610"
    make_cloud(arguments.cloud)

samples = open_samples(arguments.cloud, inputs=["x", "y"], target="z")
model = UniformRegressor(spacing=arguments.spacing).fit(samples)

# Pixels far from every return stay empty, rather than taking the nearest shore's height.
reach = 3 * arguments.spacing
write_grid(model, out / "terrain.tif", crs=arguments.crs, max_distance=reach, overwrite=overwrite)
plot_model(model, out / "terrain.png", max_distance=reach, overwrite=overwrite)
print(f"{model.table_.n_samples:,} returns on {model.q_[0]} x {model.q_[1]} pixels")
print(f"leave-one-out RMSE: {model.diagnostics_['estimated_error'][0]:.3g}")
print(f"wrote {out / 'terrain.tif'} and {out / 'terrain.png'}")
