"""What predicts: a look-up from a query to its key, the key's class, and the class's value."""

from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.models.keys import CubeKeys, Keys, PointKeys
from dask_uat.samples import Block


@dataclass(frozen=True, eq=False)
class Lookup:
    keys: Keys
    labels: np.ndarray
    #: κ × D; NaN for a class without samples.
    class_values: np.ndarray

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The predictions at some keys."""
        return self.class_values.take(self.labels.take(rows), axis=0)

    def classes_of(self, table: CubeTable | PointTable) -> np.ndarray:
        """The class that attention gives to each cube or point of a table."""
        return self.labels[self.keys.nearest(tuple(table.centers.T))].astype(np.int64)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gives n × D predictions, and then the rows of further figures that the keys have."""

    lookup: Lookup
    #: Each is K × D.
    figures: tuple[np.ndarray, ...] = ()
    #: The occupied cubes, and how far from them a prediction is still made.
    reach: tuple[Keys, np.ndarray] | None = None

    def __call__(self, block: Block) -> np.ndarray:
        rows = self._rows(block)
        results = self.lookup.values(rows)
        if self.figures:
            results = np.hstack([results, *(each.take(rows, axis=0) for each in self.figures)])
        if rows.min(initial=0) < 0:
            results[rows < 0] = np.nan
        return results

    def _rows(self, block: Block) -> np.ndarray:
        """Each query's key; −1 where there is no prediction."""
        keys = self.lookup.keys
        if self.reach is None:
            return keys.nearest(block.inputs)
        occupied, max_distance = self.reach
        is_near = occupied.within(block.inputs, max_distance)
        rows = np.full(len(block), -1)
        rows[is_near] = keys.nearest(tuple(column[is_near] for column in block.inputs))
        return rows


@dataclass(frozen=True, eq=False)
class KeyFinder:
    keys: Keys

    def __call__(self, block: Block) -> np.ndarray:
        return self.keys.nearest(block.inputs)[:, None]


def keys_at(table: CubeTable | PointTable, places: np.ndarray) -> Keys:
    """Keys of the table's kind: cubes of its grid by id, or points."""
    if isinstance(table, CubeTable):
        return CubeKeys(table.grid, places, periods=table.schema.periods)
    return PointKeys(places, periods=table.schema.periods)
