"""Find the files that a path, folder, glob or URL stands for, each once."""

import glob
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from dask_uat.samples.errors import missing_extra, reading
from dask_uat.samples.formats.files import File, without_secrets
from dask_uat.store.location import Location

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
#: What Spark, dask, editors, browsers and operating systems leave beside data.
_LEFTOVER = re.compile(
    r"^(\.|_[^=]*$|~\$|#.*#$)|~$"
    # Only at the very end: in the middle of a name, "tmp" is often a temperature.
    r"|\.(tmp|bak|swp|partial|crdownload|download|filepart|inprogress|_copying_)(-\w+)?$"
    r"|\.[a-z]\w*\.part$",
    re.IGNORECASE,
)


def find_files(url: str, options: Mapping[str, Any]) -> list[File]:
    """The files, in the natural order of their names."""
    try:
        location = Location.of(url, dict(options))
    except ImportError as error:
        if url.startswith(("s3://", "s3a://")):
            raise missing_extra("Reading from S3", "s3") from error
        raise
    top = File(location.filesystem, location.path, options, None)
    if top.is_web and top.path.endswith(".zarr"):
        return [top]
    try:
        # A name that exists is taken as it is, brackets and all.
        found = {top.path: top.filesystem.info(top.path)}
    except (FileNotFoundError, NotADirectoryError):
        if top.is_web or not glob.has_magic(top.path):
            raise FileNotFoundError(f"{without_secrets(url)} does not exist.") from None
        found = _matches(top.filesystem, top.path)
    visited: set[object] = set()
    files = [
        file
        for name in sorted(found, key=_natural_order)
        for file in _expand(replace(top, path=name), found[name], visited)
    ]
    if not files:
        raise FileNotFoundError(f"There are no files in {without_secrets(url)}.")
    return sorted(files, key=lambda file: _natural_order(file.path))


def each_once(files: Sequence[File]) -> list[File]:
    """Without those that an earlier name, glob or link has already reached."""
    firsts: dict[object, File] = {}
    for file in files:
        firsts.setdefault(_identity(file), file)
    return list(firsts.values())


def as_it_is_now(file: File) -> File:
    """With the size and version that its readers will rely on."""
    if file.size is None:
        return file
    with reading(file.label):
        info = file.filesystem.info(file.path)
    return replace(file, size=info["size"] or 0, seen=(socket.gethostname(), file.version_in(info)))


def _matches(filesystem: Any, pattern: str) -> dict[str, Any]:
    """What a glob matches, without the leftovers that it does not ask for by name."""
    parts = pattern.split("/")
    # Brackets in the name of a real folder are no pattern.
    n_fixed = next(i for i, part in enumerate(parts) if glob.has_magic(part))
    while n_fixed < len(parts) - 1 and filesystem.isdir("/".join(parts[: n_fixed + 1])):
        n_fixed += 1
    fixed, asked = parts[:n_fixed], parts[n_fixed:]
    found = filesystem.glob("/".join([*map(glob.escape, fixed), *asked]), detail=True)
    named = [part for part in asked if _LEFTOVER.search(part)]

    def is_wanted(part: str) -> bool:
        return not _LEFTOVER.search(part) or any(fnmatchcase(part, each) for each in named)

    return {n: info for n, info in found.items() if all(map(is_wanted, n.split("/")[n_fixed:]))}


def _expand(file: File, info: Mapping[str, Any], visited: set[object]) -> Iterator[File]:
    filesystem, path = file.filesystem, file.path
    if info["type"] != "directory" and not (info.get("islink") and filesystem.isdir(path)):
        yield replace(file, size=info["size"] or 0)
    elif any(filesystem.exists(f"{path}/{key}") for key in _ZARR_METADATA):
        yield replace(file, size=None)
    elif (folder := _identity(file)) not in visited:
        # A link may lead back to a folder above it.
        visited.add(folder)
        entries = {entry["name"].rstrip("/"): entry for entry in filesystem.ls(path, detail=True)}
        for inner in sorted(entries, key=_natural_order):
            if inner != path and not _LEFTOVER.search(inner.rpartition("/")[2]):
                inside = replace(file, path=inner, from_folder=True)
                yield from _expand(inside, entries[inner], visited)


def _identity(file: File) -> object:
    if not file.is_local:
        return file.url
    with reading(file.label):
        status = os.stat(file.path)
    # Some network file systems number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file.path)


def _natural_order(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"([0-9]+)", path))]
