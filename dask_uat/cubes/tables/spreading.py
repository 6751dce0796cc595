"""Spread a table's figures over the cells of its grid: all at once, or lazily by chunk."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import format_bytes

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster, spread_over
from dask_uat.cubes.statistics import Statistic
from dask_uat.cubes.tables.shards import Shard
from dask_uat.cubes.tables.table_base import Cubes
from dask_uat.runtime import layers
from dask_uat.samples import Schema

#: Of all variables together.
_CHUNK_BYTES = 2**25
_MOST_CHUNKS = 2**18


def variable_names(statistics: Sequence[Statistic]) -> list[str]:
    return ["mean", "count", "variance", *(s.name for s in statistics if not s.of_inputs)]


def bytes_per_cell(schema: Schema, names: Sequence[str]) -> int:
    return 8 * (1 + (len(names) - 1) * schema.n_outputs)


def refuse_regridding(**settings: Any) -> None:
    for name, value in settings.items():
        if value is not None:
            raise ValueError(
                f"A table has the cubes that it was made with, so {name} cannot be given. Leave it "
                "out, and denoise the samples again or fit a surface to the table."
            )


def whole_raster(table: Cubes, names: Sequence[str]) -> Raster:
    variables = {}
    for name in names:
        full = spread_over(table.grid, table.ids, _figures(table, name), _blank(name))
        variables[name] = full.reshape(*table.grid.q, *full.shape[1:])
    return Raster(table.grid, table.schema, variables)


def lazy_raster(
    grid: Grid, schema: Schema, shards: Sequence[Shard], names: Sequence[str]
) -> Raster:
    """Each chunk of each variable is a task, which needs only the shards whose boxes meet it."""
    import dask.array as da

    sides = _chunk_sides(grid, bytes_per_cell(schema, names))
    edges = [[*range(0, q, side), q] for q, side in zip(grid.q, sides, strict=True)]
    under = defaultdict(list)
    for shard in shards:
        spans = zip(shard.box.tolist(), sides, strict=True)
        for place in itertools.product(*(range(lo // n, -(-hi // n)) for (lo, hi), n in spans)):
            under[place].append(TaskRef(shard.table.key))
    variables = {}
    for variable in names:
        name, layer = layers.unique_name(variable), {}
        outputs = () if variable == "count" else (schema.n_outputs,)
        for place in np.ndindex(*(len(ends) - 1 for ends in edges)):
            box = [ends[n : n + 2] for ends, n in zip(edges, place, strict=True)]
            key = (name, *place, *(0 for _ in outputs))
            what = DataNode(None, (variable, box, outputs))
            layer[key] = Task(key, _chunk, what, *under.get(place, ()))
        graph = layers.graph(name, layer, (shard.table for shard in shards))
        chunks = (*(tuple(np.diff(ends).tolist()) for ends in edges), *((n,) for n in outputs))
        meta = np.full((0,) * len(chunks), _blank(variable))
        variables[variable] = da.Array(graph, name, chunks, meta=meta)
    return Raster(grid, schema, variables)


def _chunk_sides(grid: Grid, cell_bytes: int) -> list[int]:
    """Powers of two that are as equal as the grid allows, as Morton's regions are."""
    sides = [1 << (q - 1).bit_length() for q in grid.q]
    while math.prod(map(min, sides, grid.q)) > max(1, _CHUNK_BYTES // cell_bytes):
        sides[sides.index(max(sides))] //= 2
    if math.prod(-(-q // side) for q, side in zip(grid.q, sides, strict=True)) > _MOST_CHUNKS:
        raise ValueError(
            f"The whole grid of {grid.describe()} needs {format_bytes(cell_bytes * grid.n_cells)}, "
            f"but the limit is {_MOST_CHUNKS:,} chunks of {format_bytes(_CHUNK_BYTES)}. Use a "
            "smaller q, or work with the occupied cubes alone."
        )
    return sides


def _chunk(what: tuple[str, list[list[int]], tuple[int, ...]], *tables: Cubes) -> np.ndarray:
    variable, box, outputs = what
    chunk = np.full((*(hi - lo for lo, hi in box), *outputs), _blank(variable))
    for table in tables:
        grid = table.grid
        first, last = (np.ravel_multi_index(c, grid.q) for c in np.subtract(box, [0, 1]).T)
        rows = np.arange(
            np.searchsorted(table.ids, first), np.searchsorted(table.ids, last, "right")
        )
        for axis in range(1, grid.n_axes):
            numbers = grid.axis_index(table.ids.take(rows), axis)
            rows = rows[(box[axis][0] <= numbers) & (numbers < box[axis][1])]
        if len(rows):
            inside = replace(table, totals=table.totals.take(rows))
            chunk[tuple((inside.index - [lo for lo, _ in box]).T)] = _figures(inside, variable)
    return chunk


def _figures(table: Cubes, name: str) -> np.ndarray:
    return table.count if name == "count" else table[name].reshape(len(table), -1)


def _blank(name: str) -> Any:
    return np.int64(0) if name == "count" else np.nan
