"""Bounds that reach past a map sheet, so that its edge is fitted as its middle is."""

from dataclasses import replace

import numpy as np

from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.samples import Schema
from dask_uat.samples.axes import is_latitude

_POLE = 90.0


def sheet_bounds(request: GridRequest) -> np.ndarray:
    """Those that a model has with no margin."""
    bounds = np.array(request.bounds)
    return bounds if request.spacing is None else request.grid(bounds).bounds


def widened(request: GridRequest, margin: np.ndarray, schema: Schema) -> GridRequest:
    """By whole cubes, so that they lie as they did; and no farther than a period or a pole."""
    bounds = sheet_bounds(request)
    room = np.full(bounds.shape, np.inf)
    for axis, (lo, hi) in enumerate(bounds.tolist()):
        if period := request.resolve(schema).period(axis):
            room[axis] = max(period - (hi - lo), 0.0) / 2
        elif is_latitude(schema, axis) and lo >= -_POLE and hi <= _POLE:
            room[axis] = lo + _POLE, _POLE - hi
    reach = np.minimum(margin[:, None], room)
    if request.spacing is not None:
        sides = np.array(request.spacing)[:, None]
        reach = sides * np.minimum(np.ceil(reach / sides), np.floor(room / sides))
    return replace(request, bounds=(bounds + reach * [-1, 1]).tolist())
