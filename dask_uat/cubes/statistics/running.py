"""The running sums of any statistics, for numbered slots, column by column."""

from collections.abc import Iterable, Mapping

import numpy as np

from dask_uat.cubes.statistics.base import Rows, Statistic
from dask_uat.samples import Block, Schema

#: For each statistic, its totals: cubes × columns × fields.
Extras = Mapping[Statistic, np.ndarray]


def column_counts(statistics: Iterable[Statistic], schema: Schema) -> dict[Statistic, int]:
    return {s: schema.n_inputs if s.of_inputs else schema.n_outputs for s in statistics}


def extra_bytes_per_slot(statistics: Iterable[Statistic], schema: Schema) -> int:
    return sum(8 * len(s.blank) * n for s, n in column_counts(statistics, schema).items())


class RunningSums:
    def __init__(self, n_columns: Mapping[Statistic, int]) -> None:
        self._sums = {s: [np.empty((0, len(s.blank)))] * n for s, n in n_columns.items()}

    def reserve(self, n_slots: int) -> None:
        for statistic, columns in self._sums.items():
            for column, old in enumerate(columns):
                if n_slots > len(old):
                    new = np.tile(np.array(statistic.blank, float), (max(n_slots, 2 * len(old)), 1))
                    new[: len(old)] = old
                    columns[column] = new

    def add(self, slots: np.ndarray, status: np.ndarray, block: Block) -> None:
        if not self._sums:
            return
        weight = None if block.weight is None else block.weight.astype(np.float64)
        for statistic, columns in self._sums.items():
            chosen = block.inputs if statistic.of_inputs else block.outputs
            for sums, values in zip(columns, chosen, strict=True):
                statistic.add(sums, Rows(slots, status, values, weight))

    def merge(self, slots: np.ndarray, extras: Extras, weight: np.ndarray) -> None:
        for statistic, columns in self._sums.items():
            for column, sums in enumerate(columns):
                statistic.merge(sums, slots, extras[statistic][:, column], weight)

    def totals(self, slots: np.ndarray | None, weight: np.ndarray) -> Extras:
        """The totals of these slots, or of them all."""

        def of_column(statistic: Statistic, sums: np.ndarray) -> np.ndarray:
            return statistic.totals(sums if slots is None else sums.take(slots, axis=0), weight)

        return {
            statistic: np.stack([of_column(statistic, sums) for sums in columns], axis=1)
            for statistic, columns in self._sums.items()
        }
