"""A fit, stage by stage: bin, choose, calibrate, fit the levels tile by tile, round."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.models.places import spelled_place
from dask_uat.runtime import settings
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Samples
from dask_uat.store import Record
from dask_uat.store.packing import pack
from dask_uat.surface.calibration import calibrate
from dask_uat.surface.describing import coverage_of, evidence_codec, facts_of, noise_variance
from dask_uat.surface.fitted import Fitted
from dask_uat.surface.graph import Graph
from dask_uat.surface.ladder import Box
from dask_uat.surface.options import Options
from dask_uat.surface.patches import PatchReader, patch_record, rounding_steps
from dask_uat.surface.shelf import Holder, Packed, Shelf
from dask_uat.surface.spline import Spline, decays_of
from dask_uat.surface.study import Study
from dask_uat.surface.tables import Table, study_of
from dask_uat.surface.tiles import add_bands
from dask_uat.surface.tiling import finest_bits, plan_bands, tile_rows
from dask_uat.surface.trials import has_room

#: The automatic tolerance, over the usual std. It adds under a percent to the error.
_TOLERANCE_PER_STD = 0.5
#: Levels that were not chosen are still looked at until their cubes number this share of the rows.
_LOOK_UNTIL = 0.5
#: Errors are worked out from the levels with up to this many cells for each sample, or in all.
#: Finer ones would double the model's size only to show a dip at each sample.
_GAUGED_PER_SAMPLE, _FEW_GAUGED = 0.6, 2**12
#: A surface through cubes' means bends less than the field, most of all where that matters.
_BEND_GAIN = 2.0
#: The share of a coefficient's rounding variance that is left once the splines have averaged it.
_ROUNDING_SHARE = 0.4


def fit(source: Samples | Table, options: Options) -> Fitted:
    study = study_of(source, options)
    _warn_of_wild(study)
    stock, choice, contents = study.stock, study.choice, study.contents
    ladder, n_levels = choice.settings.ladder, _count_levels(study)
    chosen = replace(choice.settings, n_gauged=_count_gauged(study))
    with stage("Calibrating the errors"):
        # Other folds than those that chose the settings, whose errors are flattered.
        folds, noises = choice.sample.folds(options.seed + 1), study.census.noise_range(contents)
        sides = stock.table.grid.sides / stock.reader.frame.unit
        errors = calibrate(folds, chosen, n_levels, noises, sides)
    tolerance, of_mean = options.tolerance, noise_variance(study, errors) / stock.table.n_samples
    if tolerance is None:
        usual = np.sqrt(errors.typical + np.nan_to_num(of_mean, posinf=0.0))
        tolerance = np.maximum(_TOLERANCE_PER_STD * usual, contents.negligible)
    steps = rounding_steps(tolerance, np.clip(choice.settings.last, 0, n_levels - 1), n_levels)

    most_rows = tile_rows(len(stock.table), ladder.n_axes, len(tolerance), stock.is_local)
    bands, codec = plan_bands(choice.census, n_levels, most_rows), evidence_codec(study, options)
    graph = Graph()
    splines, progress = add_bands(graph, stock.parts(ladder), bands, chosen)
    regions = [graph.call(codec.record, table) for table in stock.tables(graph)]
    boxes = bands[-1].tiles
    if stock.is_local:
        splines, boxes = [graph.call(_whole, *splines)], [ladder.box]
    patches = [graph.call(_rounded, spline, steps) for spline in splines]
    holders, sums = _run(graph, patches, regions, progress, is_local=stock.is_local)

    energies, counts = (np.sum(each, axis=0) for each in zip(*sums, strict=True))
    decays = decays_of(energies, np.array([choice.census.cells(n) for n in range(n_levels)]))
    n_levels = max(len(decays), int(np.flatnonzero(counts).max(initial=0)) + 1)
    steps, n_coefficients = steps[:n_levels], int(counts.sum())
    floor = of_mean + _ROUNDING_SHARE * np.square(steps).sum(axis=0) / 12
    # Held-out cubes share the bias of pooling, so they cannot show it. A lone sample has none.
    floor += _BEND_GAIN * errors.bend * (contents.freedom / contents.weight) ** 2
    sizes = {"n_levels": n_levels, "n_coefficients": n_coefficients, "n_tiles": len(patches)}
    return Fitted(
        schema=stock.table.schema,
        frame=stock.reader.frame,
        ladder=ladder,
        steps=steps,
        decays=decays,
        calibration=np.vstack([errors.factors, floor]),
        codec=codec,
        patches=Shelf(Box.stacked(boxes), holders[: len(patches)], PatchReader(ladder, steps)),
        evidence=Shelf(Box.stacked(stock.boxes()), holders[len(patches) :], codec),
        coverage=coverage_of(study),
        facts=facts_of(study, options, errors, tolerance, floor, n_levels) | sizes,
    )


def _count_levels(study: Study) -> int:
    census, last = study.choice.census, int(study.choice.settings.last.max())
    ladder, bits = census.ladder, finest_bits(census)
    last = max(last, census.level_for(_LOOK_UNTIL * census.count(bits)) - 1)
    while last and not has_room(ladder, last, census.count(min(bits, ladder.bits(last)))):
        last -= 1
    return max(last, 0) + 1


def _count_gauged(study: Study) -> int:
    most = max(_GAUGED_PER_SAMPLE * study.stock.table.n_samples, _FEW_GAUGED)
    census = study.choice.census
    return max(1, census.level_for(most)) if census.n_rows >= most else census.ladder.finest + 1


def _whole(*tiles: Spline) -> Spline:
    return Spline.union(tiles, tiles[0].ladder.box)


def _rounded(spline: Spline, steps: np.ndarray) -> tuple[Record, tuple[np.ndarray, list[int]]]:
    record = patch_record(spline, steps)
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
    """The patches' records and then the regions', and each patch's sums."""
    records = [*(graph.call(getitem, patch, 0) for patch in patches), *regions]
    sums = [graph.call(getitem, patch, 1) for patch in patches]
    if not is_local:
        records = [graph.call(pack, record) for record in records]
    client = None if is_local else active_client()
    if client is None:
        found = graph.run([*records, *sums], "Fitting the levels", steps, "tiles")
        holders = [each if is_local else Packed(each) for each in found[: len(records)]]
        return holders, found[len(records) :]
    sizes = [graph.call(len, record) for record in records]
    futures, found = graph.keep(
        client, records, [*sizes, *sums], "Fitting the levels", steps, "tiles"
    )
    is_small = _fits_the_client(sum(found[: len(records)]))
    contents = client.gather(futures) if is_small else [None] * len(futures)
    return [Packed(*each) for each in zip(contents, futures, strict=True)], found[len(records) :]


def _fits_the_client(n_bytes: int) -> bool:
    """A model that does is fetched too, so that it outlives the cluster."""
    return n_bytes <= settings.task_memory()


def _warn_of_wild(study: Study) -> None:
    contents = study.contents
    if contents.first_wild is None:
        return
    place, values = contents.first_wild
    where = spelled_place(place, study.stock.table.schema)
    value = values[np.argmax(np.abs(values))]
    cubes = "A cube is" if contents.n_wild == 1 else f"{contents.n_wild:,} cubes are"
    warnings.warn(
        f"{cubes} left out of the surface for a wild value, such as {value:.6g} at {where}: the "
        f"others are within ±{contents.largest.max():.6g}. If it marks missing data, name it with "
        "nodata (--nodata in a command).",
        stacklevel=4,
    )
