"""Write a record so that, whatever else happens meanwhile, the store holds one save whole."""

import json
import os
import secrets
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dask_uat.store.arrays import array_files
from dask_uat.store.atomic import (
    CLAIM_PREFIX,
    DRAFT_SUFFIX,
    claimed,
    drafted,
    live_claims,
    put,
    require_bucket,
    scratch_beside,
)
from dask_uat.store.files import ROOT_METADATA, Files, is_zip
from dask_uat.store.header import FORMAT_VERSION, SAVE_NAME, Header, group_metadata, header_at
from dask_uat.store.location import Location
from dask_uat.store.parts import Entry, Part, handles, write_parts
from dask_uat.store.record import Record, checksum, to_json

#: Given each part's fields by its name, the record to store beside the parts.
Finish = Callable[[dict[str, dict[str, Any]]], Record]


def check_writable(
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Raise what ``write`` would for a path that is taken."""
    location = Location.of(path, storage_options)
    require_bucket(location)
    _check_free(location, overwrite)


def write(
    path: str | os.PathLike[str],
    kind: str,
    record: Record,
    *,
    overwrite: bool,
    storage_options: dict[str, Any] | None = None,
    finish: Finish | None = None,
) -> dict[str, Part]:
    """Save a record, and give handles on its parts.

    ``finish`` makes the fields, arrays and summary, if they depend on parts that are still lazy.
    """
    check_writable(path, overwrite=overwrite, storage_options=storage_options)
    location = Location.of(path, storage_options)
    name = f"save-{secrets.token_hex(6)}"
    save = _Save(location, name, kind, record.parts, finish or (lambda _: record), overwrite)
    try:
        return save.as_zip() if is_zip(location) else save.as_folder()
    except FileExistsError:
        raise
    except OSError as error:
        message = (
            f"Cannot save to {location.name}: {str(error.strerror or error).rstrip('.')}. "
            "Anything saved there before is unchanged"
        )
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from error


@dataclass(frozen=True)
class _Save:
    location: Location
    name: str
    kind: str
    parts: Mapping[str, Any]
    finish: Finish
    overwrite: bool

    def as_folder(self) -> dict[str, Part]:
        """Write a new subgroup, switch to it with one write of the root, and clear the others."""
        root, folder, is_new = self.location, self.location / self.name, not self.location.exists()
        try:
            with claimed(root, self.name) as claim:
                try:
                    record, index = self._write_parts(folder, claim)
                    for path, content in _save_files(record, index):
                        put(folder / path, content)
                    self._check_free()
                    if not claim.exists():
                        raise FileNotFoundError("another process has deleted this save's files")
                    put(root / ROOT_METADATA, self._root_metadata(record))
                except BaseException:
                    with suppress(OSError):
                        if _current(root) != self.name:
                            folder.remove()
                    raise
        except BaseException:
            if is_new and root.is_local:
                with suppress(OSError):
                    os.rmdir(root.path)
            raise
        with suppress(OSError):
            _clear_other_saves(root)
        return handles(Files(root), self.name, index)

    def as_zip(self) -> dict[str, Part]:
        with (
            drafted(self.location, self._check_free) as draft,
            scratch_beside(self.location) as scratch,
            claimed(scratch) as claim,
            zipfile.ZipFile(draft, "w") as zipped,
        ):
            record, index = self._write_parts(scratch, claim)
            zipped.writestr(ROOT_METADATA, self._root_metadata(record), zipfile.ZIP_DEFLATED)
            for path, content in _save_files(record, index):
                method = zipfile.ZIP_DEFLATED if path.endswith(".json") else zipfile.ZIP_STORED
                zipped.writestr(f"{self.name}/{path}", content, method)
            for entry in index.values():
                zipped.writestr(f"{self.name}/{entry.file}", (scratch / entry.file).read())
                scratch.filesystem.rm_file((scratch / entry.file).path)
        return handles(Files.in_zip(self.location, zipped), self.name, index)

    def _write_parts(self, folder: Location, claim: Location) -> tuple[Record, dict[str, Entry]]:
        written = write_parts(self.parts, folder, claim)
        record = self.finish({name: fields for name, (_, fields) in written.items()})
        return record, {name: entry for name, (entry, _) in written.items()}

    def _root_metadata(self, record: Record) -> bytes:
        return Header(self.kind, FORMAT_VERSION, self.name, record.summary or None).metadata()

    def _check_free(self) -> None:
        _check_free(self.location, self.overwrite)


def _save_files(record: Record, index: dict[str, Entry]) -> Iterator[tuple[str, bytes]]:
    types = {name: array.dtype.name for name, array in record.arrays.items()}
    # As a reader will see it: keys become text, and tuples lists.
    description = json.loads(to_json([record.fields, types, index]))
    attributes = dict(zip(("fields", "arrays", "parts"), description, strict=True))
    yield (
        ROOT_METADATA,
        group_metadata(attributes | {"crc32": checksum(description, record.arrays)}),
    )
    for name, array in record.arrays.items():
        yield from array_files(name, array)


def _check_free(location: Location, overwrite: bool) -> None:
    entries = location.entries()
    others = [entry for entry in entries if not _is_leftover(entry)]
    if not others and not location.is_file():
        return
    has_damaged_root = others == [ROOT_METADATA] and any(map(SAVE_NAME.fullmatch, entries))
    if header_at(location) is None and not has_damaged_root:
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
    """Something that a save makes on its way to the root's metadata."""
    is_save = SAVE_NAME.fullmatch(entry) is not None
    return is_save or entry.startswith(CLAIM_PREFIX) or _is_root_draft(entry)


def _is_root_draft(entry: str) -> bool:
    return entry.startswith("zarr.") and entry.endswith(DRAFT_SUFFIX)


def _current(root: Location) -> str | None:
    header = header_at(root)
    return None if header is None else header.current


def _clear_other_saves(root: Location) -> None:
    """Delete the saves that can never be current again.

    A save is claimed before its first file and until after its switch. So one that is seen, then
    found unclaimed, and then found not to be current, is over. That order makes a lock needless.
    """
    entries = root.entries()
    at_work = live_claims(root)
    if (current := _current(root)) is None:
        return
    for entry in entries:
        is_over = SAVE_NAME.fullmatch(entry) and entry not in (current, *at_work)
        if is_over or (_is_root_draft(entry) and not at_work):
            (root / entry).remove()
