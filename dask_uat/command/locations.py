"""The paths and URLs that a command reads and writes."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any


def options_for(path: str, storage: dict[str, Any]) -> dict[str, Any] | None:
    """One command may mix URLs and local paths, and the options are for the URLs."""
    return storage if storage and "://" in path else None


def matches(source: str, storage: dict[str, Any]) -> list[str]:
    """The paths that a pattern names. Any other source, or one with no match, stands for itself."""
    from dask_uat.store.location import Location

    location = Location.of(source, storage)
    filesystem, pattern = location.filesystem, location.path
    if not glob.has_magic(pattern) or filesystem.exists(pattern):
        return [source]
    found = sorted(filesystem.glob(pattern))
    return [filesystem.unstrip_protocol(p) if "://" in source else p for p in found] or [source]


def saved_kind(path: str, storage: dict[str, Any]) -> str | None:
    """Whether the path holds a "table" or a "model" of ours, if either."""
    from dask_uat.store import peek

    try:
        header = peek(path, storage)
        return header and header.kind
    except Exception:
        # A server may refuse this look and still serve the path. If not, reading it will say so.
        return None


def check_store(
    out: str, kind: str, sources: Sequence[str], overwrite: bool, storage: dict[str, Any]
) -> None:
    """Refuse now what saving would refuse after the work."""
    from dask_uat.store import check_writable
    from dask_uat.store.location import Location

    protect_inputs(out, *sources, storage=storage)
    if (found := saved_kind(out, storage)) not in (None, kind):
        raise FileExistsError(
            f"{out} already exists and holds a {found}, which a {kind} never overwrites. "
            "Choose another path."
        )
    check_writable(out, overwrite=overwrite, storage_options=options_for(out, storage))
    if "://" not in out:
        path = Path(Location.of(out).path)
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise PermissionError(
                f"Cannot write {out}: {nearest} is not a writable folder. Choose another path."
            )


def protect_inputs(out: str, *sources: str, storage: dict[str, Any]) -> None:
    """Refuse an output that is one of the sources, holds one, or is a part of one."""
    from dask_uat.store.location import Location

    def locate(path: str) -> tuple[Any, PurePosixPath]:
        location = Location.of(path, storage).resolved()
        return location.filesystem, PurePosixPath(location.path)

    filesystem, target = locate(out)
    if not filesystem.exists(str(target)):
        return
    for source in sources:
        for other, used in map(locate, matches(source, storage)):
            overlaps = used.is_relative_to(target) or target.is_relative_to(used)
            if overlaps and other.protocol == filesystem.protocol:
                raise FileExistsError(
                    f"{out} exists, and writing it would replace the input {source} or a part of "
                    "it, which --overwrite does not allow. Choose another path."
                )
