"""The parts of a large model: here, on the workers or in a store, and unpacked on demand."""

import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import dask

from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client
from dask_uat.store import Part, Record
from dask_uat.store.packing import unpack

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")

#: Unpacked and indexed, a part takes about this many times the bytes of its record.
_UNPACKED_RATIO = 5
#: A model's copy on disk may take this share of the free space, and leaves the rest for its save.
_MOST_OF_DISK = 0.4


class _Spool:
    """Packed records in a temporary file that has no name, and so never outlasts the process."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes) -> Callable[[], bytes]:
        """Gives what reads it again."""
        start, size = self._file.tell(), self._file.write(content)
        self._file.flush()

        def read() -> bytes:
            with self._lock:
                self._file.seek(start)
                return self._file.read(size)

        return read


@dataclass(frozen=True, eq=False)
class Packed:
    """A record that a fit left compressed: here, on the workers, or both."""

    #: Its bytes, or what reads them from this machine's disk.
    content: bytes | Callable[[], bytes] | None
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
        return self

    @property
    def is_dependency(self) -> bool:
        """Whether a graph may need all of its model's parts: only if they fit one task's memory."""
        is_small = isinstance(self.content, bytes)
        return is_small and self._is_on_workers and self.future.client is active_client()

    @property
    def _is_on_workers(self) -> bool:
        if self.future is None or self.future.client is None:
            return self.future is not None
        return bool(self.future.client.status == "running" and not self.future.cancelled())

    def _fetch(self) -> bytes:
        if self.content is not None:
            return self.content() if callable(self.content) else self.content
        if not self._is_on_workers:
            raise ValueError(
                "This model is lost: the cluster that held it is gone, and it was too large for "
                "this machine's temporary folder. Fit it again, and save it before closing the "
                "client, or set dask's temporary-directory to a larger disk."
            )
        if self.future.client is not None:
            return bytes(self.future.result())
        from distributed import worker_client

        # A future that was pickled is bound to no client, but a task can still depend on it.
        with worker_client() as client:
            return bytes(client.submit(bytes, self.future, pure=False).result())


Holder = Record | Packed | Part


def secured(client: "Client", futures: Sequence[Any], n_bytes: int) -> list[Packed]:
    """Futures of packed records, each with a copy that outlives the cluster if there is room.

    The copies are in memory if their ``n_bytes`` fit one task's, and else on disk.
    """
    contents: Sequence[Any] = [None] * len(futures)
    if n_bytes <= settings.task_memory():
        contents = client.gather(futures)
    else:
        with suppress(OSError):
            contents = _spooled(client, futures, n_bytes) or contents
    return [Packed(*each) for each in zip(contents, futures, strict=True)]


def _spooled(client: "Client", futures: Sequence[Any], n_bytes: int) -> list[Callable[[], bytes]]:
    folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    Path(folder).mkdir(parents=True, exist_ok=True)
    if n_bytes > _MOST_OF_DISK * shutil.disk_usage(folder).free:
        return []
    spool, step = _Spool(folder), max(1, len(futures) * settings.task_memory() // n_bytes)
    batches = (client.gather(futures[at : at + step]) for at in range(0, len(futures), step))
    return [spool.add(content) for batch in batches for content in batch]


class LazyParts(Generic[Item]):
    """A sequence of items. The latest are kept unpacked, within one task's memory."""

    def __init__(self, holders: Sequence[Holder], read: Callable[[Record, int], Item]) -> None:
        """``read`` makes an item from a record and its number."""
        self.holders, self._read = holders, read
        self._items: OrderedDict[int, tuple[Item, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_items": OrderedDict(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __len__(self) -> int:
        return len(self.holders)

    def __getitem__(self, number: int) -> Item:
        with self._lock:
            if number in self._items:
                self._items.move_to_end(number)
                return self._items[number][0]
        holder = self.holders[number]
        record = holder if isinstance(holder, Record) else holder.load()
        item = self._read(record, number)
        size = _UNPACKED_RATIO * sum(array.nbytes for array in record.arrays.values())
        with self._lock:
            self._items[number] = item, size
            while len(self._items) > 1 and self._size() > settings.task_memory():
                self._items.popitem(last=False)
        return item

    def for_tasks(self) -> Self:
        """What a task carries: pickled, it holds only the futures of parts that workers have."""
        if not any(isinstance(holder, Packed) and holder.future for holder in self.holders):
            return self
        parts = copy(self)
        parts.holders = [
            replace(h, is_for_tasks=True) if isinstance(h, Packed) else h for h in self.holders
        ]
        parts._items, parts._lock = self._items, self._lock
        return parts

    def to_store(self, name: str) -> dict[str, Any]:
        """For a record's ``parts``, under ``name-0``, ``name-1`` and so on."""
        return {
            f"{name}-{number}": holder.to_store() if isinstance(holder, Packed) else holder
            for number, holder in enumerate(self.holders)
        }

    def _size(self) -> int:
        return sum(size for _, size in self._items.values())
