"""Find the files that a path, folder, glob or URL stands for."""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_uat.samples.errors import missing_extra, reading
from dask_uat.samples.stamps import file_version

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")


@dataclass(frozen=True)
class File:
    """A file or a Zarr store, under a name that means the same on every worker."""

    filesystem: Any = field(repr=False)
    path: str
    options: Mapping[str, Any] = field(repr=False)
    #: None for a Zarr store.
    size: int | None
    #: It was found in a folder, and not named or matched by a glob.
    from_folder: bool = False

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def url(self) -> str:
        return self.path if self.is_local else self.filesystem.unstrip_protocol(self.path)

    @property
    def label(self) -> str:
        return without_secrets(self.url)

    def open(self) -> IO[bytes]:
        return self.filesystem.open(self.path, "rb")

    def stamp(self) -> str:
        with reading(self.label):
            self.filesystem.invalidate_cache(self.path)
            return f"{self.label} {file_version(self.filesystem.info(self.path))}"


def without_secrets(url: str) -> str:
    """A URL without its password or its signed query."""
    url = re.sub(r"(?<=://)[^/@]*@", "", url)
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url


def find_files(url: str, options: Mapping[str, Any]) -> list[File]:
    """The files, in the natural order of their names."""
    try:
        filesystem, path = fsspec.core.url_to_fs(url, **options)
    except ImportError as error:
        if url.startswith(("s3://", "s3a://")):
            raise missing_extra("Reading from S3", "s3") from error
        raise
    filesystem.invalidate_cache()
    is_web = "http" in filesystem.protocol

    def expand(name: str, info: Mapping[str, Any], in_folder: bool) -> Iterator[File]:
        if info["type"] != "directory" and not (info.get("islink") and filesystem.isdir(name)):
            size = filesystem.size(name) if info.get("islink") else info["size"]
            yield File(filesystem, name, options, size or 0, in_folder)
        elif any(filesystem.exists(f"{name}/{key}") for key in _ZARR_METADATA):
            yield File(filesystem, name, options, None, in_folder)
        else:
            for entry in filesystem.ls(name, detail=True):
                inner = entry["name"].rstrip("/")
                if inner != name and not _is_hidden(inner):
                    yield from expand(inner, entry, in_folder=True)

    path = path.rstrip("/") or path
    if is_web and path.endswith(".zarr"):
        return [File(filesystem, path, options, None)]
    try:
        # A name that exists is taken as it is, brackets and all.
        found = {path: filesystem.info(path)}
    except FileNotFoundError:
        if is_web or not glob.has_magic(path):
            raise FileNotFoundError(f"{without_secrets(url)} does not exist.") from None
        found = filesystem.glob(path, detail=True)
        found = {n: i for n, i in found.items() if _is_hidden(path) or not _is_hidden(n)}
    files = {file.path: file for name, info in found.items() for file in expand(name, info, False)}
    if not files:
        raise FileNotFoundError(f"There are no files in {without_secrets(url)}.")
    return [files[name] for name in sorted(files, key=_natural_order)]


def _is_hidden(path: str) -> bool:
    """Spark, dask and operating systems leave such files beside the data."""
    return path.rpartition("/")[2].startswith((".", "_"))


def _natural_order(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"([0-9]+)", path))]
