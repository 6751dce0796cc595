"""The least and the greatest value in each cube."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_uat.cubes.binning.row_status import flatten
from dask_uat.cubes.statistics.base import Rows, Statistic
from dask_uat.runtime.jit import LOOK_AHEAD, kernel, prefetch


@dataclass(frozen=True)
class Maximum(Statistic):
    name: str = "max"

    blank: ClassVar[tuple[float, ...]] = (-np.inf,)
    #: The least value is minus the greatest of the negated ones, so one kernel serves both.
    sign: ClassVar[float] = 1.0

    def add(self, sums: np.ndarray, rows: Rows) -> None:
        _raise_to(sums.reshape(-1), rows.slots, rows.status, *flatten(rows.values), self.sign)

    def merge(
        self, sums: np.ndarray, slots: np.ndarray, totals: np.ndarray, weight: np.ndarray
    ) -> None:
        self.add(sums, Rows.all_usable(slots, totals[:, 0]))

    def totals(self, sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.sign * sums


@dataclass(frozen=True)
class Minimum(Maximum):
    name: str = "min"

    sign: ClassVar[float] = -1.0


@kernel
def _raise_to(
    tops: np.ndarray,
    slots: np.ndarray,
    status: np.ndarray,
    values: np.ndarray,
    step: int,
    sign: float,
) -> None:
    n_rows = len(slots)
    for row in range(n_rows):
        if row + LOOK_AHEAD < n_rows:
            prefetch(tops, slots[np.uint64(row + LOOK_AHEAD)])
        if status[row]:
            continue
        at, value = np.uint64(slots[row]), sign * values[np.uint64(row * step)]
        if value > tops[at]:
            tops[at] = value
