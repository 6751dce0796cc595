"""Leave-one-out error of a smoothed table, with no pass over the samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.tables.table import CubeTable
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.jit import kernel
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS
from dask_uat.uniform.smoothing.convolving import searched_windows
from dask_uat.uniform.smoothing.convolving.sums import KernelSums

#: A score holds about six copies of the outputs that it is smoothing.
_OUTPUTS_AT_ONCE = 12


@dataclass(frozen=True)
class Score:
    #: The weighted mean squared error of each output.
    errors: np.ndarray
    #: The mean share of a sample in its own cube's value.
    leverage: float


def score(table: CubeTable, smoothing: Sequence[float], limit: int) -> Score | None:
    """None if there is no quick way to smooth the table within ``limit`` cubes."""
    sums, moments = KernelSums(table, smoothing), table.moments
    if sums.route(len(table), limit) is searched_windows:
        return None
    weight, n_outputs = sums.weight[:, 0], moments.mean.shape[1]
    errors, is_lone = np.zeros(n_outputs), np.zeros(len(moments), bool)
    for start in range(0, n_outputs, _OUTPUTS_AT_ONCE):
        some = slice(start, start + _OUTPUTS_AT_ONCE)
        found = sums.at(table.ids, [sums.weights(), sums.means(some)], limit)
        smoothed = (np.ascontiguousarray(found[0]), np.ascontiguousarray(found[1]))
        mean, m2 = (np.ascontiguousarray(each[:, some]) for each in (moments.mean, moments.m2))
        cubes = (moments.count, weight, sums.typical_weight[:, 0], mean, m2)
        scales = (sums.weight_scale, sums.shift[some])
        leverage = _add_errors(*smoothed, *cubes, *scales, errors[some], is_lone)
    errors += _lone_errors(table, np.flatnonzero(is_lone), weight)
    return Score(errors / weight.sum(), leverage / weight.sum())


def _lone_errors(table: CubeTable, rows: np.ndarray, weight: np.ndarray) -> np.ndarray | float:
    """Samples with no neighbour in reach answer to the nearest other cube."""
    if len(rows) == 0 or len(table) == 1:
        return 0.0
    lone_weight, mean = weight[rows].sum(), table.moments.mean
    # A search costs about twice as much for each further axis.
    further_axes = max(0, sum(q > 1 for q in table.grid.q) - 2)
    most = max(THRESHOLDS.searches_at_least, THRESHOLDS.most_searches >> further_axes)
    if len(rows) > most:
        rows = np.sort(rows[np.argpartition(hash_ids(table.ids[rows]), most)[:most]])
    others = searched_windows.nearest_others(table.grid, table.ids, rows)
    return lone_weight * np.average((mean[rows] - mean[others]) ** 2, 0, weight[rows])


@kernel
def _add_errors(
    totals: np.ndarray,
    weighted_means: np.ndarray,
    count: np.ndarray,
    weight: np.ndarray,
    typical_weight: np.ndarray,
    mean: np.ndarray,
    m2: np.ndarray,
    weight_scale: float,
    shift: np.ndarray,
    errors: np.ndarray,
    is_lone: np.ndarray,
) -> float:
    leverage = 0.0
    for cube in range(len(count)):
        total, typical = totals[cube, 0], typical_weight[cube]
        leverage += weight[cube] * typical / total
        if not total - typical > 1e-10 * total:
            is_lone[cube] = True
            continue
        growth = total / (total - typical)
        # The same as growth for equal weights. Where one sample outweighs the rest, the spread in
        # the cube is the others', whose errors hardly grow when they are left out.
        mean_growth = total / (total - weight[cube] / count[cube])
        for output in range(len(errors)):
            gap = mean[cube, output] - shift[output] - weighted_means[cube, output] / total
            errors[output] += growth * (
                mean_growth * m2[cube, output] / weight_scale + growth * weight[cube] * gap * gap
            )
    return leverage
