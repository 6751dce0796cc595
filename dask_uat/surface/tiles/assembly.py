"""The graph of a whole fit: the levels, the kriging of the gaps, and the map of the noise.

A tile goes from its rows to its packed levels and a few nodes. Splines are then fitted to those.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.scheduling import local_threads
from dask_uat.surface import tuning
from dask_uat.surface.multilevel.nodes import Approximation
from dask_uat.surface.multilevel.noise import log_noise
from dask_uat.surface.multilevel.variance import ErrorModel
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import KEY_BITS, Box
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.memory import tile_rows
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowPart, RowSource
from dask_uat.surface.tiles.bands import Tile, add_bands
from dask_uat.surface.tiles.gaps import GapFiller
from dask_uat.surface.tiles.plan import Band, halo_of, plan_bands
from dask_uat.surface.validation.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Assembly:
    """The model's tiles, each with its splines as tasks."""

    boxes: list[Box]
    #: As ``keep`` left them or, for a table on this machine, joined in one spline.
    levels: list[TaskRef]
    #: What kriging adds to the values, and to the log variances, if there is any.
    kriged: Sequence[TaskRef | None]
    ratios: Sequence[TaskRef | None]
    #: The log of the noise, on any scale; and the number of rows, with their summed noise.
    noise: list[TaskRef]
    noise_sums: list[TaskRef]
    #: Every step on the way.
    steps: list[TaskRef]


def assemble(
    graph: Graph,
    source: RowSource,
    analysis: Analysis,
    errors: ErrorModel,
    options: Options,
    keep: Callable[[Spline], Any],
) -> Assembly:
    """``keep`` makes a tile's levels small, while they wait on a worker for its other splines."""
    scales, lattices, width = analysis.scales, analysis.scales.lattices, len(analysis.errors)
    most_rows = tile_rows(len(source.table), lattices.n_axes, width, source.is_local)
    bands = plan_bands(scales, analysis.n_levels, most_rows)
    tiles, thinned = bands[-1].tiles, graph.take(analysis.sample.thinned)
    bits = scales.bits_for(max(scales.n_rows / tuning.BLOCK_ROWS[0], 1))
    finisher = _Finisher(
        None if source.is_local else keep,
        max(n for n in range(lattices.finest + 1) if lattices.bits(n) <= bits),
        np.array([each.regressed.noise_power for each in analysis.errors]),
        _gap_filler(analysis, errors, options, source.is_local and len(tiles) == 1),
    )

    def finish(number: int, tile: TaskRef, pieces: list[TaskRef]) -> TaskRef:
        halo = halo_of(lattices, tiles[number], bands[-1].levels[0])
        return graph.call(finisher.finish, tile, halo, thinned, pieces)

    done = add_bands(graph, source.parts(lattices), bands, analysis.settings, finish)
    levels, noise_sums, *nodes = (
        [graph.item(each, number) for each in done[-1]]
        for number in range(5 if finisher.filler else 3)
    )
    if source.is_local:
        levels = [graph.call(Spline.union, levels, lattices.box)]
        bands = [Band(range(analysis.n_levels), KEY_BITS, [lattices.box])]
    steps = [step for band in done for step in band]

    def approximated(found: list[TaskRef], last: int, is_centred: bool) -> list[TaskRef]:
        how = Approximation(lattices, width, is_centred)
        parts = [RowPart(box, rows) for box, rows in zip(tiles, found, strict=True)]
        done = add_bands(graph, parts, _down_to(bands, last), how)
        steps.extend(step for band in done for step in band)
        return done[-1]

    noise = approximated(nodes[0], finisher.noise_level, True)
    kriged: list[Sequence[TaskRef | None]] = [[None] * len(levels)] * 2
    if filler := finisher.filler:
        last = min(filler.deepest + 1, lattices.finest)
        kriged = [approximated(each, last, False) for each in nodes[1:]]
    return Assembly(bands[-1].tiles, levels, kriged[0], kriged[1], noise, noise_sums, steps)


def _down_to(bands: Sequence[Band], level: int) -> list[Band]:
    """The same tiles for nodes, which the last band takes unpooled."""
    *coarser, last = bands
    levels = range(last.levels[0], max(level, last.levels[0]) + 1)
    return [*coarser, replace(last, levels=levels, bits=KEY_BITS)]


def _gap_filler(
    analysis: Analysis, errors: ErrorModel, options: Options, has_threads: bool
) -> GapFiller | None:
    if not any(analysis.mixes):
        return None
    scales, bits, lattices = analysis.scales, analysis.sample.kriging_bits, analysis.scales.lattices
    n_rows = scales.count(bits)
    per_row = max(tuning.NODES_PER_ROOT / math.sqrt(n_rows), tuning.NODES_PER_ROW)
    parted = scales.level_for(tuning.PARTED * n_rows)
    if n_rows < tuning.PARTED * scales.n_rows:
        # Nodes are no finer than the cubes that were pooled.
        deepest = max(n for n in range(parted + 1) if lattices.bits(n) <= bits)
    else:
        deepest = min(parted + math.ceil(math.log2(per_row) / lattices.n_axes) + 2, lattices.finest)
    # A small model has room for finer steps.
    rounding = tuning.ROUNDING * min(1.0, math.sqrt(n_rows / tuning.FEW_CELLS))
    nodes, given = (bits, deepest, per_row, rounding), (options.tolerance, options.tension)
    n_threads = local_threads() if has_threads else 1
    return GapFiller(lattices, analysis.mixes, errors, *nodes, *given, n_threads)


@dataclass(frozen=True, eq=False)
class _Finisher:
    keep: Callable[[Spline], Any] | None
    noise_level: int
    #: For each output, the power of the local scatter that the noise follows.
    noise_powers: np.ndarray
    filler: GapFiller | None

    def finish(self, tile: Tile, halo: Box, thinned: Rows, pieces: list[Rows]) -> tuple[Any, ...]:
        """The tile's levels, the sums of its noise, and its nodes: of the noise, and of kriging."""
        kriged = self.filler.nodes(tile.spline, halo, thinned, pieces) if self.filler else ()
        return self.keep(tile.spline) if self.keep else tile.spline, *self._noise(tile), *kriged

    def _noise(self, tile: Tile) -> tuple[np.ndarray, Rows]:
        """The tile's rows with their summed noise, and a node for each of a level's cells."""
        lattices, rows = tile.spline.lattices, tile.descent.rows
        noise = tile.descent.noise() if len(rows) else rows.values
        rows = replace(rows, weight=np.ones(len(rows)), values=noise)
        rows = rows.take(lattices.holds(tile.spline.box, rows.points))
        nodes = rows.pooled(rows.edges(lattices.bits(self.noise_level)))
        mean = rows.values.sum(axis=0) / max(len(rows), 1)
        logs = self.noise_powers * (log_noise(nodes.values, mean) + np.log(mean + 1e-300))
        values = np.hstack([logs, np.full_like(logs, math.log(tuning.ROUNDING / 2))])
        volumes = np.full(len(nodes), lattices.spacing(self.noise_level).prod())
        sums = np.append(len(rows), nodes.weight @ np.exp(logs))
        return sums, replace(nodes, weight=volumes, values=values)
