"""Values of cubes, laid out on their grid as an xarray Dataset."""

from typing import TYPE_CHECKING

import numpy as np
import psutil
from dask.utils import format_bytes

from dask_uat.cubes.grid import Grid
from dask_uat.samples import Schema
from dask_uat.samples.times import to_dates

if TYPE_CHECKING:
    import xarray


def check_grid_fits(grid: Grid, values_per_cube: int) -> None:
    needed, limit = 8 * values_per_cube * grid.n_cells, psutil.virtual_memory().total // 2
    if needed > limit:
        raise ValueError(
            f"The whole grid of {grid.describe()} needs {format_bytes(needed)}, but the limit is "
            f"half of this machine's memory, {format_bytes(limit)}. Use a smaller q, or work with "
            "the occupied cubes alone."
        )


def spread_over(grid: Grid, ids: np.ndarray, values: np.ndarray, fill: float) -> np.ndarray:
    """One row for every cube of the grid, from the rows of some."""
    full = np.full((grid.n_cells, *values.shape[1:]), fill, values.dtype)
    full[ids] = values
    return full


def labelled(grid: Grid, schema: Schema, variables: dict[str, np.ndarray]) -> "xarray.Dataset":
    """A Dataset from arrays with a row for every cube, and perhaps a column for each output."""
    import xarray

    taken, coords = {*variables, "output"}, {}
    for axis, label in enumerate(schema.input_labels):
        while label in taken:
            label += "_"
        taken.add(label)
        centers = grid.axis_centers(np.arange(grid.q[axis]), axis)
        coords[label] = to_dates(centers) if axis in schema.time_inputs else centers
    axes = list(coords)
    if not schema.flat_output:
        coords["output"] = np.array(schema.output_labels)
    arrays = {}
    for name, values in variables.items():
        if values.ndim == 1 or schema.flat_output:
            arrays[name] = (axes, values.reshape(grid.q))
        else:
            arrays[name] = ([*axes, "output"], values.reshape(*grid.q, -1))
    return xarray.Dataset(arrays, coords)
