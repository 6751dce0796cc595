"""Which levels are fitted together, and in which tiles. Tiles follow the rows, not the area."""

import math
from dataclasses import dataclass

import numpy as np
import psutil
from dask.utils import format_bytes

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client
from dask_uat.surface.levels.descent import pooling_bits
from dask_uat.surface.rows.scales import Scales
from dask_uat.surface.splines.lattices import MOST_TILED_AXES, Box, Lattices
from dask_uat.surface.trials.scoring import finest_bits

#: In knots: a tile is solved with the rows this far beyond it. A row's pull on a coefficient
#: halves with each knot or faster, and the next level is fitted to what the tiles left together.
MARGIN = 6
#: For one, two and three inputs: the cells that a tile needs, lest it be mostly margin.
_LEAST_CELLS = (512, 2048, 16384)
#: The rows of a tile that threads fit: few enough to stay in the cache and to share the cores.
_LOCAL_ROWS, _FEWEST_ROWS = (2**17, 2**17, 2**20), 2**12
#: Past about this many, tiles grow instead, lest the scheduler be the limit.
_MOST_TILES = 2**12
#: What a level's solve holds for each row, and what the rows hold for each output.
_BYTES_PER_ROW, _BYTES_PER_OUTPUT = 400, 100


@dataclass(frozen=True, eq=False)
class Band:
    """Consecutive levels, fitted to the table pooled in cubes of ``bits``."""

    levels: range
    bits: int
    tiles: list[Box]


def tile_rows(n_cubes: int, n_axes: int, n_outputs: int, is_local: bool) -> int:
    most = settings.task_memory() // _row_bytes(n_outputs)
    if is_local:
        most = _LOCAL_ROWS[min(n_axes, MOST_TILED_AXES) - 1]
    return max(min(most, settings.max_cubes() // 2), n_cubes // _MOST_TILES, _FEWEST_ROWS)


def _row_bytes(n_outputs: int) -> int:
    return _BYTES_PER_ROW + _BYTES_PER_OUTPUT * n_outputs


def check_tiles_fit(grid: Grid, n_rows: int | None, n_outputs: int) -> None:
    """Refuse now a grid whose tiles are too large for a worker, or its table for one machine."""
    if n_rows is None:
        return
    # If the samples are spread evenly, which makes the most cubes.
    n_cubes = -grid.n_cells * math.expm1(-n_rows / grid.n_cells)
    if client := active_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [(each["memory_limit"] or math.inf) / each["nthreads"] for each in workers]
        needed, limit = n_cubes / _MOST_TILES * _row_bytes(n_outputs), min(limits, default=math.inf)
        what, where, remedy = "A tile", "a worker's thread", "larger workers"
    else:
        needed, limit = n_cubes * _BYTES_PER_OUTPUT * n_outputs, psutil.virtual_memory().total
        what, where, remedy = "The table", "this machine", "a cluster"
    if needed > limit:
        n_axes = max(1, sum(q > 1 for q in grid.q))
        wider = grid.sides * 1.05 * (grid.n_cells / n_cubes * needed / limit) ** (1 / n_axes)
        raise ValueError(
            f"{what} of {n_rows:,} samples on {grid.describe()} would need "
            f"{format_bytes(int(needed))}, but {where} has {format_bytes(int(limit))}. Use a "
            f"spacing of {', '.join(f'{side:.3g}' for side in wider)} or more, tighter bounds, or "
            f"{remedy}."
        )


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
    margin = MARGIN * lattices.spacing(level)
    return max(int(counts @ lattices.holds(tile.grown(margin), places)) for tile in tiles)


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
