"""From years of gridded sea temperatures to the mean, least and greatest of each calendar month.

python examples/monthly_climatology.py sst.mnmean.nc

The source may also be a glob of many files, or scattered readings, and need not fit in memory.
"""

import sys

from dask_uat import denoise, open_samples
from dask_uat.export import plot_model, write_grid

samples = open_samples(sys.argv[1], inputs=["lon", "lat", "time.month"], target="sst")

# The readings lie on multiples of 2°, so the cells are centred there.
table = denoise(samples, spacing=(2, 2, 1), align="centers", statistics=["min", "max"])
print(f"{table.n_samples:,} readings in {len(table):,} cells and months")

write_grid(table, "climatology.nc", overwrite=True)
plot_model(table, "monthly_climatology.jpg", overwrite=True)
