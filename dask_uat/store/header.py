"""A store's root metadata, which names the live save. ``docs/formats.md`` describes it."""

import json
import os
import re
import struct
import zlib
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

from dask_uat.runtime.version import __version__
from dask_uat.store.files import ROOT_METADATA, Files
from dask_uat.store.location import Location
from dask_uat.store.record import to_json

FORMAT = "dask-uat"
FORMAT_VERSION = 4
#: The subgroups that hold a record. The root's attribute ``current`` names the live one.
SAVE_NAME = re.compile(r"save-[0-9a-f]{12}")
#: The most JSON that is read from one file: room to list about a million parts.
METADATA_BYTES = 2**26


@dataclass(frozen=True)
class Header:
    kind: str
    version: int
    current: str
    #: None in version 1.
    summary: dict[str, Any] | None

    def metadata(self) -> bytes:
        attributes = {
            "format": FORMAT,
            "format_version": self.version,
            "kind": self.kind,
            "current": self.current,
            "summary": self.summary,
            "summary_crc32": zlib.crc32(to_json(self.summary)),
            "written_by": f"dask-uat {__version__}",
        }
        return group_metadata(attributes)


def peek(
    path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
) -> Header | None:
    """What a store says of itself, or None if the path holds no store of ours."""
    return header_at(Location.of(path, storage_options))


def header_at(location: Location) -> Header | None:
    try:
        with Files.opened(location) as files:
            return header_in(files)
    except BadZipFile:
        return None


def header_in(files: Files) -> Header | None:
    try:
        found = read_metadata(files, ROOT_METADATA)["attributes"]
        if found["format"] != FORMAT:
            return None
        version, summary = int(found["format_version"]), found.get("summary")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, struct.error, zlib.error):
        return None
    except (ValueError, KeyError, TypeError):
        return None
    # A summary that cannot be trusted is left out, and whoever wants it then loads the store.
    if version > FORMAT_VERSION or found.get("summary_crc32") != zlib.crc32(to_json(summary)):
        summary = None
    return Header(str(found.get("kind")), version, str(found.get("current")), summary)


def read_metadata(files: Files, name: str) -> Any:
    return json.loads(files.read(name, METADATA_BYTES))


def group_metadata(attributes: dict[str, Any]) -> bytes:
    return to_json({"zarr_format": 3, "node_type": "group", "attributes": attributes})
