"""Which rows are held out, to choose when to stop and to measure the errors.

A model is the average of its *members*, which are whole fits. Each holds out a fold of its own.
"""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.wide.rows import Rows

#: The members of a model of fewer rows than each of these. More rows need only one, as a fold of
#: them is then enough to measure errors by, and the loss of it costs little. Networks pair up.
_MEMBERS = {2_500: 6, 5_000: 4, 50_000: 2}
#: A fold is a tenth of the rows. Past this many it is less, but a region must still have enough.
_AMPLE_FOLD, _LEAST_SHARE = 20_000, 0.05
#: With more copies of the mean row than this, the copies are taken to be samples in their own
#: right. To hide them all would hide a whole level of a designed experiment.
_MOST_COPIES = 8
_CONTENT_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Folds:
    """A row belongs to a unit, which is held out whole: its group, or else its exact copies."""

    #: The hashes of the units at which each fold starts, and the last one ends.
    edges: np.ndarray
    joins_copies: int
    seed: int

    @classmethod
    def of(cls, sample: Rows, n_rows: int, seed: int) -> "Folds":
        units, joins_copies = _distinct(_units(sample, True, seed)), True
        has_groups = not np.isnan(sample.groups).all()
        if not has_groups and len(units) < max(2, len(sample) / _MOST_COPIES):
            units, joins_copies = np.sort(_units(sample, False, seed)), False
        if len(units) < 2:
            what = "group" if has_groups else "sample"
            raise ValueError(
                f"There is only 1 {what}, but at least 2 are needed: some are held out to measure "
                f"the errors. Give more samples{', or leave the group out' * has_groups}."
            )
        n_members = next((n for most, n in _MEMBERS.items() if n_rows < most), 1)
        share = 0.1 if has_groups else np.clip(_AMPLE_FOLD / n_rows, _LEAST_SHARE, 0.1)
        size = max(1, round(share * len(units)))
        edges = np.append(units, np.iinfo(np.uint64).max * np.ones(1, np.uint64))[::size]
        edges = edges[: n_members + 1].copy()
        edges[0] = 0
        return cls(edges, joins_copies, seed)

    @property
    def n_members(self) -> int:
        return len(self.edges) - 1

    def __call__(self, rows: Rows) -> np.ndarray:
        """The member that holds each row out, or ``n_members`` if none does."""
        units = _units(rows, bool(self.joins_copies), self.seed)
        return np.searchsorted(self.edges[1:], units, "right")


def _units(rows: Rows, joins_copies: bool, seed: int) -> np.ndarray:
    if not joins_copies:
        # Not the turns themselves, whose first ones are the sample.
        return hash_ids(rows.turns.view(np.int64), seed)
    units = np.zeros(len(rows), np.int64)
    # Rows that agree in the targets and so many inputs are copies, or as good as copies.
    step = -(-len(rows.inputs) // _CONTENT_COLUMNS)
    for column in (*rows.targets, *rows.inputs[::step]):
        units = hash_ids(units ^ column.view(np.int64), seed).view(np.int64)
    return hash_ids(np.where(np.isnan(rows.groups), units, rows.groups.view(np.int64)), seed)


def _distinct(values: np.ndarray) -> np.ndarray:
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]]]
