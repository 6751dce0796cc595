"""The two inputs that make a map, and how their units compare."""

from functools import lru_cache
from typing import Any

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles, degree_axes
from dask_uat.samples.crs import axis_units, is_geographic
from dask_uat.samples.units import same_unit

#: Two map axes without units are taken to share one unless their ranges differ by more than this.
_MOST_ASPECT = 16
#: In degrees. At a pole itself a degree of longitude has no length to divide by.
_NEAR_POLE = 90 - 1e-6


def map_axes(schema: Schema, needed_by: str) -> tuple[int, int]:
    """The positions of X and Y."""
    roles = axis_roles(schema)
    if "X" not in roles or "Y" not in roles:
        raise ValueError(
            f"{needed_by} needs a map: two inputs that are not dates. The inputs are "
            f"{', '.join(schema.input_labels)}. Leave it out."
        )
    return roles["X"], roles["Y"]


def is_in_degrees(schema: Schema, bounds: np.ndarray | None = None) -> bool:
    return bool(degree_axes(schema, bounds) or (schema.crs and is_geographic(schema.crs)))


def ground_unit(schema: Schema, bounds: np.ndarray) -> str | None:
    """What distances on a map are measured in."""
    if is_in_degrees(schema, bounds):
        return "m"
    return schema.input_unit(axis_roles(schema)["X"]) or axis_units(schema.crs).get("x")


def ground_lengths(schema: Schema, bounds: np.ndarray, y: Any) -> tuple[Any, Any]:
    """The length of one unit of X and of Y at each ``y``, in ``ground_unit``."""
    if not is_in_degrees(schema, bounds):
        return 1.0, 1.0
    ellipsoid = _ellipsoid(schema.crs or "EPSG:4326")
    latitude = np.radians(np.clip(y, -_NEAR_POLE, _NEAR_POLE))
    squared = 1 - ellipsoid.es * np.sin(latitude) ** 2
    degree = np.radians(ellipsoid.a) / np.sqrt(squared)
    return degree * np.cos(latitude), degree * (1 - ellipsoid.es) / squared


@lru_cache(maxsize=16)
def _ellipsoid(crs: str) -> Any:
    from pyproj import CRS

    return CRS(crs).get_geod()


def map_scales(bounds: np.ndarray, schema: Schema) -> np.ndarray:
    """What X and Y are multiplied by to compare them: by their ranges, if their units differ."""
    ends = bounds[list(map_axes(schema, "A mask"))]
    if is_in_degrees(schema, bounds):
        return np.array([np.cos(np.radians(ends[1].mean())), 1.0])
    if schema.crs or axes_in_one_unit(bounds, schema):
        return np.ones(2)
    return 1 / np.ptp(ends, axis=1)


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
    return degree_axes(schema, bounds) == (x, y)
