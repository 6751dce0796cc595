"""The running sums of any statistics, for numbered slots, column by column."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dask_uat.cubes.binning.moments import Moments
from dask_uat.cubes.statistics.base import Rows, Statistic
from dask_uat.samples import Block, Schema

#: For each statistic, its totals: cubes × columns × fields.
Extras = Mapping[Statistic, np.ndarray]
_CACHED_ROWS = 2**14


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
                    new = _blank(statistic, max(n_slots, 2 * len(old)))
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

    def totals(self, slots: np.ndarray, weight: np.ndarray) -> Extras:
        return {
            statistic: np.stack([statistic.totals(s.take(slots, 0), weight) for s in columns], 1)
            for statistic, columns in self._sums.items()
        }


def pool_extras(sources: Sequence[tuple[Extras, Moments, np.ndarray]], pooled: Moments) -> Extras:
    """The mergeable totals of larger groups, given the one that each source's rows join."""
    extras = {
        statistic: np.empty((len(pooled), *totals.shape[1:]))
        for statistic, totals in sources[0][0].items()
        if statistic.is_mergeable
    }
    weight = pooled.weight if extras else np.empty(0)
    for statistic, totals in extras.items():
        for column in range(totals.shape[1]):
            sums = _blank(statistic, len(pooled))
            for own, moments, groups in sources:
                statistic.merge(sums, groups, own[statistic][:, column], moments.weight)
            for start in range(0, len(pooled), _CACHED_ROWS):
                rows = slice(start, start + _CACHED_ROWS)
                totals[rows, column] = statistic.totals(sums[rows], weight[rows])
            del sums
    return extras


def _blank(statistic: Statistic, n_slots: int) -> np.ndarray:
    sums = np.zeros((n_slots, len(statistic.blank)))
    for field, value in enumerate(statistic.blank):
        if value:
            sums[:, field] = value
    return sums
