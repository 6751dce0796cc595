"""The graph of a whole fit: the levels, the kriging of the gaps, and the map of the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.scheduling import local_threads
from dask_uat.surface.multilevel.nodes import Approximation
from dask_uat.surface.multilevel.variance import ErrorModel
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import KEY_BITS, Box
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.memory import tile_rows
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowPart, RowSource
from dask_uat.surface.tiles.bands import Tile, add_bands, deal, halo_of
from dask_uat.surface.tiles.gaps import LOG_STEP, GapFiller
from dask_uat.surface.tiles.plan import Band, plan_bands
from dask_uat.surface.validation.analysis import Analysis

#: Kriged nodes: this many for each row of a small table, and in all of a tiny one; and of a large
#: table, this many in all and for each row.
_SMALL_NODES, _LARGE_NODES = (16, 2**13), (2**17, 1.5)
#: Kriged values are met closely. A variance needs less detail, and the noise's nodes leave gaps.
_VALUE_RIDGE, _VARIANCE_RIDGE, _NOISE_RIDGE = 0.01, 0.02, 0.05
_ROWS_PER_NOISE_NODE = 6
#: A place is taken to have at least this share of the mean noise.
_LEAST_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class Assembly:
    """The model's tiles, each with its splines as tasks."""

    boxes: list[Box]
    levels: list[TaskRef]
    #: What kriging adds to the values, and to the log variances, if there is any.
    kriged: list[TaskRef | None]
    ratios: list[TaskRef | None]
    #: The log of the noise, on any scale; and the number of rows, with their summed noise.
    noise: list[TaskRef]
    noise_sums: list[TaskRef]
    #: Every step on the way.
    steps: list[TaskRef]


def _count_nodes(n_rows: int) -> float:
    (per_row, fewest), (few, per_more) = _SMALL_NODES, _LARGE_NODES
    return min(max(per_row * n_rows, fewest), few + per_more * n_rows)


def _count_node_levels(analysis: Analysis) -> int:
    """The levels that kriged nodes may reach. They are no finer than the cubes that were pooled."""
    scales, bits = analysis.scales, analysis.sample.kriging_bits
    if not any(analysis.mixes):
        return 0
    parted = scales.level_for(0.95 * scales.count(bits))
    if scales.count(bits) < 0.95 * scales.n_rows:
        return max(n for n in range(parted + 1) if scales.lattices.bits(n) <= bits) + 1
    n_finer = (
        math.ceil(math.log2(_count_nodes(scales.n_rows) / scales.n_rows) / scales.lattices.n_axes)
        + 2
    )
    return min(parted + n_finer, scales.lattices.finest) + 1


def assemble(
    graph: Graph, source: RowSource, analysis: Analysis, errors: ErrorModel, options: Options
) -> Assembly:
    scales, settings, sample = analysis.scales, analysis.settings, analysis.sample
    lattices, width = scales.lattices, len(analysis.mixes)
    most_rows = tile_rows(len(source.table), lattices.n_axes, width, source.is_local)
    bands, parts = plan_bands(scales, analysis.n_levels, most_rows), source.parts(lattices)
    fitted = add_bands(graph, parts, bands, settings)
    steps, splines, boxes = fitted.steps, fitted.splines, bands[-1].tiles

    bits = scales.bits_for(max(scales.n_rows / _ROWS_PER_NOISE_NODE, 1))
    level = max(n for n in range(lattices.finest + 1) if lattices.bits(n) <= bits)
    found = [graph.call(_noise_nodes, tile, level) for tile in fitted.tiles]
    noise_parts = [
        _part(box, graph.call(getitem, each, 0)) for box, each in zip(boxes, found, strict=True)
    ]
    noise_sums = [graph.call(getitem, each, 1) for each in found]
    halos = [halo_of(lattices, box, bands[-1].levels[0]) for box in boxes]
    if source.is_local:
        splines, boxes = [graph.call(_whole, *splines)], [lattices.box]
        bands, halos = [Band(range(analysis.n_levels), KEY_BITS, boxes)], boxes

    def approximated(
        parts: list[RowPart], n_levels: int, ridge: float, is_centred: bool
    ) -> list[TaskRef]:
        how = Approximation(lattices, width, ridge, is_centred)
        done = add_bands(graph, parts, _down_to(bands, n_levels), how)
        steps.extend(done.steps)
        return done.splines

    noise = approximated(noise_parts, level + 1, _NOISE_RIDGE, True)
    kriged: list[TaskRef | None] = [None] * len(boxes)
    ratios = kriged
    if n_levels := _count_node_levels(analysis):
        n_rows = scales.count(sample.kriging_bits)
        per_row = _count_nodes(n_rows) / n_rows
        # A small model has room for finer steps.
        precision = min(1.0, math.sqrt(per_row * n_rows / _LARGE_NODES[0]))
        n_threads = local_threads() if source.is_local else 1
        filler = GapFiller(
            lattices,
            analysis.mixes,
            errors,
            sample.kriging_bits,
            n_levels - 1,
            per_row,
            precision,
            options.tolerance,
            options.tension,
            n_threads,
        )
        pieces = deal(
            graph, parts, min(sample.kriging_bits + lattices.n_axes, KEY_BITS), lattices, halos
        )
        thinned = graph.take(sample.thinned)
        nodes = [
            graph.call(filler.nodes, spline, halo, thinned, *own)
            for spline, halo, own in zip(splines, halos, pieces, strict=True)
        ]
        steps += nodes
        n_pinned = min(n_levels, lattices.finest) + 1
        values, logs = (
            [
                _part(box, graph.call(getitem, each, n))
                for box, each in zip(boxes, nodes, strict=True)
            ]
            for n in range(2)
        )
        kriged = [*approximated(values, n_pinned, _VALUE_RIDGE, False)]
        ratios = [*approximated(logs, n_pinned, _VARIANCE_RIDGE, False)]
    return Assembly(boxes, splines, kriged, ratios, noise, noise_sums, steps)


def _down_to(bands: Sequence[Band], n_levels: int) -> list[Band]:
    """The same tiles for nodes, which the last band takes unpooled."""
    *coarser, last = bands
    levels = range(last.levels[0], max(n_levels, last.levels[0] + 1))
    return [*coarser, replace(last, levels=levels, bits=KEY_BITS)]


def _part(box: Box, rows: TaskRef) -> RowPart:
    return RowPart(box, lambda _: rows)


def _whole(*tiles: Spline) -> Spline:
    return Spline.union(tiles, tiles[0].lattices.box)


def _noise_nodes(tile: Tile, level: int) -> tuple[Rows, np.ndarray]:
    """A node for each of a level's cells in the tile, and the tile's rows and summed noise."""
    lattices, rows = tile.spline.lattices, tile.descent.rows
    noise = tile.descent.noise() if len(rows) else rows.values
    rows = replace(rows, weight=np.ones(len(rows)), values=noise).take(
        lattices.holds(tile.spline.box, rows.points)
    )
    totals = np.append(len(rows), rows.values.sum(axis=0))
    nodes = rows.pooled(rows.edges(lattices.bits(level)))
    logs = np.log(nodes.values + _LEAST_NOISE * totals[1:] / max(totals[0], 1) + 1e-300)
    values = np.hstack([logs, np.full_like(logs, math.log(LOG_STEP / 2))])
    return replace(
        nodes, weight=np.full(len(nodes), lattices.spacing(level).prod()), values=values
    ), totals
