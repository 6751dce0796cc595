"""The fit of each band of levels: one task takes a tile through all of them.

A tile is solved with a margin of its neighbours' rows. It settles every knot that bears on its
box, unless an earlier neighbour has, whose knots it then takes as given. So the tiles make one
spline with no seams. They are coloured as countries are, and those of one colour run together.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime.graph import Graph
from dask_uat.runtime.scheduling import parallelism
from dask_uat.surface import tuning
from dask_uat.surface.multilevel.descent import Settings
from dask_uat.surface.multilevel.nodes import Approximation
from dask_uat.surface.splines.knots import REACH, Knots
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowPart
from dask_uat.surface.tiles.plan import Band, halo_of

#: For each task that can run at once, the rows of this many tiles are dealt ahead.
_TILES_AHEAD = 2


@dataclass(frozen=True, eq=False)
class Tile:
    spline: Spline
    #: A ``Descent`` or a ``NodeDescent``: the rows, less all but the last level.
    descent: Any

    def __sizeof__(self) -> int:
        return self.spline.__sizeof__() + self.descent.__sizeof__()


#: Adds to a graph what is wanted of a tile, given its number, the ``Tile`` and its pieces of rows.
Finish = Callable[[int, TaskRef, list[TaskRef]], TaskRef]


def add_bands(
    graph: Graph,
    parts: Sequence[RowPart],
    bands: Sequence[Band],
    settings: Settings | Approximation,
    finish: Finish | None = None,
) -> list[list[TaskRef]]:
    """For each band, its tiles' splines; or for the last, what ``finish`` makes of them."""

    def spline_of(number: int, tile: TaskRef, pieces: list[TaskRef]) -> TaskRef:
        return graph.call(getattr, tile, "spline")

    pooled = parts
    if len(bands) > 2:
        bits = bands[-2].bits
        pooled = [RowPart(part.box, part.call(graph, _pooled, bits)) for part in parts]
    done: list[list[TaskRef]] = []
    gates: deque[TaskRef | None] = deque([None] * (ahead := _TILES_AHEAD * parallelism()), ahead)
    for number, band in enumerate(bands):
        coarser = list(zip(bands[number - 1].tiles, done[-1], strict=True)) if done else []
        own, last = (parts, finish) if band is bands[-1] else (pooled, None)
        done.append(_add_band(graph, own, band, coarser, settings, last or spline_of, gates))
    return done


def _add_band(
    graph: Graph,
    parts: Sequence[RowPart],
    band: Band,
    coarser: Sequence[tuple[Box, TaskRef]],
    settings: Settings | Approximation,
    finish: Finish,
    gates: deque[TaskRef | None],
) -> list[TaskRef]:
    """``gates`` are the ends of the latest tiles. Rows are dealt once the oldest has passed."""
    lattices, first = settings.lattices, band.levels[0]
    halos = [halo_of(lattices, box, first) for box in band.tiles]
    givers = _meeting(lattices, halos, [part.box for part in parts])
    takers: list[list[int]] = [[] for _ in parts]
    for tile, own in enumerate(givers):
        for part in own:
            takers[part].append(tile)
    parents = _meeting(lattices, halos, [box for box, _ in coarser])
    pieces: dict[tuple[int, int], TaskRef] = {}
    borders: dict[int, TaskRef] = {}
    results: dict[int, TaskRef] = {}
    for tile, earlier in _in_turn(lattices, band):
        for part in givers[tile]:
            if (part, tile) not in pieces:
                boxes = Box.stacked([halos[taker] for taker in takers[part]])
                cut = parts[part].call(graph, _cut, band.bits, lattices, boxes, gates[0])
                for number, taker in enumerate(takers[part]):
                    pieces[part, taker] = graph.item(cut, number)
        rows = [pieces[part, tile] for part in givers[tile]]
        covers = [graph.call(Spline.over, coarser[n][1], halos[tile]) for n in parents[tile]]
        settled = [borders[other] for other in earlier]
        shape = replace(band, tiles=[band.tiles[tile]])
        fitted = graph.call(_fit_tile, settings, shape, rows, covers, settled)
        borders[tile] = graph.call(_border, fitted, first)
        results[tile] = finish(tile, fitted, rows)
        gates.append(graph.call(_gate, results[tile]))
    return [results[tile] for tile in range(len(band.tiles))]


