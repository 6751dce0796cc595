"""The volume of a stockpile and its error, from a survey before it was tipped and one after.

python examples/stockpile_volume.py

The surveys are made up, so that the true volume is known.
"""

import numpy as np
import pandas as pd
from shapely import Point

from dask_uat import SurfaceRegressor
from dask_uat.export import plot_model

RADIUS, HEIGHT = 25, 9
random = np.random.default_rng(0)


def survey(pile_height, n_points=2000):
    """Spot heights, good to 10 cm, of uneven ground with a cone on it."""
    x, y = random.uniform(0, 100, (2, n_points))
    z = 50 + 0.03 * x + np.sin(x / 9) * np.cos(y / 13) + random.normal(0, 0.1, n_points)
    z += pile_height * np.maximum(1 - np.hypot(x - 55, y - 45) / RADIUS, 0)
    return pd.DataFrame({"x": x, "y": y}), pd.Series(z, name="height")


before = SurfaceRegressor().fit(*survey(0))
after = SurfaceRegressor().fit(*survey(HEIGHT))

yard = Point(55, 45).buffer(30)  # or a GIS file of polygons
pile = after.integrate(yard, minus=before)
print(f"Measured: {pile.value:,.0f} ± {pile.std:,.0f} m³")
print(f"True: {np.pi * RADIUS**2 * HEIGHT / 3:,.0f} m³")

plot_model(after, "stockpile_volume.jpg", mask=yard, overwrite=True)
