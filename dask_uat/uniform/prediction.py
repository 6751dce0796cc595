"""Functions of a block of queries. They hold the look-up arrays, and no more of the model."""

from dataclasses import dataclass

import numpy as np

from dask_uat.models.keys import Keys
from dask_uat.samples import Block
from dask_uat.uniform.fitted import Fitted


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gives n × D predictions, followed by D standard errors if it holds them."""

    keys: Keys
    labels: np.ndarray
    class_values: np.ndarray
    std: np.ndarray | None
    #: The occupied cubes, and how far from them a prediction is still made.
    reach: tuple[Keys, np.ndarray] | None

    @classmethod
    def of(cls, fitted: Fitted, return_std: bool, max_distance: np.ndarray | None) -> "Predictor":
        std = fitted.std if return_std else None
        reach = None if max_distance is None else (fitted.occupied, max_distance)
        return cls(fitted.keys, fitted.classes.labels, fitted.class_values, std, reach)

    def __call__(self, block: Block) -> np.ndarray:
        rows = self.rows(block)
        results = self.class_values.take(self.labels.take(rows), axis=0)
        if self.std is not None:
            results = np.hstack([results, self.std.take(rows, axis=0)])
        if rows.min(initial=0) < 0:
            results[rows < 0] = np.nan
        return results

    def rows(self, block: Block) -> np.ndarray:
        """Each query's key; −1 where there is no prediction."""
        if self.reach is None:
            return self.keys.nearest(block.inputs)
        occupied, max_distance = self.reach
        is_near = occupied.within(block.inputs, max_distance)
        rows = np.full(len(block), -1)
        rows[is_near] = self.keys.nearest(tuple(column[is_near] for column in block.inputs))
        return rows


@dataclass(frozen=True, eq=False)
class KeyFinder:
    keys: Keys

    def __call__(self, block: Block) -> np.ndarray:
        return self.keys.nearest(block.inputs)[:, None]
