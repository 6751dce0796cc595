"""Bin again, more finely, the few cubes whose samples vary far more than those round them."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dask_uat.cubes import CubeTable, Passes
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.samples import Block
from dask_uat.samples.mapping import MappedSamples
from dask_uat.samples.stamps import digest
from dask_uat.surface import tuning
from dask_uat.surface.options import Options
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.restless import restless


def restless_cubes(inspection: Inspection, table: CubeTable) -> np.ndarray:
    """Their rows in the table, in order. If they hold many samples, only the most restless."""
    frame, moments = inspection.frame, table.moments
    order = np.argsort(frame.lattices().keys(frame.positions(table.centers.T)))
    order = order[table.count[order] > 1]
    degrees = table.count[order] - 1
    found = order[restless(moments.m2[order] / degrees[:, None], degrees)]
    return np.sort(found[np.cumsum(table.count[found]) <= tuning.VALIDATION_ROWS])


def halvings(table: CubeTable, rows: np.ndarray) -> int:
    """How often to halve these cubes along each axis, to part most of their samples."""
    return math.ceil(math.log2(table.count[rows].max()) / table.grid.n_axes) + 1


def binned_again(
    passes: Passes, table: CubeTable, rows: np.ndarray, grid: Grid, options: Options
) -> CubeTable:
    """The samples of those rows of the table alone, on a grid that divides the table's."""
    periods = [table.schema.period(axis) for axis in range(grid.n_axes)]
    only = partial(_only_in, table.grid, periods, table.ids[rows])
    samples = MappedSamples(passes.samples, only, digest(table.ids[rows].tolist()))
    return Passes(samples, options.request).table(grid, options.statistics)


def _only_in(grid: Grid, periods: list[float | None], ids: np.ndarray, block: Block) -> Block:
    own = np.zeros(len(block), np.int64)
    with np.errstate(invalid="ignore"):
        for column, lower, side, count, period in zip(
            block.inputs, grid.lower, grid.sides, grid.q, periods, strict=True
        ):
            steps = np.subtract(column, lower, dtype=np.float64)
            steps = (steps % period if period else steps) / (side or np.inf)
            own = own * count + steps.astype(np.int64).clip(0, count - 1)
    is_out = ~np.isin(own, ids)
    return replace(block, excluded=is_out if block.excluded is None else is_out | block.excluded)
