"""A model that is a formula, so that every cell of every output has a known value."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.samples import Schema

MAP = Schema(2, 1, input_names=("x", "y"), output_names=("z",))


@dataclass(frozen=True)
class Field:
    """Cells of side 1 from the origin, cut unevenly into lazy tiles, with a hole at the origin."""

    q: tuple = (70, 45)
    tile: int = 32
    schema_: Schema = MAP
    offset: float = 0.0
    tolerance: float = 0.01

    def values(self, starts=None, shape=None):
        """With the outputs last."""
        index = np.indices(shape or self.q).T + (starts or 0)
        plane = (index @ (1 / 3 * 10.0 ** -np.arange(len(self.q)))).T
        plane[(index < 2).all(axis=-1).T] = np.nan
        return self.offset + plane[..., None] * np.arange(1, self.schema_.n_outputs + 1)

    @property
    def bounds_(self):
        return np.array([(0.0, q) for q in self.q])

    def summary(self):
        return {"kind": "surface"}

    def raster(self, **cells):
        chunks = da.core.normalize_chunks(self.tile, self.q)
        graph = {"field": DataNode("field", self)}
        for place in np.ndindex(*map(len, chunks)):
            key, starts = ("tile", *place, 0), [self.tile * n for n in place]
            shape = tuple(lengths[n] for lengths, n in zip(chunks, place, strict=True))
            graph[key] = Task(key, Field.values, TaskRef("field"), starts, shape)
        values = da.Array(graph, "tile", (*chunks, (self.schema_.n_outputs,)), float)
        grid = Grid((0.0,) * len(self.q), tuple(map(float, self.q)), self.q)
        tolerance = np.full(self.schema_.n_outputs, self.tolerance)
        return Raster(grid, self.schema_, {"prediction": values, "std": -values}, tolerance)
