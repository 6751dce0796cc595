"""The levels' settings, by their errors at held-out rows: anisotropy, smoothing and depth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface import tuning
from dask_uat.surface.multilevel.descent import Settings, descend
from dask_uat.surface.splines.lattices import KEY_BITS, MOST_TILED_AXES, Lattices
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation.folds import Fold, threads_for

#: With too many inputs for tiles, a level's knots are limited.
_MOST_KNOTS = 2**22
#: And the table is pooled until its rows lie under this many splines in all.
_MOST_SPLINES = 2**27


def chosen(folds: Sequence[Fold], scales: Scales, start: Settings, is_open: np.ndarray) -> Settings:
    """Each output's last level and, where that ``is_open``, its smoothing."""
    multiples = (1.0, *tuning.LESSER_SMOOTHINGS) if is_open.any() else (1.0,)
    candidates = [replace(start, smoothing=start.smoothing * each) for each in multiples]
    # A level's time and size go with its cells, so many of those must pay for themselves.
    cells = np.array([0, *map(scales.cells, range(scales.lattices.finest + 1))])
    prices = 1 + tuning.LEAST_GAIN * cells / max(
        tuning.VALIDATION_ROWS, tuning.NEARLY_APART * scales.n_rows
    )
    found, picks = _scores(folds, candidates[:2], prices), []
    # If a little less smoothing does not help, much less will not.
    if candidates[2:] and np.any(found[1].single.sum(axis=0) < found[0].single.sum(axis=0)):
        found += _scores(folds, candidates[2:], prices)
    for output in range(len(start.smoothing)):
        errors = [score.single[:, output] for score in found]
        gains = np.array([_gain(errors[0], each) for each in errors]) * is_open[output]
        # Sharp anomalies gain most from less smoothing, so regions count by their size too.
        by_size = np.array([_standard_errors(errors[0] - each) for each in errors])
        is_better = (gains > 0) & (np.maximum(gains, by_size) > tuning.WORTH_A_CHANGE)
        picks.append(np.argmin(np.where(is_better, np.sum(errors, 1), np.inf)))
    last = np.choose(picks, [score.last for score in found])
    # The last level's variance allows for finer detail, until a finer level has shown that there is
    # none. That does no harm where its cells have many rows.
    is_full = last + 1 < scales.level_for(scales.n_rows / tuning.FEWEST_ROWS)
    last += is_full & np.choose(picks, [score.has_gained for score in found])
    return replace(start, smoothing=start.smoothing * np.take(multiples, picks), last=last)


def chosen_lattices(folds: Sequence[Fold], start: Settings, lengths: np.ndarray) -> Lattices:
    """Knots as near to equally far apart as ``lengths`` ask, if held-out rows bear that out.

    ``lengths`` are those of one step along each axis, as the variograms measure them.
    """
    lattices = start.lattices
    is_free = (lattices.depths > 0) & (lengths > 0)
    octaves = np.log2(lengths.max() / np.where(is_free, lengths, lengths.max()))
    if octaves.max() < 0.5:
        return lattices

    def stretched(by: np.ndarray) -> Settings:
        proposed = np.minimum(np.rint(by), 2 * lattices.depths.max()).astype(int).tolist()
        return replace(start, lattices=replace(lattices, anisotropy=tuple(proposed)))

    old, new = _scores(folds, [start, best := stretched(octaves)])
    needed = tuning.CERTAIN * (1 - octaves.max() / tuning.PLAIN_ANISOTROPY)
    if sum(gains := old.gains(new)) <= needed or min(gains) <= min(-tuning.WORTH_A_CHANGE, needed):
        return lattices
    # The variogram's prior draws it toward isotropy, so one more octave is tried.
    (further,) = _scores(folds, [wider := stretched(octaves * (1 + 1 / octaves.max()))])
    return (wider if sum(new.gains(further)) > tuning.WORTH_A_CHANGE else best).lattices


