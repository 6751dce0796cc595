"""The map step: one part of the samples in, its totals out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dask_uat.cubes.binning.accumulating import Accumulator
from dask_uat.cubes.binning.hash_table import SlotTable
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.row_status import (
    BLOCK_ROWS,
    OUTSIDE,
    USABLE,
    locate,
    mark_missing,
    screen_values,
    small_blocks,
)
from dask_uat.cubes.binning.totals import Totals, check_occupied, distinct_points
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.periods import wrapper
from dask_uat.cubes.statistics import Statistic
from dask_uat.samples import Block, Part, Schema


def located_blocks(
    part: Part, grid: Grid, schema: Schema, markers: Markers | None = None
) -> Iterator[tuple[Block, np.ndarray, np.ndarray]]:
    """Each block with its inputs wrapped, its rows' cube ids, and their statuses."""
    # Workers return freed memory to the system at once, so a new array would fault every time.
    all_ids, statuses = np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS, np.uint8)
    wrap = wrapper(grid.bounds, schema)
    for block in small_blocks(part):
        ends: list[tuple[float, float]] = []
        status = screen_values(block, out=statuses, ends=ends)
        inputs = wrap(block.inputs)
        ids = locate(grid, inputs, status, out=all_ids)
        if markers is not None:
            _watch(markers, block, ends, status, schema)
        yield replace(block, inputs=inputs), ids, status


def _watch(
    markers: Markers,
    block: Block,
    ends: list[tuple[float, float]],
    status: np.ndarray,
    schema: Schema,
) -> None:
    columns = [*block.outputs, *([] if block.weight is None else [block.weight])]
    for number, (column, column_ends) in enumerate(zip(columns, ends, strict=True)):
        markers.watch(schema.n_inputs + number, column, column_ends, status)
    # A marker in another input shows in the pass for the bounds, or falls outside given ones.
    for axis, column in enumerate(block.inputs):
        if schema.period(axis):
            markers.watch(axis, column, mark_missing(column, status), status)


def bin_cubes(
    part: Part,
    *,
    grid: Grid,
    schema: Schema,
    weighted: bool,
    statistics: tuple[Statistic, ...],
    dense: bool,
    n_slots: int,
    max_cubes: int,
) -> Totals:
    """Totals by cube. With ``dense`` every cube has a slot; else ``n_slots`` is only a guess."""
    sums = Accumulator(schema, weighted, statistics)
    tally, markers = Tally(), Markers.blank(schema.n_inputs + schema.n_outputs + 1)
    slot_table = SlotTable(0 if dense else n_slots)
    sums.reserve(n_slots)
    for block, slots, status in located_blocks(part, grid, schema, markers):
        if not dense:
            slot_table.assign(slots, status)
            check_occupied(slot_table.n_slots, max_cubes)
            sums.reserve(slot_table.n_slots)
        sums.add(slots, status, block)
        tally += Tally.of(status, block)
    ids, slots = (sums.used_slots(),) * 2 if dense else slot_table.sorted_entries()
    del slot_table
    moments, extras = sums.totals(slots)
    return Totals(ids, moments, tally, extras, markers).check_size(max_cubes)


def bin_points(
    part: Part, *, bounds: np.ndarray | None, schema: Schema, weighted: bool, max_cubes: int
) -> Totals:
    """Totals by distinct point."""
    nothing, _ = Accumulator(schema, weighted).totals(np.empty(0, np.int64))
    stack = [Totals(np.empty((0, schema.n_inputs)), nothing, Tally())]
    for block in small_blocks(part, schema.n_inputs):
        stack.append(_block_points(block, bounds, schema))
        # Merging equals with equals sorts each point a logarithmic number of times.
        while len(stack) > 1 and len(stack[-2]) < 2 * len(stack[-1]):
            stack[-2:] = [Totals.merge(stack[-2:]).check_size(max_cubes)]
    return Totals.merge(stack).check_size(max_cubes)


def _block_points(block: Block, bounds: np.ndarray | None, schema: Schema) -> Totals:
    inputs = block.inputs if bounds is None else wrapper(bounds, schema)(block.inputs)
    points = np.column_stack(inputs).astype(np.float64)
    ends: list[tuple[float, float]] = []
    status = screen_values(block, ends=ends)
    if bounds is not None:
        outside = ((points < bounds[:, 0]) | (points > bounds[:, 1])).any(axis=1)
        status[outside] = np.maximum(status[outside], OUTSIDE)
    ends[:0] = [mark_missing(column, status) for column in block.inputs]
    markers = Markers.blank(schema.n_inputs + schema.n_outputs + 1)
    for number, column in enumerate([*block.inputs, *block.outputs]):
        markers.watch(number, column, ends[number], status)
    slots = np.zeros(len(block), np.int64)
    keys, slots[status == USABLE] = distinct_points(points[status == USABLE])
    sums = Accumulator(schema, block.weight is not None)
    sums.reserve(len(keys))
    sums.add(slots, status, block)
    moments, _ = sums.totals(np.arange(len(keys)))
    return Totals(keys, moments, Tally.of(status, block), markers=markers)
