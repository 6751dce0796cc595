"""A table, with what has been found out about it before the fit itself."""

from dataclasses import dataclass

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.surface.census import Census
from dask_uat.surface.choosing import Choice, choose
from dask_uat.surface.contents import Contents
from dask_uat.surface.frame import Frame
from dask_uat.surface.options import Options
from dask_uat.surface.stock import Reader, Stock


@dataclass(frozen=True, eq=False)
class Study:
    stock: Stock
    contents: Contents
    #: On the ladder with no stretch. The choice has the census of its own.
    census: Census
    choice: Choice

    @classmethod
    def of(cls, table: CubeTable | ShardedTable, options: Options) -> "Study":
        frame = Frame.of(table.grid, table.schema, options.request.spacing)
        stock = Stock(table, Reader(frame, options.statistic))
        contents, census = Contents.of_stock(stock), Census.of(stock, frame.ladder())
        choice = choose(stock, census, contents, options.smoothing, options.seed)
        return cls(stock, contents, census, choice)
