"""The fit of each band, tile by tile and level by level.

A tile solves a level with a margin of its neighbours' rows, and keeps the knots that it owns.
Neighbours then swap the knots along their borders, so that every tile subtracts the same spline.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime.graph import Graph
from dask_uat.surface.multilevel.descent import Settings
from dask_uat.surface.multilevel.nodes import Approximation
from dask_uat.surface.splines.knots import REACH, Knots
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.source import RowPart
from dask_uat.surface.tiles.plan import MARGIN, Band


@dataclass(frozen=True, eq=False)
class Tile:
    #: The levels that are finished, over the tile's own box.
    spline: Spline
    #: A ``Descent`` or a ``NodeDescent``: the rows, less those levels.
    descent: Any
    #: The knots that it owns of the level in hand.
    own: Level

    def __sizeof__(self) -> int:
        return sum(each.__sizeof__() for each in vars(self).values())


@dataclass(frozen=True, eq=False)
class Tasks:
    #: For each of the last band's tiles: the whole spline, and the ``Tile`` at the last level.
    splines: list[TaskRef]
    tiles: list[TaskRef]
    #: Every step on the way.
    steps: list[TaskRef]


def add_bands(
    graph: Graph,
    parts: Sequence[RowPart],
    bands: Sequence[Band],
    settings: Settings | Approximation,
) -> Tasks:
    splines: list[TaskRef] = []
    steps: list[TaskRef] = []
    coarser: list[Box] = []
    lattices = settings.lattices
    for band in bands:
        halos = [halo_of(lattices, tile, band.levels[0]) for tile in band.tiles]
        pieces, tiles = deal(graph, parts, band.bits, lattices, halos), []
        parents = _meeting(lattices, halos, coarser)
        for box, halo, rows, above in zip(band.tiles, halos, pieces, parents, strict=True):
            covers = [graph.call(Spline.over, splines[number], halo) for number in above]
            tiles.append(graph.call(_start, settings, box, halo, band.bits, *rows, *covers))
        reaches = [box.grown(_reach(lattices, band.levels[0])) for box in band.tiles]
        neighbours = _meeting(lattices, reaches, band.tiles)
        for level in band.levels:
            steps, last = steps + tiles, tiles
            borders = [graph.call(_border, tile) for tile in tiles] if len(tiles) > 1 else []
            step = _finish if level == band.levels[-1] else _descend
            tiles = [
                graph.call(step, tiles[own], *(borders[other] for other in near if other != own))
                for own, near in enumerate(neighbours)
            ]
        splines, coarser = tiles, band.tiles
    return Tasks(splines, last, steps)


def halo_of(lattices: Lattices, box: Box, level: int) -> Box:
    return box.grown(MARGIN * lattices.spacing(level))


def _reach(lattices: Lattices, level: int) -> np.ndarray:
    """How far beyond a tile a level's knots bear on the rows of the next."""
    return MARGIN * lattices.spacing(level + 1) + REACH * lattices.spacing(level)


def _meeting(lattices: Lattices, boxes: Sequence[Box], others: Sequence[Box]) -> list[list[int]]:
    """For each box, the others that it meets."""
    if not others:
        return [[] for _ in boxes]
    stacked = Box.stacked(others)
    return [np.flatnonzero(lattices.overlaps(box, stacked)).tolist() for box in boxes]


def deal(
    graph: Graph,
    parts: Sequence[RowPart],
    bits: int,
    lattices: Lattices,
    halos: Sequence[Box],
) -> list[list[TaskRef]]:
    """For each halo, the pooled rows that each part has in it."""
    takers: list[list[int]] = [[] for _ in parts]
    for halo, givers in enumerate(_meeting(lattices, halos, [part.box for part in parts])):
        for giver in givers:
            takers[giver].append(halo)
    pieces: list[list[TaskRef]] = [[] for _ in halos]
    for part, own in zip(parts, takers, strict=True):
        boxes = Box.stacked([halos[taker] for taker in own])
        cut = graph.call(_cut, part.rows(graph), bits, lattices, boxes)
        for number, taker in enumerate(own):
            pieces[taker].append(graph.call(getitem, cut, number))
    return pieces


def _pooled(rows: Rows, bits: int) -> Rows:
    return rows if bits == KEY_BITS else rows.pooled(rows.edges(bits))


def _cut(rows: Rows, bits: int, lattices: Lattices, boxes: Box) -> list[Rows]:
    rows = _pooled(rows, bits)
    return [rows.take(lattices.holds(boxes[n], rows.points)) for n in range(len(boxes.lower))]


def _start(
    settings: Settings | Approximation, box: Box, halo: Box, bits: int, *given: Rows | Spline
) -> Tile:
    rows = Rows.joined([each for each in given if isinstance(each, Rows)])
    rows = _pooled(rows, bits)
    covers = [each for each in given if isinstance(each, Spline)]
    spline = Spline.union(covers, halo) if covers else settings.base(rows)
    return _fit(spline.over(box), settings.start(rows, spline))


def _fit(spline: Spline, descent: Any) -> Tile:
    level, descent = descent.fit(len(spline.levels))
    own = (knots.where(knots.lie_in(spline.box)) for knots in (level.coefficients, level.cells))
    return Tile(spline, descent, Level(*own))


def _border(tile: Tile) -> Level:
    lattices, box = tile.spline.lattices, tile.spline.box
    reach = _reach(lattices, len(tile.spline.levels))
    # An end of the domain has no neighbour, unless it is a seam.
    is_open = np.array([box.lower > 0, box.upper < lattices.extent]) | lattices.periodic
    inner = Box(box.lower + reach * is_open[0], box.upper - reach * is_open[1])
    own = (tile.own.coefficients, tile.own.cells)
    return Level(*(knots.where(~knots.lie_in(inner)) for knots in own))


def _finish(tile: Tile, *borders: Level) -> Spline:
    spline = tile.spline
    level = Level.union([tile.own, *(border.over(spline.box) for border in borders)])
    return replace(spline, levels=(*spline.levels, level))


def _descend(tile: Tile, *borders: Level) -> Tile:
    spline = _finish(tile, *borders)
    halo = halo_of(spline.lattices, spline.box, len(spline.levels))
    beyond = [border.coefficients.over(halo) for border in borders]
    whole = Knots.union([tile.own.coefficients, *beyond])
    return _fit(spline, tile.descent.within(halo).without(whole))
