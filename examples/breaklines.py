"""A cliff, a ditch and a pond that stay sharp, from spot heights and the lines that mark them.

python examples/breaklines.py

The survey is made up, so that the true ground is known.
"""

import numpy as np
import pandas as pd
from shapely import LineString, Point

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model, write_contours

random = np.random.default_rng(0)


def ground(x, y):
    hills = 50 + np.sin(x / 17) * np.cos(y / 23)
    cliff = 4 * (y > 65 + 0.15 * x)
    ditch = 0.15 * abs(y - 15 - 0.1 * x)
    dry = np.clip((np.hypot(x - 35, y - 45) - 12) / 8, 0, 1)
    return 52.5 + dry * (hills + cliff + ditch - 52.5)


def spots(n_points):
    return pd.DataFrame(random.uniform(0, 100, (n_points, 2)), columns=["x", "y"])


# Each may also be a GIS file, in any coordinate system.
pond = Point(35, 45).buffer(12)
lines = {
    "faults": LineString([(0, 65), (100, 80)]),  # the height may jump
    "breaklines": LineString([(0, 15), (100, 25)]),  # the slope may jump
    "flatten": pond,  # level, at the height of its shore
}

survey = spots(1500).query("(x - 35) ** 2 + (y - 45) ** 2 > 12**2")
survey = survey.assign(height=ground(survey.x, survey.y) + random.normal(0, 0.05, len(survey)))
samples = open_samples(survey, inputs=["x", "y"], target="height", crs="EPSG:27700")
plain = SurfaceRegressor().fit(samples)
model = SurfaceRegressor(**lines).fit(samples)

fresh, errors = spots(10_000), {}
for name, fitted in {"without lines": plain, "with lines": model}.items():
    errors[name] = np.sqrt(np.mean((fitted.predict(fresh) - ground(fresh.x, fresh.y)) ** 2))
    print(f"RMSE {name}: {errors[name]:.3f} m")
print(f"The cliff's height: {model.throws_['throw'].median():.2f} m")

plot_model(model, "breaklines.jpg", overwrite=True)
write_contours(model, "contours.gpkg", interval=0.5, overwrite=True)
