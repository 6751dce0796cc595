"""Monthly maps of air pollution from daily readings, and the days over the limit.

python examples/stations_over_time.py pm10.csv

The file has the columns x and y (UTM zone 32N), date and pm10.
"""

import sys

import pandas as pd

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model, write_grid

LIMIT = 50  # µg/m³ in a day

readings = open_samples(sys.argv[1], inputs=["x", "y", "date"], target="pm10", crs=32632)
model = SurfaceRegressor(limits=(0, None)).fit(readings)

monthly = {"mean_over": {"date": "MS"}, "mask": "hull", "overwrite": True}
write_grid(model, "monthly.nc", spacing=20_000, **monthly)
plot_model(model, "stations_over_time.jpg", **monthly)

days = pd.date_range("2005-01-01", "2005-12-31")
berlin = pd.DataFrame({"x": 798_000, "y": 5_828_000, "date": days})
chances = model.probability(berlin, above=LIMIT)
print(f"A rural station near Berlin would expect {chances.sum():.0f} days over {LIMIT} µg/m³")
