"""Delta, Iceberg and Hudi tables keep retired Parquet files beside the live ones."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

from dask_uat.samples.errors import UnreadableError, reading
from dask_uat.samples.formats.files import File

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")


def live_files(files: Sequence[File]) -> list[File]:
    """Those of some Parquet files, found in a folder or by a glob, that no table has retired."""

    @cache
    def live_in(folder: str) -> set[str] | None:
        parent, _, name = folder.rpartition("/")
        # A partition, such as year=2024, is never the top of a table.
        live = None if "=" in name else _live_paths(replace(files[0], path=folder))
        return live_in(parent) if live is None and parent else live

    lives = (live_in(file.path.rpartition("/")[0]) for file in files)
    return [f for f, live in zip(files, lives, strict=True) if live is None or f.path in live]


def _names_in(folder: File, inner: str) -> list[str]:
    try:
        paths = folder.filesystem.ls(f"{folder.path}/{inner}", detail=False)
    except OSError:
        # It is not there, or lies above what these credentials may list.
        return []
    return [path.rstrip("/").rpartition("/")[2] for path in paths]


def _live_paths(folder: File) -> set[str] | None:
    """None if the folder is not a table."""
    if log := _names_in(folder, "_delta_log"):
        return _replay(folder, log)
    if "hoodie.properties" in _names_in(folder, ".hoodie"):
        raise _refusal(folder, "a Hudi table")
    if any(".metadata.json" in name for name in _names_in(folder, "metadata")):
        raise _refusal(folder, "an Iceberg table")
    return None


def _refusal(table: File, what: str) -> UnreadableError:
    return UnreadableError(
        f"{table.label} is {what}, whose Parquet files may hold rows that were deleted or "
        "replaced. Export it as plain Parquet, or name its live files in a list."
    )


def _replay(table: File, log: Sequence[str]) -> set[str]:
    """Follow a Delta log from its last whole checkpoint."""
    live: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for actions in _versions(table, log):
        # One commit may remove a file and add it again, with some of its rows deleted.
        for action in actions:
            if action.get("remove"):
                live.pop(unquote(action["remove"]["path"]), None)
        for action in actions:
            if action.get("add"):
                live[unquote(action["add"]["path"])] = action["add"].get("deletionVector")
            if action.get("metaData"):
                settings = dict(action["metaData"].get("configuration") or {})
            if action.get("sidecar"):
                raise _refusal(table, "a Delta table with sidecar checkpoints")
    if any(live.values()):
        raise _refusal(table, "a Delta table with deletion vectors")
    if settings.get("delta.columnMapping.mode", "none") != "none":
        raise _refusal(table, "a Delta table with mapped column names")
    if any(re.match(r"/|\w+:/", path) for path in live):
        raise _refusal(table, "a Delta table that lists files by absolute path")
    paths = {f"{table.path}/{path}" for path in live}
    if lost := sorted(paths.difference(table.filesystem.find(table.path))):
        raise UnreadableError(
            f"The Delta table {table.label} lacks {len(lost):,} of the files in its log, such as "
            f"{lost[0]}. Restore them."
        )
    return paths


def _versions(table: File, log: Sequence[str]) -> Iterator[list[dict[str, Any]]]:
    """The actions of the checkpoint, and then of each later commit."""
    checkpoints = defaultdict(list)
    for found in filter(None, map(_CHECKPOINT.fullmatch, log)):
        checkpoints[int(found[1]), int(found[2] or 1)].append(found[0])
    whole = [key for key, names in checkpoints.items() if len(names) == key[1]]
    start = max(whole, default=(-1, 0))
    commits = sorted(int(m[1]) for m in map(_COMMIT.fullmatch, log) if m and int(m[1]) > start[0])
    if not (whole or commits) or commits != list(range(start[0] + 1, start[0] + 1 + len(commits))):
        raise _refusal(table, "a Delta table whose log cannot be followed from start to end")
    for name in [*checkpoints[start], *(f"{number:020}.json" for number in commits)]:
        file = replace(table, path=f"{table.path}/_delta_log/{name}")
        with reading(f"the Delta log {file.label}"), file.open() as stream:
            yield _actions(stream, name)


def _actions(stream: Any, name: str) -> list[dict[str, Any]]:
    if name.endswith(".json"):
        return [json.loads(line) for line in stream.read().splitlines() if line.strip()]
    import pyarrow.parquet as pq

    wanted = ["add.path", "add.deletionVector", "metaData.configuration", "sidecar"]
    return pq.ParquetFile(stream).read(wanted).to_pylist()
