"""From years of gridded sea temperatures to the mean of each calendar month.

    python examples/monthly_climatology.py [sst.mnmean.nc] [--target sst] [--spacing 2] [--out DIR]

The result equals xarray's ``groupby("time.month").mean()``, but the source may be any number of
files, or scattered readings, and need not fit in memory. It needs ``lon``, ``lat`` and ``time``.
NOAA's ERSST file ``sst.mnmean.nc`` is one such source. Without a file, it makes up an ocean.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr

from dask_uat import denoise, open_samples
from dask_uat.export import plot_model, write_grid


def make_ocean(path):
    """Ten years of months, with opposite seasons north and south, around one continent."""
    time = xr.DataArray(xr.date_range("2010-01", periods=120, freq="MS"), dims="time")
    lat = xr.DataArray(np.arange(70.0, -71, -2), dims="lat")
    lon = xr.DataArray(np.arange(0.0, 360, 2), dims="lon")
    seasons = np.cos((time.dt.month - 8) * np.pi / 6) * lat / 12
    sst = seasons + 28 * np.cos(np.radians(lat)) ** 2 + np.sin(np.radians(2 * lon))
    sst += np.random.default_rng(0).normal(0, 0.5, sst.shape)
    sst = sst.where(np.hypot(lon - 100, lat - 20) > 30).assign_attrs(units="degC")
    xr.Dataset({"sst": sst}, {"time": time, "lat": lat, "lon": lon}).to_netcdf(path)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("source", nargs="?", help="a file, folder, glob or URL")
parser.add_argument("--target", default="sst")
parser.add_argument("--spacing", type=float, default=2, help="a cell's side, in degrees")
parser.add_argument("--out", type=Path, default=Path("climatology"))
parser.add_argument("--overwrite", action="store_true")
arguments = parser.parse_args()
out, overwrite, spacing = arguments.out, arguments.overwrite, arguments.spacing
if any(out.glob("*")) and not overwrite:
    parser.error(f"{out} is not empty. Choose another --out, or give --overwrite.")
out.mkdir(parents=True, exist_ok=True)
if arguments.source is None:
    arguments.source = out / "made-up.nc"
    make_ocean(arguments.source)

samples = open_samples(
    arguments.source, inputs=["lon", "lat", "time.month"], target=arguments.target
)
# The source's points lie on multiples of the spacing, so the cells are centred there. For points
# half-way between, as at 0.5, 1.5, ..., leave align out.
table = denoise(samples, spacing=(spacing, spacing, 1), align="centers", statistics=["min", "max"])

write_grid(table, out / "climatology.nc", overwrite=overwrite)
plot_model(table, out / "climatology.png", overwrite=overwrite)
print(f"{table.n_samples:,} readings in {len(table):,} cells and months")
print(f"wrote {out / 'climatology.nc'} and {out / 'climatology.png'}")
