"""Write a record so that, whenever the process dies, the store holds the old one or the new."""

import os
import uuid
from contextlib import suppress
from typing import Any

from dask_uat.runtime.version import __version__
from dask_uat.store.layout import FORMAT, FORMAT_VERSION, ROOT_METADATA, SAVE_NAME, Location, Record

_CHUNK_BYTES = 2**23


def check_writable(
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Raise what ``write`` would for a path that is taken."""
    _check_free(Location(path, storage_options), overwrite)


def write(
    path: str | os.PathLike[str],
    kind: str,
    record: Record,
    *,
    overwrite: bool,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write a new subgroup, switch to it with one write of the root, then delete the old ones."""
    location = Location(path, storage_options)
    _check_free(location, overwrite)
    stale = [entry for entry in location.entries() if _is_leftover(entry)]
    is_new = not location.filesystem.exists(location.root)
    name = f"save-{uuid.uuid4().hex[:12]}"
    try:
        _write_subgroup(location, name, record)
        _switch(location, kind, name)
    except OSError as error:
        with suppress(OSError):
            if (location.header() or {}).get("current") != name:
                location.remove(name)
            if is_new:
                location.filesystem.rmdir(location.root)
        raise OSError(
            error.errno,
            f"Cannot save to {location.name}: {error.strerror or error}. "
            "Anything saved there before is unchanged",
        ) from error
    for entry in stale:
        location.remove(entry)


def _check_free(location: Location, overwrite: bool) -> None:
    entries = location.entries()
    others = [entry for entry in entries if not _is_leftover(entry)]
    if not others and not location.filesystem.isfile(location.root):
        return
    has_damaged_root = others == [ROOT_METADATA] and any(map(SAVE_NAME.fullmatch, entries))
    if location.header() is None and not has_damaged_root:
        raise FileExistsError(
            f"{location.name} exists and is not a saved table or model, so it is never replaced, "
            "even with overwrite. Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise FileExistsError(
            f"{location.name} exists. Choose another path, or replace it with overwrite=True "
            "(--overwrite in a command)."
        )


def _is_leftover(entry: str) -> bool:
    """A subgroup of an earlier save, or zarr's draft of the root from a killed one."""
    is_draft = entry.startswith("zarr.") and entry.endswith(".partial")
    return is_draft or SAVE_NAME.fullmatch(entry) is not None


def _write_subgroup(location: Location, name: str, record: Record) -> None:
    attributes = {
        "fields": record.fields,
        "arrays": sorted(record.arrays),
        "crc32": record.checksum(),
    }
    group = location.group(name, mode="w-", attributes=attributes)
    for array_name, array in record.arrays.items():
        rows = min(len(array), _CHUNK_BYTES // max(1, array[:1].nbytes))
        chunks = tuple(max(1, length) for length in (rows, *array.shape[1:]))
        group.create_array(array_name, data=array, chunks=chunks)


def _switch(location: Location, kind: str, name: str) -> None:
    header: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "current": name,
        "written_by": f"dask-uat {__version__}",
    }
    if location.header() is not None:
        location.group(mode="r+").attrs.put(header)
        return
    with suppress(FileNotFoundError):
        location.filesystem.rm_file(f"{location.root}/{ROOT_METADATA}")
    location.group(mode="a", attributes=header)
