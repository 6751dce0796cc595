"""Bring queries on a periodic axis, or in the other convention of longitude, to a model's turn."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.models.protocol import RowFunction
from dask_uat.samples import Block, Schema
from dask_uat.samples.axes import is_longitude

_TURN = 360.0


@dataclass(frozen=True)
class Window:
    """The one turn of an axis in which queries are answered."""

    start: float
    period: float
    #: Values up to here stay as they are.
    last: float

    @classmethod
    def of(cls, schema: Schema, axis: int, lo: float, hi: float) -> "Window | None":
        """The turn centred on the bounds, so that a query outside them meets their nearer end."""
        period = schema.period(axis)
        # An input that is named like a longitude, but runs far past a turn, is something else.
        if period is None and not (is_longitude(schema, axis) and -_TURN <= lo <= hi <= 2 * _TURN):
            return None
        turn = period or _TURN
        start = min(lo, (lo + hi - turn) / 2)
        last = float(np.nextafter(start + turn, start))
        # Without a period the samples were not wrapped, so all of the bounds hold their own.
        return cls(start, turn, last if period else max(last, hi))

    def apply(self, column: np.ndarray) -> np.ndarray:
        is_outside = (column < np.float64(self.start)) | (column > np.float64(self.last))
        if not is_outside.any():
            return column
        values = column.astype(np.float64)
        with np.errstate(invalid="ignore"):
            turns = np.floor((values[is_outside] - self.start) / self.period)
            values[is_outside] -= turns * self.period
        return values


@dataclass(frozen=True, eq=False)
class Wrapped:
    function: RowFunction
    windows: tuple[Window | None, ...]

    def __call__(self, block: Block) -> np.ndarray:
        pairs = zip(block.inputs, self.windows, strict=True)
        inputs = tuple(column if w is None else w.apply(column) for column, w in pairs)
        return self.function(replace(block, inputs=inputs))


def wrapped(function: RowFunction, schema: Schema, bounds: np.ndarray) -> RowFunction:
    """The function, taking queries in any turn of a model with these d × 2 bounds."""
    windows = tuple(Window.of(schema, axis, *ends) for axis, ends in enumerate(bounds.tolist()))
    return Wrapped(function, windows) if any(windows) else function
