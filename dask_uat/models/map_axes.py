"""The two inputs that make a map, and how their units compare."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles, degree_axes
from dask_uat.samples.crs import axis_units, crs_parts, is_geographic, is_projected, metres_in
from dask_uat.samples.units import same_unit

#: Two map axes without units are taken to share one unless their ranges differ by more than this.
_MOST_ASPECT = 16
#: In degrees. At a pole itself a degree of longitude has no length to divide by.
_NEAR_POLE = 90 - 1e-6
#: Along each axis: the nodes between which a projection's areal scale is interpolated.
_AREA_NODES = 33
#: Long against the error of PROJ's inverses, and short against the earth.
_CROSS_METRES = 1000.0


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


def ground_areas(schema: Schema, bounds: np.ndarray, x: np.ndarray, y: np.ndarray) -> Any:
    """The true area of one unit of X by one of Y at each point, in ``ground_unit`` squared."""
    if is_in_degrees(schema, bounds):
        return math.prod(ground_lengths(schema, bounds, y))
    if schema.crs and is_projected(schema.crs):
        return _unprojected_areas(schema.crs, x, y)
    roles = axis_roles(schema)
    try:
        first, second = (metres_in(schema.input_unit(roles[role]) or "") for role in "XY")
    except (KeyError, ValueError):
        return 1.0
    return second / first


def _unprojected_areas(crs: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """PROJ is asked at a lattice of nodes, unless some of those are off the globe."""
    from scipy.interpolate import RectBivariateSpline

    if len(x) > _AREA_NODES**2 and np.ptp(x) and np.ptp(y):
        axes = [np.linspace(each.min(), each.max(), _AREA_NODES) for each in (x, y)]
        nodes = _areal_scales(crs, *np.meshgrid(*axes, indexing="ij"))
        if nodes.all():
            return np.exp(RectBivariateSpline(*axes, np.log(nodes)).ev(x, y))
    return _areal_scales(crs, x, y)


def _areal_scales(crs: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The ellipsoid's area over the map's, from a small cross in space; 0 off the globe.

    PROJ's own factors take Web Mercator's sphere for the ground.
    """
    from pyproj import Transformer

    plane = crs_parts(crs)[0]
    globe, ellipsoid = plane.geodetic_crs, _ellipsoid(crs)
    assert globe is not None
    inverse = Transformer.from_crs(plane, globe, always_xy=True)
    step = _CROSS_METRES / 2 / plane.axis_info[0].unit_conversion_factor
    ends = np.stack([x + step, x - step, x, x]), np.stack([y, y, y + step, y - step])
    lon, lat = np.array(inverse.transform(*ends)) * globe.axis_info[0].unit_conversion_factor
    with np.errstate(invalid="ignore"):
        radius = ellipsoid.a / np.sqrt(1 - ellipsoid.es * np.sin(lat) ** 2)
        around = np.cos(lat) * [np.cos(lon), np.sin(lon)]
        east, west, north, south = (
            np.stack([*around, (1 - ellipsoid.es) * np.sin(lat)], -1) * radius[..., None]
        )
        return (
            np.nan_to_num(np.linalg.norm(np.cross(east - west, north - south), axis=-1))
            / _CROSS_METRES**2
        )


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


def lengths_in_one_unit(bounds: np.ndarray, schema: Schema) -> np.ndarray:
    """1 for each axis with any spread, but less for the shorter of two that share a unit."""
    lengths = np.where(bounds[:, 1] > bounds[:, 0], 1.0, 0.0)
    if pair := axes_in_one_unit(bounds, schema):
        ranges = np.ptp(bounds[pair], axis=1)
        if are_degrees(bounds, schema, *pair):
            # Even at a pole, a degree of longitude keeps some length.
            ranges[0] *= max(np.cos(np.radians(bounds[pair[1]].mean())), 0.1)
        lengths[pair] = ranges / ranges.max()
    return lengths
