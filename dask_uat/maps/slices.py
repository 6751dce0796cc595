"""The dates at which a grid has its slices, where those are not the centres of even cells."""

from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import MONTHS
from dask_uat.models.protocol import Surface
from dask_uat.runtime.arguments import one_or_each
from dask_uat.samples import Schema
from dask_uat.samples.times import DAY, to_dates, to_seconds

_MEAN_MONTH = 365.2425 * DAY / 12
_MONTHS_IN = {"MS": 1, "QS": 3, "YS": 12}
#: With more dates than this, a default grid has fewer slices than the samples.
_MOST_SLICES = 4096
#: With more, a mean or an integral is taken of the continuous surface.
_MOST_STEPS = 2**16


def in_months(spacing: Any, schema: Schema) -> tuple[Any, dict[int, int]]:
    """The spacing with each number of months as its mean length, and by axis those numbers."""
    sides, months = one_or_each(spacing, schema.n_inputs, "spacing"), {}
    for axis in schema.time_inputs:
        if found := isinstance(sides[axis], str) and MONTHS.fullmatch(sides[axis]):
            months[axis] = int(found[1] or 1) * _MONTHS_IN[found[2]]
            sides[axis] = months[axis] * _MEAN_MONTH
    return sides if months else spacing, months


def month_starts(ends: np.ndarray, n_months: int) -> np.ndarray:
    """From the one at or before the first date, up to the last. They count from January."""
    first, last = to_dates(ends).astype("datetime64[M]").astype(np.int64)
    return to_seconds(np.arange(first - first % n_months, last + 1, n_months).astype("M8[M]"))


def sampled_dates(model: Surface, axis: int) -> np.ndarray | None:
    """Every step from the first date to the last, if all samples lie on such steps."""
    return _even_steps(*_occupied(model, axis), _MOST_SLICES)


def sampled_steps(model: Surface, axis: int) -> np.ndarray | None:
    """Those, or else the same day of each month, quarter or year, if the samples keep to that."""
    import pandas as pd

    if "spacing" not in model.summary()["automatic"]:
        return None
    (first, last), times, side = _occupied(model, axis)
    n_months = round(np.diff(times).min() / _MEAN_MONTH) if len(times) > 1 else 0
    if axis in model.schema_.time_inputs and n_months and side < _MEAN_MONTH / 4:
        months = np.arange(0, round((last - first) / _MEAN_MONTH) + 1, n_months)
        start = pd.Timestamp(to_dates([first])[0])
        starts = to_seconds(np.datetime64(start, "M") + months)
        ends = to_seconds(np.datetime64(start, "M") + months + 1) - DAY + first % DAY
        dates = ends if start.is_month_end else np.minimum(starts + (first - starts[0]), ends)
        # Mid-month stamps wander by a day or two.
        if np.abs(times[:, None] - dates).min(axis=1).max() <= side + 2 * DAY:
            return dates.clip(first, last)
    return _even_steps((first, last), times, side, _MOST_STEPS)


def _occupied(model: Surface, axis: int) -> tuple[Any, np.ndarray, float]:
    """The ends; the centres of the cubes that held samples, unless they are many; their side."""
    ends = model.bounds_[axis]
    known = None if model.schema_.period(axis) else model.sampled_times(axis)
    # They were noted before any marker was left out.
    if known is not None and len(known := known[(ends[0] <= known) & (known <= ends[1])]) > 1:
        return known[[0, -1]], known, 1e-3 * np.diff(known).min()
    times, side = np.empty(0), 0.0
    for cubes in (read() for read in model.occupied()):
        times, side = np.union1d(times, cubes.centers()[:, axis]), cubes.sides[axis]
        if len(times) > _MOST_SLICES:
            return ends, np.empty(0), side
    return ends, times, side


def _even_steps(ends: Any, times: np.ndarray, side: float, most: int) -> np.ndarray | None:
    if len(times) < 2:
        return None
    first, last = ends
    gaps = np.diff(times)
    usual = np.median(gaps[gaps < 1.5 * gaps.min()])
    n_steps = int(np.rint(gaps / usual).sum())
    step = (last - first) / n_steps
    misses = np.abs((times - first + step / 2) % step - step / 2)
    # Cubes that touch one another look like steps, whatever the dates in them.
    is_whole = abs(step - round(step)) < 1e-3 < round(step) and step > 1.5 * side
    if not (is_whole and misses.max() <= 0.51 * side and n_steps < most):
        return None
    return first + round(step) * np.arange(n_steps + 1)
