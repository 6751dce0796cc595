"""The grid that a user asks for, checked before any sample is read."""

import datetime
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.grid import MAX_CELLS, Grid, check_ids_fit
from dask_uat.runtime.arguments import magnitudes, one_or_each, whole_number
from dask_uat.samples import Schema
from dask_uat.samples.times import to_seconds


@dataclass(frozen=True)
class GridRequest:
    """``q``, ``spacing`` or neither, and the bounds if they are given; one entry per axis."""

    q: list[int] | None
    spacing: list[float] | None
    bounds: list[list[float]] | None

    @classmethod
    def parse(cls, schema: Schema, q: Any, spacing: Any, bounds: Any) -> "GridRequest":
        if q is not None and spacing is not None:
            raise ValueError(f"Both q={q!r} and spacing={spacing!r} are given. Give one of them.")
        if q is not None:
            q = [whole_number(count, "q") for count in one_or_each(q, schema.n_inputs, "q")]
        if spacing is not None:
            spacing = lengths(spacing, schema, "spacing").tolist()
        request = cls(q, spacing, None if bounds is None else parse_bounds(bounds, schema).tolist())
        if request.bounds is not None and request.fixes_cubes:
            request.grid(np.array(request.bounds))
        elif q is not None:
            check_ids_fit(q)
        return request

    @property
    def fixes_cubes(self) -> bool:
        return self.q is not None or self.spacing is not None

    def grid(self, bounds: np.ndarray) -> Grid:
        """The grid over the given bounds or, if none were given, over the samples' range."""
        if self.q is not None:
            return Grid.over(bounds, self.q)
        assert self.spacing is not None
        axes = [
            _spaced_axis(lo, hi, side, snap=self.bounds is None)
            for (lo, hi), side in zip(bounds.tolist(), self.spacing, strict=True)
        ]
        return Grid.over(np.array([axis[:2] for axis in axes]), [axis[2] for axis in axes])


def lengths(value: Any, schema: Schema, name: str, **limits: Any) -> np.ndarray:
    """A length for each axis in the user's units; on a time axis, seconds or a duration."""
    values = one_or_each(value, schema.n_inputs, name)
    for axis, length in enumerate(values):
        if isinstance(length, datetime.timedelta | np.timedelta64):
            _require_time_axis(schema, axis, f"{name} is the duration {length}")
            if isinstance(length, np.timedelta64) and np.datetime_data(length.dtype)[0] in "YM":
                raise ValueError(f"{name} is {length}, which has no fixed length. Give days.")
            values[axis] = length / np.timedelta64(1, "s")
    return magnitudes(values, schema.n_inputs, name, **limits)


def parse_bounds(bounds: Any, schema: Schema) -> np.ndarray:
    """d × 2 floats from one (lo, hi) for each axis, which may be dates on a time axis."""
    n_axes = schema.n_inputs
    try:
        pairs = [bounds] if n_axes == 1 and np.ndim(bounds[0]) == 0 else list(bounds)
        well_formed = (
            len(bounds) > 0 and len(pairs) == n_axes and all(len(pair) == 2 for pair in pairs)
        )
    except (TypeError, IndexError, KeyError):
        well_formed = False
    if not well_formed:
        raise ValueError(f"bounds is {bounds!r}. Give one (lo, hi) for each of {n_axes} inputs.")
    ends = np.array([[_end(end, schema, axis) for end in pairs[axis]] for axis in range(n_axes)])
    if not (np.isfinite(ends).all() and (ends[:, 0] <= ends[:, 1]).all()):
        raise ValueError(f"bounds is {bounds!r}, but each (lo, hi) must be finite, with lo <= hi.")
    return ends


def _end(end: Any, schema: Schema, axis: int) -> float:
    if isinstance(end, str | datetime.date | np.datetime64):
        _require_time_axis(schema, axis, f"A bound is {end!r}, not a number")
        return float(to_seconds([end])[0])
    return math.nan if end is None else float(end)


def _require_time_axis(schema: Schema, axis: int, problem: str) -> None:
    if axis not in schema.time_inputs:
        label = schema.input_labels[axis]
        raise ValueError(f"{problem}, but the input {label!r} holds no dates. Give a number.")


def _spaced_axis(lo: float, hi: float, side: float, *, snap: bool) -> tuple[float, float, int]:
    """Bounds that hold ``lo`` to ``hi`` in a whole number of cubes, and that number."""
    if max(abs(lo), abs(hi)) / side > MAX_CELLS:
        raise ValueError(
            f"spacing={side!r} is finer than float64 can resolve between {lo!r} and {hi!r}. "
            "Use a larger spacing."
        )
    # 1.1 / 0.1 is a hair over 11, and must not cost a twelfth cube.
    slack = min(4 * math.ulp(max(abs(lo), abs(hi))) / side, 0.25)
    if snap:
        first = math.floor(lo / side + slack)
        q = max(1, math.ceil(hi / side - slack) - first)
        return min(lo, first * side), max(hi, (first + q) * side), q
    q = max(1, math.ceil((hi - lo) / side - slack))
    return lo, (hi if abs((hi - lo) / side - q) <= slack else lo + q * side), q
