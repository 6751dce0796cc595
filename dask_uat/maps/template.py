"""Another raster's cells, for a grid that must line up with it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.raster import exact_side
from dask_uat.samples.axes import axis_roles, degree_axes
from dask_uat.samples.formats.grids import open_grid

#: Coordinates may stray from an even spacing by this share of a cell, as float32 makes them.
_MOST_UNEVENNESS = 0.02
#: A stored transform that is this near the coordinates, in cells, is what they were made from.
_SAME_PLACE = 1e-6


@dataclass(frozen=True, eq=False)
class Template:
    """Each pair has X first."""

    label: str
    crs: str | None
    bounds: np.ndarray
    sides: tuple[float, float]
    #: Ascending, and to the last bit what xarray gives, which aligns two rasters by them.
    centers: tuple[np.ndarray, np.ndarray]
    names: tuple[str, str] = ("x", "y")
    is_in_degrees: bool = False


def read_template(like: Any, storage_options: dict[str, Any] | None = None) -> Template:
    """From a raster's path, or from a DataArray or Dataset."""
    if isinstance(like, Template):
        return like
    if not (hasattr(like, "coords") or isinstance(like, str | os.PathLike)):
        raise TypeError(f"like is a {type(like).__name__}. Give a raster's path, or a DataArray.")
    grid = open_grid(like, None, storage_options)
    label = "the raster given as like" if hasattr(like, "coords") else grid.label
    schema, roles = grid.schema, axis_roles(grid.schema)
    if "X" not in roles or "Y" not in roles:
        raise ValueError(f"{label} has no grid with two axes of coordinates, which like needs.")
    across, up = (schema.input_labels[roles[role]] for role in "XY")
    x, y = (np.sort(grid.centers(roles[role])) for role in "XY")
    transform = grid.transform or (np.nan,) * 6
    west, east, width = _edges(x, transform[0], abs(transform[1]), f"{across} of {label}")
    south, north, height = _edges(y, transform[3], abs(transform[5]), f"{up} of {label}")
    bounds = np.array([[west, east], [south, north]])
    is_in_degrees = degree_axes(schema) is not None
    return Template(label, schema.crs, bounds, (width, height), (x, y), (across, up), is_in_degrees)


def _edges(
    centers: np.ndarray, start: float, side: float, label: str
) -> tuple[float, float, float]:
    """The ends and the side. A stored ``start`` and ``side`` may be from before a crop."""
    n, ends = len(centers), centers[[0, -1]]
    if not abs(np.ptp(ends) - side * (n - 1)) <= _SAME_PLACE * side:
        side = exact_side(ends[0], ends[1], n - 1) if n > 1 else np.nan
    if not np.abs(centers - np.linspace(ends[0], ends[1], n)).max() < _MOST_UNEVENNESS * side:
        raise ValueError(f"The coordinate {label} is not evenly spaced, as a grid's cells are.")
    edges = ends + np.array([-0.5, 0.5]) * side
    lo, hi = np.where(np.abs(edges - start) <= _SAME_PLACE * side, start, edges).tolist()
    return lo, hi, float(side)
