"""The grid that a user asks for, checked before any sample is read."""

import datetime
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.grid import MAX_CELLS, Grid, check_ids_fit
from dask_uat.runtime.arguments import magnitudes, one_or_each, whole_number
from dask_uat.samples import Schema
from dask_uat.samples.times import to_seconds

ALIGNMENTS = ("edges", "centers")
#: So many months, quarters or years, as pandas names their starts.
MONTHS = re.compile(r"\s*([1-9]\d*)?\s*([MQY]S)\s*")


@dataclass(frozen=True)
class GridRequest:
    """``q``, ``spacing`` or neither, and the bounds if they are given; one entry per axis."""

    q: list[int] | None
    spacing: list[float] | None
    bounds: list[list[float]] | None
    #: Empty if no axis is periodic.
    periods: tuple[float | None, ...] = ()
    #: The axes on which the spacing's multiples are the cubes' centres.
    centered: tuple[int, ...] = ()

    @classmethod
    def parse(
        cls,
        schema: Schema,
        q: Any,
        spacing: Any,
        bounds: Any,
        period: Any = None,
        align: str = "edges",
    ) -> "GridRequest":
        if q is not None and spacing is not None:
            raise ValueError(f"Both q={q!r} and spacing={spacing!r} are given. Give one of them.")
        if q is not None:
            q = [whole_number(count, "q") for count in one_or_each(q, schema.n_inputs, "q")]
        if spacing is not None:
            spacing = lengths(spacing, schema, "spacing").tolist()
        periods = parse_periods(period, schema)
        if bounds is not None:
            bounds = around_date_parts(parse_bounds(bounds, schema, periods), schema, periods)
            if spacing is not None and parse_align(align) == "centers":
                bounds = _around_centers(bounds, spacing, schema, periods)
            bounds = bounds.tolist()
        everywhere = tuple(range(schema.n_inputs))
        centered = everywhere if parse_align(align) == "centers" else schema.date_parts
        is_snapped = spacing is not None and bounds is None
        request = cls(q, spacing, bounds, periods, centered if is_snapped else ())
        if request.bounds is not None and request.fixes_cubes:
            request.grid(np.array(request.bounds))
        elif q is not None:
            check_ids_fit(q)
        return request

    @property
    def fixes_cubes(self) -> bool:
        return self.q is not None or self.spacing is not None

    def resolve(self, schema: Schema) -> Schema:
        """The schema of a table that was made for this request."""
        return replace(schema, periods=self.periods or schema.periods)

    def description(self) -> dict[str, Any]:
        """What a checkpoint must agree on. Those of version 1 know the first three alone."""
        later = {"periods": self.periods, "centered": self.centered}
        first = {"q": self.q, "spacing": self.spacing, "bounds": self.bounds}
        return first | {name: list(value) for name, value in later.items() if value}

    def grid(self, bounds: np.ndarray) -> Grid:
        """The grid over the given bounds or, if none were given, over the samples' range."""
        if self.q is not None:
            return Grid.over(bounds, self.q)
        assert self.spacing is not None
        axes = []
        for axis, ((lo, hi), side) in enumerate(zip(bounds.tolist(), self.spacing, strict=True)):
            _check_resolvable(lo, hi, side)
            if self.bounds is None:
                period = self.periods[axis] if self.periods else None
                axes.append(snapped_axis(lo, hi, side, 0.5 * (axis in self.centered), period))
            else:
                axes.append(_grown_axis(lo, hi, side))
        return Grid.over(np.array([axis[:2] for axis in axes]), [axis[2] for axis in axes])


def lengths(value: Any, schema: Schema, name: str, **limits: Any) -> np.ndarray:
    """A length for each axis in the user's units; on a time axis, seconds or a duration."""
    values = one_or_each(value, schema.n_inputs, name)
    for axis, length in enumerate(values):
        if isinstance(length, str):
            length = values[axis] = _length_from_text(length, name)
        if isinstance(length, datetime.timedelta | np.timedelta64):
            _require_time_axis(schema, axis, f"{name} is the duration {length}")
            if isinstance(length, np.timedelta64) and np.datetime_data(length.dtype)[0] in "YM":
                raise ValueError(f"{name} is {length}, which has no fixed length. Give days.")
            values[axis] = length / np.timedelta64(1, "s")
    return magnitudes(values, schema.n_inputs, name, **limits)


