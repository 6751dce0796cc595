"""Distances round a periodic axis, for searches that know only straight ones."""

import numpy as np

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
