"""A surface's mean squared errors over the whole map, which it reports and does not act on."""

import math

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.held_out import HeldOut
from dask_uat.surface.validation.regression import Regressed
from dask_uat.surface.validation.sample import roughness
from dask_uat.surface.validation.variograms import FittedVariogram, coarse_to_fine

#: ``gap_error`` is defined by holes of these sizes. Each size has this many, all over the map.
_HOLE_ROWS, _N_HOLES = (4, 16, 64, 256), 160


def mean_square(
    whole: HeldOut, table: HeldOut, found: Regressed, kind: int, mean_roughness: float
) -> tuple[float, float]:
    """The surface's mean squared residual at weight 1, and its standard error.

    That is at single rows (0) or in blocks (1). ``table`` is the part of ``whole`` that is kriged.
    """
    rows = table.by_kind()[kind]
    squares = found.squares_and_variance(table)[0][rows]
    ratio = _ratio(squares, np.square(table.values - table.levels)[rows])
    seen, doubt = _of_levels(whole, whole.by_kind()[kind], mean_roughness)
    return ratio * seen, ratio * doubt


def _of_levels(table: HeldOut, rows: np.ndarray, mean_roughness: float) -> tuple[float, float]:
    """As ``mean_square``, for the levels alone.

    A few anomalies make most of a survey's error, and held-out rows may meet or miss them. So the
    squares are regressed on the roughness, whose mean over the whole table is known.
    """
    squares = (table.weight * np.square(table.values - table.levels))[rows]
    own = table.roughness[rows]
    if len(rows) < tuning.MOST_ROWS or not np.ptp(own) > 1e-6 * mean_roughness or not squares.any():
        return squares.mean(), squares.mean() * np.sqrt(2 / len(rows))
    own = own / mean_roughness
    design = np.column_stack([np.ones(len(own)), own - 1]) / (own + 1)[:, None]
    pulls = np.linalg.pinv(design)[0] / (own + 1)
    mean = max(pulls @ squares, squares.mean() / 16)
    return mean, float(np.linalg.norm(pulls * (squares / mean - 1))) * mean


def error_of_kind(
    whole: HeldOut, table: HeldOut, found: Regressed, kind: int, mean_roughness: float
) -> float:
    """The surface's own: what the rows show beyond the noise or, if that hides it, is expected."""
    seen, doubt = mean_square(whole, table, found, kind, mean_roughness)
    if (excess := seen - found.noise) > min(tuning.CERTAIN * doubt, found.noise):
        return excess / whole.weight.mean()
    rows = table.by_kind()[kind]
    return float(np.average(found.squares_and_variance(table)[1][rows], weights=table.weight[rows]))


def error_in_holes(
    table: HeldOut,
    found: Regressed,
    fitted: FittedVariogram,
    rows: Rows,
    share: float,
    tension: float,
) -> float:
    """The surface's own at the middle of a hole. ``rows`` are pooled to that share of the table's.

    A fold has room for only a dozen wide blocks, and whether one meets an anomaly is luck. So
    hundreds of holes are kriged, and the blocks give only the surface's error over kriging's.
    """
    output, units, kriging = fitted.units.output, fitted.units, fitted.kriging(coarse_to_fine(rows))
    ratio = 1.0
    if table.kriging:
        alone = np.square(table.values - units.centre - units.spread * table.kriging[1].mean)
        blocks = table.by_kind()[1]
        ratio = _ratio(found.squares_and_variance(table)[0][blocks], alone[blocks]) ** (1 - tension)
    sizes = [max(round(size * share), 1) for size in _HOLE_ROWS]
    sizes = [size for size in sizes if size <= len(rows) / 16] or [1]
    # Rough places make most of the error, so they get more of the holes, and each counts for less.
    chances = roughness(rows)[:, output]
    ends = np.cumsum(chances := chances + chances.mean() + 1e-300)
    marks = np.linspace(0, ends[-1], 2 * _N_HOLES * len(sizes) + 1)[1::2]
    means = []
    for number, size in enumerate(sizes):
        chosen = np.searchsorted(ends, marks[number :: len(sizes)])
        chosen, counts = np.unique(chosen, return_counts=True)
        holes = rows.take(chosen)
        kriged = kriging.at(holes.points, size)
        mean = kriged.mean
        if tension:
            # A soap film's middle is at the mean of its rim, which has about 4√size rows.
            ranks = np.arange(size, min(size + 4 * math.isqrt(size), len(rows))) + 1
            rim = kriging.neighbours.nearest(kriging.embedded(holes.points), ranks.tolist())[1]
            mean = mean + tension * (kriging.sites.values[rim].mean(axis=1) - mean)
        errors = holes.values[:, output] - units.centre - units.spread * mean
        excess = ratio * errors**2 - found.noise / holes.weight
        means.append(np.average(excess, weights=counts * (ends[-1] / chances[chosen])))
    # Noise can hide the error, but not the widest holes' share of it.
    least = units.spread**2 * float(np.median(kriged.variance)) / len(_HOLE_ROWS)
    return max(float(np.mean(means)), least)


def _ratio(squares: np.ndarray, others: np.ndarray) -> float:
    """Of two methods' squared errors at the same rows, weighted so that no one row decides."""
    if not (squares.any() and others.any()):
        return 1.0
    weight = 1 / (squares + others + 4 * np.mean(squares + others))
    return float(weight @ squares / (weight @ others))
