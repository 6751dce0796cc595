"""A fixed random share of the occupied cubes: it tells how many there are, and where."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.geometry.regions import distinct_ids
from dask_uat.runtime.hashing import hash_ids


@dataclass(frozen=True, eq=False)
class Census:
    """A cube is chosen by a hash of its id, so every run that has it chooses alike."""

    ids: np.ndarray
    rate: float

    @classmethod
    def of(cls, ids: np.ndarray, rate: float) -> "Census":
        return cls(ids[hash_ids(ids) <= np.uint64(min(int(rate * 2**64), 2**64 - 1))], rate)

    @classmethod
    def merge(cls, parts: Sequence["Census | None"]) -> "Census | None":
        known = [part for part in parts if part is not None]
        return cls(distinct_ids([part.ids for part in known]), known[0].rate) if known else None

    @property
    def least_cubes(self) -> int:
        """Ten standard deviations below the estimate, so that chance never refuses a table."""
        return int((len(self.ids) - 10 * math.sqrt(len(self.ids) * (1 - self.rate))) / self.rate)
