"""A model's values at the centre of every cube of its grid."""

from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.geometry.chunks import Window, chunk_sides, lazy_grid, n_chunks
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster, check_grid_fits
from dask_uat.models.keys import CubeKeys
from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples import Block
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.prediction import Predictor

#: Cubes times outputs that are looked up at a time.
_BLOCK_VALUES = 2**18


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

    def tile(self, window: Window) -> np.ndarray:
        numbers = np.ix_(*window)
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
    sides = chunk_sides(grid, width)
    if lazily and n_chunks(grid, sides) > 1:
        values = lazy_grid("grid", grid, sides, painter.tile, np.empty(3 * width + 1))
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
