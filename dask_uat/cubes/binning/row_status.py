"""Kernels that give each row a cube id, or the reason why it has none."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import float64, int64, uint64
from numpy.lib.stride_tricks import as_strided

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime.jit import kernel
from dask_uat.samples import Block, Part
from dask_uat.samples.base import short_blocks

#: A row's status. Of several reasons the largest counts.
USABLE, WEIGHTLESS, OUTSIDE, MISSING, FILTERED = range(5)

#: Rows screened at a time: few enough to stay in the cache between kernels, and enough that
#: threads seldom wait for the GIL.
BLOCK_ROWS = 2**18
_STRIP = 512


def small_blocks(part: Part, n_copied: int = 1) -> Iterator[Block]:
    """Blocks that fit the cache, shorter if ``n_copied`` of their columns are to be copied."""
    return short_blocks(part, max(1024, BLOCK_ROWS // n_copied))


def flatten(column: np.ndarray) -> tuple[np.ndarray, int]:
    """A contiguous view that spans the column, and the step between its values.

    Numba vectorises a loop with a known step, but not one over a strided array.
    """
    step, remainder = divmod(column.strides[0], column.itemsize)
    if step < 1 or remainder or not column.flags.aligned:
        column, step = column.copy(), 1
    if step == 1:
        view = column.view()
        view.flags.writeable = False
        return view, 1
    length = max(0, (len(column) - 1) * step + 1)
    return as_strided(column, (length,), (column.itemsize,), writeable=False), step


def screen_values(
    block: Block, out: np.ndarray | None = None, ends: list[tuple[float, float]] | None = None
) -> np.ndarray:
    """The rows' statuses, as far as the filter, the outputs and the weights decide.

    ``ends`` is given the least and the greatest value of each output, and then of the weight.
    """
    status = np.empty(len(block), np.uint8) if out is None else out[: len(block)]
    if block.excluded is None:
        status.fill(USABLE)
    else:
        np.multiply(block.excluded, np.uint8(FILTERED), out=status)
    ends = [] if ends is None else ends
    ends += [mark_missing(column, status) for column in block.outputs]
    if block.weight is not None:
        ends.append(mark_missing(block.weight, status))
        if ends[-1][0] <= 0:
            _screen_weights(block.weight, status)
    return status


def _screen_weights(weight: np.ndarray, status: np.ndarray) -> None:
    negative = weight[(weight < 0) & np.isfinite(weight) & (status != FILTERED)]
    if len(negative):
        raise ValueError(
            f"A weight is negative ({negative[0]:g}), but weights must be 0 or more. "
            "Give a row the weight 0 to leave it out."
        )
    status[(weight == 0) & (status == USABLE)] = WEIGHTLESS


def mark_missing(column: np.ndarray, status: np.ndarray) -> tuple[float, float]:
    """Mark the rows that are not finite. Gives the least and the greatest value but NaN."""
    column = np.ascontiguousarray(column)
    lo, hi = float(column.min(initial=np.inf)), float(column.max(initial=-np.inf))
    if math.isfinite(lo) and math.isfinite(hi):
        return lo, hi
    np.maximum(status, ~np.isfinite(column) * np.uint8(MISSING), out=status)
    lo = float(np.fmin.reduce(column, initial=np.inf))
    return lo, float(np.fmax.reduce(column, initial=-np.inf))


def locate(
    grid: Grid, inputs: tuple[np.ndarray, ...], status: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Each row's cube id. Rows in no cube are marked in ``status``; their id means nothing."""
    ids = np.empty(len(status), np.int64) if out is None else out[: len(status)]
    for axis, column in enumerate(inputs):
        lo, hi, q = grid.lower[axis], grid.upper[axis], grid.q[axis]
        scale = q / (hi - lo) if hi > lo else 0.0
        # In cubes, with room to spare: how far rounding can move an edge or a position.
        margin = 2.0**-48 * (q + max(abs(lo), abs(hi)) * scale)
        values, step = flatten(column)
        scratch = np.empty(_STRIP, column.dtype), np.empty(_STRIP, bool)
        carry = q if axis else 0
        _locate_axis(values, step, lo, hi, q, scale, margin, carry, ids, status, *scratch)
    return ids


@kernel
def _locate_axis(
    values: np.ndarray,
    step: int,
    lo: float,
    hi: float,
    q: int,
    scale: float,
    margin: float,
    carry: int,
    ids: np.ndarray,
    status: np.ndarray,
    packed: np.ndarray,
    is_sure: np.ndarray,
) -> None:
    """Every job compiles this, so it has no helper, slice or builtin: those triple the time."""
    n_rows, source = len(ids), values if step == 1 else packed
    for start in range(0, n_rows, _STRIP):
        length = _STRIP if start + _STRIP < n_rows else n_rows - start
        # A copy and then plain vector loads take half the time of vector gathers.
        for row in range(0 if step == 1 else length):
            packed[row] = values[uint64((start + row) * step)]
        # Guess each cube by multiplication, unless the value is too near an edge.
        n_doubtful, skipped = 0, start if step == 1 else 0
        for row in range(length):
            at = uint64(start + row)
            position = (float64(source[uint64(skipped + row)]) - lo) * scale
            cell = np.floor(position)
            sure = (abs(position - cell - 0.5) < 0.5 - margin) & (position > 0) & (position < q)
            ids[at] = ids[at] * carry + int64(cell if sure else 0.0)
            is_sure[row] = sure
            n_doubtful += not sure
        for row in range(length if n_doubtful else 0):
            if is_sure[row]:
                continue
            at, value = uint64(start + row), float64(values[uint64((start + row) * step)])
            if not lo <= value <= hi:
                reason = OUTSIDE if abs(value) < np.inf else MISSING
                if reason > status[at]:
                    status[at] = reason
                continue
            # The exact rule: the last cube whose left edge is at or below the value.
            near: Any = int64((value - lo) * scale)
            first, last = near - 1, near + 1
            if not 0 <= first < q or lo + (hi - lo) * first / q > value:
                first = 0
            if last >= q or lo + (hi - lo) * (last + 1) / q <= value:
                last = q - 1
            while first < last:
                middle = (first + last + 1) >> 1
                if lo + (hi - lo) * middle / q <= value:
                    first = middle
                else:
                    last = middle - 1
            ids[at] += first
