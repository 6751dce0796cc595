"""A growing hash table from cube ids to slots, for grids too large to hold whole."""

import numpy as np

from dask_uat.runtime.hashing import mix
from dask_uat.runtime.jit import LOOK_AHEAD, inlined, kernel, prefetch

_VACANT = -1


class SlotTable:
    """Numbers the distinct ids 0, 1, ... in the order in which they first come."""

    def __init__(self) -> None:
        self.n_slots = 0
        # An id and its slot lie side by side, so a look-up touches one cache line.
        self._entries = np.full((1, 2), _VACANT)

    def assign(self, ids: np.ndarray, status: np.ndarray) -> None:
        """Replace the id of each usable row by its slot."""
        needed = (self.n_slots + len(ids)) * 3 // 2
        if needed >= len(self._entries):
            old, self._entries = self._entries, np.full((1 << needed.bit_length(), 2), _VACANT)
            _move(old, self._entries)
        self.n_slots = _assign(self._entries, self.n_slots, ids, status)

    def sorted_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids in order, and the slot of each."""
        entries = self._entries.compress(self._entries[:, 0] != _VACANT, axis=0)
        order = np.argsort(entries[:, 0])
        return entries[:, 0].take(order), entries[:, 1].take(order)


@inlined
def _home(entries: np.ndarray, cube: int) -> int:
    return int(np.int64(mix(np.uint64(cube)) >> np.uint64(1))) & (len(entries) - 1)


@inlined
def _find(entries: np.ndarray, cube: int) -> int:
    at = _home(entries, cube)
    while entries[at, 0] != cube and entries[at, 0] != _VACANT:
        at = (at + 1) & (len(entries) - 1)
    return at


@kernel
def _assign(entries: np.ndarray, n_slots: int, ids: np.ndarray, status: np.ndarray) -> int:
    for row in range(len(ids)):
        prefetch(entries, 2 * _home(entries, ids[min(row + LOOK_AHEAD, len(ids) - 1)]))
        if status[row]:
            continue
        at = _find(entries, ids[row])
        if entries[at, 0] == _VACANT:
            entries[at, 0], entries[at, 1] = ids[row], n_slots
            n_slots += 1
        ids[row] = entries[at, 1]
    return n_slots


@kernel
def _move(old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, 0] != _VACANT:
            at = _find(new, old[row, 0])
            new[at, 0], new[at, 1] = old[row, 0], old[row, 1]
