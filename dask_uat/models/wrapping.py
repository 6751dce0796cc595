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
    return Wrapped(function, _with_turns(schema, bounds), bounds)


def wrapped_inputs(inputs: periods.Columns, schema: Schema, bounds: np.ndarray) -> periods.Columns:
    return periods.wrapper(bounds, _with_turns(schema, bounds))(inputs)


def _with_turns(schema: Schema, bounds: np.ndarray) -> Schema:
    turns = tuple(_turn(schema, axis, *ends) for axis, ends in enumerate(bounds.tolist()))
    return replace(schema, periods=turns)


def _turn(schema: Schema, axis: int, lo: float, hi: float) -> float | None:
    """A longitude goes round unasked, so that a query just outside meets the nearer bound."""
    # An input that is named like a longitude, but runs far past a turn, is something else.
    is_angle = hi < lo + _TURN and is_longitude(schema, axis, (lo, hi))
    return schema.period(axis) or (_TURN if is_angle else None)
