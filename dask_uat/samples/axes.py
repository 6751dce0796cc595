"""Which inputs run east, north and in time, and which of them are in degrees."""

import re
from typing import Any

import numpy as np

from dask_uat.samples.crs import axis_units
from dask_uat.samples.schema import Schema

#: Words that mean degrees anywhere in a name, as in ``decimalLongitude`` and ``gps_lat``.
_DEGREES = re.compile(
    r"(?P<X>longitude|\b(lon|lng)\b|(^|\bdec(imal)? )long\b)|(?P<Y>latitude|\blat\b)"
)
#: Words that give a direction only when they come first.
_DIRECTIONS = {"x": "X", "east": "X", "easting": "X", "y": "Y", "north": "Y", "northing": "Y"}
_UNITS = {"X": re.compile("degrees?[ _]?e(ast)?"), "Y": re.compile("degrees?[ _]?n(orth)?")}
#: Longitudes may run a turn past either convention, and a grid's cells a little past a pole.
_RANGES = {"X": (-360.0, 720.0), "Y": (-91.0, 91.0)}


def _named(name: str) -> tuple[str | None, bool]:
    """X or Y if the name says so, and whether it says degrees.

    It is X for ``X_ft``, ``x (m)``, ``geometry.x`` and ``PRODUCT/x``, but not for ``x1``.
    """
    parts = re.split("[/.]", name.strip())
    for part in (parts[0], name) if " " in name else (parts[-1], parts[0]):
        if found := _DEGREES.search(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", part).casefold()):
            return found.lastgroup, True
        if role := _DIRECTIONS.get(re.split(r"[\W_]", part.casefold())[0]):
            return role, False
    return None, False


def named_role(name: str) -> str | None:
    """X or Y, if the name says so."""
    return _named(name)[0]


def is_longitude(schema: Schema, axis: int, ends: Any = ()) -> bool:
    """Whether an input is a longitude in degrees: by its unit, its name or the samples' system.

    ``ends`` are some of its values, such as its bounds. If no longitude has them, it is none.
    """
    return _is_in_degrees(schema, axis, "X", ends)


def is_latitude(schema: Schema, axis: int, ends: Any = ()) -> bool:
    return _is_in_degrees(schema, axis, "Y", ends)


def degree_axes(schema: Schema, bounds: np.ndarray | None = None) -> tuple[int, int] | None:
    """The positions of the longitude and the latitude, if the inputs are places on the globe."""
    roles = axis_roles(schema)
    is_globe = all(
        role in roles
        and _is_in_degrees(schema, roles[role], role, () if bounds is None else bounds[roles[role]])
        for role in "XY"
    )
    return (roles["X"], roles["Y"]) if is_globe else None


def _is_in_degrees(schema: Schema, axis: int, role: str, ends: Any) -> bool:
    least, most = _RANGES[role]
    if axis in schema.time_inputs or not all(least <= end <= most for end in ends):
        return False
    unit = (schema.input_unit(axis) or "").strip().casefold()
    if _UNITS[role].fullmatch(unit):
        return True
    named, says_degrees = _named(schema.input_labels[axis])
    if named != role or (unit and not unit.startswith(("deg", "°"))):
        return False
    return says_degrees or axis_units(schema.crs).get("x") == "degrees_east"


def axis_roles(schema: Schema) -> dict[str, int]:
    """The position of the input that is X, Y and T, for each role that is filled.

    Names and units decide where they can, so that ``lat, lon`` is still drawn north up. Otherwise
    a grid's layout does, or else the first input that is not a date is X, and the next is Y.
    """
    free = [axis for axis in range(schema.n_inputs) if axis not in schema.time_inputs]
    roles = {"T": schema.time_inputs[0]} if schema.time_inputs else {}
    for role, unit in _UNITS.items():
        named = [axis for axis in free if named_role(schema.input_labels[axis]) == role]
        named = named or [a for a in free if unit.fullmatch((schema.input_unit(a) or "").lower())]
        if len(named) == 1:
            roles[role] = named[0]
            free.remove(named[0])
    free.sort(key=lambda axis: [*schema.map_axes, axis].index(axis))
    roles.update(zip([role for role in "XY" if role not in roles], free, strict=False))
    return roles
