"""The least and the greatest value in each cube."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_uat.cubes.statistics.base import Rows, Statistic


@dataclass(frozen=True)
class Maximum(Statistic):
    name: str = "max"

    blank: ClassVar[tuple[float, ...]] = (-np.inf,)
    pick: ClassVar[np.ufunc] = np.maximum

    def add(self, sums: np.ndarray, rows: Rows) -> None:
        rows = rows.usable()
        self.pick.at(sums[:, 0], rows.slots, rows.values)

    def merge(
        self, sums: np.ndarray, slots: np.ndarray, totals: np.ndarray, weight: np.ndarray
    ) -> None:
        self.pick.at(sums[:, 0], slots, totals[:, 0])


@dataclass(frozen=True)
class Minimum(Maximum):
    name: str = "min"

    blank: ClassVar[tuple[float, ...]] = (np.inf,)
    pick: ClassVar[np.ufunc] = np.minimum
