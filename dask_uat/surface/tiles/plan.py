"""Which levels are fitted together, and in which tiles. Tiles follow the rows, not the area."""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.multilevel.descent import pooling_bits
from dask_uat.surface.splines.lattices import MOST_TILED_AXES, Box, Lattices
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.validation.choosing import finest_bits

#: For one, two and three inputs: the cells that a tile needs, lest it be mostly margin.
_LEAST_CELLS = (512, 2048, 16384)


@dataclass(frozen=True, eq=False)
class Band:
    """Consecutive levels, fitted to the table pooled in cubes of ``bits``."""

    levels: range
    bits: int
    tiles: list[Box]


def halo_of(lattices: Lattices, box: Box, level: int) -> Box:
    return box.grown(tuning.MARGIN * lattices.spacing(level))


def plan_bands(scales: Scales, n_levels: int, most_rows: int) -> list[Band]:
    """Coarsest first. The first has one tile, and the last's tiles are those of the model."""
    lattices, bits = scales.lattices, finest_bits(scales)
    bands: list[Band] = []
    while True:
        # The last level needs neighbours within the cubes that it pools in.
        bits = min(bits, pooling_bits(lattices, n_levels))
        n_tiles = scales.count(bits) / most_rows
        if n_tiles <= 1 or n_levels <= 1 or lattices.n_axes > MOST_TILED_AXES:
            return [Band(range(n_levels), bits, [lattices.box]), *bands]
        first = scales.level_for(1.5 * n_tiles * _LEAST_CELLS[lattices.n_axes - 1])
        first = int(np.clip(first, 1, n_levels - 1))
        counts = scales.place_counts[:, bits]
        tiles = _split(lattices, first, lattices.box, scales.places, counts, most_rows)
        # A dense patch can be cut only at knots that are finer than it is.
        while (
            first < n_levels - 1
            and _fullest(lattices, first, tiles, scales.places, counts) > 3 * most_rows
        ):
            first += 1
            tiles = _split(lattices, first, lattices.box, scales.places, counts, most_rows)
        bands.insert(0, Band(range(first, n_levels), bits, tiles))
        n_levels = first


def _fullest(
    lattices: Lattices, level: int, tiles: list[Box], places: np.ndarray, counts: np.ndarray
) -> int:
    """The most rows that any tile has, with its margin."""
    halos = (halo_of(lattices, tile, level) for tile in tiles)
    return max(int(counts @ lattices.holds(halo, places)) for halo in halos)


def _split(
    lattices: Lattices, level: int, box: Box, places: np.ndarray, counts: np.ndarray, most: int
) -> list[Box]:
    """Cut across the longest side, at the knot that shares out the tiles' rows most evenly."""
    n_tiles, spacing = -(-int(counts.sum()) // most), lattices.spacing(level)
    if n_tiles <= 1:
        return [box]
    axis = int(np.argmax(np.ptp(places, axis=0) / spacing))
    order = np.argsort(places[:, axis], kind="stable")
    ranks = np.cumsum(counts[order])
    middle = places[order[np.searchsorted(ranks, ranks[-1] * (n_tiles // 2) / n_tiles)], axis]
    middle = np.rint(middle / spacing[axis]) * spacing[axis]
    is_below = places[:, axis] < middle
    if is_below.all() or not is_below.any():
        return [box]
    return [
        tile
        for half, rows in zip(box.halves(axis, middle), (is_below, ~is_below), strict=True)
        for tile in _split(lattices, level, half, places[rows], counts[rows], most)
    ]
