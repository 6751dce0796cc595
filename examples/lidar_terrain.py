"""From a classified lidar cloud to a ground model and a canopy height model.

    python examples/lidar_terrain.py [CLOUD.laz] [--crs EPSG:2992] [--spacing 2] [--out DIR]

Without a file, it makes up a cloud: hills, a river bank, a wood, and a lake that returns no
pulses. It needs the extra ``geo``.
"""

import argparse
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pyproj

from dask_uat import SurfaceRegressor, denoise, open_samples
from dask_uat.export import plot_model, write_grid

# Classes of the LAS specification.
GROUND, HIGH_VEGETATION, LOW_NOISE, HIGH_NOISE = 2, 5, 7, 18


def make_cloud(path):
    random = np.random.default_rng(0)
    x, y = random.uniform(0, [600, 400], (600_000, 2)).T
    z = 120 + 12 * np.sin(x / 70) * np.cos(y / 55) + 6 * np.tanh((y - 0.4 * x - 60) / 8)
    z += random.normal(0, 0.3, len(x))
    classes = np.full(len(x), GROUND)
    # Round crowns up to 25 m high, which stop three pulses in four.
    crowns = 25 - 0.12 * ((x % 20 - 11) ** 2 + (y % 20 - 11) ** 2)
    in_wood = np.hypot(x - 150, y - 270) < 100
    in_tree = in_wood & (crowns > 15) & (random.random(len(x)) < 0.75)
    z[in_tree] += crowns[in_tree]
    classes[in_tree] = HIGH_VEGETATION
    z[::5000], classes[::5000] = 400, HIGH_NOISE  # birds
    dry = np.hypot((x - 430) / 70, (y - 110) / 45) > 1
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = [494_000, 4_877_000, 0], [0.01, 0.01, 0.01]
    header.add_crs(pyproj.CRS("EPSG:32610"))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = 494_000 + x[dry], 4_877_000 + y[dry], z[dry]
    cloud.classification = classes[dry]
    cloud.write(path)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cloud", nargs="?", help="a LAS or LAZ file, folder or glob")
parser.add_argument("--crs", help="the coordinate system, if the cloud does not say")
parser.add_argument("--spacing", type=float, default=2, help="a pixel's side, in the cloud's units")
parser.add_argument("--out", type=Path, default=Path("lidar-terrain"))
parser.add_argument("--overwrite", action="store_true")
arguments = parser.parse_args()
out, overwrite, spacing = arguments.out, arguments.overwrite, arguments.spacing
if any(out.glob("*")) and not overwrite:
    parser.error(f"{out} is not empty. Choose another --out, or give --overwrite.")
out.mkdir(parents=True, exist_ok=True)
if arguments.cloud is None:
    arguments.cloud = out / "made-up.laz"
    make_cloud(arguments.cloud)


def returns(where):
    return open_samples(
        arguments.cloud, inputs=["x", "y"], target="z", where=where, crs=arguments.crs
    )


# The top of the canopy is the highest return in each pixel, noise aside.
everything = returns(f"classification not in ({LOW_NOISE}, {HIGH_NOISE})")
tops = denoise(everything, spacing=spacing, statistics=["max"])
pixels = {"spacing": spacing, "bounds": tops.bounds}

# The ground is a smooth surface through the ground returns, which bridges the gaps under trees.
ground = SurfaceRegressor(**pixels).fit(returns(f"classification == {GROUND}"))
# Pixels far from every ground return, as on water, stay empty.
options = {"max_distance": 5 * spacing, "overwrite": overwrite}
write_grid(ground, out / "terrain.tif", **pixels, **options)
write_grid(ground, out / "terrain-error.tif", variable="std", **pixels, **options)
plot_model(ground, out / "terrain.png", **options)

# The canopy's height is the one less the other, on the same pixels.
centres = pd.DataFrame(tops.centers, columns=["x", "y"])
heights = pd.Series(np.maximum(tops["max"] - ground.predict(centres), 0), name="canopy height")
canopy = denoise(centres, heights, **pixels)
write_grid(canopy, out / "canopy.tif", crs=tops.crs, overwrite=overwrite)
plot_model(canopy, out / "canopy.png", overwrite=overwrite)

print(f"{tops.n_samples:,} returns on {tops.q[0]} x {tops.q[1]} pixels")
print(f"RMSE of the ground at held-out returns: {ground.diagnostics_['error'][0]:.3g}")
print(f"highest canopy: {heights.max():.3g}")
print(f"wrote terrain.tif, terrain-error.tif, canopy.tif and two pictures in {out}")
