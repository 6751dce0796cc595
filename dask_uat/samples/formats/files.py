"""A file or a Zarr store, and whether it is still the one that was opened."""

import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem

from dask_uat.samples.errors import ChangedError, reading
from dask_uat.samples.stamps import file_version, spelt


@dataclass(frozen=True, repr=False)
class File:
    """It has a name that means the same on every worker."""

    filesystem: Any
    path: str
    options: Mapping[str, Any]
    #: None for a Zarr store.
    size: int | None
    #: It was found in a folder, and not named or matched by a glob.
    from_folder: bool = False
    #: The machine that opened it, and the version that it saw.
    seen: tuple[str, str] | None = None

    def __repr__(self) -> str:
        return spelt("File", path=self.path, size=self.size, from_folder=self.from_folder)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def is_web(self) -> bool:
        return "http" in self.filesystem.protocol

    @property
    def url(self) -> str:
        return self.path if self.is_local else self.filesystem.unstrip_protocol(self.path)

    @property
    def label(self) -> str:
        return without_secrets(self.url)

    def open(self) -> IO[bytes]:
        return self.filesystem.open(self.path, "rb")

    def stamp(self) -> str:
        return f"{self.label} {file_version(self._info())}"

    def version_now(self) -> str:
        return self.version_in(self._info())

    def version_in(self, info: Mapping[str, Any]) -> str:
        """What changes when it is written again or replaced. It starts with the size."""
        # The servers behind one web address may each give the same file another etag.
        return f"{info.get('size')}" if self.is_web else f"{file_version(info)} {info.get('ino')}"

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """What is read counts only if, at the end, the file is still the one that was opened."""
        try:
            yield
        except ValueError:
            # A change would explain what looks like damage.
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self.seen is None:
            return
        (host, then), now = self.seen, self.version_now()
        if self.is_local and host != socket.gethostname():
            # Each machine may have its own copy, made at another time.
            then, now = then.split()[0], now.split()[0]
        if then != now:
            raise ChangedError(self.label)

    def _info(self) -> Mapping[str, Any]:
        with reading(self.label):
            self.filesystem.invalidate_cache(self.path)
            return self.filesystem.info(self.path)


def without_secrets(url: str) -> str:
    """A URL without its password or its signed query."""
    url = re.sub(r"(?<=://)[^/@]*@", "", url)
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url
