"""Distances round a periodic axis, for searches that know only straight ones."""

import numpy as np

from dask_uat.cubes.geometry.periods import cut, wrapper
from dask_uat.samples import Schema

#: This share of the samples at either end of an axis may be strays.
_STRAY_SHARE = 1e-3

#: One for each axis, or none at all.
Periods = tuple[float | None, ...]


def nearest_turn(
    points: np.ndarray, periods: Periods, middle: np.ndarray | None = None
) -> np.ndarray:
    """The same n × d places, each within half a period of ``middle`` or of zero."""
    points = np.array(points, np.float64)
    for axis, period in enumerate(periods):
        if period:
            offsets = points[:, axis] - (0.0 if middle is None else middle[axis])
            with np.errstate(invalid="ignore"):
                points[:, axis] -= period * np.rint(offsets / period)
    return points


def usual_bounds(places: np.ndarray, schema: Schema) -> np.ndarray:
    """The d × 2 bounds of n × d places, but for strays and a periodic axis's widest gap."""
    bounds = np.column_stack([places.min(axis=0), places.max(axis=0)]).astype(np.float64)
    for axis, (lo, hi) in enumerate(bounds.tolist()):
        if period := schema.period(axis):
            bounds[axis] = cut(places[:, axis], lo, hi, period)
    columns, shares = wrapper(bounds, schema)(tuple(places.T)), [_STRAY_SHARE, 1 - _STRAY_SHARE]
    body = np.quantile(columns, shares, axis=1, method="closest_observation").T
    return np.where(body[:, 1:] > body[:, :1], body, bounds)


def with_copies(
    points: np.ndarray, rows: np.ndarray, periods: Periods, middle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points, and a copy of each across every seam; and the rows of them all.

    A query within half a period of ``middle`` is then nearest to each point in a straight line.
    """
    for axis, period in enumerate(periods):
        if period:
            copies = points.astype(np.float64)
            copies[:, axis] += np.where(copies[:, axis] < middle[axis], period, -period)
            points, rows = np.concatenate([points, copies]), np.concatenate([rows, rows])
    return points, rows
