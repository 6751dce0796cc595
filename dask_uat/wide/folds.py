"""Which rows are held out, to choose when to stop and to measure the errors.

A model is the average of its *members*, which are whole fits. Each holds out a fold of its own.
"""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.wide.rows import Rows

#: The members of a model of fewer rows than each of these. More rows need only one, as a fold of
#: them is then enough to measure errors by, and the loss of it costs little. Networks pair up.
_MEMBERS = {2_500: 6, 5_000: 4, 50_000: 2}
#: There, a group counts as no more rows than this.
_ROWS_PER_GROUP = 50
#: A fold is a tenth of the rows. Past this many it is less, but a region must still have enough.
_AMPLE_FOLD, _LEAST_SHARE = 20_000, 0.05
#: With more rows than this at the usual point, the points are the levels of a designed experiment,
#: and to hold one out whole would leave it unlearnt.
_MOST_REPEATS = 8
#: Rows that agree in so many numeric inputs are at one point, or as good as that.
_MOST_COMPARED = 16


@dataclass(frozen=True, eq=False)
class Folds:
    """A row belongs to a *unit*, which is held out whole: its group, or else its point."""

    #: The inputs that tell points apart. With none, a row with no group is a unit by itself.
    compared: np.ndarray
    seed: int
    #: The hashes of the units at which each fold ends.
    ends: np.ndarray

    @classmethod
    def of(cls, sample: Rows, numeric: np.ndarray, n_rows: int, seed: int) -> "Folds":
        folds = cls(numeric[:: len(numeric) // _MOST_COMPARED + 1], seed, np.empty(0))
        units, has_groups = _distinct(folds.units(sample)), not np.isnan(sample.groups).all()
        if not has_groups and len(units) < max(2, len(sample) / _MOST_REPEATS):
            folds = replace(folds, compared=numeric[:0])
            units = _distinct(folds.units(sample))
        if len(units) < 2:
            what = "group" if has_groups else "sample"
            raise ValueError(
                f"There is only 1 {what}, but at least 2 are needed: some are held out to measure "
                f"the errors. Give more samples{', or leave the group out' * has_groups}."
            )
        n_rows = min(n_rows, _ROWS_PER_GROUP * len(units)) if has_groups else n_rows
        n_members = next((n for most, n in _MEMBERS.items() if n_rows < most), 1)
        size = max(1, round(np.clip(_AMPLE_FOLD / n_rows, _LEAST_SHARE, 0.1) * len(units)))
        ends = np.append(units, np.full(1, 2**64 - 1, np.uint64))[size::size]
        return replace(folds, ends=ends[:n_members].copy())

    @property
    def n_members(self) -> int:
        return len(self.ends)

    def units(self, rows: Rows) -> np.ndarray:
        """A hash of each row's unit."""
        points = np.zeros(len(rows), np.int64) if len(self.compared) else rows.turns.view(np.int64)
        for at in self.compared:
            points = hash_ids(points ^ rows.inputs[at].view(np.int64)).view(np.int64)
        names = np.where(np.isnan(rows.groups), points, rows.groups.view(np.int64))
        return hash_ids(names, self.seed)

    def __call__(self, units: np.ndarray) -> np.ndarray:
        """The member that holds each out, or ``n_members`` if none does."""
        return np.searchsorted(self.ends, units, "right")


def _distinct(values: np.ndarray) -> np.ndarray:
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]]]
