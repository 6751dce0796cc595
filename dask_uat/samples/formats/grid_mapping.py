"""The coordinate system of some CF variables, from their ``grid_mapping``."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from dask_uat.samples.arrays.cf import unit_of
from dask_uat.samples.axes import degree_axes, named_role
from dask_uat.samples.crs import (
    crs_parts,
    crs_text,
    geographic_base,
    in_unit,
    is_projected,
    metres_in,
)
from dask_uat.samples.formats.variable_names import Names, Variable
from dask_uat.samples.layout import Roles
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import Source

_WKT = ("crs_wkt", "spatial_ref")
_SAYING = {"grid_mapping_name", "epsg_code", *_WKT}
_STANDARD_NAMES = re.compile(r"projection_[xy]_coordinate|(grid_)?(longitude|latitude)")


def mapped_crs(
    chosen: Roles[Variable], variables: Mapping[str, Variable], source: Source
) -> str | None:
    """None unless two of the inputs are the positions that the mapping describes."""
    positions = [each for each in chosen.inputs if each.name in variables and _is_position(each)]
    mapping = _mapping(chosen, positions, variables, source.label) if len(positions) == 2 else None
    # rioxarray gives a raster with no system a mapping that holds only its corner and cells.
    if mapping is None or (
        _SAYING.isdisjoint(mapping.attributes) and "GeoTransform" in mapping.attributes
    ):
        return None
    with source.reading_crs():
        unit = unit_of(positions[0].attributes)
        if _are_geographic(positions):
            # A projected grid often carries the longitude and latitude of each cell too.
            return geographic_base(_read(mapping, None))
        crs = _read(mapping, None)
        if not (unit and is_projected(crs)) or _is_own_unit(unit, crs):
            return crs
        return in_unit(_read(mapping, unit), unit)
    return None


def _is_own_unit(unit: str, crs: str) -> bool:
    """Old systems are in links, chains or Clarke's feet, which CF spells as so many metres."""
    own = crs_parts(crs)[0].axis_info[0]
    factor = re.fullmatch(r"(\d+\.\d+) (?:m|metres?|meters?)", unit)
    is_spelt = factor and math.isclose(float(factor[1]), own.unit_conversion_factor, rel_tol=1e-9)
    return bool(is_spelt) or (unit == own.unit_name and own.unit_conversion_factor != 1)


def _is_position(variable: Variable) -> bool:
    attributes = variable.attributes
    return (
        str(attributes.get("axis")).upper() in ("X", "Y")
        or bool(_STANDARD_NAMES.fullmatch(str(attributes.get("standard_name"))))
        or named_role(variable.short_name) is not None
        or variable.short_name in ("rlon", "rlat", "xc", "yc")
        or str(attributes.get("units")).startswith(("degrees_", "degree_"))
    )


def _are_geographic(positions: Sequence[Variable]) -> bool:
    if any(str(each.attributes.get("standard_name")).startswith("grid_") for each in positions):
        return False
    names = tuple(each.short_name for each in positions)
    units = tuple(unit_of(each.attributes) for each in positions)
    schema = Schema(2, 0, input_names=names, input_units=units)
    return degree_axes(schema) is not None


def _mapping(
    chosen: Roles[Variable],
    positions: Sequence[Variable],
    variables: Mapping[str, Variable],
    label: str,
) -> Variable | None:
    for variable in chosen.outputs + chosen.inputs:
        words = str(variable.attributes.get("grid_mapping") or "").strip()
        # The long form pairs each mapping with its coordinates: "osgb: x y wgs84: lat lon".
        pairs = re.findall(r"(\S+):\s*((?:[^\s:]+(?:\s+|$))*)", words)
        own = [name for name, uses in pairs if positions[0].short_name in uses.split()]
        name = own[0] if own else pairs[0][0] if pairs else words
        if name and (found := Names(variables, label).near(name, variable)):
            return found
    # Arithmetic in xarray keeps the mapping as a coordinate, and drops the attribute that names it.
    keys = {"grid_mapping_name", *_WKT}
    mappings = [each for each in variables.values() if not keys.isdisjoint(each.attributes)]
    return mappings[0] if len(mappings) == 1 else None


def _read(mapping: Variable, unit: str | None) -> str:
    attributes = mapping.attributes
    if text := next(filter(None, map(attributes.get, (*_WKT, "epsg_code"))), None):
        return crs_text(text if isinstance(text, str) else int(text))
    plain = {key: np.asarray(value).tolist() for key, value in attributes.items()}
    for key in plain.keys() & {"false_easting", "false_northing"} if unit else ():
        # CF gives these in the coordinates' unit, and pyproj takes them for metres.
        plain[key] *= metres_in(str(unit))
    return _from_cf(json.dumps(plain, sort_keys=True, default=str))


@lru_cache(maxsize=64)
def _from_cf(attributes: str) -> str:
    from pyproj import CRS

    return crs_text(CRS.from_cf(json.loads(attributes)))
