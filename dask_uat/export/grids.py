"""Write the grid of a model or a table as NetCDF, Zarr or GeoTIFF."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dask_uat.cubes import CubeTable
from dask_uat.export import geo
from dask_uat.export.destination import KIND_ATTRIBUTE, ZARR_FORMAT, Destination
from dask_uat.export.names import array_name, distinct, per_output
from dask_uat.runtime.version import __version__
from dask_uat.samples.axes import LATITUDE, LONGITUDE, axis_roles, first_word
from dask_uat.samples.schema import Schema

if TYPE_CHECKING:
    from dask_uat.uniform.regressor import UniformRegressor

KIND = "grid"
_RASTER_SUFFIXES = (".tif", ".tiff")
_SUFFIXES = (".nc", ".zarr", *_RASTER_SUFFIXES)
_LONG_NAMES = {
    "prediction": "predicted {}",
    "std": "standard error of predicted {}",
    "denoised": "{} before clustering",
    "count": "number of samples",
    "mean": "mean of {}",
    "variance": "variance of {}",
}


def write_grid(
    model: "UniformRegressor | CubeTable",
    path: str | os.PathLike[str],
    *,
    max_distance: Any = None,
    crs: Any = None,
    variable: str | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write ``to_xarray()`` to .nc, .zarr or .tif, with the axes in reverse order.

    ``variable`` keeps one variable alone. A GeoTIFF always holds one, with a band per output:
    by default a model's ``prediction`` or a table's ``mean``.
    """
    destination = Destination.checked(
        path, kind=KIND, suffixes=_SUFFIXES, overwrite=overwrite, storage_options=storage_options
    )
    is_raster = destination.suffix in _RASTER_SUFFIXES
    table = model if isinstance(model, CubeTable) else model.table_
    schema = table.schema
    if is_raster:
        _require_map(schema)
        geo.require_geo()
    if crs is not None:
        crs = geo.parse_crs(crs)
    with destination.draft() as draft:
        grid = _select(_grid_of(model, max_distance), variable)
        if is_raster:
            _write_raster(grid, schema, np.asarray(table.bounds), crs, draft)
        elif destination.suffix == ".zarr":
            _described(grid, schema, crs).to_zarr(
                draft, zarr_format=ZARR_FORMAT, consolidated=True, write_empty_chunks=True
            )
        else:
            _write_netcdf(_described(grid, schema, crs), draft)


def _grid_of(model: "UniformRegressor | CubeTable", max_distance: Any) -> xr.Dataset:
    if not isinstance(model, CubeTable):
        return model.to_xarray(max_distance=max_distance)
    if max_distance is not None:
        raise ValueError("A table has no values in its gaps: max_distance applies to a model.")
    return model.to_xarray()


def _select(grid: xr.Dataset, variable: str | None) -> xr.Dataset:
    if variable is None:
        return grid
    if variable not in grid.data_vars:
        names = ", ".join(map(str, grid.data_vars))
        raise ValueError(f"The grid has no variable {variable!r}. Choose one of {names}.")
    return grid[[variable]]


def _input_dims(grid: xr.Dataset) -> list[str]:
    return [str(dim) for dim in next(iter(grid.data_vars.values())).dims if dim != "output"]


def _described(grid: xr.Dataset, schema: Schema, crs: Any) -> xr.Dataset:
    """The grid as map tools expect it: legal names, axes reversed, and CF attributes."""
    ours = ["output", "spatial_ref", *map(str, grid.data_vars)]
    given = _input_dims(grid)
    dims = distinct(ours + given, array_name)[len(ours) :]
    described = xr.Dataset(
        attrs={"Conventions": "CF-1.9", "source": f"dask-uat {__version__}", KIND_ATTRIBUTE: KIND}
    )
    subject = "value" if schema.output_names is None else ", ".join(schema.output_names)
    for name, values in grid.data_vars.items():
        values = values.transpose(..., *reversed(given))
        attributes = {"long_name": _LONG_NAMES[str(name)].format(subject)}
        described[name] = ([*values.dims[: -len(dims)], *reversed(dims)], values.data, attributes)
    if "output" in grid.dims:
        described.coords["output"] = np.array(schema.output_labels, dtype=object)
    roles = axis_roles(schema)
    for axis, (dim, label) in enumerate(zip(dims, schema.input_labels, strict=True)):
        centres = grid[given[axis]].to_numpy()
        role = next((role for role in roles if roles[role] == axis), None)
        described.coords[dim] = (dim, centres, _axis_attributes(label, role, centres))
        # CF allows no missing values in a coordinate.
        described[dim].encoding["_FillValue"] = None
    if crs is None:
        return described
    if not {"X", "Y"} <= set(roles):
        raise ValueError(
            "A coordinate reference system needs two inputs that are not dates, and the inputs "
            f"are {', '.join(schema.input_labels)}. Leave it out."
        )
    return geo.with_crs(described, crs, x=dims[roles["X"]], y=dims[roles["Y"]])


def _axis_attributes(label: str, role: str | None, centres: np.ndarray) -> dict[str, str]:
    attributes = {"long_name": label} | ({} if role is None else {"axis": role})
    if role == "T":
        attributes["standard_name"] = "time"
    elif role == "X" and first_word(label) in LONGITUDE and np.abs(centres).max() <= 360:
        attributes |= {"standard_name": "longitude", "units": "degrees_east"}
    elif role == "Y" and first_word(label) in LATITUDE and np.abs(centres).max() <= 90:
        attributes |= {"standard_name": "latitude", "units": "degrees_north"}
    return attributes


def _write_netcdf(grid: xr.Dataset, path: Path) -> None:
    for values in grid.data_vars.values():
        values.encoding.update(zlib=True, complevel=1)
    try:
        grid.to_netcdf(path, engine="netcdf4")
    except (RuntimeError, OSError):
        # The library says "HDF error" or "Permission denied" whatever went wrong. If the disk
        # is full, one more write makes the system say so.
        with path.open("ab") as file:
            file.write(bytes(2**22))
        raise


def _require_map(schema: Schema) -> None:
    if schema.n_inputs != 2 or schema.time_inputs:
        raise ValueError(
            "A GeoTIFF needs exactly two inputs, neither of them a date, and this grid has "
            f"{schema.n_inputs}: {', '.join(schema.input_labels)}. Write .nc or .zarr instead."
        )


def _write_raster(
    grid: xr.Dataset, schema: Schema, bounds: np.ndarray, crs: Any, path: Path
) -> None:
    name = next(str(name) for name in ("prediction", "mean", *grid) if name in grid.data_vars)
    roles, dims = axis_roles(schema), _input_dims(grid)
    for label, (lo, hi) in zip(schema.input_labels, bounds, strict=True):
        if lo == hi:
            raise ValueError(
                f"Every sample has {label} = {lo:g}, so a GeoTIFF's pixels would have no size. "
                "Write .nc or .zarr instead, or fit with wider bounds."
            )
    values = grid[name].transpose(..., dims[roles["Y"]], dims[roles["X"]]).to_numpy()
    bands = values.reshape(-1, *values.shape[-2:])
    names = [name] if len(bands) == 1 else per_output(name, schema)
    geo.write_geotiff(bands, names, bounds[[roles["X"], roles["Y"]]], crs, path)
