"""Read a record back whole, or refuse the store by name."""

import os
from typing import Any

import numpy as np
import zarr

from dask_uat.store.layout import FORMAT_VERSION, SAVE_NAME, Location, Record


def read(
    path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
) -> tuple[str, Record]:
    """The kind of thing that a store holds, and its record."""
    location = Location(path, storage_options)
    header = _header(location)
    try:
        return header["kind"], _read_subgroup(location, header["current"])
    except (MemoryError, PermissionError, ConnectionError):
        raise
    except Exception as error:  # Each codec has its own exception for bytes it cannot decode.
        if _header(location) != header:
            return read(path, storage_options)  # Another process replaced it meanwhile.
        raise _damaged(location, str(error)) from error


def _header(location: Location) -> dict[str, Any]:
    header = location.header()
    if header is None:
        if not location.filesystem.exists(location.root):
            raise FileNotFoundError(f"{location.name} does not exist.")
        if any(map(SAVE_NAME.fullmatch, location.entries())):
            raise _damaged(location, "its root metadata is missing or unreadable")
        raise ValueError(f"{location.name} is not a table or model saved by dask-uat.")
    version = header.get("format_version")
    if not isinstance(version, int):
        raise _damaged(location, "it has no format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{location.name} has format version {version}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade dask-uat to open it."
        )
    return header


def _read_subgroup(location: Location, name: str) -> Record:
    if not SAVE_NAME.fullmatch(name):
        raise ValueError(f"it points to {name!r}")
    group = location.group(name, mode="r")
    attributes: dict[str, Any] = group.attrs.asdict()
    record = Record(attributes["fields"], {a: _read_array(group, a) for a in attributes["arrays"]})
    if record.checksum() != attributes["crc32"]:
        raise ValueError("its contents do not match their checksum")
    return record


def _read_array(group: zarr.Group, name: str) -> np.ndarray:
    array = group[name]
    # Numbers in Zarr v3 alone: v2 has a codec that unpickles.
    if not isinstance(array, zarr.Array) or array.dtype.kind not in "if":
        raise ValueError(f"{name} is not an array of numbers")
    return np.ascontiguousarray(array[...], array.dtype.newbyteorder("="))


def _damaged(location: Location, problem: str) -> ValueError:
    return ValueError(
        f"The store {location.name} is damaged: {problem}. Restore a copy, or make it again."
    )
