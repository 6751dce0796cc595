"""Coordinate reference systems and GeoTIFF, through the extra ``geo``."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr


def require_geo() -> None:
    try:
        import rioxarray  # noqa: F401  (it registers the accessor ``rio``)
    except ImportError as error:
        raise ImportError(
            "GeoTIFF files and coordinate reference systems need rioxarray. "
            'Install it with: pip install "dask-uat[geo]"'
        ) from error


def parse_crs(crs: Any) -> Any:
    """A ``pyproj.CRS`` from a code such as ``EPSG:2992``, from WKT or from a PROJ string."""
    require_geo()
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise ValueError(
            f"{crs!r} is not a known coordinate reference system. "
            "Give a code such as EPSG:4326, or WKT."
        ) from error


def with_crs(grid: xr.Dataset, crs: Any, x: str, y: str) -> xr.Dataset:
    """The grid with a CF grid mapping, and with the system's units on its two map axes."""
    grid = grid.rio.set_spatial_dims(x_dim=x, y_dim=y).rio.write_crs(crs)
    for axis in crs.cs_to_cf():
        name = {"X": x, "Y": y}.get(axis.get("axis"))
        if name is not None:
            grid[name].attrs.update(standard_name=axis["standard_name"], units=axis["units"])
    return grid


def write_geotiff(
    bands: np.ndarray, names: list[str], bounds: np.ndarray, crs: Any, path: Path
) -> None:
    """Write ``bands`` (band, y, x), whose y ascends, north up over the x and y ``bounds``."""
    from rasterio.io import MemoryFile
    from rasterio.transform import from_bounds

    (west, east), (south, north) = bounds
    _, height, width = bands.shape
    # No coordinates: the corners are the bounds, not what rounded centres would imply.
    raster = xr.DataArray(
        bands[:, ::-1].astype(np.float64, copy=False),
        dims=("band", "y", "x"),
        attrs={"long_name": tuple(names)},
    )
    raster.rio.write_transform(from_bounds(west, south, east, north, width, height), inplace=True)
    raster.rio.write_nodata(np.nan, inplace=True)
    if crs is not None:
        raster.rio.write_crs(crs, inplace=True)
    # GDAL only logs a write that fails as a file is closed, so Python does the writing.
    with MemoryFile() as memory:
        raster.rio.to_raster(
            memory.name,
            driver="GTiff",
            recalc_transform=False,
            tiled=True,
            compress="deflate",
            bigtiff="if_safer",
        )
        path.write_bytes(memory.getbuffer())