def finest_bits(scales: Scales) -> int:
    n_axes = scales.lattices.n_axes
    return KEY_BITS if n_axes <= MOST_TILED_AXES else scales.bits_for(_MOST_SPLINES / 4**n_axes)


def has_room(lattices: Lattices, level: int, n_cells: int) -> bool:
    knots = min(math.prod(lattices.shape(level)), n_cells * 4**lattices.n_axes)
    return lattices.n_axes <= MOST_TILED_AXES or knots <= _MOST_KNOTS


@dataclass(frozen=True, eq=False)
class _Score:
    """Each output's best level, and its squared errors there by region: regions × D."""

    last: np.ndarray
    single: np.ndarray
    blocks: np.ndarray
    #: Whether that level still took much off the error.
    has_gained: np.ndarray

    def gains(self, other: "_Score") -> tuple[float, float]:
        """Single rows cannot see gaps, so the blocks are judged apart."""
        return _gain(self.single, other.single), _gain(self.blocks, other.blocks)


def _gain(old: np.ndarray, new: np.ndarray) -> float:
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


def _standard_errors(changes: np.ndarray) -> float:
    """How far their mean lies above zero."""
    return float(changes.mean() * math.sqrt(len(changes)) / (changes.std() + 1e-300))


def _scores(
    folds: Sequence[Fold], candidates: Sequence[Settings], prices: np.ndarray | None = None
) -> list[_Score]:
    jobs = [(fold, settings) for settings in candidates for fold in folds]
    found = in_threads(lambda job: _errors(*job, prices), jobs, threads_for(folds))
    return [_best(found[start : start + len(folds)]) for start in range(0, len(jobs), len(folds))]


def _errors(fold: Fold, settings: Settings, prices: np.ndarray | None) -> list[np.ndarray]:
    """After the plane and after each level: 2 × regions × D sums, of single rows and of blocks.

    Neighbours' errors go together, so regions and not rows are what is independent.
    """
    lattices, held_out, n_regions = settings.lattices, fold.held_out, tuning.FEWEST_ROWS
    kept, errors = fold.kept.on(lattices), []
    regions = np.arange(len(held_out)) * n_regions // len(held_out) + n_regions * fold.in_block
    fitted = np.zeros_like(held_out.values)
    for spline, _ in descend(settings, kept, lattices.finest + 1):
        if spline.levels:
            spline.levels[-1].coefficients.add_to(fitted, held_out.points)
        else:
            fitted += spline.at(held_out.points)
        squares = held_out.weight * np.square(held_out.values - fitted).T
        sums = [np.bincount(regions, column, 2 * n_regions) for column in squares]
        price = 1.0 if prices is None else prices[len(spline.levels)]
        errors.append(price * np.transpose(sums).reshape(2, n_regions, -1))
        if spline.levels and _is_done(lattices, kept, [each[0].sum(axis=0) for each in errors]):
            break
    return errors


def _is_done(lattices: Lattices, rows: Rows, errors: list[np.ndarray]) -> bool:
    level = len(errors) - 2
    cells, next_cells = (len(rows.edges(lattices.bits(each))) - 1 for each in (level, level + 1))
    if cells == len(rows) or not has_room(lattices, level + 1, next_cells):
        return True
    has_gained = np.any(errors[-1] < (1 - tuning.LEAST_GAIN) * errors[-2])
    return cells >= tuning.NEARLY_APART * len(rows) and not has_gained


def _best(by_fold: list[list[np.ndarray]]) -> _Score:
    n_levels = max(map(len, by_fold))
    errors = np.concatenate([e + e[-1:] * (n_levels - len(e)) for e in by_fold], axis=2)
    totals = errors[:, 0].sum(axis=1)
    steps = totals.argmin(axis=0)
    before = np.take_along_axis(totals, np.maximum(steps - 1, 0)[None], axis=0)[0]
    best = np.take_along_axis(errors, steps[None, None, None], axis=0)[0]
    return _Score(
        steps - 1, best[0], best[1], totals.min(axis=0) < (1 - tuning.LEAST_GAIN) * before
    )
