"""Gravity falls with height. Say so, and the map between the stations is far better.

python examples/stations_covariate.py southern-africa-gravity.csv.xz
"""

import sys

import pandas as pd

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model

stations = pd.read_csv(sys.argv[1]).rename(columns={"height_sea_level_m": "height"})
hidden = stations.sample(frac=0.2, random_state=0)
known = stations.drop(hidden.index)

errors = {}
for name, covariates in {"without height": [], "with height": ["height"]}.items():
    columns = {"inputs": ["longitude", "latitude"], "covariates": covariates}
    model = SurfaceRegressor().fit(open_samples(known, target="gravity_mgal", **columns))
    misses = hidden["gravity_mgal"] - model.predict(open_samples(hidden, **columns))
    errors[name] = (misses**2).mean() ** 0.5
    print(f"RMSE at hidden stations, {name}: {errors[name]:.1f} mGal")
print(model.coefficients_.round(4))

# Gravity at sea level. For gravity on the ground, give a terrain model: {"height": "dem.tif"}.
plot_model(
    model,
    "stations_covariate.jpg",
    covariates={"height": 0},
    max_distance=0.5,
    relief=True,
    overwrite=True,
)
