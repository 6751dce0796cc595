"""Run a fit's graph, and keep its tiles: here, or on the workers that made them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.cubes import CubeTable
from dask_uat.models.parts import Holder, Packed, secured
from dask_uat.runtime.graph import Graph
from dask_uat.runtime.scheduling import active_client
from dask_uat.store import Record
from dask_uat.store.packing import pack, unpack
from dask_uat.surface.model.describing import (
    coverage_of,
    evidence_codec,
    facts_of,
    finest_spacing,
    variograms_of,
)
from dask_uat.surface.model.errors import Figures
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.parts import RegionalParts
from dask_uat.surface.model.rounding import TileReader, levels_record, within_size
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import KEY_BITS, Box
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.tiles.assembly import Assembly, assemble
from dask_uat.surface.validation.analysis import Analysis

#: The size that a model's tiles and evidence aim to stay within.
_BYTES_PER_VALUE, _SPARE_BYTES = 5, 80_000


@dataclass(frozen=True, eq=False)
class Build:
    """A fit's graph, and what the model says of its table. It does not hold the table itself."""

    graph: Graph
    is_local: bool
    assembly: Assembly
    #: For each tile, its record and the number of each level's coefficients.
    rounded: list[TaskRef]
    evidence: list[TaskRef]
    evidence_boxes: list[Box]
    #: The model but for its parts, and for what only they can show.
    blank: Fitted

    @classmethod
    def of(cls, inspection: Inspection, analysis: Analysis, options: Options) -> "Build":
        graph, figures = Graph(), Figures.of(inspection, analysis, options.tolerance)
        source, lattices, steps = inspection.source, analysis.scales.lattices, figures.steps
        codec, room = evidence_codec(inspection, analysis, options), math.inf
        if isinstance(source.table, CubeTable):
            # It takes as much memory as several tiles, so it does not run beside them.
            evidence = [graph.take(record := codec.record(source.table))]
            if options.tolerance is None:
                room = _room(source.table.n_samples * steps.shape[1], record)
        else:
            evidence = [graph.call(codec.record, table) for table in source.tables(graph)]
        made = assemble(graph, source, analysis, figures.model, options, partial(_packed, steps))
        splines = zip(made.levels, made.kriged, made.ratios, made.noise, strict=True)
        rounded = [graph.call(_rounded, room, steps, *each) for each in splines]
        no_boxes = Box.stacked([])
        blank = Fitted(
            schema=source.table.schema,
            frame=inspection.frame,
            lattices=lattices,
            steps=steps,
            errors=figures.model,
            noise=figures.noise[None],
            codec=codec,
            tiles=RegionalParts(no_boxes, [], TileReader(lattices, steps)),
            evidence=RegionalParts(no_boxes, [], codec),
            coverage=coverage_of(inspection),
            facts=facts_of(inspection, analysis, figures, options),
            variograms=variograms_of(inspection, analysis),
        )
        return cls(graph, source.is_local, made, rounded, evidence, source.boxes(), blank)

    def run(self) -> Fitted:
        graph, assembly, blank, n_tiles = self.graph, self.assembly, self.blank, len(self.rounded)
        records = [*(graph.item(each, 0) for each in self.rounded), *self.evidence]
        results = [*(graph.item(each, 1) for each in self.rounded), *assembly.noise_sums]
        holders, found = _run(graph, records, results, assembly.steps, is_local=self.is_local)
        counts, noise = np.sum(found[:n_tiles], axis=0), np.sum(found[n_tiles:], axis=0)
        n_levels = int(np.flatnonzero(counts).max(initial=0)) + 1
        sizes = {"n_levels": n_levels, "n_coefficients": int(counts.sum()), "n_tiles": n_tiles}
        spacing = blank.facts["spacing"] or finest_spacing(blank, n_levels)
        reader, boxes = TileReader(blank.lattices, blank.steps), self.evidence_boxes
        return replace(
            blank,
            noise=np.vstack([blank.noise, -np.log(noise[1:] / noise[0])]),
            tiles=RegionalParts(Box.stacked(assembly.boxes), holders[:n_tiles], reader),
            evidence=RegionalParts(Box.stacked(boxes), holders[n_tiles:], blank.codec),
            facts=blank.facts | {"spacing": spacing} | sizes,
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
