"""A path or URL, as a file system and a place in it."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

#: A protocol, or a chain of them such as ``simplecache::s3://``.
_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")


def is_url(path: str | os.PathLike[str]) -> bool:
    return _URL.match(os.fspath(path)) is not None


@dataclass(frozen=True)
class Location:
    #: As the user gave it, for messages.
    name: str
    filesystem: AbstractFileSystem
    path: str

    @classmethod
    def of(
        cls, path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
    ) -> "Location":
        """A local path is literal but for a leading ``~/``, and the options are for URLs."""
        name = os.fspath(path)
        if not name:
            raise ValueError("The path is empty. Name a file or folder.")
        if is_url(name):
            filesystem, inner = fsspec.core.url_to_fs(name, **(storage_options or {}))
            filesystem.invalidate_cache()
            return cls(name, filesystem, inner.rstrip("/") or inner)
        is_under_home = name == "~" or len(Path(name).parts) > 1
        local = Path(os.path.expanduser(name) if is_under_home else name)
        return cls(name, LocalFileSystem(), local.absolute().as_posix())

    def __truediv__(self, child: str) -> "Location":
        return replace(self, name=f"{self.name.rstrip('/')}/{child}", path=f"{self.path}/{child}")

    @property
    def parent(self) -> "Location":
        path = self.path.rpartition("/")[0] or "/"
        return replace(self, name=path, path=path)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def resolved(self) -> "Location":
        """Where a link leads, so that replacing a file keeps the link."""
        return replace(self, path=Path(self.path).resolve().as_posix()) if self.is_local else self

    def exists(self) -> bool:
        self.filesystem.invalidate_cache()
        return bool(self.filesystem.exists(self.path))

    def is_file(self) -> bool:
        return bool(self.filesystem.isfile(self.path))

    def entries(self) -> list[str]:
        """The names in this folder now, or none if it is not one."""
        self.filesystem.invalidate_cache()
        try:
            if self.is_local:
                return os.listdir(self.path)
            paths = [path.rstrip("/") for path in self.filesystem.ls(self.path, detail=False)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [path.rpartition("/")[2] for path in paths if path != self.path]

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        return bytes(self.filesystem.cat_file(self.path, start=start, end=stop))

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        # Not fsspec's ``rm``, which would take brackets in the path for a pattern.
        if self.is_local and os.path.isdir(self.path):
            shutil.rmtree(self.path, ignore_errors=True)
            return
        self.filesystem.invalidate_cache()
        for file in [self.path] if self.is_local else self.filesystem.find(self.path):
            with suppress(FileNotFoundError, NotADirectoryError):
                self.filesystem.rm_file(file)
