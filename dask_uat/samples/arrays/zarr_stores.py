"""Which chunks a Zarr array has in its store, and what changes when one is written again."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import fsspec.asyn
import zarr
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore

from dask_uat.samples.stamps import digest, file_version, local_versions

Result = TypeVar("Result")


def _wait(start: Callable[[], Awaitable[Result]]) -> Result:
    """Stores are asynchronous, and this thread may be running a loop of its own."""
    return fsspec.asyn.sync(fsspec.asyn.get_loop(), start)


def is_web(store: Any) -> bool:
    return isinstance(store, FsspecStore) and "http" in store.fs.protocol


def anchored(place: StorePath) -> StorePath:
    """With an absolute path, since workers may start in another folder."""
    store = place.store
    if type(store) is LocalStore and not store.root.is_absolute():
        return StorePath(LocalStore(store.root.absolute(), read_only=True), place.path)
    return place


class StoredChunks:
    """The files of one array, by their keys within it."""

    def __init__(self, array: zarr.Array) -> None:
        store, self._place = array.store, array.store_path
        while isinstance(store, WrapperStore):
            # Despite its name, this is how zarr's documentation says to reach the inner store.
            store = store._store
        self._store, self._folder = store, None
        if isinstance(store, LocalStore):
            self._folder = (store.root / array.path).absolute().as_posix()
        elif isinstance(store, FsspecStore):
            self._folder = f"{store.path}/{array.path}".rstrip("/")

    @property
    def can_list(self) -> bool:
        return self._store.supports_listing and not is_web(self._store)

    def has(self, key: str) -> bool:
        if isinstance(self._store, LocalStore):
            return os.path.exists(f"{self._folder}/{key}")
        if self._folder is not None:
            return bool(self._filesystem.exists(f"{self._folder}/{key}"))
        return _wait((self._place / key).exists)

    def absent(self, keys: Iterable[str]) -> list[str]:
        """Those of many keys that are known not to be stored."""
        if isinstance(self._store, LocalStore):
            return [key for key in keys if not self.has(key)]
        stored = self._listing() if self.can_list else None
        return [key for key in keys if stored is not None and key not in stored]

    def version(self) -> str | None:
        return digest(sorted(self._listing().items())) if self.can_list else None

    def stamper(self) -> Callable[[str], str | None]:
        """For a chunk's key, what changes when the chunk is written again."""
        if self._folder is None or not self.can_list:
            return self._hash
        listing = self._listing()
        return lambda key: f"{self._folder}/{key} {listing[key]}" if key in listing else None

    def _listing(self) -> dict[str, str]:
        if isinstance(self._store, LocalStore):
            return dict(local_versions(str(self._folder)))
        if self._folder is None:
            return _wait(self._sizes)
        filesystem = self._filesystem
        filesystem.invalidate_cache()
        found = filesystem.find(self._folder, detail=True)
        return {p.removeprefix(f"{self._folder}/"): file_version(i) for p, i in found.items()}

    async def _sizes(self) -> dict[str, str]:
        prefix = f"{self._place.path}/".lstrip("/")
        keys = [key async for key in self._store.list_prefix(prefix)]
        return {key.removeprefix(prefix): str(await self._store.getsize(key)) for key in keys}

    def _hash(self, key: str) -> str | None:
        if self._folder is not None:
            try:
                return hashlib.sha256(
                    self._filesystem.cat_file(f"{self._folder}/{key}")
                ).hexdigest()
            except FileNotFoundError:
                return None
        stored = _wait(lambda: (self._place / key).get(default_buffer_prototype()))
        return None if stored is None else hashlib.sha256(stored.to_bytes()).hexdigest()

    @property
    def _filesystem(self) -> Any:
        """A twin of the store's own, whose connections belong to zarr's event loop."""
        own: Any = getattr(self._store, "fs", None)
        if hasattr(own, "sync_fs"):
            return own.sync_fs
        return type(own)(*own.storage_args, **{**own.storage_options, "asynchronous": False})
