"""What a store holds, and where. ``docs/formats.md`` describes it for other readers."""

import json
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import zarr
from fsspec.implementations.local import LocalFileSystem

FORMAT = "dask-uat"
FORMAT_VERSION = 1
ROOT_METADATA = "zarr.json"
#: The subgroups that hold a record. The root's attribute ``current`` names the live one.
SAVE_NAME = re.compile(r"save-[0-9a-f]{12}")


@dataclass(frozen=True)
class Record:
    """JSON fields and numeric arrays: nothing that could run when it is read."""

    fields: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def checksum(self) -> int:
        """A CRC-32 of it all. Zarr reads a lost chunk as the fill value, so only this can tell."""
        crc = zlib.crc32(json.dumps(self.fields, sort_keys=True).encode())
        for name, array in sorted(self.arrays.items()):
            crc = zlib.crc32(f"{name}{list(array.shape)}".encode(), crc)
            little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            crc = zlib.crc32(little_endian.reshape(-1).data, crc)
        return crc


class Location:
    """A store's path or URL."""

    def __init__(
        self, path: str | os.PathLike[str], storage_options: dict[str, Any] | None
    ) -> None:
        self.name, self._options = os.fspath(path), storage_options
        if not self.name:
            raise ValueError("The path is empty. Name a store, such as 'depth.model.zarr'.")
        self.filesystem, self.root = fsspec.url_to_fs(self.name, **(storage_options or {}))
        self.filesystem.invalidate_cache()

    def group(self, subgroup: str = "", **options: Any) -> zarr.Group:
        if isinstance(self.filesystem, LocalFileSystem):
            return zarr.open_group(Path(self.root, subgroup), zarr_format=3, **options)
        url = f"{self.name.rstrip('/')}/{subgroup}".rstrip("/")
        return zarr.open_group(url, zarr_format=3, storage_options=self._options, **options)

    def entries(self) -> list[str]:
        """The names in the store's folder."""
        if not self.filesystem.isdir(self.root):
            return []
        paths = (path.rstrip("/") for path in self.filesystem.ls(self.root, detail=False))
        return [path.rpartition("/")[2] for path in paths if path != self.root]

    def header(self) -> dict[str, Any] | None:
        """The root's attributes, if they can be read and are ours."""
        try:
            metadata = json.loads(self.filesystem.cat_file(f"{self.root}/{ROOT_METADATA}"))
            return metadata["attributes"] if metadata["attributes"]["format"] == FORMAT else None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def remove(self, entry: str) -> None:
        # Not ``rm`` of the path itself, which would take brackets in it for a pattern.
        path = f"{self.root}/{entry}"
        if isinstance(self.filesystem, LocalFileSystem):
            self.filesystem.rm(path, recursive=True)
        else:
            for file in self.filesystem.find(path):
                self.filesystem.rm_file(file)
