"""Sums over a whole table: the spread inside its cubes, and the size of its values."""

from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.runtime.graph import Graph
from dask_uat.surface.table.source import Reader, RowSource

#: Against the largest value: smaller differences may be float64's rounding.
_ROUNDING = 2.0**-44
_LARGEST_VALUE, _SMALLEST_SPREAD = 1e140, 1e-130


@dataclass(frozen=True, eq=False)
class TableSums:
    """Sums over a table's cubes."""

    weight: float
    #: For each output, the sum of squares inside cubes; and its degrees of freedom, in weight.
    squares: np.ndarray
    freedom: float
    #: The samples beyond the first in each cube, where they are not mere copies of it.
    n_repeats: int
    #: For each output, the largest size of a value.
    largest: np.ndarray

    @classmethod
    def of(cls, table: CubeTable, reader: Reader) -> "TableSums":
        values, moments, weight = reader.values(table), table.moments, reader.weight(table)
        varies = (moments.m2.sum(axis=1) > 0) & (reader.statistic == "mean")
        return cls(
            float(weight.sum()),
            moments.m2.sum(axis=0, where=varies[:, None]),
            float(moments.freedom.sum(where=varies)),
            int((moments.count - 1).sum(where=varies)),
            np.abs(values).max(axis=0),
        )

    @classmethod
    def of_source(cls, source: RowSource) -> "TableSums":
        graph = Graph()
        each_part = [
            graph.call(TableSums.of, table, source.reader) for table in source.tables(graph)
        ]
        parts: list[TableSums] = graph.run(each_part, "Checking")
        sums = cls(
            sum(part.weight for part in parts),
            np.sum([part.squares for part in parts], axis=0),
            sum(part.freedom for part in parts),
            sum(part.n_repeats for part in parts),
            np.max([part.largest for part in parts], axis=0),
        )
        sums._check_squares_fit()
        return sums

    @property
    def negligible(self) -> np.ndarray:
        return _ROUNDING * self.largest

    def _check_squares_fit(self) -> None:
        sizes = np.outer([1.0, np.sqrt(self.weight)], self.largest[self.largest > 0])
        if not np.all((sizes > _SMALLEST_SPREAD) & (sizes < _LARGEST_VALUE)):
            raise ValueError(
                f"Outputs of size {self.largest.tolist()}, with weights that sum to "
                f"{self.weight:.3g}, have squares beyond the range of float64. Rescale the target "
                "or the weights."
            )
