"""A model's values at the centre of every cube of its grid."""

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.raster import Raster, check_grid_fits, spread_over
from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples import Block
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.prediction import Predictor

_BLOCK_CUBES = 2**18


def raster_of(fitted: Fitted, max_distance: np.ndarray | None) -> Raster:
    table = fitted.table
    if not isinstance(table, CubeTable):
        raise ValueError("A model with q=None has no grid. Use predict on points of your choice.")
    grid, predictor = table.grid, Predictor.of(fitted, False, max_distance)
    check_grid_fits(grid, 2 + 3 * table.schema.n_outputs)
    rows = np.empty(grid.n_cells, np.int64)

    def find_rows(start: int) -> None:
        ids = np.arange(start, min(start + _BLOCK_CUBES, grid.n_cells))
        rows[ids] = predictor.rows(Block(tuple(grid.centers(ids).T)))

    in_threads(find_rows, range(0, grid.n_cells, _BLOCK_CUBES))
    variables = {
        "prediction": fitted.class_values[fitted.classes.labels[rows]],
        "std": fitted.std[rows],
        "count": spread_over(grid, table.ids, table.count, 0),
        "denoised": fitted.denoised[rows],
    }
    for name in ("prediction", "std", "denoised"):
        variables[name][rows < 0] = np.nan
    shaped = {name: rows.reshape(*grid.q, *rows.shape[1:]) for name, rows in variables.items()}
    return Raster(grid, table.schema, shaped)
