"""The files of a store, whether it is a folder or a zip. No read gives more than was asked for."""

import errno
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dask_uat.store.location import Location

ROOT_METADATA = "zarr.json"
#: A zip member's own header: 26 fixed bytes, then the lengths of its name and its extra field.
_MEMBER_HEADER = struct.Struct("<26xHH")
ReadRange = Callable[[int, int], bytes]


@dataclass(frozen=True)
class Member:
    """One file of a store. In a zip it is found by its offset, with no look at the directory."""

    location: Location
    offset: int | None = None
    n_stored: int = 0
    is_deflated: bool = False

    def read(self, limit: int, read_range: ReadRange | None = None) -> bytes:
        """Its contents, cut off at ``limit`` bytes."""
        location = self.location
        if self.offset is None:
            # Python sets aside all the memory that a read of a local file asks for.
            size = os.path.getsize(location.path) if location.is_local else limit
            return location.read(0, min(size, limit))
        read_range, start = read_range or location.read, self.offset + _MEMBER_HEADER.size
        start += sum(_MEMBER_HEADER.unpack(read_range(self.offset, start)))
        stored = read_range(start, start + self.n_stored)
        if self.is_deflated:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, limit)
        return stored[:limit]


@dataclass(frozen=True)
class Files:
    location: Location
    #: None for a folder.
    zipped: dict[str, Member] | None = None
    read_range: ReadRange | None = None

    @classmethod
    @contextmanager
    def opened(cls, location: Location) -> Iterator["Files"]:
        """A zip is held open, so that all its bytes are of one save even if it is replaced."""
        if not is_zip(location) or not location.exists():
            yield cls(location)
            return
        # With fsspec's own block size, a look at the summary would download 50 MB.
        opened = location.filesystem.open(location.path, "rb", block_size=2**18)
        with opened as file, zipfile.ZipFile(file) as zipped:

            def read_range(start: int, stop: int) -> bytes:
                file.seek(start)
                return file.read(stop - start)

            yield cls.in_zip(location, zipped, read_range)

    @classmethod
    def in_zip(
        cls, location: Location, zipped: zipfile.ZipFile, read_range: ReadRange | None = None
    ) -> "Files":
        # A zip that was made of a saved folder has that folder's name before everything.
        roots = [name for name in zipped.namelist() if name.rpartition("/")[2] == ROOT_METADATA]
        prefix = min(roots, key=len, default="").removesuffix(ROOT_METADATA)
        members = {e.filename.removeprefix(prefix): _member(location, e) for e in zipped.infolist()}
        return cls(location, members, read_range)

    def __getitem__(self, name: str) -> Member:
        if self.zipped is None:
            return Member(self.location / name)
        if name not in self.zipped:
            raise FileNotFoundError(errno.ENOENT, "No such file", name)
        return self.zipped[name]

    def read(self, name: str, limit: int) -> bytes:
        return self[name].read(limit, self.read_range)


def is_zip(location: Location) -> bool:
    """Whether a store here is one file. A folder with that ending stays a folder."""
    if not location.path.lower().endswith(".zip"):
        return location.is_local and location.is_file() and zipfile.is_zipfile(location.path)
    return location.is_file() or not location.entries()


@contextmanager
def damage_refused(location: Location) -> Iterator[None]:
    """Turn whatever bad contents cause into one error that names the store."""
    try:
        yield
    except (MemoryError, PermissionError, ConnectionError, TimeoutError):
        raise
    except Exception as error:  # Each codec has its own exception for bytes it cannot decode.
        raise damaged(location, str(error)) from error


def damaged(location: Location, problem: str) -> ValueError:
    return ValueError(
        f"The store {location.name} is damaged: {problem}. Restore a copy, or make it again."
    )


def _member(location: Location, entry: zipfile.ZipInfo) -> Member:
    is_deflated = entry.compress_type == zipfile.ZIP_DEFLATED
    return Member(location, entry.header_offset, entry.compress_size, is_deflated)
