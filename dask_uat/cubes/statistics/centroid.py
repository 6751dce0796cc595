"""The weighted mean position of each cube's samples."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_uat.cubes.binning.row_status import flatten
from dask_uat.cubes.statistics.base import Rows, Statistic
from dask_uat.runtime.jit import LOOK_AHEAD, kernel, prefetch


@dataclass(frozen=True)
class Centroid(Statistic):
    """A slot sums offsets from its first position, so distance from the origin costs no digits."""

    name: str = "centroid"

    blank: ClassVar[tuple[float, ...]] = (np.nan, 0.0)
    of_inputs: ClassVar[bool] = True

    def add(self, sums: np.ndarray, rows: Rows) -> None:
        weight = np.empty(0) if rows.weight is None else np.require(rows.weight, float, ["C", "W"])
        _add_offsets(sums.reshape(-1), rows.slots, rows.status, *flatten(rows.values), weight)

    def merge(
        self, sums: np.ndarray, slots: np.ndarray, totals: np.ndarray, weight: np.ndarray
    ) -> None:
        self.add(sums, Rows.all_usable(slots, totals[:, 0], weight))

    def totals(self, sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return (sums[:, 0] + sums[:, 1] / weight)[:, None]


@kernel
def _add_offsets(
    sums: np.ndarray,
    slots: np.ndarray,
    status: np.ndarray,
    values: np.ndarray,
    step: int,
    weights: np.ndarray,
) -> None:
    n_rows, weighted = len(slots), len(weights) > 0
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            prefetch(sums, 2 * slots[np.uint64(row + LOOK_AHEAD)])
        if status[row]:
            continue
        at, value = np.uint64(2 * slots[row]), np.float64(values[np.uint64(row * step)])
        first = sums[at] if sums[at] == sums[at] else value
        sums[at] = first
        sums[at + np.uint64(1)] += (value - first) * (weights[row] if weighted else 1.0)
