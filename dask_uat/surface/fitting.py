"""A fit, stage by stage: bin, choose, calibrate, fit the levels tile by tile, round."""

from collections.abc import Sequence
from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime import settings
from dask_uat.runtime.graph import Graph
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Samples
from dask_uat.store import Record
from dask_uat.store.packing import pack
from dask_uat.surface.model.describing import coverage_of, evidence_codec, facts_of, noise_variance
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.parts import Holder, LazyParts, Packed
from dask_uat.surface.model.rounding import TileReader, rounding_steps, tile_record
from dask_uat.surface.options import Options
from dask_uat.surface.rows.tables import Table, analysis_of
from dask_uat.surface.splines.lattices import Box
from dask_uat.surface.splines.spline import Spline, decays_of
from dask_uat.surface.tiles.bands import add_bands
from dask_uat.surface.tiles.plan import finest_bits, plan_bands, tile_rows
from dask_uat.surface.trials.analysis import Analysis
from dask_uat.surface.trials.calibration import calibrate
from dask_uat.surface.trials.scoring import has_room

#: The automatic tolerance, over the usual std. It adds under a percent to the error.
_TOLERANCE_PER_STD = 0.5
#: Levels that were not chosen are still looked at until their cubes number this share of the rows.
_LOOK_UNTIL = 0.5
#: Errors are worked out from the levels with up to this many cells for each sample, or in all.
#: Finer ones would double the model's size only to show a dip at each sample.
_CELLS_PER_SAMPLE, _FEW_CELLS = 0.6, 2**12
#: A surface through cubes' means bends less than the field, most of all where that matters.
_BEND_GAIN = 2.0
#: The share of a coefficient's rounding variance that is left once the splines have averaged it.
_ROUNDING_SHARE = 0.4


def fit(given: Samples | Table, options: Options) -> Fitted:
    analysis = analysis_of(given, options)
    source, choice, sums = analysis.source, analysis.choice, analysis.sums
    lattices, n_levels = choice.settings.lattices, _count_levels(analysis)
    chosen = replace(choice.settings, n_error_levels=_count_error_levels(analysis))
    with stage("Calibrating the errors"):
        # Other folds than those that chose the settings, whose errors are flattered.
        folds, noises = choice.sample.folds(options.seed + 1), analysis.scales.noise_range(sums)
        sides = source.table.grid.sides / source.reader.frame.unit
        errors = calibrate(folds, chosen, n_levels, noises, sides)
    tolerance, of_mean = (
        options.tolerance,
        noise_variance(analysis, errors) / source.table.n_samples,
    )
    if tolerance is None:
        usual = np.sqrt(errors.typical + np.nan_to_num(of_mean, posinf=0.0))
        tolerance = np.maximum(_TOLERANCE_PER_STD * usual, sums.negligible)
    steps = rounding_steps(tolerance, np.clip(choice.settings.last, 0, n_levels - 1), n_levels)

    most_rows = tile_rows(len(source.table), lattices.n_axes, len(tolerance), source.is_local)
    bands, codec = plan_bands(choice.scales, n_levels, most_rows), evidence_codec(analysis, options)
    graph = Graph()
    splines, progress = add_bands(graph, source.parts(lattices), bands, chosen)
    regions = [graph.call(codec.record, table) for table in source.tables(graph)]
    boxes = bands[-1].tiles
    if source.is_local:
        splines, boxes = [graph.call(_whole, *splines)], [lattices.box]
    patches = [graph.call(_rounded, spline, steps) for spline in splines]
    holders, totals = _run(graph, patches, regions, progress, is_local=source.is_local)

    energies, counts = (np.sum(each, axis=0) for each in zip(*totals, strict=True))
    decays = decays_of(energies, np.array([choice.scales.cells(n) for n in range(n_levels)]))
    n_levels = max(len(decays), int(np.flatnonzero(counts).max(initial=0)) + 1)
    steps, n_coefficients = steps[:n_levels], int(counts.sum())
    floor = of_mean + _ROUNDING_SHARE * np.square(steps).sum(axis=0) / 12
    # Held-out cubes share the bias of pooling, so they cannot show it. A lone sample has none.
    floor += _BEND_GAIN * errors.bend * (sums.freedom / sums.weight) ** 2
    sizes = {"n_levels": n_levels, "n_coefficients": n_coefficients, "n_tiles": len(patches)}
    return Fitted(
        schema=source.table.schema,
        frame=source.reader.frame,
        lattices=lattices,
        steps=steps,
        decays=decays,
        calibration=np.vstack([errors.factors, floor]),
        codec=codec,
        tiles=LazyParts(Box.stacked(boxes), holders[: len(patches)], TileReader(lattices, steps)),
        evidence=LazyParts(Box.stacked(source.boxes()), holders[len(patches) :], codec),
        coverage=coverage_of(analysis),
        facts=facts_of(analysis, options, errors, tolerance, floor, n_levels) | sizes,
    )


def _count_levels(analysis: Analysis) -> int:
    scales, last = analysis.choice.scales, int(analysis.choice.settings.last.max())
    lattices, bits = scales.lattices, finest_bits(scales)
    last = max(last, scales.level_for(_LOOK_UNTIL * scales.count(bits)) - 1)
    while last and not has_room(lattices, last, scales.count(min(bits, lattices.bits(last)))):
        last -= 1
    return max(last, 0) + 1


def _count_error_levels(analysis: Analysis) -> int:
    most = max(_CELLS_PER_SAMPLE * analysis.source.table.n_samples, _FEW_CELLS)
    scales = analysis.choice.scales
    return max(1, scales.level_for(most)) if scales.n_rows >= most else scales.lattices.finest + 1


def _whole(*tiles: Spline) -> Spline:
    return Spline.union(tiles, tiles[0].lattices.box)


def _rounded(spline: Spline, steps: np.ndarray) -> tuple[Record, tuple[np.ndarray, list[int]]]:
    record = tile_record(spline, steps)
    counts = [len(record.arrays.get(f"{level}.knots", ())) for level in range(len(steps))]
    return record, (spline.energy_sums(), counts)


def _run(
    graph: Graph,
    patches: Sequence[TaskRef],
    regions: Sequence[TaskRef],
    steps: Sequence[TaskRef],
    *,
    is_local: bool,
) -> tuple[list[Holder], list[Any]]:
    """The patches' records and then the regions', and each patch's totals."""
    records = [*(graph.call(getitem, patch, 0) for patch in patches), *regions]
    totals = [graph.call(getitem, patch, 1) for patch in patches]
    if not is_local:
        records = [graph.call(pack, record) for record in records]
    client = None if is_local else active_client()
    if client is None:
        found = graph.run([*records, *totals], "Fitting the levels", steps, "tiles")
        holders = [each if is_local else Packed(each) for each in found[: len(records)]]
        return holders, found[len(records) :]
    sizes = [graph.call(len, record) for record in records]
    futures, found = graph.keep(
        client, records, [*sizes, *totals], "Fitting the levels", steps, "tiles"
    )
    is_small = _fits_the_client(sum(found[: len(records)]))
    sums = client.gather(futures) if is_small else [None] * len(futures)
    return [Packed(*each) for each in zip(sums, futures, strict=True)], found[len(records) :]


def _fits_the_client(n_bytes: int) -> bool:
    """A model that does is fetched too, so that it outlives the cluster."""
    return n_bytes <= settings.task_memory()
