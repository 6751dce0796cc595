"""Positions as a message gives them."""

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.times import to_dates


def spelled_place(point: np.ndarray, schema: Schema) -> str:
    return "(" + ", ".join(_spelled(value, schema, axis) for axis, value in enumerate(point)) + ")"


def spelled_bounds(bounds: np.ndarray, schema: Schema) -> str:
    return ", ".join(
        f"{label} {_spelled(lo, schema, axis)} to {_spelled(hi, schema, axis)}"
        for axis, (label, (lo, hi)) in enumerate(zip(schema.input_labels, bounds, strict=True))
    )


def _spelled(value: float, schema: Schema, axis: int) -> str:
    if axis in schema.time_inputs:
        return str(np.datetime_as_string(to_dates(np.round([value])), unit="auto")[0])
    return f"{value + 0.0:.8g}"