def _in_turn(lattices: Lattices, band: Band) -> list[tuple[int, list[int]]]:
    """Each tile with its neighbours of an earlier colour, in an order that moves across the map."""
    first = band.levels[0]
    reach = _reach(lattices, first) + REACH * lattices.spacing(first)
    neighbours = _meeting(lattices, [box.grown(reach) for box in band.tiles], band.tiles)
    colours: list[int] = []
    for tile, near in enumerate(neighbours):
        taken = {colours[other] for other in near if other < tile}
        colours.append(min(set(range(len(taken) + 1)) - taken))
    order: dict[int, list[int]] = {}

    def visit(tile: int) -> None:
        if tile not in order:
            earlier = [other for other in neighbours[tile] if colours[other] < colours[tile]]
            for other in earlier:
                visit(other)
            order[tile] = earlier

    for tile in range(len(colours)):
        visit(tile)
    return list(order.items())


def _reach(lattices: Lattices, level: int) -> np.ndarray:
    """How far beyond a tile a level's knots bear on the rows of the next."""
    return tuning.MARGIN * lattices.spacing(level + 1) + REACH * lattices.spacing(level)


def _meeting(lattices: Lattices, boxes: Sequence[Box], others: Sequence[Box]) -> list[list[int]]:
    """For each box, the others that it meets."""
    if not others:
        return [[] for _ in boxes]
    stacked = Box.stacked(others)
    return [np.flatnonzero(lattices.overlaps(box, stacked)).tolist() for box in boxes]


def _gate(result: object) -> None:
    """A task that waits for this one waits for the result, and is not sent it."""


def _pooled(rows: Rows, bits: int) -> Rows:
    return rows if bits == KEY_BITS else rows.pooled(rows.edges(bits))


def _cut(rows: Rows, bits: int, lattices: Lattices, boxes: Box, gate: None) -> list[Rows]:
    rows = _pooled(rows, bits)
    return [rows.take(lattices.holds(boxes[n], rows.points)) for n in range(len(boxes.lower))]


def _fit_tile(
    settings: Settings | Approximation,
    band: Band,
    pieces: list[Rows],
    covers: list[Spline],
    settled: list[Spline],
) -> Tile:
    """``covers`` are the coarser bands' splines, and ``settled`` earlier neighbours' borders."""
    lattices, (box,) = settings.lattices, band.tiles
    rows = _pooled(Rows.joined(pieces), band.bits)
    halo = halo_of(lattices, box, band.levels[0])
    spline = Spline.union(covers, halo) if covers else settings.base(rows)
    descent: Any = settings.start(rows, spline)
    levels = list(spline.levels)
    for number in band.levels:
        if number > band.levels[0]:
            halo = halo_of(lattices, box, number)
            descent = descent.within(halo).without(levels[-1].coefficients)
        level, descent = descent.fit(number)
        levels.append(level.yielding([(each.box, each.levels[number]) for each in settled]))
    return Tile(replace(spline, levels=tuple(levels)).over(box), descent)


def _border(tile: Tile, first: int) -> Spline:
    """The knots that neighbours need, of the levels from the first."""
    lattices, box = tile.spline.lattices, tile.spline.box
    # An end of the domain has no neighbour, unless it is a seam.
    is_open = np.array([box.lower > 0, box.upper < lattices.extent]) | lattices.periodic

    def outer(knots: Knots) -> Knots:
        reach = _reach(lattices, knots.level) * is_open
        inner = Box(box.lower + reach[0], box.upper - reach[1])
        return knots.where(~knots.lie_in(inner) & (knots.level >= first))

    levels = (Level(outer(each.coefficients), outer(each.cells)) for each in tile.spline.levels)
    return replace(tile.spline, levels=tuple(levels))
