"""What a statistic must do, so that passes, checkpoints and stores need not know it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_uat.cubes.binning.row_status import USABLE


@dataclass(frozen=True)
class Rows:
    """Values of one column, each bound for a slot. Only those of status ``USABLE`` count."""

    slots: np.ndarray
    status: np.ndarray
    #: float32 or float64, and perhaps a strided view.
    values: np.ndarray
    #: float64, or None where all weights are 1.
    weight: np.ndarray | None

    @classmethod
    def all_usable(
        cls, slots: np.ndarray, values: np.ndarray, weight: np.ndarray | None = None
    ) -> "Rows":
        return cls(slots, np.zeros(len(slots), np.uint8), values, weight)

    def usable(self) -> "Rows":
        """A copy without the other rows, for code that does not look at the status."""
        kept = self.status == USABLE
        weight = None if self.weight is None else self.weight[kept]
        return Rows.all_usable(self.slots[kept], self.values[kept].astype(np.float64), weight)


@dataclass(frozen=True)
class Statistic(ABC):
    """A figure for each cube and column. Its methods see one column at a time.

    ``sums`` is float64, with a row for each slot that starts as ``blank``. ``totals`` is what a
    table keeps of such rows, and ``weight`` is Σw for each of them.

    >>> from dask_uat.cubes.statistics import Statistic, register
    >>> class Total(Statistic):
    ...     def add(self, sums, rows):
    ...         rows = rows.usable()
    ...         np.add.at(sums[:, 0], rows.slots, rows.values)
    ...
    ...     def merge(self, sums, slots, totals, weight):
    ...         np.add.at(sums, slots, totals)
    >>> register(Total("total"))
    >>> denoise([0.1, 0.2, 1.5], [1, 3, 5], spacing=1, statistics="total")["total"]
    array([4., 5.])
    """

    name: str

    blank: ClassVar[tuple[float, ...]] = (0.0,)
    #: Its columns are the inputs, not the outputs. It is then a position on each axis.
    of_inputs: ClassVar[bool] = False
    #: False for one that needs the samples themselves, so that only a whole table can have it.
    is_mergeable: ClassVar[bool] = True

    @abstractmethod
    def add(self, sums: np.ndarray, rows: Rows) -> None:
        """Add samples to their slots."""

    @abstractmethod
    def merge(
        self, sums: np.ndarray, slots: np.ndarray, totals: np.ndarray, weight: np.ndarray
    ) -> None:
        """Add each row of other totals to its slot. A slot may be named more than once."""

    def totals(self, sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return sums

    def shift(self, totals: np.ndarray, distance: np.ndarray) -> None:
        """For a position: move each cube's, as when a periodic axis is cut somewhere else."""
        totals += distance[:, None]

    def finish(self, totals: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The figure of each cube."""
        return totals[:, 0]
