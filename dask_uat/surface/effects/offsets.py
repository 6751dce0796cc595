"""Each group's own level, and the variance that their errors leave on the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat import store
from dask_uat.samples import Labels
from dask_uat.samples.base import Label


@dataclass(frozen=True, eq=False)
class Offsets:
    names: list[Label]
    counts: np.ndarray
    #: Groups × D, on the fitted scale.
    values: np.ndarray
    std: np.ndarray
    #: For each output: the standard deviation of the offsets.
    spread: np.ndarray
    #: The variance of the offsets' local mean, on a coarse lattice over d × 2 bounds, with D last.
    doubt: np.ndarray
    bounds: np.ndarray

    @property
    def counts_by_output(self) -> np.ndarray:
        return np.broadcast_to(self.counts[:, None], self.values.shape)

    def of(self, group: Labels) -> np.ndarray:
        """n × D: each row's offset, which is 0 for a new group."""
        numbers = self.numbers_of(group)
        return self.values[numbers] * (numbers[:, None] >= 0)

    def numbers_of(self, group: Labels) -> np.ndarray:
        return group.numbered(self._numbers)

    def scatter(self, group: Labels | None) -> np.ndarray:
        """The std of rows' offsets. Few groups say little of a new one's, as in Student's test."""
        from scipy.special import stdtrit

        n_groups = max(len(self.names), 2)
        widening = stdtrit(n_groups, 0.975) / stdtrit(np.inf, 0.975)
        is_new = True if group is None else self.numbers_of(group)[:, None] < 0
        return self.spread * np.where(is_new, widening * np.sqrt(1 + 1 / n_groups), 1.0)

    def variance(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """n × D: what the offsets' errors add to the surface's."""
        from scipy.ndimage import map_coordinates

        axes = zip(inputs, self.bounds, self.doubt.shape, strict=False)
        places = [np.interp(column, ends, [0, n - 1]) for column, ends, n in axes]
        layers = np.moveaxis(self.doubt, -1, 0)
        return np.column_stack(
            [
                map_coordinates(each, np.nan_to_num(places), order=1, mode="nearest")
                for each in layers
            ]
        )

    def to_record(self) -> store.Record:
        arrays = {name: value for name, value in vars(self).items() if type(value) is np.ndarray}
        return store.Record({"names": self.names}, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> "Offsets":
        return cls(record.fields["names"], **record.arrays)

    @cached_property
    def _numbers(self) -> dict[Label, int]:
        return {name: number for number, name in enumerate(self.names)}
