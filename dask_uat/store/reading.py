"""Read a record back whole, or refuse the store by name."""

import os
from typing import Any
from zipfile import BadZipFile

from dask_uat.store.arrays import read_arrays
from dask_uat.store.atomic import CLAIM_PREFIX
from dask_uat.store.files import ROOT_METADATA, Files, damage_refused, damaged
from dask_uat.store.header import (
    FORMAT_VERSION,
    SAVE_NAME,
    Header,
    header_at,
    header_in,
    read_metadata,
)
from dask_uat.store.location import Location
from dask_uat.store.parts import handles
from dask_uat.store.record import Record, checksum


def read(
    path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
) -> tuple[str, Record]:
    """The kind of thing that a store holds, and its record. Its parts are not read yet."""
    location = Location.of(path, storage_options)
    while True:
        header = None
        try:
            with Files.opened(location) as files:
                header = _readable(header_in(files), location)
                with damage_refused(location):
                    return header.kind, _read_save(files, header)
        except BadZipFile as error:
            raise damaged(location, "it is not a whole zip file") from error
        except (ValueError, FileNotFoundError):
            # Another process may have replaced it meanwhile.
            latest = header_at(location)
            is_replaced = latest and latest.current != (header and header.current)
            if not (latest and is_replaced and latest.version <= FORMAT_VERSION):
                raise


def _readable(header: Header | None, location: Location) -> Header:
    if header is None:
        if not location.exists():
            raise FileNotFoundError(f"{location.name} does not exist.")
        entries = location.entries()
        if ROOT_METADATA not in entries and any(e.startswith(CLAIM_PREFIX) for e in entries):
            raise FileNotFoundError(f"{location.name} holds nothing: no save to it has finished.")
        if any(map(SAVE_NAME.fullmatch, entries)):
            raise damaged(location, "its root metadata is missing or unreadable")
        raise ValueError(f"{location.name} is not a table or model saved by dask-uat.")
    if header.version > FORMAT_VERSION:
        raise ValueError(
            f"{location.name} has format version {header.version}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade dask-uat to open it."
        )
    return header


def _read_save(files: Files, header: Header) -> Record:
    save = header.current
    if not SAVE_NAME.fullmatch(save):
        raise ValueError(f"it points to {save!r}")
    attributes = read_metadata(files, f"{save}/{ROOT_METADATA}")["attributes"]
    fields, index = attributes["fields"], attributes.get("parts", {})
    arrays = read_arrays(files, save, attributes["arrays"])
    description = fields if header.version == 1 else [fields, attributes["arrays"], index]
    if checksum(description, arrays) != attributes["crc32"]:
        raise ValueError("its contents do not match their checksum")
    return Record(fields, arrays, header.summary or {}, handles(files, save, index))
