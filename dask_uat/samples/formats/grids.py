"""Open a raster, a NetCDF or Zarr grid, or an xarray object, as a covariate or a template."""

import os
from collections.abc import Mapping
from typing import Any

from dask_uat.samples.formats.recognising import grid_source
from dask_uat.samples.gridded import Gridded
from dask_uat.samples.selection import warn_of_unread_crs


def open_grid(given: Any, name: str | None, options: Mapping[str, Any] | None) -> Gridded:
    """Of several variables or bands the one with this name; with no name, any that is largest."""
    if hasattr(given, "coords"):
        from dask_uat.samples.formats.xarray_source import XarraySource

        data = given if hasattr(given, "data_vars") else given.to_dataset(name="(values)")
        others = [key for key in data.coords if data[key].ndim and key not in data.dims]
        source: Any = XarraySource(data.drop_vars(others))
    else:
        source = grid_source(os.fspath(given), options or {})
    grid = source.grid(name)
    warn_of_unread_crs([source], "Correct it in the file.")
    return grid
