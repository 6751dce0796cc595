"""The table of held-out rows: what the levels and the kriging say of rows that they never saw."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface import tuning
from dask_uat.surface.kriging.estimation import without_ties
from dask_uat.surface.kriging.patches import Kriged
from dask_uat.surface.multilevel.descent import Descent, Settings, descend
from dask_uat.surface.multilevel.noise import log_noise
from dask_uat.surface.multilevel.variance import Spectrum, prior_sums
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.folds import Fold, threads_for
from dask_uat.surface.validation.mixing import Gaps
from dask_uat.surface.validation.sample import roughness
from dask_uat.surface.validation.variograms import FittedVariogram, coarse_to_fine


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One output's held-out rows, one fold after another."""

    weight: np.ndarray
    in_block: np.ndarray
    values: np.ndarray
    #: The levels' prediction, and n × 2: their variance near data and away from it.
    levels: np.ndarray
    shares: np.ndarray
    #: The log of the scatter between neighbours round each row, less its mean over the map.
    log_scatter: np.ndarray
    roughness: np.ndarray
    kriging: tuple[Gaps, Kriged] | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.weight)

    def by_kind(self) -> list[np.ndarray]:
        """The single rows, and those in blocks. If there are none of one kind, the others serve."""
        kinds = [np.flatnonzero(~self.in_block), np.flatnonzero(self.in_block)]
        return [rows if len(rows) else np.arange(len(self)) for rows in kinds]

    def kriged(
        self, fitted: FittedVariogram, folds: Sequence[Fold], pooled: Sequence[Rows]
    ) -> "HeldOut":
        """Some of the rows, from gaps of every size. ``pooled`` are each fold's rows to krige."""

        def of(number: int) -> tuple[np.ndarray, ...]:
            kept, rows = coarse_to_fine(pooled[number]), folds[number].held_out
            kriging, output = fitted.kriging(kept), fitted.units.output
            gaps, is_chosen = Gaps.of(kriging, kept, rows.points), np.zeros(len(rows), bool)
            is_tie = rows.values[:, output] == kept.values[gaps.nearest, output]
            usable = np.flatnonzero(without_ties(is_tie, fitted.is_noisy))
            octaves = np.unique(np.frexp(gaps.distance[usable])[1], return_inverse=True)[1]
            luck = hash_ids(rows.keys[usable], 0) * np.sqrt(np.bincount(octaves))[octaves]
            is_chosen[usable[np.argsort(luck)[: tuning.SCORED_ROWS // len(folds)]]] = True
            found = gaps.take(np.flatnonzero(is_chosen)), kriging.at(rows.points[is_chosen])
            return is_chosen, *(column for each in found for column in vars(each).values())

        found = in_threads(of, range(len(folds)))
        is_chosen, *columns = map(np.concatenate, zip(*found, strict=True))
        *own, _ = vars(self).values()
        table = HeldOut(*(each[is_chosen] for each in own))
        return replace(table, kriging=(Gaps(*columns[:6]), Kriged(*columns[6:])))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The levels, fitted to each fold with the chosen settings."""

    #: For each output.
    tables: list[HeldOut]
    spectrum: Spectrum
    #: For each output: the mean scatter between neighbours that the levels left, at weight 1; and
    #: the mean log of the local scatter over that.
    scatter: np.ndarray
    log_scatter: np.ndarray
    #: d × D: the mean squared slope along each axis, in positions.
    slopes: np.ndarray
    #: For each output: the mean square by which a cube's mean misses the field at its centroid.
    bend: np.ndarray

    @classmethod
    def of(
        cls, folds: Sequence[Fold], settings: Settings, n_levels: int, sides: np.ndarray
    ) -> "CrossValidation":
        """``sides`` are those of the table's cubes, in positions."""

        def fit(fold: Fold) -> tuple[Spline, Descent]:
            return deque(descend(settings, fold.kept, n_levels), maxlen=1)[0]

        fits = in_threads(fit, folds, threads_for(folds))
        totals = np.sum([prior_sums(spline) for spline, _ in fits], axis=0)
        spectrum = Spectrum.of(totals[:, 1:], totals[:, 0], settings.n_error_levels)
        noises = [descent.noise() for _, descent in fits]
        scatter = np.vstack(noises).mean(axis=0)
        logs = [log_noise(each, scatter) for each in noises]
        mean_log = np.vstack(logs).mean(axis=0)
        found = [
            _columns(fold, *fit, each - mean_log, spectrum)
            for fold, fit, each in zip(folds, fits, logs, strict=True)
        ]
        weight, in_block, *by_output = map(np.concatenate, zip(*found, strict=True))
        tables = [
            HeldOut(weight, in_block, *(each[:, output] for each in by_output))
            for output in range(len(scatter))
        ]
        points = folds[0].rows.points
        shape = _shape(fits[0][0], points[:: len(points) // tuning.SCORED_ROWS + 1].copy(), sides)
        return cls(tables, spectrum, scatter, mean_log, *shape)


def _columns(
    fold: Fold, spline: Spline, descent: Descent, logs: np.ndarray, spectrum: Spectrum
) -> tuple[np.ndarray, ...]:
    rows = fold.held_out
    variance = spectrum.variance(spline, rows.points)
    beside = np.minimum(np.searchsorted(descent.rows.keys, rows.keys), len(logs) - 1)
    return (
        rows.weight,
        fold.in_block,
        rows.values,
        spline.once_at(rows.points),
        np.stack([variance.unsure, variance.unseen], axis=2),
        logs[beside],
        roughness(fold.rows)[fold.is_held_out],
    )


def _shape(spline: Spline, points: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lattices = spline.lattices
    slopes = [np.square(spline.at(points, axis)).mean(axis=0) for axis in range(lattices.n_axes)]
    # A parabola's mean over a cube is off by a sixth of its second difference between the faces.
    middles = np.clip(points, sides / 2, lattices.extent - sides / 2)
    faces = [
        lattices.inside(middles + way * step) for step in np.diag(sides / 2) for way in (1, -1)
    ]
    bend = (sum(map(spline.at, faces)) - len(faces) * spline.at(lattices.inside(middles))) / 6
    return np.array(slopes), np.square(bend).mean(axis=0)
