"""Fit folds with some settings, and compare their errors on the rows that were hidden."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.multilevel.descent import Settings, descend
from dask_uat.surface.splines.lattices import KEY_BITS, MOST_TILED_AXES, Lattices
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation.folds import Fold, threads_for

#: Hidden rows are scored in this many regions of a fold, since neighbours' errors go together.
_REGIONS = 48
#: Once cells number this share of the rows, a finer level is tried only if the last gained this.
_APART, _WORTH_GOING_ON = 0.8, 0.02
#: Detail may hide below any number of idle levels, but not once cells number this share of rows.
_NEARLY_APART = 1 / 8
#: With too many inputs for tiles, a level's knots are limited.
_MOST_KNOTS = 2**22
#: And the table is pooled until its rows lie under this many splines in all.
_MOST_SPLINES = 2**27
#: To be fitted whatever it shows, a finer level must gain this many standard errors, or this share
#: of the squared error, as it may at a single peak.
_WORTH_A_LEVEL, _WORTH_A_LEVEL_ANYWHERE = 1.0, 0.002


@dataclass(frozen=True, eq=False)
class Score:
    """Each output's squared errors at its best level, by region: regions × D."""

    last: np.ndarray
    single: np.ndarray
    blocks: np.ndarray


def gain(old: np.ndarray, new: np.ndarray) -> float:
    """By how many standard errors the new sums of squares are the smaller, over their outputs.

    Regions count by their relative change, so that one outlier or one peak does not decide.
    """
    totals = old + new
    changes = np.divide(old - new, totals, out=np.zeros_like(totals), where=totals > 0)
    changes = changes.reshape(len(old), -1).mean(axis=1)[totals.reshape(len(old), -1).any(axis=1)]
    # Changes that are only rounding must not decide, or the chunks would.
    spread = math.hypot(float(np.std(changes)), 1e-7) if len(changes) > 2 else math.inf
    found = float(changes.sum()) / math.sqrt(max(len(changes), 1)) / spread
    olds, news = old.sum(axis=0), new.sum(axis=0)
    agrees = np.sum((olds - news) / np.where(olds + news > 0, olds + news, 1.0)) * found > 0
    return found if agrees else 0.0


def finest_bits(scales: Scales) -> int:
    n_axes = scales.lattices.n_axes
    return KEY_BITS if n_axes <= MOST_TILED_AXES else scales.bits_for(_MOST_SPLINES / 4**n_axes)


def has_room(lattices: Lattices, level: int, n_cells: int) -> bool:
    knots = min(math.prod(lattices.shape(level)), n_cells * 4**lattices.n_axes)
    return lattices.n_axes <= MOST_TILED_AXES or knots <= _MOST_KNOTS


def scores(folds: Sequence[Fold], trials: Sequence[Settings]) -> list[Score]:
    jobs = [(fold, settings) for settings in trials for fold in folds]
    found = in_threads(lambda job: _errors(*job), jobs, threads_for(folds))
    return [_best(found[start : start + len(folds)]) for start in range(0, len(jobs), len(folds))]


def _errors(fold: Fold, settings: Settings) -> list[np.ndarray]:
    """After the plane and after each level: 2 × regions × D sums, of single rows and of blocks."""
    lattices, hidden = settings.lattices, fold.hidden
    kept, errors = fold.kept.on(lattices), []
    regions = np.arange(len(hidden)) * _REGIONS // len(hidden) + _REGIONS * fold.in_block
    fitted = np.zeros_like(hidden.values)
    for spline, _ in descend(settings, kept, lattices.finest + 1):
        if spline.levels:
            spline.levels[-1].coefficients.add_to(fitted, hidden.points)
        else:
            fitted += spline.at(hidden.points)
        squares = hidden.weight * np.square(hidden.values - fitted).T
        sums = [np.bincount(regions, column, 2 * _REGIONS) for column in squares]
        errors.append(np.transpose(sums).reshape(2, _REGIONS, -1))
        if _is_done(lattices, kept, [each[0].sum(axis=0) for each in errors]):
            break
    return errors


def _is_done(lattices: Lattices, rows: Rows, errors: list[np.ndarray]) -> bool:
    level = len(errors) - 2
    if level < 0:
        return False
    cells, next_cells = (len(rows.edges(lattices.bits(each))) - 1 for each in (level, level + 1))
    if cells == len(rows) or not has_room(lattices, level + 1, next_cells):
        return True
    if cells >= _APART * len(rows):
        return not np.any(errors[-1] < (1 - _WORTH_GOING_ON) * errors[-2])
    return cells >= _NEARLY_APART * len(rows) and bool(np.all(np.argmin(errors, axis=0) < level))


def _is_as_good(coarser: np.ndarray, best: np.ndarray) -> bool:
    is_close = coarser.sum() <= (1 + _WORTH_A_LEVEL_ANYWHERE) * best.sum()
    return bool(is_close and gain(coarser, best) < _WORTH_A_LEVEL)


def _best(by_fold: list[list[np.ndarray]]) -> Score:
    n_levels = max(map(len, by_fold))
    errors = np.concatenate([e + e[-1:] * (n_levels - len(e)) for e in by_fold], axis=2)
    steps = errors[:, 0].sum(axis=1).argmin(axis=0)
    for output, best in enumerate(steps.copy()):
        single = errors[:, 0, :, output]
        while steps[output] and _is_as_good(single[steps[output] - 1], single[best]):
            steps[output] -= 1
    chosen = np.take_along_axis(errors, steps[None, None, None], axis=0)[0]
    return Score(steps - 1, chosen[0], chosen[1])
