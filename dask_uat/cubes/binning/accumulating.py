"""Running sums for numbered slots: the inner loop of the denoising pass.

A slot's fields lie side by side, so a sample touches one cache line. That is why the extremes and
the centroid are kept here too: in arrays of their own, each costs as much as the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import float64, uint64

from dask_uat.cubes.binning.moments import Moments
from dask_uat.cubes.binning.row_status import flatten
from dask_uat.cubes.statistics import Centroid, Maximum, Minimum, Statistic
from dask_uat.cubes.statistics.running import Extras, RunningSums, column_counts
from dask_uat.runtime.jit import LOOK_AHEAD, kernel, prefetch
from dask_uat.samples import Block, Schema

# Unsigned indices spare Numba's test for negative ones.
_COUNT, _SHIFT, _SUM, _SQUARES = map(uint64, range(4))
_MEAN, _M2, _WEIGHT, _TYPICAL = map(uint64, range(1, 5))
_ONE, _TWO = uint64(1), uint64(2)
_MINIMUM, _MAXIMUM, _CENTROID = Minimum(), Maximum(), Centroid()
_LINE_FIELDS = 8


def bytes_per_slot(n_outputs: int, weighted: bool) -> int:
    return 8 * n_outputs * (5 if weighted else 4)


@dataclass(frozen=True)
class _Slot:
    """Where one output's fields are: its moments, its extremes, and then the positions."""

    n_fields: int
    #: The least value, then the greatest.
    extremes_at: uint64 | None
    #: For each input, its first value and the sum of the offsets from that.
    positions_at: uint64

    @classmethod
    def of(cls, weighted: bool, has_extremes: bool, n_positions: int) -> "_Slot":
        n_moments = bytes_per_slot(1, weighted) // 8
        start = n_moments + 2 * has_extremes
        return cls(
            start + 2 * n_positions, uint64(n_moments) if has_extremes else None, uint64(start)
        )

    def fields(self, sums: np.ndarray) -> tuple[np.ndarray, int, uint64 | None, uint64]:
        """The first arguments of a kernel."""
        return sums.reshape(-1), self.n_fields, self.extremes_at, self.positions_at


class Accumulator:
    def __init__(
        self, schema: Schema, weighted: bool, statistics: Sequence[Statistic] = ()
    ) -> None:
        self._weighted, self._statistics = weighted, statistics
        self._n_positions = schema.n_inputs if _CENTROID in statistics else 0
        has_extremes = _MINIMUM in statistics or _MAXIMUM in statistics
        self._slots = [
            _Slot.of(weighted, has_extremes, 0 if output else self._n_positions)
            for output in range(schema.n_outputs)
        ]
        self._sums = [np.zeros((0, slot.n_fields)) for slot in self._slots]
        others = [each for each in statistics if each not in (_MINIMUM, _MAXIMUM, _CENTROID)]
        self._others = RunningSums(column_counts(others, schema))

    def reserve(self, n_slots: int) -> None:
        self._others.reserve(n_slots)
        for output, old in enumerate(self._sums):
            if n_slots > len(old):
                self._sums[output] = _aligned_zeros(max(n_slots, 2 * len(old)), old.shape[1])
                self._sums[output][: len(old)] = old

    def add(self, slots: np.ndarray, status: np.ndarray, block: Block) -> None:
        """Add the rows whose status is usable."""
        self._others.add(slots, status, block)
        weights = None if block.weight is None else block.weight.astype(float)
        positions = _flatten_alike(block.inputs) if self._n_positions else (None, None)
        for sums, slot, column in zip(self._sums, self._slots, block.outputs, strict=True):
            _add(*slot.fields(sums), slots, status, *flatten(column), weights, *positions)
            positions = None, None

    def used_slots(self) -> np.ndarray:
        return np.flatnonzero(self._sums[0][:, _COUNT] > 0)

    def totals(self, slots: np.ndarray) -> tuple[Moments, Extras]:
        n_rows, n_outputs = len(slots), len(self._sums)
        moments = Moments(
            np.empty(n_rows, np.int64),
            np.empty((n_rows, n_outputs)),
            np.empty((n_rows, n_outputs)),
            np.empty((n_rows, 2)) if self._weighted else None,
        )
        widths = {_MINIMUM: n_outputs, _MAXIMUM: n_outputs, _CENTROID: self._n_positions}
        found = {s: np.empty((n_rows, n, 1)) for s, n in widths.items() if s in self._statistics}
        into = moments.count, moments.mean, moments.m2, moments.weights
        for output, (sums, slot) in enumerate(zip(self._sums, self._slots, strict=True)):
            extras = (
                found.get(_MINIMUM),
                found.get(_MAXIMUM),
                None if output else found.get(_CENTROID),
            )
            _finish(*slot.fields(sums), slots, output, *into, *extras)
        if not found.keys() >= set(self._statistics):
            found |= self._others.totals(slots, moments.weight)
        return moments, {statistic: found[statistic] for statistic in self._statistics}


