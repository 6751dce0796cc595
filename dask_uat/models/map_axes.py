"""The two inputs that make a map, and how their units compare."""

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles, is_latitude, is_longitude
from dask_uat.samples.units import same_unit

#: Two map axes without units are taken to share one unless their ranges differ by more than this.
_MOST_ASPECT = 16


def axes_in_one_unit(bounds: np.ndarray, schema: Schema) -> list[int]:
    """The X and Y axes if they share a unit, or seem to; else none."""
    roles, ranges = axis_roles(schema), np.ptp(bounds, axis=1)
    pair = [roles[role] for role in "XY" if role in roles and roles[role] not in schema.date_parts]
    if len(pair) < 2 or not all(ranges[pair]):
        return []
    first, second = map(schema.input_unit, pair)
    if are_degrees(bounds, schema, *pair):
        return pair
    if first and second:
        return pair if same_unit(first, second) else []
    return pair if ranges[pair].max() <= _MOST_ASPECT * ranges[pair].min() else []


def are_degrees(bounds: np.ndarray, schema: Schema, x: int, y: int) -> bool:
    return is_longitude(schema, x) and is_latitude(schema, y) and np.abs(bounds[y]).max() <= 91
