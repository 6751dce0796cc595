"""From six days of wind speeds under a satellite to a map of the globe, with no seam.

python examples/satellite_tracks.py jason3.csv
"""

import sys

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model

tracks = open_samples(sys.argv[1], inputs=["lon", "lat"], target="windspeed", crs="EPSG:4326")
model = SurfaceRegressor(limits=(0, None)).fit(tracks)

for name, place in {"the trade winds": (210, 10), "the Southern Ocean": (90, -50)}.items():
    (speed,), ((low,), (high,)) = model.predict([place]), model.interval([place])
    print(f"In {name}: {speed:.1f} m/s; a new reading, {low:.1f} to {high:.1f}")

# The altimeter reads only the sea, so the land stays blank.
plot_model(model, "satellite_tracks.jpg", to_crs="EPSG:8857", max_distance=3, overwrite=True)
