"""What tables must agree on to be merged, and the grid that holds them all."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Protocol

import numpy as np

from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.periods import cut
from dask_uat.cubes.statistics import find
from dask_uat.cubes.tables.table_base import Cubes
from dask_uat.samples import Schema
from dask_uat.samples.agreement import agreed

#: How far rounding may have moved a grid's bound, in units of its last place.
_ROUNDING = 16


class Joinable(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def schema(self) -> Schema: ...

    @property
    def statistics(self) -> tuple[str, ...]: ...

    def occupied(self, axis: int) -> np.ndarray:
        """Cube numbers along an axis, enough of them to show where its wide gaps are."""
        ...


def common_frame(tables: Sequence[Joinable]) -> tuple[Schema, Grid]:
    """The schema and the grid of the merged table."""
    schema = reduce(_common_schema, (table.schema for table in tables))
    _check_statistics([table.statistics for table in tables])
    axes = [_common_axis(tables, axis, schema.period(axis)) for axis in range(schema.n_inputs)]
    return schema, Grid.over(np.array([axis[:2] for axis in axes]), [axis[2] for axis in axes])


def moved_to(grid: Grid, table: Cubes) -> Totals:
    """A table's totals, on a grid that ``common_frame`` gave."""
    totals = table.totals
    if grid == table.grid:
        return totals
    ids, shifts = np.zeros_like(totals.keys), {}
    for axis, side in enumerate(grid.sides.tolist()):
        offset = round((table.grid.lower[axis] - grid.lower[axis]) / side) if side else 0
        numbers = table.grid.axis_index(totals.keys, axis) + offset
        period = table.schema.period(axis)
        if period and (numbers.min() < 0 or numbers.max() >= grid.q[axis]):
            turns, numbers = np.divmod(numbers, round(period / side))
            shifts[axis] = -period * turns
        ids = ids * grid.q[axis] + numbers
    if not shifts:
        return replace(totals, keys=ids)
    extras = {s: a.copy() if s.of_inputs else a for s, a in totals.extras.items()}
    for statistic in (s for s in extras if s.of_inputs):
        for axis, shift in shifts.items():
            statistic.shift(extras[statistic][:, axis], shift)
    keys, groups = np.unique(ids, return_inverse=True)
    return Totals.pool([replace(totals, extras=extras)], [groups], keys)


def _check_statistics(held: Sequence[tuple[str, ...]]) -> None:
    every = dict.fromkeys(name for names in held for name in names)
    if whole := [name for name in every if not find(name).is_mergeable]:
        raise ValueError(
            f"Tables with percentiles cannot be merged, and these hold {', '.join(whole)}. Denoise "
            "all the samples at once, or drop the percentiles first with table.keeping([...])."
        )
    if partial := [name for name in every if not all(name in names for names in held)]:
        raise ValueError(
            f"Only some of the tables hold {', '.join(partial)}. Denoise them with the same "
            "statistics, or drop the others first with table.keeping([...])."
        )


def _common_schema(ours: Schema, theirs: Schema) -> Schema:
    def folded(names: tuple[str, ...]) -> list[str]:
        return [name.casefold() for name in names]

    def outline(schema: Schema) -> tuple[object, ...]:
        return schema.n_inputs, schema.n_outputs, schema.time_inputs

    names = [(ours.input_names, theirs.input_names), (ours.output_names, theirs.output_names)]
    if outline(ours) != outline(theirs) or any(
        a and b and folded(a) != folded(b) for a, b in names
    ):
        raise ValueError(
            f"The tables have different columns: inputs {ours.input_labels} with outputs "
            f"{ours.output_labels}, and {theirs.input_labels} with {theirs.output_labels}. "
            "Denoise both with the same inputs and target."
        )
    periods = [[schema.period(axis) for axis in range(ours.n_inputs)] for schema in (ours, theirs)]
    if periods[0] != periods[1]:
        raise ValueError(
            f"The tables have different periods: {periods[0]} and {periods[1]}. "
            "Denoise both with the same period."
        )
    if theirs.input_names and not ours.input_names:
        ours, theirs = theirs, ours
    return agreed(ours, theirs, "one table", "another")


def _common_axis(
    tables: Sequence[Joinable], axis: int, period: float | None
) -> tuple[float, float, int]:
    spans = [(t.grid.lower[axis], t.grid.upper[axis], t.grid.q[axis]) for t in tables]
    if len(set(spans)) == 1:
        return spans[0]
    lower, upper = min(lo for lo, _, _ in spans), max(hi for _, hi, _ in spans)
    rounding = _ROUNDING * math.ulp(max(abs(lower), abs(upper), period or 0))
    side = _side(*max(spans, key=lambda span: span[2]))
    if not side:
        raise _different_grids(tables)
    q = round((upper - lower) / side)
    side, edges = (upper - lower) / q, {}
    for lo, hi, n in spans:
        first = round((lo - lower) / side)
        for number, end in ((first, lo), (first + n, hi)):
            if abs(lower + number * side - end) > min(rounding, side / 4):
                raise _different_grids(tables)
            edges[number] = end
    if period is None:
        return lower, upper, q
    turn = round(period / side)
    if abs(turn * side - period) > rounding * max(1, turn / q):
        if upper - lower > period:
            raise ValueError(
                f"The tables lie on different turns of the period {period:g}, which their spacing "
                f"of {side:g} does not divide. Denoise them with one that does, or the same bounds."
            )
        return lower, upper, q
    centers = np.concatenate([t.grid.axis_centers(t.occupied(axis), axis) for t in tables])
    ends = cut(centers, float(centers.min()), float(centers.max()), period)
    first, last = (math.floor((end - lower) / side + 0.25) for end in ends)
    last = min(last + 1, first + turn)
    lo, hi = (edges.get(number, lower + number * period / turn) for number in (first, last))
    return lo, hi, last - first


def _side(lo: float, hi: float, q: int) -> float:
    """The shortest decimal that may have been the spacing: a small grid blurs its last digits."""
    side, doubt = (hi - lo) / q, 2 * math.ulp(max(abs(lo), abs(hi))) / q
    rounded = (float(f"{side:.{digits}e}") for digits in range(17))
    return next(each for each in rounded if abs(each - side) <= doubt)


def _different_grids(tables: Sequence[Joinable]) -> ValueError:
    grids = list(dict.fromkeys(table.grid for table in tables))
    shown = ", and ".join(grid.describe() for grid in grids[:3]) + ", ..." * (len(grids) > 3)
    return ValueError(
        f"The tables have different grids, whose cubes do not line up: {shown}. Denoise them with "
        "the same spacing and align, or the same q and bounds."
    )
