"""Another raster's cells, for a grid that must line up with it."""

import os
import warnings
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.raster import exact_side
from dask_uat.samples import Schema
from dask_uat.samples.arrays.cf import unit_of
from dask_uat.samples.axes import axis_roles, degree_axes
from dask_uat.samples.crs import crs_text
from dask_uat.store.location import Location

#: Coordinates may stray from an even spacing by this share of a cell, as float32 makes them.
_MOST_UNEVENNESS = 0.02
#: A stored transform that is this near the coordinates, in cells, is what they were made from.
_SAME_PLACE = 1e-6


@dataclass(frozen=True, eq=False)
class Template:
    """Each pair has X first."""

    label: str
    crs: str | None
    bounds: np.ndarray
    sides: tuple[float, float]
    #: Ascending, and to the last bit what xarray gives, which aligns two rasters by them.
    centers: tuple[np.ndarray, np.ndarray]
    names: tuple[str, str] = ("x", "y")
    is_in_degrees: bool = False


def read_template(
    like: Any, storage_options: dict[str, Any] | None = None, role: str = "like"
) -> Template:
    """From a raster's path, or from a DataArray or Dataset. Errors say that it is for ``role``."""
    if isinstance(like, Template):
        return like
    if hasattr(like, "coords"):
        return _from_xarray(like, f"the raster given as {role}", role)
    if not isinstance(like, str | os.PathLike | Location):
        raise TypeError(f"like is a {type(like).__name__}. Give a raster's path, or a DataArray.")
    location = like if isinstance(like, Location) else Location.of(like, storage_options)
    if not location.exists():
        raise FileNotFoundError(f"The raster {location.name}, given as like, does not exist.")
    suffix = PurePosixPath(location.path).suffix.lower()
    try:
        return (_from_cf if suffix in (".nc", ".nc4", ".zarr") else _from_gdal)(location, role)
    except OSError as error:
        raise ValueError(
            f"{location.name}, given as {role}, cannot be read as a raster: {error}"
        ) from None


def _from_gdal(location: Location, role: str) -> Template:
    try:
        import rasterio
    except ImportError as error:
        raise ImportError(
            f'Reading {location.name} needs rasterio. Install it with: pip install "dask-uat[geo]"'
        ) from error

    source = location.path if location.is_local else location.filesystem.open(location.path)
    with warnings.catch_warnings(action="ignore"), rasterio.open(source) as file:
        transform, crs, shape = file.transform, file.crs, (file.width, file.height)
    if transform.is_identity and not crs:
        raise ValueError(f"{location.name}, given as {role}, has no coordinates. Georeference it.")
    if transform.b or transform.d:
        raise ValueError(
            f"{location.name}, given as {role}, is rotated, but a grid runs along its system's "
            "axes. Warp it first."
        )
    starts, steps = (transform.c, transform.f), (transform.a, transform.e)
    axes = list(zip(starts, steps, shape, strict=True))
    x, y = (np.sort(np.arange(n) * step + (start + step / 2)) for start, step, n in axes)
    bounds = np.sort([[start, start + n * step] for start, step, n in axes])
    text = crs_text(crs.to_wkt(version="WKT2_2019")) if crs else None
    return Template(location.name, text, bounds, (abs(steps[0]), abs(steps[1])), (x, y))


def _from_cf(location: Location, role: str) -> Template:
    with open_cf(location, decode_times=False) as dataset:
        return _from_xarray(dataset, location.name, role)


def open_cf(location: Location, decode_times: bool = True) -> Any:
    """A NetCDF file or a Zarr store, as a Dataset whose values are not yet read."""
    import xarray as xr

    source: Any = location.path
    options: dict[str, Any] = {"engine": "netcdf4"}
    if location.path.lower().endswith(".zarr"):
        options = {"engine": "zarr", "consolidated": False}
        source = source if location.is_local else location.filesystem.get_mapper(source)
    elif not location.is_local:
        source, options = location.filesystem.open(source), {"engine": "h5netcdf"}
    return xr.open_dataset(source, decode_times=decode_times, **options)


def _from_xarray(data: Any, label: str, role: str) -> Template:
    from dask_uat.samples.formats.xarray_source import XarraySource
    from dask_uat.samples.selection import Selection

    dataset = data if hasattr(data, "data_vars") else data.to_dataset(name="value")
    layer = max(
        dataset.data_vars.values(), key=lambda each: (each.size, each.ndim), default=dataset
    )
    dims = [d for d in layer.dims if d in dataset.coords and dataset[d].dtype.kind in "iuf"][::-1]
    if len(dims) < 2:
        raise ValueError(f"{label} has no grid with two axes of coordinates, which {role} needs.")
    units = tuple(unit_of(dataset[dim].attrs) for dim in dims)
    schema = Schema(len(dims), 0, input_names=tuple(map(str, dims)), input_units=units)
    roles = axis_roles(schema)
    across, up = (str(dims[roles[axis]]) for axis in "XY")
    chosen = Selection(inputs=(across, up), outputs=(str(layer.name),))
    crs = XarraySource(dataset.isel(dict.fromkeys(layer.dims, slice(1)))).select(chosen).schema.crs
    stored = [each.attrs.get("GeoTransform") for each in dataset.variables.values()]
    transform = np.array(next(filter(None, stored), "nan " * 6).split(), float)
    x, y = (np.sort(dataset[dim].to_numpy().astype(float)) for dim in (across, up))
    (west, east, width), (south, north, height) = (
        _edges(centers, start, abs(step), f"{dim} of {label}")
        for centers, start, step, dim in (
            (x, transform[0], transform[1], across),
            (y, transform[3], transform[5], up),
        )
    )
    is_in_degrees = degree_axes(schema) is not None
    bounds = np.array([[west, east], [south, north]])
    return Template(label, crs, bounds, (width, height), (x, y), (across, up), is_in_degrees)


def _edges(
    centers: np.ndarray, start: float, side: float, label: str
) -> tuple[float, float, float]:
    """The ends and the side. A stored ``start`` and ``side`` may be from before a crop."""
    n, ends = len(centers), centers[[0, -1]]
    if not abs(np.ptp(ends) - side * (n - 1)) <= _SAME_PLACE * side:
        side = exact_side(ends[0], ends[1], n - 1) if n > 1 else np.nan
    if not np.abs(centers - np.linspace(ends[0], ends[1], n)).max() < _MOST_UNEVENNESS * side:
        raise ValueError(f"The coordinate {label} is not evenly spaced, as a grid's cells are.")
    edges = ends + np.array([-0.5, 0.5]) * side
    lo, hi = np.where(np.abs(edges - start) <= _SAME_PLACE * side, start, edges).tolist()
    return lo, hi, float(side)
