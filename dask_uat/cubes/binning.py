"""The map step: one part of the samples in, its totals out."""

from collections.abc import Iterator

import numpy as np

from dask_uat.cubes.accumulating import Accumulator
from dask_uat.cubes.grid import Grid
from dask_uat.cubes.hash_table import SlotTable
from dask_uat.cubes.row_counts import Tally
from dask_uat.cubes.row_status import (
    BLOCK_ROWS,
    OUTSIDE,
    USABLE,
    locate,
    mark_missing,
    screen_values,
)
from dask_uat.cubes.totals import Totals, check_occupied, distinct_points
from dask_uat.samples import Block, Part, Schema
from dask_uat.samples.base import short_blocks


def small_blocks(part: Part, n_copied: int = 1) -> Iterator[Block]:
    """Blocks that fit the cache, shorter if ``n_copied`` of their columns are to be copied."""
    return short_blocks(part, max(1024, BLOCK_ROWS // n_copied))


def bin_cubes(
    part: Part,
    *,
    grid: Grid,
    schema: Schema,
    weighted: bool,
    dense: bool,
    n_slots: int,
    max_cubes: int,
) -> Totals:
    """Totals by cube. With ``dense`` every cube has a slot; else ``n_slots`` is only a guess."""
    sums, tally = Accumulator(schema.n_outputs, weighted), Tally()
    slot_table = SlotTable(0 if dense else n_slots)
    sums.reserve(n_slots)
    # Workers return freed memory to the system at once, so a new array would fault every time.
    ids, statuses = np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS, np.uint8)
    for block in small_blocks(part):
        status = screen_values(block, out=statuses)
        slots = locate(grid, block.inputs, status, out=ids)
        if not dense:
            slot_table.assign(slots, status)
            check_occupied(slot_table.n_slots, max_cubes)
            sums.reserve(slot_table.n_slots)
        sums.add(slots, status, block)
        tally += Tally.of(status)
    ids, slots = (sums.used_slots(),) * 2 if dense else slot_table.sorted_entries()
    del slot_table
    return Totals(ids, sums.moments(slots), tally).check_size(max_cubes)


def bin_points(
    part: Part, *, bounds: np.ndarray | None, schema: Schema, weighted: bool, max_cubes: int
) -> Totals:
    """Totals by distinct point."""
    nothing = Accumulator(schema.n_outputs, weighted).moments(np.empty(0, np.int64))
    stack = [Totals(np.empty((0, schema.n_inputs)), nothing, Tally())]
    for block in small_blocks(part, schema.n_inputs):
        stack.append(_block_points(block, bounds))
        # Merging equals with equals sorts each point a logarithmic number of times.
        while len(stack) > 1 and len(stack[-2]) < 2 * len(stack[-1]):
            stack[-2:] = [Totals.merge(stack[-2:]).check_size(max_cubes)]
    return Totals.merge(stack).check_size(max_cubes)


def _block_points(block: Block, bounds: np.ndarray | None) -> Totals:
    points = np.column_stack(block.inputs).astype(np.float64)
    status = screen_values(block)
    if bounds is not None:
        outside = ((points < bounds[:, 0]) | (points > bounds[:, 1])).any(axis=1)
        status[outside] = np.maximum(status[outside], OUTSIDE)
    for column in block.inputs:
        mark_missing(column, status)
    slots = np.zeros(len(block), np.int64)
    keys, slots[status == USABLE] = distinct_points(points[status == USABLE])
    sums = Accumulator(len(block.outputs), block.weight is not None)
    sums.reserve(len(keys))
    sums.add(slots, status, block)
    return Totals(keys, sums.moments(np.arange(len(keys))), Tally.of(status))
