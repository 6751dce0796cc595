"""The fit of each band, tile by tile and level by level.

A tile solves a level with a margin of its neighbours' rows, and keeps the knots that it owns.
Neighbours then swap the knots along their borders, so that every tile subtracts the same spline.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem

import numpy as np
from dask.task_spec import TaskRef

from dask_uat.runtime.graph import Graph
from dask_uat.surface.levels.descent import Descent, Settings, plane_of
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.rows.source import RowPart
from dask_uat.surface.splines.knots import REACH, Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.tiles.plan import MARGIN, Band


@dataclass(frozen=True, eq=False)
class Tile:
    #: The levels that are finished, over the tile's own box.
    spline: Spline
    descent: Descent
    #: The knots that it owns of the level in hand.
    own: Level

    def __sizeof__(self) -> int:
        return sum(each.__sizeof__() for each in vars(self).values())


def add_bands(
    graph: Graph, parts: Sequence[RowPart], bands: Sequence[Band], settings: Settings
) -> tuple[list[TaskRef], list[TaskRef]]:
    """The whole spline over each of the last band's tiles, and every step on the way."""
    splines: list[TaskRef] = []
    steps: list[TaskRef] = []
    coarser: list[Box] = []
    lattices = settings.lattices
    for band in bands:
        halos = [_halo(lattices, tile, band.levels[0]) for tile in band.tiles]
        pieces, tiles = _deal(graph, parts, band.bits, lattices, halos), []
        parents = _meeting(lattices, halos, coarser)
        for box, halo, rows, above in zip(band.tiles, halos, pieces, parents, strict=True):
            covers = [graph.call(Spline.over, splines[number], halo) for number in above]
            tiles.append(graph.call(_start, settings, box, halo, band.bits, *rows, *covers))
        reaches = [box.grown(_reach(lattices, band.levels[0])) for box in band.tiles]
        neighbours = _meeting(lattices, reaches, band.tiles)
        for level in band.levels:
            steps += tiles
            borders = [graph.call(_border, tile) for tile in tiles] if len(tiles) > 1 else []
            step = _finish if level == band.levels[-1] else _descend
            tiles = [
                graph.call(step, tiles[own], *(borders[other] for other in near if other != own))
                for own, near in enumerate(neighbours)
            ]
        splines, coarser = tiles, band.tiles
    return splines, steps


def _halo(lattices: Lattices, box: Box, level: int) -> Box:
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


def _deal(
    graph: Graph, parts: Sequence[RowPart], bits: int, lattices: Lattices, halos: Sequence[Box]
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


def _cut(rows: Rows, bits: int, lattices: Lattices, boxes: Box) -> list[Rows]:
    rows = rows.pooled(rows.edges(bits))
    return [rows.take(lattices.holds(boxes[n], rows.points)) for n in range(len(boxes.lower))]


def _start(settings: Settings, box: Box, halo: Box, bits: int, *given: Rows | Spline) -> Tile:
    rows = Rows.joined([each for each in given if isinstance(each, Rows)])
    rows = rows.pooled(rows.edges(bits))
    covers = [each for each in given if isinstance(each, Spline)]
    spline = Spline.union(covers, halo) if covers else plane_of(settings.lattices, rows)
    return _fit(spline.over(box), Descent.start(settings, rows, spline))


def _fit(spline: Spline, descent: Descent) -> Tile:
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
    halo = _halo(spline.lattices, spline.box, len(spline.levels))
    beyond = [border.coefficients.over(halo) for border in borders]
    whole = Knots.union([tile.own.coefficients, *beyond])
    return _fit(spline, tile.descent.within(halo).without(whole))
