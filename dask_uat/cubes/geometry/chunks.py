"""The one builder of lazy grids: a task for each window of cells."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef
from dask.utils import format_bytes

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime import layers

#: The cells' numbers along each axis.
Window = tuple[range, ...]

#: Cells times outputs.
_CHUNK_VALUES = 2**20
#: The graph has a task for each chunk.
_MOST_CHUNKS = 2**20


def chunk_sides(grid: Grid, n_outputs: int) -> list[int]:
    """Powers of two that are as equal as the grid allows, as Morton's regions are."""
    sides = [1 << (q - 1).bit_length() for q in grid.q]
    while math.prod(map(min, sides, grid.q)) > max(1, _CHUNK_VALUES // n_outputs):
        sides[sides.index(max(sides))] //= 2
    return sides


def n_chunks(grid: Grid, sides: Sequence[int]) -> int:
    return math.prod(-(-q // side) for q, side in zip(grid.q, sides, strict=True))


def lazy_grid(
    label: str,
    grid: Grid,
    sides: Sequence[int],
    function: Callable[..., np.ndarray] | Delayed,
    cell: np.ndarray,
    needs: Mapping[tuple[int, ...], Iterable[Any]] | None = None,
) -> Any:
    """A dask array whose chunks are ``function(window, *needed)``, with a ``cell`` in each cell.

    ``needs`` gives the ``Delayed`` values that the chunk at each place needs, if any.
    """
    import dask.array as da

    check_chunks(grid, sides)
    cuts = [
        [range(start, min(start + side, q)) for start in range(0, q, side)]
        for q, side in zip(grid.q, sides, strict=True)
    ]
    # The function is one key of the graph, so each worker is sent a model once.
    name, needs = layers.unique_name(label), needs or {}
    shared, layer = function if isinstance(function, Delayed) else layers.held(function), {}
    for place in product(*(range(len(each)) for each in cuts)):
        key = (name, *place, *(0 for _ in cell.shape))
        window = tuple(each[n] for each, n in zip(cuts, place, strict=True))
        needed = map(layers.argument, needs.get(place, ()))
        layer[key] = Task(key, _call, TaskRef(shared.key), window, *needed)
    inputs = {value.key: value for values in needs.values() for value in values}
    chunks = (*(tuple(map(len, each)) for each in cuts), *((n,) for n in cell.shape))
    meta = np.empty((0,) * len(chunks), cell.dtype)
    return da.Array(layers.graph(name, layer, [shared, *inputs.values()]), name, chunks, meta=meta)


def _call(function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    return function(*arguments)


def check_chunks(grid: Grid, sides: Sequence[int], n_variables: int = 1) -> None:
    if (count := n_chunks(grid, sides) * n_variables) > _MOST_CHUNKS:
        wider = grid.sides * (count / _MOST_CHUNKS) ** (1 / grid.n_axes) * 1.1
        raise ValueError(
            f"The whole grid of {grid.describe()} is too large: the limit is about "
            f"{_MOST_CHUNKS * _CHUNK_VALUES:.0e} values, which take "
            f"{format_bytes(8 * _MOST_CHUNKS * _CHUNK_VALUES)}. Give smaller bounds, or a spacing "
            f"of at least {', '.join(f'{side:.2g}' for side in wider)}."
        )
