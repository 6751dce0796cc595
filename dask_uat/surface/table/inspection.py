"""A table, with what two passes over its rows find out before anything is fitted."""

from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.runtime.warning import warn
from dask_uat.samples.axes import degree_axes
from dask_uat.surface import tuning
from dask_uat.surface.options import Options
from dask_uat.surface.table.frame import Frame
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.table.source import Reader, RowSource
from dask_uat.surface.table.sums import TableSums


@dataclass(frozen=True, eq=False)
class Inspection:
    source: RowSource
    sums: TableSums
    #: On the lattices with no anisotropy.
    scales: Scales

    @classmethod
    def of(
        cls, table: CubeTable | ShardedTable, options: Options, detail: CubeTable | None = None
    ) -> "Inspection":
        grid = table.grid if detail is None else detail.grid
        frame = Frame.of(grid, table.schema, options.request.spacing)
        source = RowSource(table, Reader(frame, options.statistic), detail)
        return cls(source, TableSums.of_source(source), Scales.of(source, frame.lattices()))

    @property
    def table(self) -> CubeTable | ShardedTable:
        return self.source.table

    @property
    def frame(self) -> Frame:
        return self.source.reader.frame

    @property
    def sides(self) -> np.ndarray:
        """Those of the table's cubes, in positions."""
        return self.table.grid.sides / self.frame.unit

    @property
    def degree_axes(self) -> tuple[int, int] | None:
        """The longitude and the latitude, if the inputs are spread over the globe."""
        pair = degree_axes(self.table.schema, self.table.bounds)
        return pair if pair and np.isfinite(np.take(self.frame.unit, pair)).all() else None

    def warn_of_copies(self) -> None:
        n_copies = len(self.table) - self.scales.n_rows
        if n_copies > tuning.CHANCE_COPIES * len(self.table):
            warn(
                f"About {n_copies:,} samples are near-copies of others, with almost the same place "
                "and value. Each counts as one sample with its original. Check whether some data "
                "were given twice."
            )
