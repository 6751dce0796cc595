"""Run a fit's graph, and keep its tiles: here, or on the workers that made them."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.models.parts import Holder, Packed, secured
from dask_uat.runtime.graph import Graph
from dask_uat.runtime.scheduling import active_client
from dask_uat.store import Record
from dask_uat.store.packing import pack, unpack
from dask_uat.surface.model.describing import coverage_of, evidence_codec, facts_of, variograms_of
from dask_uat.surface.model.errors import Figures
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.parts import RegionalParts
from dask_uat.surface.model.rounding import TileReader, levels_record, within_size
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import KEY_BITS, Box
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.tiles.assembly import assemble
from dask_uat.surface.validation.analysis import Analysis

#: The size that a model's tiles and evidence aim to stay within.
_BYTES_PER_VALUE, _SPARE_BYTES = 5, 80_000


def build(inspection: Inspection, analysis: Analysis, options: Options) -> Fitted:
    graph, figures = Graph(), Figures.of(inspection, analysis, options.tolerance)
    source, lattices, steps = inspection.source, analysis.scales.lattices, figures.steps
    codec = evidence_codec(inspection, analysis, options)
    evidence = [graph.call(codec.record, table) for table in source.tables(graph)]
    assembly = assemble(graph, source, analysis, figures.model, options, partial(_packed, steps))
    splines = zip(assembly.levels, assembly.kriged, assembly.ratios, assembly.noise, strict=True)
    room: Any = math.inf
    if source.is_local and options.tolerance is None:
        room = graph.call(_room, source.table.n_samples * steps.shape[1], *evidence)
    rounded = [graph.call(_rounded, room, steps, *each) for each in splines]
    records = [*(graph.item(each, 0) for each in rounded), *evidence]
    results = [*(graph.item(each, 1) for each in rounded), *assembly.noise_sums]
    holders, found = _run(graph, records, results, assembly.steps, is_local=source.is_local)

    counts, noise = np.sum(found[: len(rounded)], axis=0), np.sum(found[len(rounded) :], axis=0)
    n_levels = int(np.flatnonzero(counts).max(initial=0)) + 1
    sizes = {"n_levels": n_levels, "n_coefficients": int(counts.sum()), "n_tiles": len(rounded)}
    return Fitted(
        schema=source.table.schema,
        frame=inspection.frame,
        lattices=lattices,
        steps=steps,
        errors=figures.model,
        noise=np.array([figures.noise, -np.log(noise[1:] / noise[0])]),
        codec=codec,
        tiles=RegionalParts(
            Box.stacked(assembly.boxes), holders[: len(rounded)], TileReader(lattices, steps)
        ),
        evidence=RegionalParts(Box.stacked(source.boxes()), holders[len(rounded) :], codec),
        coverage=coverage_of(inspection),
        facts=facts_of(inspection, analysis, figures, options, n_levels) | sizes,
        variograms=variograms_of(inspection, analysis),
    )


def _room(n_values: int, evidence: Record) -> int:
    return _BYTES_PER_VALUE * n_values + _SPARE_BYTES - len(pack(evidence))


def _packed(steps: np.ndarray, levels: Spline) -> bytes:
    return pack(levels_record(levels, steps))


def _rounded(
    room: float, steps: np.ndarray, levels: Spline | bytes, *maps: Spline | None
) -> tuple[Record, list[int]]:
    rounded = unpack(levels) if isinstance(levels, bytes) else levels_record(levels, steps)
    record, counts = within_size(room, rounded, *maps), [0] * (KEY_BITS + 1)
    for number, prefix in product(range(len(counts)), ("", "kriged.")):
        counts[number] += len(record.arrays.get(f"{prefix}{number}.knots", ()))
    return record, counts


def _run(
    graph: Graph,
    records: Sequence[TaskRef],
    results: Sequence[TaskRef],
    steps: Sequence[TaskRef],
    *,
    is_local: bool,
) -> tuple[list[Holder], list[Any]]:
    if not is_local:
        records = [graph.call(pack, record) for record in records]
    client = None if is_local else active_client()
    if client is None:
        found = graph.run([*records, *results], "Fitting the levels", steps, "tiles")
        holders = [each if is_local else Packed(each) for each in found[: len(records)]]
        return holders, found[len(records) :]
    sizes = [graph.call(len, record) for record in records]
    futures, found = graph.keep(
        client, records, [*sizes, *results], "Fitting the levels", steps, "tiles"
    )
    return [*secured(client, futures, sum(found[: len(records)]))], found[len(records) :]
