"""Blunders: samples that are far from their kriged values, where the neighbours agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.effects.factors import MEDIAN_SIZE
from dask_uat.surface.effects.innovations import FEWEST_ROWS, Kriger
from dask_uat.surface.effects.neighbours import nearest, packed
from dask_uat.surface.effects.points import Points
from dask_uat.surface.effects.runs import bad_runs

_MOST_PASSES = 6
#: Against the values' spread: smaller errors may be rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Judge:
    """Of one column of values."""

    kriger: Kriger
    #: No smaller error is a blunder: rounded values differ by whole steps.
    least_error: float
    #: The last of the points' labels is a group.
    has_groups: bool = False

    def neighbours(self, points: Points) -> np.ndarray:
        """As many as kriging has. Fewer would take sharp peaks for blunders."""
        return nearest(
            self.kriger.layout.places(points.inputs, points.keys, self.kriger.anisotropy),
            tuning.NEIGHBOURS,
        )

    def runs(
        self, points: Points, values: np.ndarray, neighbours: np.ndarray, is_run: np.ndarray
    ) -> np.ndarray:
        """``is_run`` is a first guess."""
        if not self.has_groups:
            return is_run
        return bad_runs(self.kriger, points, values, neighbours, is_run, self._least)

    def suspects(
        self,
        points: Points,
        values: np.ndarray,
        neighbours: np.ndarray,
        is_out: np.ndarray,
        is_run: np.ndarray,
    ) -> np.ndarray:
        """``is_out`` is a first guess. A blunder spoils its neighbours' errors until it is out."""
        errors, sizes, rows = *np.zeros((2, len(points))), np.arange(len(points))
        least, is_spared, is_out = self._least, np.zeros(len(points), bool), is_out | is_run
        for number in range(1, _MOST_PASSES + 1):
            others = packed(neighbours[rows], ~is_out[neighbours[rows]], tuning.CONDITIONING_ROWS)
            others[:, 0] = np.where(others[:, 0] < 0, neighbours[rows, 0], others[:, 0])
            kriged = self.kriger.held_out(points, values, rows, others)
            errors[rows], sizes[rows] = kriged.errors, kriged.errors / np.sqrt(kriged.variance)
            usual = np.median(np.abs(sizes[~is_out])) / MEDIAN_SIZE
            far = np.flatnonzero((np.abs(sizes) > tuning.FAR * usual) & (np.abs(errors) > least))
            far = far[~is_run[far]]
            is_alone, is_supported = _verdicts(sizes * ~is_run, usual, far, neighbours[far])
            # A peak's flanks show their support only while its top is out.
            is_spared[far] |= is_supported & is_out[far]
            was_out, is_out = is_out, is_run.copy()
            is_out[far] |= is_alone & ~is_supported & ~is_spared[far]
            is_out &= was_out | (number < _MOST_PASSES)
            is_changed = was_out != is_out
            if not is_changed.any():
                break
            rows = np.flatnonzero(is_changed[neighbours].any(axis=1))
        return is_out

    @property
    def _least(self) -> float:
        return max(self.least_error, _ROUNDING * self.kriger.spread)


def _verdicts(
    sizes: np.ndarray, usual: float, rows: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each of the rows is far off even for its place, and whether it has support."""
    from scipy.special import bdtrc

    own, theirs = np.abs(sizes[rows]), sizes[neighbours] * np.sign(sizes[rows, None])
    # Blunders push their neighbours' errors the other way, which must not excuse them.
    local = np.minimum(np.median(np.abs(theirs), axis=1), np.quantile(theirs, 0.75, axis=1))
    is_alone = own > tuning.FAR * local / MEDIAN_SIZE
    supports = (
        theirs[:, : tuning.SUPPORTERS]
        > np.maximum(tuning.SUPPORT_ERRORS * usual, tuning.SUPPORT_SHARE * own)[:, None]
    )
    shares = np.bincount(sizes[rows[is_alone]] > 0, minlength=2) / len(sizes)
    counts = supports.sum(axis=1)
    share = shares[(sizes[rows] > 0).astype(int)]
    spared = share * bdtrc(counts - 1, tuning.SUPPORTERS, share)
    is_rare = spared <= tuning.SPARED_SHARE
    return is_alone, (counts > 1) & is_rare


def rounding_of(values: np.ndarray) -> float:
    """An error of one step of the values, and a half more for a prediction's own rounding."""
    distinct = np.unique(values)
    is_rounded = 1 < len(distinct) < len(values) / 2
    return 1.5 * float(np.diff(distinct).min()) if is_rounded else 0.0


def suspects_among(judges: Sequence[Judge], points: Points) -> np.ndarray:
    """The keys of the rows that are wrong in any column."""
    is_out, points = np.zeros(len(points), bool), points.ordered()
    for judge, values in zip(judges, points.values.T, strict=True):
        if len(points) >= FEWEST_ROWS:
            neighbours = judge.neighbours(points)
            is_run = judge.runs(points, values, neighbours, np.zeros_like(is_out))
            is_out |= judge.suspects(points, values, neighbours, is_run, is_run)
    return points.keys[is_out]
