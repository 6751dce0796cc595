"""Spread a table's figures over the cells of its grid: all at once, or lazily by chunk."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.chunks import Window, check_chunks, chunk_sides, lazy_grid
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.statistics import Statistic
from dask_uat.cubes.tables.shards import Shard
from dask_uat.cubes.tables.table_base import Cubes
from dask_uat.samples import Schema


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
        figures = _figures(table, name)
        full = np.full((table.grid.n_cells, *figures.shape[1:]), _blank(name), figures.dtype)
        full[table.ids] = figures
        variables[name] = full.reshape(*table.grid.q, *full.shape[1:])
    return Raster(table.grid, table.schema, variables)


def lazy_raster(
    grid: Grid, schema: Schema, shards: Sequence[Shard], names: Sequence[str]
) -> Raster:
    """Each chunk of each variable is a task, which needs only the shards whose boxes meet it."""
    sides, under = chunk_sides(grid, schema.n_outputs), defaultdict(list)
    check_chunks(grid, sides, len(names))
    for shard in shards:
        spans = zip(shard.box.tolist(), sides, strict=True)
        for place in itertools.product(*(range(lo // n, -(-hi // n)) for (lo, hi), n in spans)):
            under[place].append(shard.table)
    variables = {}
    for name in names:
        cell = np.full(() if name == "count" else schema.n_outputs, _blank(name))
        variables[name] = lazy_grid(name, grid, sides, partial(_chunk, name, cell), cell, under)
    return Raster(grid, schema, variables)


def _chunk(variable: str, cell: np.ndarray, window: Window, *tables: Cubes) -> np.ndarray:
    box = [(cells.start, cells.stop) for cells in window]
    chunk = np.full((*map(len, window), *cell.shape), cell)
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