def _aligned_zeros(n_slots: int, n_fields: int) -> np.ndarray:
    memory = np.zeros(n_slots * n_fields + _LINE_FIELDS)
    start = -memory.ctypes.data % (8 * _LINE_FIELDS) // 8
    return memory[start : start + n_slots * n_fields].reshape(n_slots, n_fields)


def _flatten_alike(columns: Sequence[np.ndarray]) -> tuple[Any, Any]:
    """``flatten`` for each. A kernel can loop over a tuple only if its items have one type."""
    dtype = np.result_type(*{column.dtype for column in columns})
    views, steps = zip(*(flatten(each.astype(dtype, copy=False)) for each in columns), strict=True)
    return views, steps


@kernel
def _add(
    sums: np.ndarray,
    n_fields: int,
    extremes_at: Any,
    positions_at: uint64,
    slots: np.ndarray,
    status: np.ndarray,
    values: np.ndarray,
    step: int,
    weights: Any,
    positions: Any,
    position_steps: Any,
) -> None:
    """What is None is left out when this is compiled."""
    n_rows = len(slots)
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            ahead = n_fields * slots[uint64(row + LOOK_AHEAD)]
            prefetch(sums, ahead)
            if extremes_at is not None or weights is not None or positions is not None:
                prefetch(sums, ahead + n_fields - 1)
        if status[row]:
            continue
        at, value = uint64(n_fields * slots[row]), float64(values[uint64(row * step)])
        count, weight = sums[at + _COUNT], 1.0
        sums[at + _COUNT] = count + 1
        if weights is None:
            # Sums around each slot's first value: no division, and no loss to a large offset.
            if count == 0:
                sums[at + _SHIFT] = value
            gap = value - sums[at + _SHIFT]
            sums[at + _SUM] += gap
            sums[at + _SQUARES] += gap * gap
        if weights is not None:
            # West's update: a first value of tiny weight would make a poor shift.
            before, weight = sums[at + _WEIGHT], weights[row]
            share, gap = weight / (before + weight), value - sums[at + _MEAN]
            sums[at + _MEAN] += gap * share
            sums[at + _M2] += before * share * gap * gap
            sums[at + _WEIGHT] = before + weight
            sums[at + _TYPICAL] += (weight - sums[at + _TYPICAL]) * share
        if extremes_at is not None:
            field = at + extremes_at
            if count == 0:
                sums[field] = sums[field + _ONE] = value
            least, greatest = sums[field], sums[field + _ONE]
            sums[field] = value if value < least else least
            sums[field + _ONE] = value if value > greatest else greatest
        if positions is not None:
            field = at + positions_at
            for axis in range(len(positions)):
                position = float64(positions[axis][uint64(row * position_steps[axis])])
                if count == 0:
                    sums[field] = position
                sums[field + _ONE] += (position - sums[field]) * weight
                field += _TWO


@kernel
def _finish(
    sums: np.ndarray,
    n_fields: int,
    extremes_at: Any,
    positions_at: uint64,
    slots: np.ndarray,
    output: int,
    count: np.ndarray,
    mean: np.ndarray,
    m2: np.ndarray,
    weights: Any,
    least: Any,
    greatest: Any,
    centroids: Any,
) -> None:
    n_rows = len(slots)
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            prefetch(sums, n_fields * slots[uint64(row + LOOK_AHEAD)])
        at = uint64(n_fields * slots[row])
        count[row] = weight = sums[at + _COUNT]
        if weights is None:
            offset = sums[at + _SUM] / weight
            squares = sums[at + _SQUARES] - sums[at + _SUM] * offset
            mean[row, output] = sums[at + _SHIFT] + offset
            m2[row, output] = 0.0 if squares < 0 else squares
        if weights is not None:
            mean[row, output], m2[row, output] = sums[at + _MEAN], sums[at + _M2]
            weights[row, 0] = weight = sums[at + _WEIGHT]
            weights[row, 1] = sums[at + _TYPICAL]
        if least is not None:
            least[row, output, 0] = sums[at + extremes_at]
        if greatest is not None:
            greatest[row, output, 0] = sums[at + extremes_at + _ONE]
        if centroids is not None:
            for axis in range(centroids.shape[1]):
                field = at + positions_at + uint64(2 * axis)
                centroids[row, axis, 0] = sums[field] + sums[field + _ONE] / weight
