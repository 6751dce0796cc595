"""Limits on a spline's values over boxes: it lies between the coefficients that bear on each."""

import math

import numpy as np

from dask_uat.surface.splines import cubic
from dask_uat.surface.splines.lattices import Box
from dask_uat.surface.splines.spline import Spline

#: The most coefficients that are summed at once.
_MOST_KNOTS = 2**21
#: Knots are refined until a box spans this many, since the limits look three knots further.
_KNOTS_PER_BOX = 4
#: In positions: the least width to refine for. On an axis with no spread a box has none.
_NARROWEST = 2.0**-6


def extremes(spline: Spline, boxes: Box) -> tuple[np.ndarray, np.ndarray]:
    """n × D lower and upper limits over n boxes, as far as they are in the spline's own box."""
    lattices = spline.lattices
    lower, upper = (
        np.maximum(boxes.lower, spline.box.lower),
        np.minimum(boxes.upper, spline.box.upper),
    )
    around = Box(lower.min(axis=0), upper.max(axis=0))
    spline = spline.over(around)
    filled = [number for number, level in enumerate(spline.levels) if len(level.coefficients)]
    last = max(filled, default=0)
    counts = spline.intervals_over(around, last)[1]
    if math.prod((counts + 3).tolist()) * spline.n_outputs <= _MOST_KNOTS or counts.max() <= 2:
        return _on_lattice(spline, last, Box(lower, upper))
    axis, side = int(np.argmax(counts)), lattices.spacing(last)
    middle = np.rint((around.lower + around.upper) / 2 / side)[axis] * side[axis]
    least = np.full((len(lower), spline.n_outputs), np.inf)
    most = -least
    for half in around.halves(axis, middle):
        rows = np.flatnonzero(
            (lower[:, axis] < half.upper[axis]) & (upper[:, axis] > half.lower[axis])
        )
        if len(rows):
            low, high = extremes(spline.over(half), boxes[rows])
            least[rows], most[rows] = np.minimum(least[rows], low), np.maximum(most[rows], high)
    return least, most


def _on_lattice(spline: Spline, last: int, boxes: Box) -> tuple[np.ndarray, np.ndarray]:
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    lattice, spacing = spline.summed(spline.box, last), spline.lattices.spacing(last).copy()
    values, origin = lattice.values, lattice.first * spacing
    sides = (boxes.upper - boxes.lower).max(axis=0, initial=_NARROWEST)
    while True:
        values = values[
            tuple(map(slice, np.ceil((spline.box.upper - origin) / spacing).astype(int) + 4))
        ]
        axis = int(np.argmin(sides / spacing))
        if sides[axis] >= _KNOTS_PER_BOX * spacing[axis] or 2 * values.size > _MOST_KNOTS:
            break
        values, spacing[axis] = cubic.refined(values, axis), spacing[axis] / 2
        # Knots before the box are dropped, or a small box would cost as much as its interval.
        skipped = int((spline.box.lower[axis] - origin[axis]) // spacing[axis])
        values = values[(slice(None),) * axis + (slice(skipped, None),)]
        origin[axis] += skipped * spacing[axis]
    values = values + spline.plane[0]
    for axis, slopes in enumerate(spline.plane[1:]):
        places = origin[axis] + (np.arange(values.shape[axis]) - 1) * spacing[axis]
        values += np.expand_dims(
            np.outer(places, slopes), tuple(np.delete(range(len(sides)), axis))
        )
    firsts = np.floor((boxes.lower - origin) / spacing).astype(np.int64)
    widths = (np.ceil((boxes.upper - origin) / spacing) - firsts).max(axis=0).astype(int) + 3
    low = high = values
    for axis, width in enumerate(widths):
        options = {"size": width, "axis": axis, "origin": -(width // 2), "mode": "nearest"}
        low, high = minimum_filter1d(low, **options), maximum_filter1d(high, **options)
    return low[tuple(firsts.T)], high[tuple(firsts.T)]
