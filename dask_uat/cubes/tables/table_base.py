"""The figures that tables give. ``table`` adds what they do: merge, spread and save."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.cubes.binning.moments import Moments
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.totals import Totals
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.statistics import ALWAYS
from dask_uat.samples import Schema


class Counted:
    """What any table says of its samples."""

    if TYPE_CHECKING:

        @property
        def tally(self) -> Tally: ...

    schema: Schema

    @property
    def n_samples(self) -> int:
        """The rows that were used."""
        return self.tally.usable

    @property
    def dropped(self) -> dict[str, int]:
        """The rows that were ``missing`` a value, ``outside`` the bounds, or ``filtered``."""
        return self.tally.dropped

    @property
    def crs(self) -> str | None:
        return self.schema.crs


class OnGrid(Counted):
    grid: Grid

    @property
    def q(self) -> np.ndarray:
        return np.array(self.grid.q)

    @property
    def bounds(self) -> np.ndarray:
        return self.grid.bounds


@dataclass(frozen=True, eq=False, repr=False)
class Table(Counted):
    """Statistics of the samples that share a key."""

    totals: Totals
    schema: Schema

    def __len__(self) -> int:
        return len(self.totals)

    def __sizeof__(self) -> int:
        return self.totals.__sizeof__()

    @property
    def tally(self) -> Tally:
        return self.totals.tally

    @property
    def is_weighted(self) -> bool:
        return self.moments.weights is not None

    @property
    def moments(self) -> Moments:
        return self.totals.moments

    @property
    def count(self) -> np.ndarray:
        return read_only(self.moments.count)

    @property
    def weight(self) -> np.ndarray:
        return read_only(self.moments.weight)

    @property
    def mean(self) -> np.ndarray:
        return read_only(like_y(self.moments.mean, self.schema))

    @property
    def variance(self) -> np.ndarray:
        """The variance of the samples; NaN where there is only one."""
        return like_y(self.moments.variance, self.schema)

    @property
    def statistics(self) -> tuple[str, ...]:
        """The names of the figures held besides the count, weight, mean and variance."""
        return tuple(statistic.name for statistic in self.totals.extras)

    def __getitem__(self, name: str) -> np.ndarray:
        """A statistic, shaped like ``mean``; or n × d, if it is a position."""
        if name in ALWAYS:
            return getattr(self, name)
        if name not in self.statistics:
            raise KeyError(
                f"The table has no {name!r}, only {', '.join(ALWAYS + self.statistics)}. "
                "Ask denoise for it in statistics (--statistics in a command)."
            )
        statistic = list(self.totals.extras)[self.statistics.index(name)]
        totals, weight = self.totals.extras[statistic], self.moments.weight
        columns = [statistic.finish(totals[:, n], weight) for n in range(totals.shape[1])]
        values = np.column_stack(columns)
        return values if statistic.of_inputs else like_y(values, self.schema)

    #: Names index a table, so it is no sequence.
    __iter__ = None


@dataclass(frozen=True, eq=False, repr=False)
class Cubes(Table, OnGrid):
    """Statistics by cube, in the order of their ids."""

    grid: Grid

    @property
    def ids(self) -> np.ndarray:
        """The row-major number of each cube."""
        return self.totals.keys

    @property
    def index(self) -> np.ndarray:
        return self.grid.index(self.ids)

    @property
    def centers(self) -> np.ndarray:
        return self.grid.centers(self.ids)

    def occupied(self, axis: int) -> np.ndarray:
        """The distinct cube numbers along an axis."""
        return np.unique(self.grid.axis_index(self.ids, axis))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view for users: tables and models share their arrays, so a change would reach them all."""
    view = array.view()
    view.flags.writeable = False
    return view


def like_y(values: np.ndarray, schema: Schema) -> np.ndarray:
    """n × D values without their output axis, if y had none."""
    return values[:, 0] if schema.flat_output else values
