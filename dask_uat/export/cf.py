"""A raster as the CF conventions lay it out: legal names, axes reversed, and attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.export.destination import KIND_ATTRIBUTE
from dask_uat.export.meanings import STD_CAVEAT, long_name, units_of
from dask_uat.export.names import array_name, distinct
from dask_uat.runtime.version import __version__
from dask_uat.samples.axes import axis_roles, is_latitude, is_longitude
from dask_uat.samples.times import to_dates

KIND = "grid"
_OUTPUT, _GRID_MAPPING = "output", "spatial_ref"


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    dims: tuple[str, ...]
    dtype: np.dtype
    attributes: dict[str, Any]
    #: None for a variable whose values come tile by tile.
    values: np.ndarray | None = None

    @property
    def fill_value(self) -> float | None:
        # CF allows no missing values in a coordinate, and a count of zero is not missing.
        return np.nan if self.values is None and self.dtype.kind == "f" else None


@dataclass(frozen=True)
class Dataset:
    sizes: dict[str, int]
    coordinates: list[Variable]
    variables: list[Variable]
    attributes: dict[str, str]


def describe(raster: Raster, names: Sequence[str], crs: Any, std_has_bias: bool) -> Dataset:
    """The layout of the named variables. ``crs`` is a ``pyproj.CRS`` or None."""
    schema, grid = raster.schema, raster.grid
    ours = [_OUTPUT, _GRID_MAPPING, *raster.variables]
    dims = distinct([*ours, *schema.input_labels], array_name)[len(ours) :]
    coordinates = [_coordinate(raster, axis, dim, crs) for axis, dim in enumerate(dims)]
    sizes = dict(zip(dims, grid.q, strict=True))
    variables = []
    for name in names:
        values = raster.variables[name]
        has_outputs = values.ndim > grid.n_axes and not schema.flat_output
        attributes = {"long_name": long_name(name, schema)} | _units(units_of(name, schema))
        if name == "std" and not std_has_bias:
            attributes["comment"] = STD_CAVEAT
        if crs is not None:
            attributes |= {"grid_mapping": _GRID_MAPPING, "coordinates": _GRID_MAPPING}
        own_dims = (_OUTPUT,) * has_outputs + tuple(reversed(dims))
        variables.append(Variable(name, own_dims, values.dtype, attributes))
    if any(_OUTPUT in variable.dims for variable in variables):
        labels = np.array(schema.output_labels)
        sizes[_OUTPUT] = len(labels)
        coordinates.append(Variable(_OUTPUT, (_OUTPUT,), labels.dtype, {}, labels))
    if crs is not None:
        mapping = crs.to_cf()
        # GDAL looks for the system under this name.
        mapping["spatial_ref"] = mapping["crs_wkt"]
        coordinates.append(Variable(_GRID_MAPPING, (), np.dtype("i4"), mapping, np.zeros((), "i4")))
    about = {"Conventions": "CF-1.9", "source": f"dask-uat {__version__}", KIND_ATTRIBUTE: KIND}
    return Dataset(sizes, coordinates, variables, about)


def _units(units: list[str | None]) -> dict[str, str]:
    """CF gives a variable one unit, so those of outputs that differ go under another name."""
    if len(set(units)) > 1:
        return {"output_units": "; ".join(unit or "unknown" for unit in units)}
    return {"units": units[0]} if units[0] else {}


def _coordinate(raster: Raster, axis: int, dim: str, crs: Any) -> Variable:
    schema, grid = raster.schema, raster.grid
    centres = grid.axis_centers(np.arange(grid.q[axis]), axis)
    role = next((role for role, at in axis_roles(schema).items() if at == axis), None)
    attributes = {"long_name": schema.input_labels[axis]} | _units([schema.input_unit(axis)])
    if axis in schema.time_inputs:
        centres, unit = _ticks(centres)
        attributes |= {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
    if role is not None:
        attributes["axis"] = role
    if role == "T":
        attributes["standard_name"] = "time"
    # A grid that is cut away from the date line may run on for another turn.
    elif role == "X" and is_longitude(schema, axis) and np.abs(centres).max() <= 720:
        attributes |= {"standard_name": "longitude", "units": "degrees_east"}
    elif role == "Y" and is_latitude(schema, axis) and np.abs(centres).max() <= 90:
        attributes |= {"standard_name": "latitude", "units": "degrees_north"}
    for described in crs.cs_to_cf() if crs is not None and role in ("X", "Y") else ():
        if described.get("axis") == role:
            attributes |= {key: described[key] for key in ("standard_name", "units")}
    return Variable(dim, (dim,), centres.dtype, attributes, centres)


def _ticks(seconds: np.ndarray) -> tuple[np.ndarray, str]:
    """Dates as whole numbers, which every reader turns back into the same dates."""
    ticks = to_dates(seconds).view(np.int64)
    return (ticks, "microseconds") if (ticks % 10**6).any() else (ticks // 10**6, "seconds")
