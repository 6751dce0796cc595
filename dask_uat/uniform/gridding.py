"""A model's values at the centre of every cube of its grid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster, check_grid_fits
from dask_uat.models.keys import CubeKeys
from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples import Block
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.prediction import Predictor

#: Cubes times outputs that are looked up at a time, and that a task of a lazy grid gives.
_BLOCK_VALUES, _TILE_VALUES = 2**18, 2**20
_MOST_TILES = 2**16


@dataclass(frozen=True, eq=False)
class Painter:
    """Gives the D predictions, standard errors and denoised values of cubes, and their count."""

    predictor: Predictor
    occupied: CubeKeys
    counts: np.ndarray

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        figures = self.predictor(Block(tuple(self.occupied.grid.centers(ids).T)))
        rows = self.occupied.rows_of(ids)
        return np.column_stack([figures, np.where(rows >= 0, self.counts[rows], 0)])

    def tile(self, ranges: list[tuple[int, int]]) -> np.ndarray:
        numbers = np.ix_(*(np.arange(*ends) for ends in ranges))
        ids = sum(n * self.occupied.grid.stride(axis) for axis, n in enumerate(numbers))
        return self(np.ravel(ids)).reshape(*np.shape(ids), -1)


def raster_of(fitted: Fitted, max_distance: np.ndarray | None, *, lazily: bool) -> Raster:
    """With ``lazily``, a grid of more than one tile is made of dask arrays."""
    support = fitted.support
    table, occupied = support.table, support.occupied
    if not isinstance(table, CubeTable) or not isinstance(occupied, CubeKeys):
        raise ValueError("A model with q=None has no grid. Use predict on points of your choice.")
    grid, width = table.grid, table.schema.n_outputs
    predictor = fitted.predictor((support.std, support.denoised.values), max_distance)
    painter = Painter(predictor, occupied, table.count)
    if lazily and 1 < grid.n_cells * width / _TILE_VALUES <= _MOST_TILES:
        values = _lazy(painter, grid, width)
    else:
        values = _now(painter, grid, width)
    variables = {
        "prediction": values[..., :width],
        "std": values[..., width : 2 * width],
        "count": values[..., -1].astype(np.int64),
        "denoised": values[..., 2 * width : -1],
    }
    return Raster(grid, table.schema, variables)


def _now(painter: Painter, grid: Grid, width: int) -> np.ndarray:
    check_grid_fits(grid, 2 + 3 * width)
    values, step = np.empty((grid.n_cells, 3 * width + 1)), max(1, _BLOCK_VALUES // width)

    def paint(start: int) -> None:
        values[start : start + step] = painter(np.arange(start, min(start + step, grid.n_cells)))

    in_threads(paint, range(0, grid.n_cells, step))
    return values.reshape(*grid.q, -1)


def _lazy(painter: Painter, grid: Grid, width: int) -> Any:
    import dask.array as da
    from dask import delayed

    from dask_uat.runtime.layers import unique_name

    tile = list(grid.q)
    while math.prod(tile) > max(1, _TILE_VALUES // width):
        tile[np.argmax(tile)] = 1 << (max(tile) - 1).bit_length() - 1
    chunks = da.core.normalize_chunks((*tile, -1), (*grid.q, 3 * width + 1))
    # The painter is one key of the graph, so each worker is sent its arrays once.
    shared = delayed(painter, name=unique_name("model"), traverse=False)
    meta = np.empty((0,) * len(chunks))
    return da.map_blocks(_tile, shared, name=unique_name("grid"), chunks=chunks, meta=meta)


def _tile(painter: Painter, block_info: Any = None) -> np.ndarray:
    return painter.tile(block_info[None]["array-location"][:-1])
