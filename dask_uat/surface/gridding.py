"""A surface on a grid of cells: which cells, and their values, a chunk at a time."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.models.protocol import RowFunction
from dask_uat.runtime import layers
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Block
from dask_uat.surface.fitted import Fitted
from dask_uat.surface.frame import axes_in_one_unit

#: Values of a chunk, and of a grid that is worked out at once.
_CHUNK_VALUES, _FEW_VALUES = 2**20, 2**18
_BLOCK_CELLS = 2**16
#: An automatic grid has at most so many cells for each sample, and between these many in all; the
#: upper limit is for more than two inputs.
_CELLS_PER_SAMPLE, _AUTOMATIC_CELLS = 16, (2**20, 2**24)
#: A small automatic grid is refined up to this many times toward these sizes, to look smooth.
_MOST_REFINEMENT = 2
_FEWEST_CELLS_PER_AXIS = (1024, 256, 32)
_ROUND_NUMBERS = (1, 2, 2.5, 5, 10)
_ROUND_SECONDS = (1, 10, 60, 600, 3600, 6 * 3600, 86400)
#: The graph of a lazy grid has a task for each chunk.
_MOST_CHUNKS = 2**20


def grid_of(fitted: Fitted, spacing: Any, bounds: Any, align: str) -> Grid:
    schema, sides = fitted.schema, spacing
    if spacing is None:
        given = GridRequest.parse(schema, None, None, bounds).bounds
        sides = _round_spacing(fitted, fitted.bounds if given is None else np.array(given))
    request = GridRequest.parse(schema, None, sides, bounds, align=align)
    extent = fitted.bounds if request.bounds is None else np.array(request.bounds)
    grid, is_flat = request.grid(extent), np.ptp(extent, axis=1) == 0
    if spacing is not None or not is_flat.any():
        return grid
    # The one cell of an axis with no spread is centred on its one value.
    around = extent + np.outer(sides, [-0.5, 0.5])
    return Grid.over(np.where(is_flat[:, None], around, grid.bounds), grid.q)


def _round_spacing(fitted: Fitted, bounds: np.ndarray) -> list[float]:
    schema, ranges = fitted.schema, np.ptp(bounds, axis=1)
    sides, is_free = np.array(fitted.facts["sample_spacing"], float), ranges > 0
    if "spacing" not in fitted.facts["automatic"]:
        return sides.tolist()
    is_free[list(schema.date_parts)] = False
    n_free = max(int(is_free.sum()), 1)
    sides = np.where(is_free & (sides > 0), sides, np.where(is_free, ranges, 1.0))
    pair = axes_in_one_unit(fitted.bounds, schema)
    if is_free[pair].all() and pair:
        sides[pair] = np.sqrt(sides[pair]).prod()
    n_cells = np.prod(np.maximum(ranges / sides, 1)[is_free])
    most = max(_CELLS_PER_SAMPLE * fitted.facts["n_samples"], _AUTOMATIC_CELLS[0])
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


def raster_of(fitted: Fitted, grid: Grid, functions: dict[str, RowFunction]) -> Raster:
    width = fitted.schema.n_outputs
    is_small = grid.n_cells * width <= _FEW_VALUES and active_client() is None
    make: Callable[..., Any] = _values if is_small else _lazy_values
    window = tuple(range(q) for q in grid.q)
    variables = {name: make(each, grid, window, width) for name, each in functions.items()}
    return Raster(grid, fitted.schema, variables, np.array(fitted.facts["tolerance"]))


def _values(function: RowFunction, grid: Grid, window: tuple[range, ...], width: int) -> np.ndarray:
    centers = [grid.axis_centers(np.array(cells), axis) for axis, cells in enumerate(window)]
    columns = tuple(column.ravel() for column in np.meshgrid(*centers, indexing="ij"))
    values = [function(block) for block in Block(columns).slices(_BLOCK_CELLS)]
    return np.concatenate(values).reshape(*map(len, window), width)


def _lazy_values(function: RowFunction, grid: Grid, window: tuple[range, ...], width: int) -> Any:
    import dask.array as da

    sides = [1 << (q - 1).bit_length() for q in grid.q]
    while math.prod(sides) * width > _CHUNK_VALUES and max(sides) > 1:
        sides[int(np.argmax(sides))] //= 2
    n_chunks = math.prod(-(-q // side) for q, side in zip(grid.q, sides, strict=True))
    if n_chunks > _MOST_CHUNKS:
        wider = grid.sides * (n_chunks / _MOST_CHUNKS) ** (1 / grid.n_axes) * 1.1
        raise ValueError(
            f"A grid of {grid.describe()} is too large: the limit is about "
            f"{_MOST_CHUNKS * _CHUNK_VALUES:.0e} values. Give smaller bounds, or a spacing of at "
            f"least {', '.join(f'{side:.2g}' for side in wider)}."
        )
    cuts = [
        [cells[n : n + side] for n in cells[::side]]
        for cells, side in zip(window, sides, strict=True)
    ]
    # The function is one key of the graph, so each worker is sent it once.
    name = layers.unique_name("grid")
    shared = f"model-{name}"
    layer: dict[Any, Any] = {shared: DataNode(shared, function)}
    for index in product(*(range(len(each)) for each in cuts)):
        key, part = (name, *index, 0), tuple(each[n] for each, n in zip(cuts, index, strict=True))
        layer[key] = Task(key, _values, TaskRef(shared), grid, part, width)
    chunks = (*(tuple(map(len, each)) for each in cuts), (width,))
    return da.Array(layers.graph(name, layer, []), name, chunks, meta=np.empty((0,) * len(chunks)))
