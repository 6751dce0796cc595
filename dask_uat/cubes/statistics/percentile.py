"""A percentile as a table holds it. ``cubes/ranking`` finds it, once the cubes are counted."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_uat.cubes.statistics.base import Rows, Statistic


@dataclass(frozen=True)
class Percentile(Statistic):
    #: From 0 to 1.
    share: float

    is_mergeable: ClassVar[bool] = False

    @classmethod
    def named(cls, name: str) -> "Percentile | None":
        if name == "median":
            return cls(name, 0.5)
        if re.fullmatch(r"p[0-9]+(\.[0-9]+)?", name) and float(name[1:]) <= 100:
            return cls(name, float(name[1:]) / 100)
        return None

    def ranks(self, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rank from 0 at or below the percentile, and how far it lies toward the next."""
        position = (count - 1) * self.share
        rank = np.floor(position)
        return rank.astype(np.int64), position - rank

    def between(self, count: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The percentile from the values of those two ranks, rounded as NumPy's is."""
        fraction, gap = self.ranks(count)[1], upper - lower
        return np.where(fraction < 0.5, lower + gap * fraction, upper - gap * (1 - fraction))

    def add(self, sums: np.ndarray, rows: Rows) -> None:
        raise TypeError(f"{self.name} has no running sums.")

    def merge(
        self, sums: np.ndarray, slots: np.ndarray, totals: np.ndarray, weight: np.ndarray
    ) -> None:
        raise TypeError(f"{self.name} cannot be merged.")
