"""Check a bound's ``lipschitz`` against the samples, which can refute it but never confirm it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.cubes.binning.moments import Moments
from dask_uat.models.assumptions import Assumptions
from dask_uat.runtime.warning import warn

#: The chance that noise alone refutes a true slope.
_FALSE_ALARM = 1e-6
#: Finer scales than this many cubes are passed over, so that the check takes under a second.
_MOST_CUBES = 2**18
#: Pooling in more boxes than this for each cube would join hardly any.
_SPARSEST = 16
#: With more inputs, the next box in a sorted order is no nearer than any other.
_MOST_SORTED_AXES = 6
#: Every pair is tried among so many boxes, and the others meet only those a few places along.
_PAIRED_BOXES, _LAGS = 256, (1, 3)
#: Outputs and positions may have been rounded to float32 on their way here.
_ROUNDING, _LEAST_EXCESS = 2.0**-22, 1.001


@dataclass(frozen=True, eq=False)
class Boxes:
    """n boxes, and n × D means of their samples, which noise moved by ``allowances`` at most."""

    centers: np.ndarray
    half_sides: np.ndarray
    means: np.ndarray
    allowances: np.ndarray


@dataclass(frozen=True)
class Rise:
    """What the field must rise by between two boxes, and the most that it can run on each axis."""

    height: float
    run: np.ndarray

    def over(self, slopes: np.ndarray | float) -> float:
        """The height as a multiple of what these slopes allow."""
        allowed = math.hypot(*(self.run * slopes))
        return self.height / allowed if allowed else math.inf if self.height else 0.0


def check_table_slope(
    table: CubeTable | PointTable, assumptions: Assumptions, sigma: np.ndarray
) -> None:
    """Check at every scale: noise hides a slope on small cubes, and large ones blur it."""
    # Scales halve their cubes, so together they have under twice as many as the table.
    tail = math.sqrt(2 * math.log(4 * len(table) * len(sigma) / _FALSE_ALARM))

    def boxes(centers: np.ndarray, half_sides: np.ndarray, moments: Moments) -> Boxes:
        norms = np.sqrt(moments.typical_weight / moments.weight)[:, None]
        noise = np.fmax(sigma, np.sqrt(moments.variance))
        return Boxes(centers, half_sides, moments.mean, tail * noise * norms)

    warn_of_slopes((boxes(*scale) for scale in _scales(table)), assumptions.lipschitz)


def _scales(table: CubeTable | PointTable) -> Iterator[tuple[np.ndarray, np.ndarray, Moments]]:
    """The table, and copies pooled in ever larger boxes: their centres, half sides and moments."""
    moments, (lower, upper) = table.moments, table.bounds.T
    if isinstance(table, CubeTable):
        index, sides = table.index, table.grid.sides
    else:
        sides = (upper - lower) / _MOST_CUBES
        index = ((table.centers - lower) / np.where(sides > 0, sides, 1.0)).astype(np.int64)
    if len(table) <= _MOST_CUBES:
        yield table.centers, sides / 2 * isinstance(table, CubeTable), moments
    # Axes with few cubes wait for the others, so that the boxes keep the shape of the bounds.
    bits = np.array([int(last).bit_length() for last in index.max(axis=0)])
    n_checked = len(table)
    for level in range(bits.max() - 1, 0, -1):
        kept = np.minimum(bits, level)
        if 2 ** int(kept.sum()) > _SPARSEST * min(len(index), _MOST_CUBES):
            continue
        ids = (index >> bits - kept) @ (1 << np.cumsum(kept) - kept)
        members = np.full(1 << kept.sum(), -1)
        members[ids] = np.arange(len(ids))
        groups = (np.cumsum(members >= 0) - 1)[ids]
        index = index[members[members >= 0]]
        moments = moments.pool(groups, len(index))
        if len(index) <= min(_MOST_CUBES, n_checked // 2):
            n_checked, box = len(index), sides * 2.0 ** (bits - kept)
            yield lower + ((index >> bits - kept) + 0.5) * box, box / 2, moments


def warn_of_slopes(scales: Iterable[Boxes], lipschitz: np.ndarray) -> None:
    """Warn if two boxes of any one scale differ by more than ``lipschitz`` and noise allow."""
    # A slope of zero is refuted by any rise, and the steepest is the one to report.
    slopes = lipschitz if lipschitz.any() else np.ones(len(lipschitz))
    rises = [_steepest(boxes, *pairs, slopes) for boxes in scales for pairs in _pairs(boxes)]
    rise = max(rises, key=lambda rise: rise.over(slopes), default=None)
    if rise is None or not rise.over(lipschitz) > _LEAST_EXCESS:
        return
    is_one = bool(np.all(lipschitz == lipschitz[0]))
    given = f"{lipschitz[0]:g}" if is_one else "[" + ", ".join(f"{s:g}" for s in lipschitz) + "]"
    factor = "" if is_one else f", which is {rise.over(lipschitz):.3g} times what it allows there"
    warn(
        f"The samples refute lipschitz={given}: beyond their noise, they show a slope of at least "
        f"{rise.over(1.0):.3g}{factor}. So this bound does not hold. Give a larger lipschitz, or a "
        "larger sigma if some samples are outliers."
    )


def _pairs(boxes: Boxes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to compare. Any pair gives a true answer, and these are the likely steepest."""
    n_boxes, n_axes = boxes.centers.shape
    extremes = [boxes.means.argmin(axis=0), boxes.means.argmax(axis=0)]
    rows = np.unique(np.r_[*extremes, 0 : n_boxes : -(-n_boxes // _PAIRED_BOXES)])
    first, second = np.triu_indices(len(rows), 1)
    # In batches, since there may be hundreds of inputs or outputs.
    step = max(1, _MOST_CUBES // (n_axes + boxes.means.shape[1]))
    for start in range(0, len(first), step):
        yield rows[first[start : start + step]], rows[second[start : start + step]]
    if n_boxes > _PAIRED_BOXES and n_axes <= _MOST_SORTED_AXES:
        for axis in range(n_axes):
            order = np.lexsort(np.roll(boxes.centers.T, -axis, axis=0))
            yield from ((order[:-lag], order[lag:]) for lag in _LAGS)


def _steepest(boxes: Boxes, first: np.ndarray, second: np.ndarray, slopes: np.ndarray) -> Rise:
    half_sides = np.broadcast_to(boxes.half_sides, boxes.centers.shape)
    runs = np.abs(boxes.centers[first] - boxes.centers[second])
    runs += half_sides[first] + half_sides[second]
    one, other = boxes.means[first], boxes.means[second]
    doubt = boxes.allowances[first] + boxes.allowances[second] + _ROUNDING * np.abs(one)
    heights = np.fmax(np.abs(one - other) - doubt, 0.0).max(axis=1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.where(heights > 0, heights / np.linalg.norm(runs * slopes, axis=1), 0.0)
    pair = np.argmax(ratios)
    return Rise(float(heights[pair]), runs[pair])
