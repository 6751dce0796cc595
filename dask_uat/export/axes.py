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
    """``x`` for ``X_ft`` or ``x (m)``; but ``x1`` stays ``x1``."""
    return re.split(r"[\W_]", name.strip().casefold())[0]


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
