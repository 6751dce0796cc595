"""Everything that cross-validation settles before the fit itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_uat.runtime.progress import stage
from dask_uat.surface import tuning
from dask_uat.surface.multilevel.descent import Settings
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import MOST_TILED_AXES
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation import choosing, diagnostics
from dask_uat.surface.validation.folds import Fold, folds_of
from dask_uat.surface.validation.held_out import CrossValidation
from dask_uat.surface.validation.mixing import Mix
from dask_uat.surface.validation.regression import Regressed, fit_variance, fit_weight
from dask_uat.surface.validation.sample import Sample
from dask_uat.surface.validation.variograms import FittedVariogram, fit_variograms

_EVERY_LEVEL = 2**16


@dataclass(frozen=True, eq=False)
class Errors:
    """One output's variances."""

    regressed: Regressed
    #: The surface's own mean squared error at single rows and in gaps, and its usual variance.
    error: float = 0.0
    gap_error: float = 0.0
    typical: float = 0.0


@dataclass(frozen=True, eq=False)
class Analysis:
    #: On the chosen lattices.
    scales: Scales
    sample: Sample
    settings: Settings
    n_levels: int
    validation: CrossValidation
    #: For each output.
    errors: list[Errors]
    variograms: list[FittedVariogram | None]

    @property
    def mixes(self) -> list[Mix | None]:
        return [each.regressed.mix for each in self.errors]


def analyse(inspection: Inspection, options: Options) -> Analysis:
    source, sums, scales, seed = inspection.source, inspection.sums, inspection.scales, options.seed
    ones, groups_of = np.ones(len(sums.largest)), _groups_of(inspection, options)
    smoothing = ones if options.smoothing is None else options.smoothing
    settings = Settings(scales.lattices, smoothing, _EVERY_LEVEL * ones, sums.negligible, 0)
    sample = Sample.of(source, scales, sums)
    with stage("Fitting the variogram"):
        variograms = fit_variograms(inspection, sample.kriging_rows, seed)
    with stage("Choosing the settings"):
        folds = folds_of(sample.sets, seed, groups_of)
        if folds[0].is_held_out.any():
            lengths = _mean_lengths(variograms, scales)
            lattices = choosing.chosen_lattices(folds, replace(settings, smoothing=ones), lengths)
            if lattices != scales.lattices:
                scales, settings = Scales.of(source, lattices), replace(settings, lattices=lattices)
                sample = Sample.of(source, scales, sums)
                folds = folds_of(sample.sets, seed, groups_of)
        if folds[0].is_held_out.any():
            # Where neighbours plainly differ by noise, a lesser smoothing could win only by luck.
            is_open = ~scales.are_noisy(sums) & (options.smoothing is None)
            settings = choosing.chosen(folds, scales, settings, is_open)
        else:
            settings = replace(settings, last=scales.level_for(scales.n_rows) * ones)
    n_levels, n_samples = _count_levels(scales, settings), inspection.table.n_samples
    settings = replace(settings, n_error_levels=_count_error_levels(scales, n_samples))
    with stage("Calibrating the errors"):
        validation = CrossValidation.of(folds, settings, n_levels, inspection.sides)
        validated = _Validated(inspection, sample, folds, validation, settings, options.tension)
        errors = [validated.errors(n, each) for n, each in enumerate(variograms)]
    analysis = Analysis(scales, sample, settings, n_levels, validation, errors, variograms)
    if source.has_detail:
        return _seeking_features(analysis, inspection.sides, scales.lattices.finest)
    # Where noise is most of what neighbours differ by, the levels stop early and kriging gives way.
    is_tiled = scales.lattices.n_axes <= MOST_TILED_AXES
    if is_tiled and scales.n_restless and scales.are_noisy(sums).any():
        parted = scales.level_for(tuning.PARTED * scales.n_rows)
        return _seeking_features(analysis, inspection.sides, parted + 1)
    return analysis


def _seeking_features(analysis: Analysis, sides: np.ndarray, n_levels: int) -> Analysis:
    """With finer levels, where samples are missed. Held-out rows hardly meet what is so small."""
    scales, validation = analysis.scales, analysis.validation
    n_levels = max(analysis.n_levels, n_levels)
    settings = replace(
        analysis.settings,
        noise=np.array([each.regressed.noise for each in analysis.errors]),
        first_for_features=scales.level_for(tuning.NEARLY_APART * scales.n_rows),
        n_error_levels=min(analysis.settings.n_error_levels, analysis.n_levels),
    )

    def in_gaps_alone(errors: Errors) -> Errors:
        """The variogram of the whole map would smooth a feature away."""
        if (mix := errors.regressed.mix) is None:
            return errors
        least_gap = max(mix.least_gap, float(np.linalg.norm(sides * mix.fitted.lengths)))
        regressed = replace(errors.regressed, mix=replace(mix, least_gap=least_gap))
        return replace(errors, regressed=regressed)

    return replace(
        analysis,
        settings=settings,
        n_levels=n_levels,
        validation=replace(validation, spectrum=validation.spectrum.down_to(n_levels)),
        errors=list(map(in_gaps_alone, analysis.errors)),
    )


