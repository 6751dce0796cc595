"""Which inputs run east, north and in time."""

import re

from dask_uat.samples.schema import Schema

LONGITUDE = {"lon", "long", "lng", "longitude"}
LATITUDE = {"lat", "latitude"}
_WORDS = {
    "X": LONGITUDE | {"x", "east", "easting"},
    "Y": LATITUDE | {"y", "north", "northing"},
}


def first_word(name: str) -> str:
    """``x`` for ``X_ft`` or ``x (m)``; but ``x1`` stays ``x1``.

    It is also ``x`` for ``geometry.x`` and ``PRODUCT/x``.
    """
    words = [re.split(r"[\W_]", part.strip().casefold())[0] for part in re.split("[/.]", name)]
    is_path = " " not in name and any(words[-1] in known for known in _WORDS.values())
    return words[-1] if is_path else words[0]


def named_role(name: str) -> str | None:
    """X or Y, if the name says so."""
    return next((role for role, words in _WORDS.items() if first_word(name) in words), None)


def is_longitude(schema: Schema, axis: int) -> bool:
    """Whether an input is a longitude in degrees, by its unit or else by its name."""
    return _is_in_degrees(schema, axis, LONGITUDE, "e(ast)?")


def is_latitude(schema: Schema, axis: int) -> bool:
    return _is_in_degrees(schema, axis, LATITUDE, "n(orth)?")


def _is_in_degrees(schema: Schema, axis: int, words: set[str], direction: str) -> bool:
    unit = (schema.input_unit(axis) or "").strip().casefold()
    if re.fullmatch(f"degrees?[ _]?{direction}", unit):
        return True
    is_named = first_word(schema.input_labels[axis]) in words
    return is_named and axis not in schema.time_inputs and (not unit or unit.startswith("deg"))


def axis_roles(schema: Schema) -> dict[str, int]:
    """The position of the input that is X, Y and T, for each role that is filled.

    Names decide where they can, so that ``lat, lon`` is still drawn north up. Otherwise the
    first input that is not a date is X, and the next is Y.
    """
    free = [axis for axis in range(schema.n_inputs) if axis not in schema.time_inputs]
    roles = {"T": schema.time_inputs[0]} if schema.time_inputs else {}
    for role, words in _WORDS.items():
        named = [axis for axis in free if first_word(schema.input_labels[axis]) in words]
        if len(named) == 1:
            roles[role] = named[0]
            free.remove(named[0])
    roles.update(zip([role for role in _WORDS if role not in roles], free, strict=False))
    return roles
