"""A growing hash table from cube ids to slots, for grids too large to hold whole."""

import numpy as np

from dask_uat.runtime.hashing import mix
from dask_uat.runtime.jit import LOOK_AHEAD, inlined, kernel, prefetch

_VACANT = -1
_MOST_LOAD = 0.7
#: Up to this many cells, an array with an entry for each beats a hash table.
_MOST_LISTED = 2**21


class SlotTable:
    """Numbers the distinct ids 0, 1, ... in the order in which they first come."""

    def __init__(self, expected: int) -> None:
        self.n_slots = 0
        # An id and its slot lie side by side, so a look-up touches one cache line.
        self._entries = _vacant_entries(expected)

    def assign(self, ids: np.ndarray, status: np.ndarray) -> None:
        """Replace the id of each usable row by its slot."""
        if self.n_slots + len(ids) >= _MOST_LOAD * len(self._entries):
            old, self._entries = self._entries, _vacant_entries(self.n_slots + len(ids))
            if self.n_slots:
                _move(old, self._entries)
        self.n_slots = _assign(self._entries, self.n_slots, ids, status)

    def find(self, ids: np.ndarray) -> np.ndarray:
        """The slot of each id, or −1."""
        return _slots_of(self._entries, ids)

    def sorted_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids in order, and the slot of each."""
        ids = np.empty(self.n_slots + 1, np.int64)
        # The slot of a vacant entry is the spare one at the end.
        ids[self._entries[:, 1]] = self._entries[:, 0]
        return _sorted_with_places(ids[:-1])


def _sorted_with_places(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorting numbers is several times as fast as ``argsort``, so each id carries its place."""
    place_bits = len(ids).bit_length()
    n_dropped = max(0, int(ids.max(initial=0)).bit_length() + place_bits - 63)
    places = ids >> n_dropped
    places <<= place_bits
    places |= np.arange(len(ids))
    places.sort()
    places &= (1 << place_bits) - 1
    ids = ids.take(places)
    if n_dropped and (ids[1:] < ids[:-1]).any():
        # Only ids that differ in the dropped bits alone can be out of order.
        is_tied = np.zeros(len(ids) + 1, bool)
        is_tied[1:-1] = (ids[1:] ^ ids[:-1]) < (1 << n_dropped)
        tied = np.flatnonzero(is_tied[1:] | is_tied[:-1])
        order = tied[np.argsort(ids[tied])]
        ids[tied], places[tied] = ids[order], places[order]
    return ids, places


class CubeFinder:
    """Finds cubes among some sorted, distinct ids."""

    def __init__(self, n_cells: int, ids: np.ndarray) -> None:
        self._rows: np.ndarray | SlotTable | None
        if len(ids) == n_cells:
            self._rows = None
        elif n_cells <= _MOST_LISTED:
            self._rows = np.full(n_cells, _VACANT)
            self._rows[ids] = np.arange(len(ids))
        else:
            self._rows = SlotTable(len(ids))
            self._rows.assign(ids.copy(), np.zeros(len(ids), np.uint8))

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """Where each id is among them, or −1."""
        if self._rows is None:
            return ids
        if isinstance(self._rows, SlotTable):
            return self._rows.find(ids)
        return self._rows.take(ids, mode="clip")


def _vacant_entries(n_slots: int) -> np.ndarray:
    return np.full((1 << int(n_slots / _MOST_LOAD).bit_length(), 2), _VACANT)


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
        if row + LOOK_AHEAD < len(ids):
            prefetch(entries, 2 * _home(entries, ids[row + LOOK_AHEAD]))
        if status[row]:
            continue
        at = _find(entries, ids[row])
        if entries[at, 0] == _VACANT:
            entries[at, 0], entries[at, 1] = ids[row], n_slots
            n_slots += 1
        ids[row] = entries[at, 1]
    return n_slots


@kernel
def _slots_of(entries: np.ndarray, ids: np.ndarray) -> np.ndarray:
    slots = np.empty_like(ids)
    for row in range(len(ids)):
        if row + LOOK_AHEAD < len(ids):
            prefetch(entries, 2 * _home(entries, ids[row + LOOK_AHEAD]))
        slots[row] = entries[_find(entries, ids[row]), 1]
    return slots


@kernel
def _move(old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, 0] != _VACANT:
            at = _find(new, old[row, 0])
            new[at, 0], new[at, 1] = old[row, 0], old[row, 1]
