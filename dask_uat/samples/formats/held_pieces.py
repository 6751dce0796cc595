"""Pieces that were slow to decode, held for the next pass of the same process."""

import threading
import weakref
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np

from dask_uat.runtime.settings import task_memory
from dask_uat.samples.base import Unread
from dask_uat.samples.formats.table import Batch

#: Those that have claimed room. Each gives it back when its samples are dropped.
_holders: "weakref.WeakSet[HeldPieces]" = weakref.WeakSet()
_LOCK = threading.Lock()


class HeldPieces:
    """A file is held whole or not at all, and all files share half of a task's memory.

    Nothing is evicted: passes go round in order, so the oldest piece is the next one wanted.
    """

    def __init__(self, n_rows: int = 0, piece_rows: int = 1, n_columns: int = 0) -> None:
        self._n_rows, self._piece_rows = n_rows, piece_rows
        self.n_bytes = 8 * n_rows * n_columns
        self._pieces: dict[int, list[list[np.ndarray]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker's copy ends with its task, so it holds nothing.
        return HeldPieces, ()

    def read(
        self, run: range, max_rows: int, decode: Callable[[range], Iterator[Batch]]
    ) -> Iterator[Batch]:
        if not self._has_room():
            yield from decode(run)
            return
        for is_held, group in groupby(run, self._pieces.__contains__):
            pieces = list(group)
            if not is_held:
                yield from self._holding(decode(range(pieces[0], pieces[-1] + 1)), pieces[0])
                continue
            for columns in (batch for piece in pieces for batch in self._pieces[piece]):
                for start in range(0, len(columns[0]), max_rows):
                    yield [column[start : start + max_rows] for column in columns]

    def _has_room(self) -> bool:
        with _LOCK:
            if self.n_bytes and self not in _holders:
                claimed = sum(holder.n_bytes for holder in _holders)
                if claimed + self.n_bytes <= task_memory() // 2:
                    _holders.add(self)
            return self in _holders

    def _holding(self, batches: Iterator[Batch], piece: int) -> Iterator[Batch]:
        """A piece is held before it is passed on, since a caller may want only its first rows."""
        at = piece * self._piece_rows
        gathered: list[list[np.ndarray]] = []
        for batch in batches:
            if isinstance(batch, Unread):
                yield from chain(gathered, [batch], batches)
                return
            # A view would keep every field of its records alive.
            rest = [each if each.flags.c_contiguous else each.copy() for each in batch]
            while len(rest[0]) and at < self._n_rows:
                n_left = min((piece + 1) * self._piece_rows, self._n_rows) - at
                gathered.append([column[:n_left] for column in rest])
                at, rest = at + len(gathered[-1][0]), [column[n_left:] for column in rest]
                if len(gathered[-1][0]) == n_left:
                    self._pieces[piece] = gathered
                    yield from gathered
                    gathered, piece = [], piece + 1
        yield from gathered
