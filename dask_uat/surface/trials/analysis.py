"""A table, with what has been found out about it before the fit itself."""

from dataclasses import dataclass

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.surface.options import Options
from dask_uat.surface.rows.frame import Frame
from dask_uat.surface.rows.scales import Scales
from dask_uat.surface.rows.source import Reader, RowSource
from dask_uat.surface.rows.sums import TableSums
from dask_uat.surface.trials.choosing import Choice, choose


@dataclass(frozen=True, eq=False)
class Analysis:
    source: RowSource
    sums: TableSums
    #: On the lattices with no stretch. The choice has the scales of its own.
    scales: Scales
    choice: Choice

    @classmethod
    def of(cls, table: CubeTable | ShardedTable, options: Options) -> "Analysis":
        frame = Frame.of(table.grid, table.schema, options.request.spacing)
        source = RowSource(table, Reader(frame, options.statistic))
        sums, scales = TableSums.of_source(source), Scales.of(source, frame.lattices())
        choice = choose(source, scales, sums, options.smoothing, options.seed)
        return cls(source, sums, scales, choice)