def _length_from_text(text: str, name: str) -> Any:
    try:
        return float(text)
    except ValueError:
        import pandas as pd

    try:
        # pandas reads "1M" as a minute and "1MS" as a millisecond, where a month was meant.
        if not re.search(r"[\d\s]MS?\s*$", text) and (duration := pd.Timedelta(text)) is not pd.NaT:
            return duration
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f"{name} is {text!r}, which is no number and no duration of fixed length. "
        "Give one such as '30D' or '6h'. Only a surface's grid can step by months, as '1MS'."
    )


def parse_align(align: Any) -> str:
    if not isinstance(align, str) or align not in ALIGNMENTS:
        raise ValueError(f"align is {align!r}. Give 'edges' or 'centers'.")
    return align


def parse_periods(period: Any, schema: Schema) -> tuple[float | None, ...]:
    """For each axis the given period, else the samples' own, else None; or empty if all None."""
    given = one_or_each(period, schema.n_inputs, "period")
    try:
        numbers = lengths([1 if each is None else each for each in given], schema, "period")
    except ValueError as error:
        raise ValueError(f"period={period!r} cannot be used: {error}") from None
    periods = tuple(
        schema.period(axis) if each is None else float(numbers[axis])
        for axis, each in enumerate(given)
    )
    return periods if any(periods) else ()


def around_date_parts(
    bounds: np.ndarray, schema: Schema, periods: tuple[float | None, ...]
) -> np.ndarray:
    """The bounds, half a step wider where they end on a whole month, day, hour or year."""
    bounds = bounds.copy()
    for axis in schema.date_parts:
        lo, hi = bounds[axis].tolist()
        lo, hi = lo - 0.5 * lo.is_integer(), hi + 0.5 * hi.is_integer()
        period = periods[axis] if periods else None
        bounds[axis] = lo, min(hi, lo + period) if period else hi
    return bounds


def _around_centers(
    bounds: np.ndarray, spacing: list[float], schema: Schema, periods: tuple[float | None, ...]
) -> np.ndarray:
    """The edges of cubes whose centres run from bound to bound, but not twice round a period."""
    sides = [0 if axis in schema.date_parts else side for axis, side in enumerate(spacing)]
    edges = bounds + np.outer(sides, [-0.5, 0.5])
    for axis, period in enumerate(periods):
        edges[axis, 1] = min(edges[axis, 1], edges[axis, 0] + (period or np.inf))
    return edges


def parse_bounds(bounds: Any, schema: Schema, periods: tuple[float | None, ...] = ()) -> np.ndarray:
    """d × 2 floats from one (lo, hi) for each axis, which may be dates on a time axis.

    A periodic axis may run through its seam, as from 170 to −170.
    """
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
    for axis, period in enumerate(periods):
        if period and ends[axis, 0] > ends[axis, 1]:
            ends[axis, 1] += period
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


def _check_resolvable(lo: float, hi: float, side: float) -> None:
    if max(abs(lo), abs(hi)) / side > MAX_CELLS:
        raise ValueError(
            f"spacing={side!r} is finer than float64 can resolve between {lo!r} and {hi!r}. "
            "Use a larger spacing."
        )


def _slack(lo: float, hi: float, side: float) -> float:
    """Rounding, in cubes: 1.1 / 0.1 is a hair over 11, and must not cost a twelfth cube."""
    return min(4 * math.ulp(max(abs(lo), abs(hi))) / side, 0.25)


def snapped_axis(
    lo: float, hi: float, side: float, offset: float, period: float | None
) -> tuple[float, float, int]:
    """Bounds around ``lo`` to ``hi``, and their cubes, with edges at (k − offset) · side."""
    slack = _slack(lo, hi, side)
    first = math.floor(lo / side + offset + slack)
    q = max(1, math.ceil(hi / side + offset - slack) - first)
    if period is not None and q > period / side - _slack(0, period, side):
        start = (first - offset) * side
        return _grown_axis(start, start + period, side)
    return min(lo, (first - offset) * side), max(hi, (first + q - offset) * side), q


def _grown_axis(lo: float, hi: float, side: float) -> tuple[float, float, int]:
    """Bounds from ``lo`` that hold ``hi`` in a whole number of cubes, and that number."""
    slack = _slack(lo, hi, side)
    q = max(1, math.ceil((hi - lo) / side - slack))
    return lo, (hi if abs((hi - lo) / side - q) <= slack else lo + q * side), q
