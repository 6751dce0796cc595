"""A surface on a grid of cells: which cells, and their values, a chunk at a time."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_uat.cubes.geometry.chunks import Window, chunk_sides, lazy_grid
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.models.map_axes import axes_in_one_unit
from dask_uat.models.protocol import Model, RowFunction
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Block

if TYPE_CHECKING:
    import xarray

#: ``to_xarray`` stays lazy from this many values on.
_LAZY_VALUES = 2**24
#: Values of a grid that is worked out at once.
_FEW_VALUES = 2**18
_BLOCK_CELLS = 2**16
#: An automatic grid has at most so many cells for each sample, and between these many in all; the
#: upper limit is for more than two inputs.
_CELLS_PER_SAMPLE, _AUTOMATIC_CELLS = 16, (2**20, 2**24)
#: A small automatic grid is refined up to this many times toward these sizes, to look smooth.
_MOST_REFINEMENT = 2
_FEWEST_CELLS_PER_AXIS = (1024, 256, 32)
_ROUND_NUMBERS = (1, 2, 2.5, 5, 10)
_ROUND_SECONDS = (1, 10, 60, 600, 3600, 6 * 3600, 86400)


class Gridded:
    """The grids of a surface."""

    def raster(
        self: Model,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> Raster:
        """What ``to_xarray`` labels. For the package's own writers."""
        with_std, width = self.predictor(True, max_distance), self.schema_.n_outputs
        functions = {
            "prediction": self.predictor(False, max_distance),
            "std": lambda block: with_std(block)[:, width:],
        }
        return raster_of(self, grid_of(self, spacing, bounds, align), functions)

    def to_xarray(
        self: Model,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> "xarray.Dataset":
        """``prediction`` and ``std`` at the centres of a grid's cells; lazy when it is large.

        Cell edges lie on the multiples of ``spacing``, or start at the given ``bounds``. Without a
        spacing, it is a round number near the samples' own.
        """
        raster = self.raster(spacing=spacing, bounds=bounds, align=align, max_distance=max_distance)
        is_large = raster.grid.n_cells * self.schema_.n_outputs >= _LAZY_VALUES
        return raster.to_xarray() if is_large else raster.to_xarray().compute()


def grid_of(model: Model, spacing: Any, bounds: Any, align: str) -> Grid:
    schema, sides = model.schema_, spacing
    if spacing is None:
        given = GridRequest.parse(schema, None, None, bounds).bounds
        sides = _round_spacing(model, model.bounds_ if given is None else np.array(given))
    request = GridRequest.parse(schema, None, sides, bounds, align=align)
    extent = model.bounds_ if request.bounds is None else np.array(request.bounds)
    grid, is_flat = request.grid(extent), np.ptp(extent, axis=1) == 0
    if spacing is not None or not is_flat.any():
        return grid
    # The one cell of an axis with no spread is centred on its one value.
    around = extent + np.outer(sides, [-0.5, 0.5])
    return Grid.over(np.where(is_flat[:, None], around, grid.bounds), grid.q)


def _round_spacing(model: Model, bounds: np.ndarray) -> list[float]:
    schema, facts, ranges = model.schema_, model.summary(), np.ptp(bounds, axis=1)
    sides, is_free = np.array(facts["sample_spacing"], float), ranges > 0
    if "spacing" not in facts["automatic"]:
        return sides.tolist()
    is_free[list(schema.date_parts)] = False
    n_free = max(int(is_free.sum()), 1)
    sides = np.where(is_free & (sides > 0), sides, np.where(is_free, ranges, 1.0))
    pair = axes_in_one_unit(model.bounds_, schema)
    if is_free[pair].all() and pair:
        sides[pair] = np.sqrt(sides[pair]).prod()
    n_cells = np.prod(np.maximum(ranges / sides, 1)[is_free])
    most = max(_CELLS_PER_SAMPLE * facts["n_samples"], _AUTOMATIC_CELLS[0])
    most = min(most, _AUTOMATIC_CELLS[1]) if schema.n_inputs > 2 else most
    fewest = _FEWEST_CELLS_PER_AXIS[n_free - 1] ** n_free if n_free <= 3 else 4**n_free
    fewest = min(fewest, n_cells * _MOST_REFINEMENT**n_free)
    sides[is_free] *= (n_cells / np.clip(n_cells, fewest, most)) ** (1 / n_free)
    return [_round(side, axis in schema.time_inputs) for axis, side in enumerate(sides)]


def _round(length: float, is_time: bool) -> float:
    if is_time and 1 < length < _ROUND_SECONDS[-1]:
        return float(min(_ROUND_SECONDS, key=lambda each: abs(math.log(each / length))))
    unit = _ROUND_SECONDS[-1] if is_time and length > 1 else 1
    power = math.floor(math.log10(length / unit))
    choices = (float(f"{number}e{power}") * unit for number in _ROUND_NUMBERS)
    return min(choices, key=lambda each: abs(math.log(each / length)))


def raster_of(model: Model, grid: Grid, functions: dict[str, RowFunction]) -> Raster:
    width = model.schema_.n_outputs
    is_small = grid.n_cells * width <= _FEW_VALUES and active_client() is None
    variables = {}
    for name, function in functions.items():
        values = partial(_values, function, grid)
        if is_small:
            variables[name] = values(tuple(map(range, grid.q)))
        else:
            sides = chunk_sides(grid, width)
            variables[name] = lazy_grid("grid", grid, sides, values, np.empty(width))
    return Raster(grid, model.schema_, variables, np.array(model.summary()["tolerance"]))


def _values(function: RowFunction, grid: Grid, window: Window) -> np.ndarray:
    centers = [grid.axis_centers(np.array(cells), axis) for axis, cells in enumerate(window)]
    columns = tuple(column.ravel() for column in np.meshgrid(*centers, indexing="ij"))
    values = [function(block) for block in Block(columns).slices(_BLOCK_CELLS)]
    return np.concatenate(values).reshape(*map(len, window), -1)
