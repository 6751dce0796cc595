"""From magnetic readings along flight lines to a levelled map in UTM, cut to the survey's outline.

python examples/flight_lines.py rio-magnetic.csv.xz
"""

import sys

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model, write_grid

survey = open_samples(
    sys.argv[1],
    inputs=["longitude", "latitude"],
    target="total_field_anomaly_nt",
    group="line_number",  # each line has its own level
    crs="EPSG:4326",
    to_crs="EPSG:32723",
)
model = SurfaceRegressor().fit(survey)

print("The lines that were farthest off level, in nT:")
print(model.offsets_.sort_values("offset", key=abs).tail(3).round(1))

write_grid(model, "magnetic.tif", mask="hull", overwrite=True)
write_grid(model, "magnetic-error.tif", mask="hull", variable="std", overwrite=True)
plot_model(model, "flight_lines.jpg", mask="hull", relief=True, overwrite=True)
