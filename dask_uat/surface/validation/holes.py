"""The error in gaps, from hundreds of separate holes all over the map.

A fold has room for only a dozen wide blocks, and whether one meets an anomaly is luck.
"""

import math

import numpy as np

from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.sample import roughness
from dask_uat.surface.validation.variograms import FittedVariogram, coarse_to_fine

#: The rows in a hole, if that is a 16th of all or less; and the holes of all sizes together.
_HOLE_ROWS, _N_HOLES = (4, 16, 64, 256), 768
_LEAST_SHARE = 0.25


def error_in_holes(
    fitted: FittedVariogram, rows: Rows, share: float, noise: float, ratio: float, tension: float
) -> float:
    """The surface's mean squared error at the middle of a hole, less the noise.

    ``rows`` are the table's, pooled to that share of their number. The holes are kriged, and the
    surface's squared residuals are ``ratio`` times kriging's.
    """
    output, units, kriging = fitted.units.output, fitted.units, fitted.kriging(coarse_to_fine(rows))
    sizes = [max(round(size * share), 1) for size in _HOLE_ROWS]
    sizes = [size for size in sizes if size <= len(rows) / 16] or [1]
    # Rough places make most of the error, so they get more of the holes, and each counts for less.
    chances = roughness(rows)[:, output]
    ends = np.cumsum(chances := chances + chances.mean() + 1e-300)
    marks = (np.arange(_N_HOLES) + 0.5) * (ends[-1] / _N_HOLES)
    means = []
    for number, size in enumerate(sizes):
        chosen, counts = np.unique(
            np.searchsorted(ends, marks[number :: len(sizes)]), return_counts=True
        )
        holes = rows.take(chosen)
        found = kriging.at(holes.points, size)
        mean = found.mean
        if tension:
            # A soap film's middle is at the mean of its rim, which has about 4√size rows.
            ranks = np.arange(size, min(size + 4 * math.isqrt(size), len(rows))) + 1
            rim = kriging.neighbours.nearest(kriging.embedded(holes.points), ranks.tolist())[1]
            mean = mean + tension * (kriging.sites.values[rim].mean(axis=1) - mean)
        errors = holes.values[:, output] - units.centre - units.spread * mean
        say = counts * (ends[-1] / chances[chosen])
        means.append(
            np.average(ratio ** (1 - tension) * errors**2 - noise / holes.weight, weights=say)
        )
    # Noise can hide the error, but not that share of the usual variance in the widest holes.
    least = _LEAST_SHARE * units.spread**2 * float(np.median(found.variance))
    return max(float(np.mean(means)), least)
