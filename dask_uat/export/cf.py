"""A raster as the CF conventions lay it out: legal names, axes in order, and attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.export.destination import GRID_KIND, KIND_ATTRIBUTE
from dask_uat.export.meanings import STD_CAVEAT, long_name, units_of
from dask_uat.export.names import array_name, distinct
from dask_uat.maps.variables import Question
from dask_uat.runtime.version import __version__
from dask_uat.samples.axes import axis_roles, is_latitude, is_longitude
from dask_uat.samples.crs import GRID_MAPPING, grid_mapping
from dask_uat.samples.schema import Schema
from dask_uat.samples.times import to_dates

_OUTPUT = "output"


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
    attributes: dict[str, Any]
    #: The raster's axes, as the file has them.
    order: list[int]
    wkt: str | None


def describe(
    raster: Raster, names: Sequence[str], std_has_bias: bool, n_samples: int, question: Question
) -> Dataset:
    """The layout of the named variables."""
    schema, grid, crs = raster.schema, raster.grid, raster.schema.crs
    order = _order(schema)
    ours = [_OUTPUT, GRID_MAPPING, *raster.variables]
    dims = distinct([*ours, *schema.input_labels], array_name)[len(ours) :]
    coordinates = [_coordinate(raster, axis, dim) for axis, dim in enumerate(dims)]
    sizes = dict(zip(dims, grid.q, strict=True))
    variables, methods = [], {}
    if periods := getattr(raster, "periods", None):
        axis, ends = periods[0].axis, np.array([each.ends for each in periods])
        *_, pair, name = distinct([*ours, *dims, "bnds", f"{dims[axis]}_bnds"], array_name)
        coordinates[axis], bounds = _with_bounds(coordinates[axis], ends, name, pair)
        sizes[pair], methods["cell_methods"] = 2, f"{dims[axis]}: mean"
        coordinates.append(bounds)
    for name in names:
        values = raster.variables[name]
        has_outputs = values.ndim > grid.n_axes and not schema.flat_output
        attributes = {"long_name": long_name(name, schema, question)} | _units(
            units_of(name, schema, raster.ground_unit)
        )
        attributes |= methods
        if name == "std" and not std_has_bias:
            attributes["comment"] = STD_CAVEAT
        if crs is not None:
            attributes |= {"grid_mapping": GRID_MAPPING, "coordinates": GRID_MAPPING}
        own_dims = (_OUTPUT,) * has_outputs + tuple(dims[axis] for axis in order)
        # GMT reads no integers of 64 bits.
        is_short = values.dtype.kind == "i" and n_samples <= np.iinfo("i4").max
        dtype = np.dtype("i4") if is_short else values.dtype
        variables.append(Variable(name, own_dims, dtype, attributes))
    if any(_OUTPUT in variable.dims for variable in variables):
        labels = np.array(schema.output_labels)
        sizes[_OUTPUT] = len(labels)
        coordinates.append(Variable(_OUTPUT, (_OUTPUT,), labels.dtype, {}, labels))
    mapping = {} if crs is None else grid_mapping(crs)
    if mapping:
        coordinates.append(Variable(GRID_MAPPING, (), np.dtype("i4"), mapping, np.zeros((), "i4")))
    about = {
        "Conventions": "CF-1.9",
        "source": f"dask-uat {__version__}",
        KIND_ATTRIBUTE: GRID_KIND,
    }
    # It tells GMT that values are of cells, and not of the corners between them.
    for_gmt = {"node_offset": np.int32(1)}
    return Dataset(sizes, coordinates, variables, about | for_gmt, order, mapping.get("crs_wkt"))


def _order(schema: Schema) -> list[int]:
    """CF's: time, any others, Y and X. The others are reversed if X and Y are."""
    roles = axis_roles(schema)
    first, last = ([roles[role] for role in some if role in roles] for some in ("T", "YX"))
    others = [axis for axis in range(schema.n_inputs) if axis not in roles.values()]
    return first + (others if last == sorted(last) else others[::-1]) + last


def _units(units: list[str | None]) -> dict[str, str]:
    """CF gives a variable one unit, so those of outputs that differ go under another name."""
    if len(set(units)) > 1:
        return {"output_units": "; ".join(unit or "unknown" for unit in units)}
    return {"units": units[0]} if units[0] else {}


def _coordinate(raster: Raster, axis: int, dim: str) -> Variable:
    schema, grid = raster.schema, raster.grid
    centres = raster.axis_centers(axis)
    role = next((role for role, at in axis_roles(schema).items() if at == axis), None)
    attributes: dict[str, Any] = {"long_name": schema.input_labels[axis]}
    attributes |= _units([schema.input_unit(axis)])
    if axis in schema.time_inputs:
        centres, unit = _ticks(centres)
        attributes |= {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
    if role is not None:
        attributes["axis"] = role
    if role == "T":
        attributes["standard_name"] = "time"
    elif role == "X" and is_longitude(schema, axis, centres[[0, -1]]):
        attributes |= {"standard_name": "longitude", "units": "degrees_east"}
    elif role == "Y" and is_latitude(schema, axis, centres[[0, -1]]):
        attributes |= {"standard_name": "latitude", "units": "degrees_north"}
    if role in ("X", "Y"):
        # GMT takes a grid's extent from it.
        attributes["actual_range"] = grid.bounds[axis]
    if role in ("X", "Y") and schema.crs is not None:
        from pyproj import CRS

        for described in CRS(schema.crs).cs_to_cf():
            if described.get("axis") == role:
                attributes |= {key: described[key] for key in ("standard_name", "units")}
    return Variable(dim, (dim,), centres.dtype, attributes, centres)


def _with_bounds(
    coordinate: Variable, ends: np.ndarray, name: str, pair: str
) -> tuple[Variable, Variable]:
    """The coordinate, and its bounds in its own unit."""
    if "calendar" in coordinate.attributes:
        ticks = 10**6 if coordinate.attributes["units"].startswith("micro") else 1
        ends = np.rint(ends * ticks).astype(np.int64)
    bounds = Variable(name, (coordinate.name, pair), ends.dtype, {}, ends)
    return replace(coordinate, attributes=coordinate.attributes | {"bounds": name}), bounds


def _ticks(seconds: np.ndarray) -> tuple[np.ndarray, str]:
    """Dates as whole numbers, which every reader turns back into the same dates."""
    ticks = to_dates(seconds).view(np.int64)
    return (ticks, "microseconds") if (ticks % 10**6).any() else (ticks // 10**6, "seconds")
