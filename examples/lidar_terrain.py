"""From a classified lidar cloud to the ground, each point's height above it, and the canopy.

python examples/lidar_terrain.py Topography.laz
"""

import sys

from dask_uat import SurfaceRegressor, denoise, open_samples
from dask_uat.export import plot_model, write_grid, write_predictions

cloud = sys.argv[1]

# Class 2 is the ground. Lakes have no such returns, and tension spans them without sagging.
returns = open_samples(cloud, inputs=["x", "y"], target="z", where="classification == 2")
ground = SurfaceRegressor(tension=1).fit(returns)
write_grid(ground, "ground.tif", spacing=1, overwrite=True)
plot_model(ground, "lidar_ground.jpg", overwrite=True)

# The whole cloud again, in which `residual` is the height above the ground.
write_predictions(ground, open_samples(cloud), "heights.laz", residual=True, overwrite=True)

# The canopy is the highest point in each cell. Classes 7 and 18 are noise, such as birds.
heights = open_samples(
    "heights.laz", inputs=["x", "y"], target="residual", where="classification not in (7, 18)"
)
canopy = denoise(heights, spacing=2, statistics=["max"])
write_grid(canopy, "canopy.tif", variable="max", overwrite=True)
plot_model(canopy, "lidar_canopy.jpg", variable="max", overwrite=True)
print(f"The tallest tree is {canopy['max'].max():.1f} m high.")
