"""Bring queries on a periodic axis, or in the other convention of longitude, to a model's turn."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.cubes.geometry import periods
from dask_uat.models.protocol import RowFunction
from dask_uat.samples import Block, Schema
from dask_uat.samples.axes import is_longitude

_TURN = 360.0


@dataclass(frozen=True, eq=False)
class Wrapped:
    function: RowFunction
    schema: Schema
    bounds: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        inputs = periods.wrapper(self.bounds, self.schema)(block.inputs)
        return self.function(replace(block, inputs=inputs))


def wrapped(function: RowFunction, schema: Schema, bounds: np.ndarray) -> RowFunction:
    """The function, taking queries in any turn of a model with these d × 2 bounds."""
    turns = tuple(_turn(schema, axis, *ends) for axis, ends in enumerate(bounds.tolist()))
    return Wrapped(function, replace(schema, periods=turns), bounds)


def _turn(schema: Schema, axis: int, lo: float, hi: float) -> float | None:
    """A longitude goes round unasked, so that a query just outside meets the nearer bound."""
    # An input that is named like a longitude, but runs far past a turn, is something else.
    is_angle = hi < lo + _TURN and is_longitude(schema, axis, (lo, hi))
    return schema.period(axis) or (_TURN if is_angle else None)
