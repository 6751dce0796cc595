"""What a model remembers of its samples, and says of itself."""

import math
from typing import Any

import numpy as np

from dask_uat.models.storing import storable
from dask_uat.surface import tuning
from dask_uat.surface.kriging.reported import ReportedVariogram
from dask_uat.surface.model.errors import Figures
from dask_uat.surface.model.evidence import EvidenceCodec
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.options import Options
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation.analysis import Analysis
from dask_uat.surface.validation.mixing import Mix
from dask_uat.surface.validation.variograms import FittedVariogram

#: Occupied cubes are kept down to one for this many samples, or to this many in all; but no finer
#: than this many levels past where the samples part, since each level costs bits for every cube.
_SAMPLES_PER_OCCUPIED, _FEW_OCCUPIED, _LEVELS_PAST_PARTING = 2, 2**14, 3
#: Means are kept for this many cubes under each of the last level's cells, within these limits.
_MEANS_PER_CELL, _FEW_MEANS, _SAMPLES_PER_MEAN = 32, 2**13, 3
_EXACT_MEANS_PER_SAMPLE = 0.9
#: At the samples' own spacing, cubes number about this share of them.
_PARTED_SHARE = 0.7


def evidence_codec(inspection: Inspection, analysis: Analysis, options: Options) -> EvidenceCodec:
    scales, table = inspection.scales, inspection.table
    chosen = analysis.scales.cells(max(int(analysis.settings.last.max()), 0))
    most_occupied = max(table.n_samples / _SAMPLES_PER_OCCUPIED, _FEW_OCCUPIED)
    most_means = max(min(_MEANS_PER_CELL * chosen, table.n_samples / _SAMPLES_PER_MEAN), _FEW_MEANS)
    if scales.shows_slopes(inspection.sums):
        # With no noise to average away, the bound is as tight as its cubes are small.
        most_means = max(most_means, _EXACT_MEANS_PER_SAMPLE * table.n_samples)
        most_occupied = max(most_occupied, most_means)
    parted = scales.level_for(_PARTED_SHARE * scales.n_rows)

    def shifts(most_cubes: float) -> np.ndarray:
        level = min(
            scales.level_for(most_cubes + 1) - (scales.n_rows > most_cubes),
            parted + _LEVELS_PAST_PARTING,
        )
        sides = scales.lattices.spacing(max(level, 0)) * inspection.frame.unit
        ratios = np.divide(
            sides, table.grid.sides, out=np.ones(len(sides)), where=np.isfinite(sides)
        )
        return np.floor(np.log2(np.maximum(ratios, 1)) + 1e-9).astype(int)

    is_given = options.request.spacing is not None
    occupied = shifts(most_occupied) * (not is_given)
    means = np.maximum(shifts(most_means) - occupied, 0)
    return EvidenceCodec(table.grid, tuple(occupied.tolist()), tuple(means.tolist()))


def coverage_of(inspection: Inspection) -> np.ndarray:
    scales, frame = inspection.scales, inspection.frame
    step = len(scales.places) // 512 + 1
    counts = np.add.reduceat(scales.place_counts[:, -1], np.arange(0, len(scales.places), step))
    places = frame.origin + scales.places[::step] * np.nan_to_num(frame.unit, posinf=0.0)
    return np.column_stack([places, np.ceil(counts * inspection.table.n_samples / counts.sum())])


def variograms_of(inspection: Inspection, analysis: Analysis) -> list[ReportedVariogram | None]:
    rows, unit = analysis.sample.kriging_rows, np.array(inspection.frame.unit)
    weight = inspection.sums.weight / inspection.table.n_samples
    noise_ranges = inspection.scales.noise_range(inspection.sums)

    def reported(fitted: FittedVariogram) -> ReportedVariogram:
        units = fitted.units
        noise_range = noise_ranges[:, units.output] / units.spread / units.spread / units.weight
        sizes = unit, units.spread**2, float(weight / units.weight)
        return ReportedVariogram.of(units.sites(rows), fitted.variogram, *sizes, noise_range)

    return [reported(each) if each else None for each in analysis.variograms]


def facts_of(
    inspection: Inspection, analysis: Analysis, figures: Figures, options: Options
) -> dict[str, Any]:
    table, settings = inspection.table, analysis.settings
    unit = np.nan_to_num(inspection.frame.unit, posinf=0.0)
    spacing = options.request.spacing
    noise, errors = figures.noise, np.array([(c.error, c.gap_error) for c in analysis.errors])
    typical = np.array([each.typical for each in analysis.errors])

    def root(variances: np.ndarray) -> list[float | None]:
        return [math.sqrt(each) if math.isfinite(each) else None for each in variances]

    facts: dict[str, Any] = table.summary() | {
        "kind": "surface",
        "spacing": spacing,
        "sample_spacing": spacing or _sample_spacing(inspection.scales) * unit,
        "smoothing": settings.smoothing,
        "tolerance": figures.tolerance,
        "statistic": options.statistic,
        "automatic": options.automatic,
        "random_state": options.seed,
        "stretch": [2**octaves for octaves in settings.lattices.anisotropy],
        "tension": options.tension,
        "sphere": inspection.degree_axes,
        "kriging_share": [
            mix.weight(np.array([mix.closest, mix.widest])) if mix else [] for mix in analysis.mixes
        ],
        "roughness": list(map(_roughness, analysis.mixes)),
        "noise": root(noise),
        "error": root(noise + errors[:, 0]),
        "gap_error": root(noise + errors.max(axis=1)),
        "std_near": root(typical + figures.model.floor + figures.model.of_mean),
    }
    return {name: storable(v) for name, v in facts.items() if name not in ("q", "statistics")}


def finest_spacing(fitted: Fitted, n_levels: int) -> list[float]:
    unit = np.nan_to_num(fitted.frame.unit, posinf=0.0)
    finest = np.minimum(fitted.lattices.spacing(n_levels) * unit, np.ptp(fitted.bounds, axis=1))
    return list(np.where(finest > 0, finest, 1.0).tolist())


def _roughness(mix: Mix | None) -> float:
    """The share of the variogram that is left at half the distance, at the size of the gaps."""
    if mix is None or mix.closest < 1e-12:
        return float(np.mean(tuning.ROUGHNESS))
    near, far = mix.fitted.variogram.at(np.square([mix.closest, 4 * mix.closest]))
    ratio = math.sqrt(near / far)
    # A variogram falls no faster than the distance's square, however smooth its field.
    return float(np.clip(min(ratio, 4 * ratio - 1), *tuning.ROUGHNESS))


def _sample_spacing(scales: Scales) -> np.ndarray:
    """In positions."""
    lattices, wanted = scales.lattices, _PARTED_SHARE * scales.n_rows
    level = scales.level_for(wanted)
    fine, coarse = scales.cells(level), scales.cells(max(level - 1, 0))
    if level == lattices.finest or fine == coarse:
        return lattices.spacing(level)
    share = math.log(fine / wanted) / math.log(fine / coarse)
    return lattices.spacing(level) ** (1 - share) * lattices.spacing(level - 1) ** share