@dataclass(frozen=True, eq=False)
class _Validated:
    inspection: Inspection
    sample: Sample
    folds: list[Fold]
    validation: CrossValidation
    settings: Settings
    tension: float

    @cached_property
    def _pooled(self) -> list[Rows]:
        return [self.sample.kept_for_kriging(fold) for fold in self.folds]

    def errors(self, output: int, fitted: FittedVariogram | None) -> Errors:
        sums, scales, sample = self.inspection.sums, self.inspection.scales, self.sample
        whole, roughness = self.validation.tables[output], sample.roughness[output]
        # The levels fit a plane exactly, and leave the kriging nothing to gain.
        worst = np.abs(whole.values - whole.levels).mean() if len(whole) else np.inf
        if worst <= sums.negligible[output] or scales.lattices.n_axes > MOST_TILED_AXES:
            fitted = None
        table, mix, smoothing = whole, None, self.settings.smoothing[output]
        if fitted:
            fitted = fitted.smoothed(smoothing)
            table = whole.kriged(fitted, self.folds, self._pooled) if len(whole) else whole
            is_pooled = bool(self._pooled[0].values[:, len(sums.largest) :].any())
            # Only the levels can grant the user's wish for a smoother map.
            mix = fit_weight(table, fitted, is_pooled, min(1.0, 1 / smoothing))
        if len(whole):
            seen = diagnostics.mean_square(whole, table, Regressed.usual(0.0, mix), 0, roughness)
            noise_range, usual = self._noise_prior(output, *seen)
            found = fit_variance(table, mix, noise_range, usual, whole.log_scatter)
            if found.mix:
                found = _between_lines(found, found.mix, scales.in_lines(sample.kriging_bits))
            errors = [diagnostics.error_of_kind(whole, table, found, n, roughness) for n in (0, 1)]
            typical = float(np.median(found.squares_and_variance(table)[1][table.by_kind()[0]]))
        else:
            found = Regressed.usual(scales.noise_range(sums)[1, output], mix)
            errors, typical = [0.0, 0.0], 0.0
        if fitted:
            share = scales.count(sample.kriging_bits) / scales.n_rows
            holes = fitted, sample.kriging_rows, share, self.tension
            errors[1] = diagnostics.error_in_holes(table, found, *holes)
        return Errors(found, errors[0], errors[1], typical)

    def _noise_prior(self, output: int, seen: float, doubt: float) -> tuple[np.ndarray, ...]:
        """The range that close rows and held-out ones leave it, and that at a usual place."""
        least, most = self.inspection.scales.noise_range(self.inspection.sums)[:, output]
        ceiling = seen + 2 * doubt
        # What varies far more between neighbours than held-out rows err is slope, not noise.
        least = min(least, ceiling) if least < tuning.CERTAIN * ceiling else 0.0
        # A fit lowers its own rows' scatter by the factor by which it errs more at held-out ones.
        scatter, mean_log = self.validation.scatter[output], self.validation.log_scatter[output]
        usual = np.exp(mean_log) * np.array([scatter, seen])
        return np.array([least, max(least, min(most, ceiling))]), usual


def _between_lines(found: Regressed, mix: Mix, in_lines: float) -> Regressed:
    """Held-out blocks leave the same survey lines on both sides, and cannot show how lines differ.

    So kriging's variance is raised in wide gaps and, where they keep a share there, the levels'.
    """
    least = [0.0, tuning.UNVALIDATED * in_lines * (mix.reserved > 0)]
    mix = replace(mix, wide_factor=tuning.BETWEEN_LINES**in_lines)
    return replace(found, multiples=np.maximum(found.multiples, least), mix=mix)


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
    lattices, bits = scales.lattices, choosing.finest_bits(scales)
    last = max(int(settings.last.max()), scales.crowded_levels(tuning.CROWD) - 1, 0)
    while last and not choosing.has_room(
        lattices, last, scales.count(min(bits, lattices.bits(last)))
    ):
        last -= 1
    return last + 1


def _count_error_levels(scales: Scales, n_samples: int) -> int:
    most = max(tuning.CELLS_PER_SAMPLE * n_samples, tuning.FEW_CELLS)
    cells = np.array([scales.cells(level) for level in range(scales.lattices.finest + 1)])
    # Where some samples are far denser than the rest, many levels have nearly as many cells.
    return max(1, int(np.sum((cells < most) & (np.cumsum(cells) < 2 * most))))
