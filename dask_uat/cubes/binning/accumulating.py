"""Running sums for numbered slots: the inner loop of the denoising pass."""

import numpy as np

from dask_uat.cubes.binning.moments import Moments
from dask_uat.cubes.binning.row_status import flatten
from dask_uat.runtime.jit import LOOK_AHEAD, kernel, prefetch
from dask_uat.samples import Block

# A slot's fields lie side by side, so a sample touches one cache line.
_COUNT, _SHIFT, _SUM, _SQUARES = range(4)
_MEAN, _M2, _WEIGHT, _TYPICAL = range(1, 5)


def bytes_per_slot(n_outputs: int, weighted: bool) -> int:
    return 8 * n_outputs * (5 if weighted else 4)


class Accumulator:
    def __init__(self, n_outputs: int, weighted: bool) -> None:
        self._weighted = weighted
        self._sums = [np.zeros((0, bytes_per_slot(1, weighted) // 8))] * n_outputs

    def reserve(self, n_slots: int) -> None:
        for output, old in enumerate(self._sums):
            if n_slots > len(old):
                self._sums[output] = _aligned_zeros(max(n_slots, 2 * len(old)), old.shape[1])
                self._sums[output][: len(old)] = old

    def add(self, slots: np.ndarray, status: np.ndarray, block: Block) -> None:
        """Add the rows whose status is usable."""
        for sums, column in zip(self._sums, block.outputs, strict=True):
            if block.weight is None:
                _add(sums.reshape(-1), slots, status, *flatten(column))
            else:
                _add_weighted(sums, slots, status, column.astype(float), block.weight.astype(float))

    def used_slots(self) -> np.ndarray:
        return np.flatnonzero(self._sums[0][:, _COUNT] > 0)

    def moments(self, slots: np.ndarray) -> Moments:
        count = np.empty(len(slots), np.int64)
        mean, m2 = (np.empty((len(slots), len(self._sums))) for _ in range(2))
        weights = np.empty((len(slots) if self._weighted else 0, 2))
        for output, sums in enumerate(self._sums):
            _finish(sums, slots, output, count, mean, m2, weights)
        return Moments(count, mean, m2, weights if self._weighted else None)


def _aligned_zeros(n_slots: int, n_fields: int) -> np.ndarray:
    memory = np.zeros(n_slots * n_fields + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + n_slots * n_fields].reshape(n_slots, n_fields)


@kernel
def _add(
    sums: np.ndarray, slots: np.ndarray, status: np.ndarray, values: np.ndarray, step: int
) -> None:
    """Sums around each slot's first value: no division, and no loss to a large offset."""
    for row in range(len(slots)):
        prefetch(sums, 4 * slots[np.uint64(min(row + LOOK_AHEAD, len(slots) - 1))])
        if status[row]:
            continue
        # Unsigned indices spare Numba's test for negative ones.
        at = np.uint64(4 * slots[row])
        value = np.float64(values[np.uint64(row * step)])
        count = sums[at + np.uint64(_COUNT)]
        if count == 0:
            sums[at + np.uint64(_SHIFT)] = value
        gap = value - sums[at + np.uint64(_SHIFT)]
        sums[at + np.uint64(_COUNT)] = count + 1
        sums[at + np.uint64(_SUM)] += gap
        sums[at + np.uint64(_SQUARES)] += gap * gap


@kernel
def _add_weighted(
    sums: np.ndarray, slots: np.ndarray, status: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> None:
    """West's update: a first value of tiny weight would make a poor shift."""
    for row in range(len(slots)):
        prefetch(sums, 5 * slots[min(row + LOOK_AHEAD, len(slots) - 1)])
        if status[row]:
            continue
        slot, weight = np.uint64(slots[row]), weights[row]
        before = sums[slot, _WEIGHT]
        share = weight / (before + weight)
        gap = values[row] - sums[slot, _MEAN]
        sums[slot, _COUNT] += 1
        sums[slot, _MEAN] += gap * share
        sums[slot, _M2] += before * share * gap * gap
        sums[slot, _WEIGHT] = before + weight
        sums[slot, _TYPICAL] += (weight - sums[slot, _TYPICAL]) * share


@kernel
def _finish(
    sums: np.ndarray,
    slots: np.ndarray,
    output: int,
    count: np.ndarray,
    mean: np.ndarray,
    m2: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row in range(len(slots)):
        prefetch(sums, sums.shape[1] * slots[min(row + LOOK_AHEAD, len(slots) - 1)])
        slot = slots[row]
        count[row] = sums[slot, _COUNT]
        if len(weights):
            mean[row, output], m2[row, output] = sums[slot, _MEAN], sums[slot, _M2]
            weights[row, 0], weights[row, 1] = sums[slot, _WEIGHT], sums[slot, _TYPICAL]
        else:
            offset = sums[slot, _SUM] / sums[slot, _COUNT]
            mean[row, output] = sums[slot, _SHIFT] + offset
            m2[row, output] = max(sums[slot, _SQUARES] - sums[slot, _SUM] * offset, 0.0)
