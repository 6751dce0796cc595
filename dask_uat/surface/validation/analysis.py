"""Everything that trials settle before the fit itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_uat.runtime.progress import stage
from dask_uat.surface.multilevel.descent import CROWD, Settings
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import MOST_TILED_AXES
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation.calibration import Calibration
from dask_uat.surface.validation.choosing import beyond_choice, chosen, stretched
from dask_uat.surface.validation.folds import Fold, folds_of
from dask_uat.surface.validation.held_out import CrossValidation
from dask_uat.surface.validation.holes import error_in_holes
from dask_uat.surface.validation.mixing import Mix
from dask_uat.surface.validation.sample import Sample
from dask_uat.surface.validation.scoring import finest_bits, has_room
from dask_uat.surface.validation.variograms import FittedVariogram, fit_variograms
from dask_uat.surface.validation.weights import fit_mix

#: Errors are worked out from the levels with up to this many cells for each sample, or in all.
#: Finer ones would double the model's size only to show a dip at each sample.
_CELLS_PER_SAMPLE, _FEW_CELLS = 0.6, 2**12
_EVERY_LEVEL = 2**16


@dataclass(frozen=True, eq=False)
class Analysis:
    #: On the chosen lattices.
    scales: Scales
    sample: Sample
    settings: Settings
    n_levels: int
    validation: CrossValidation
    #: For each output. One that is not kriged has no mix.
    calibrations: list[Calibration]
    mixes: list[Mix | None]
    variograms: list[FittedVariogram | None]


def analyse(inspection: Inspection, options: Options) -> Analysis:
    source, sums, scales, seed = inspection.source, inspection.sums, inspection.scales, options.seed
    ones = np.ones(len(sums.largest))
    smoothing = ones if options.smoothing is None else options.smoothing
    settings = Settings(scales.lattices, smoothing, _EVERY_LEVEL * ones, sums.negligible, 0)
    sample = Sample.of(source, scales, sums)
    with stage("Fitting the variogram"):
        variograms = fit_variograms(inspection, sample.kriging_rows, beyond_choice(smoothing), seed)
    with stage("Choosing the settings"):
        folds = folds_of(sample.sets, seed)
        if folds[0].is_hidden.any():
            usual = replace(settings, smoothing=beyond_choice(smoothing))
            lattices = stretched(folds, usual, _mean_lengths(variograms, scales))
            if lattices != scales.lattices:
                scales, settings = Scales.of(source, lattices), replace(settings, lattices=lattices)
                sample = Sample.of(source, scales, sums)
                folds = folds_of(sample.sets, seed)
        if folds[0].is_hidden.any():
            settings = chosen(folds, settings, with_smoothing=options.smoothing is None)
        else:
            settings = replace(settings, last=scales.level_for(scales.n_rows) * ones)
    n_levels = _count_levels(scales, settings)
    settings = replace(
        settings, n_error_levels=_count_error_levels(scales, inspection.table.n_samples)
    )
    with stage("Calibrating the errors"):
        # Other folds than those that chose the settings, whose errors are flattered.
        folds = folds_of(sample.sets, seed + 1, _groups_of(inspection, options))
        validation = CrossValidation.of(folds, settings, n_levels, inspection.sides)
        validated = _Validated(inspection, sample, folds, validation, options.tension)
        found = [validated.calibrated(n, each, smoothing[n]) for n, each in enumerate(variograms)]
    calibrations, mixes = map(list, zip(*found, strict=True))
    return Analysis(scales, sample, settings, n_levels, validation, calibrations, mixes, variograms)


@dataclass(frozen=True, eq=False)
class _Validated:
    inspection: Inspection
    sample: Sample
    folds: list[Fold]
    validation: CrossValidation
    tension: float

    @cached_property
    def pooled(self) -> list[Rows]:
        return [self.sample.kept_for_kriging(fold) for fold in self.folds]

    def calibrated(
        self, output: int, fitted: FittedVariogram | None, smoothing: float
    ) -> tuple[Calibration, Mix | None]:
        sums, scales, sample = self.inspection.sums, self.inspection.scales, self.sample
        hidden, limits = (
            self.validation.hidden.of_output(output),
            scales.noise_range(sums)[:, output],
        )
        scatter, roughness = self.validation.scatter[output], sample.roughness[output]
        found = Calibration.of(hidden, limits[0], limits[1], scatter, roughness)
        # The levels fit a plane exactly, and leave the kriging nothing to gain.
        worst = max(found.error, found.gap_error) + found.noise
        is_exact = len(hidden.weight) and worst <= sums.negligible[output] ** 2
        if not fitted or is_exact or scales.lattices.n_axes > MOST_TILED_AXES:
            return found, None
        most = min(1.0, 1 / smoothing)
        mix, found, ratio = fit_mix(fitted, self.folds, self.pooled, hidden, found, most)
        share = scales.count(sample.kriging_bits) / scales.n_rows
        gap_error = error_in_holes(
            fitted, sample.kriging_rows, share, found.noise, ratio, self.tension
        )
        return replace(found, gap_error=gap_error), mix


def _groups_of(inspection: Inspection, options: Options) -> Callable[[Rows], np.ndarray] | None:
    frame, groups_at = inspection.frame, options.groups_at
    unit = np.nan_to_num(frame.unit, posinf=0.0)
    return None if groups_at is None else lambda rows: groups_at(frame.origin + rows.points * unit)


def _mean_lengths(variograms: list[FittedVariogram | None], scales: Scales) -> np.ndarray:
    found = [each.lengths for each in variograms if each]
    return (
        np.prod(np.power(found, 1 / len(found)), axis=0)
        if found
        else np.ones(scales.lattices.n_axes)
    )


def _count_levels(scales: Scales, settings: Settings) -> int:
    """Levels past the last that was chosen are still looked at wherever samples crowd."""
    lattices, bits = scales.lattices, finest_bits(scales)
    last = max(int(settings.last.max()), scales.crowded_levels(CROWD) - 1, 0)
    while last and not has_room(lattices, last, scales.count(min(bits, lattices.bits(last)))):
        last -= 1
    return last + 1


def _count_error_levels(scales: Scales, n_samples: int) -> int:
    most = max(_CELLS_PER_SAMPLE * n_samples, _FEW_CELLS)
    cells = np.array([scales.cells(level) for level in range(scales.lattices.finest + 1)])
    # Where some samples are far denser than the rest, many levels have nearly as many cells.
    return max(1, int(np.sum((cells < most) & (np.cumsum(cells) < 2 * most))))
