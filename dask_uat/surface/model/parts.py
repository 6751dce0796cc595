"""The regional parts of a model, each unpacked when a point first falls in it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import dask
import numpy as np

from dask_uat.runtime import settings
from dask_uat.store import Part, Record
from dask_uat.store.packing import unpack
from dask_uat.store.parts import Compressed
from dask_uat.surface.splines.lattices import Box, Lattices

Item = TypeVar("Item")

#: Unpacked and indexed, a part takes about this many times the bytes of its record.
_UNPACKED_RATIO = 5


@dataclass(frozen=True, eq=False)
class Packed:
    """A record that a fit left compressed: here, on the workers, or both."""

    content: bytes | None
    future: Any = None
    #: Only the future travels, so that a task fetches no more than the parts that it needs.
    is_for_tasks: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        if self.is_for_tasks and self._is_on_workers:
            return Packed, (None, self.future, True)
        return Packed, (self._fetch(),)

    def load(self) -> Record:
        return unpack(self._fetch())

    def to_store(self) -> Any:
        if self.content is None and self._is_on_workers:
            return dask.delayed(unpack)(self.future)
        return Compressed(self._fetch())

    @property
    def _is_on_workers(self) -> bool:
        if self.future is None or self.future.client is None:
            return self.future is not None
        return bool(self.future.client.status == "running" and not self.future.cancelled())

    def _fetch(self) -> bytes:
        if self.content is not None:
            return self.content
        if not self._is_on_workers:
            raise ValueError(
                "This surface was too large to fetch, and the cluster that held it is gone. "
                "Fit it again, and save it before closing the client."
            )
        if self.future.client is not None:
            return bytes(self.future.result())
        from distributed import worker_client

        # A future that was pickled is bound to no client, but a task can still depend on it.
        with worker_client() as client:
            return bytes(client.submit(bytes, self.future, pure=False).result())


Holder = Record | Packed | Part


class LazyParts(Generic[Item]):
    def __init__(
        self, boxes: Box, holders: Sequence[Holder], read: Callable[[Record, Box], Item]
    ) -> None:
        """``boxes`` are n × d, in an order that keeps neighbours together."""
        self.boxes, self.holders, self._read = boxes, holders, read
        self._items: OrderedDict[int, tuple[Item, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LazyParts, (self.boxes, self.holders, self._read)

    def __len__(self) -> int:
        return len(self.holders)

    def __getitem__(self, number: int) -> Item:
        with self._lock:
            if number in self._items:
                self._items.move_to_end(number)
                return self._items[number][0]
        holder = self.holders[number]
        record = holder if isinstance(holder, Record) else holder.load()
        item = self._read(record, self.boxes[number])
        size = _UNPACKED_RATIO * sum(array.nbytes for array in record.arrays.values())
        with self._lock:
            self._items[number] = item, size
            while len(self._items) > 1 and self._size() > settings.task_memory():
                self._items.popitem(last=False)
        return item

    def for_tasks(self) -> "LazyParts[Item]":
        if not any(isinstance(holder, Packed) and holder.future for holder in self.holders):
            return self
        holders = [
            replace(h, is_for_tasks=True) if isinstance(h, Packed) else h for h in self.holders
        ]
        parts = LazyParts(self.boxes, holders, self._read)
        parts._items, parts._lock = self._items, self._lock
        return parts

    def to_store(self, name: str) -> dict[str, Any]:
        return {
            f"{name}-{number}": holder.to_store() if isinstance(holder, Packed) else holder
            for number, holder in enumerate(self.holders)
        }

    def under(
        self, lattices: Lattices, points: np.ndarray, margin: np.ndarray | float = 0.0
    ) -> Iterator[tuple[Item, np.ndarray]]:
        """Each part whose box, grown by a margin, holds some points; and which."""

        def search(first: int, stop: int, rows: np.ndarray) -> Iterator[tuple[Item, np.ndarray]]:
            some = self.boxes[first:stop]
            box = Box(some.lower.min(axis=0) - margin, some.upper.max(axis=0) + margin)
            rows = rows[lattices.holds(box, points.take(rows, axis=0))]
            if len(rows) and stop == first + 1:
                yield self[first], rows
            elif len(rows):
                yield from search(first, (first + stop) // 2, rows)
                yield from search((first + stop) // 2, stop, rows)

        return search(0, len(self), np.arange(len(points)))

    def _size(self) -> int:
        return sum(size for _, size in self._items.values())
