"""Delta, Iceberg and Hudi tables keep retired Parquet files beside the live ones."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from dask_uat.samples.errors import UnreadableError, missing_extra, reading
from dask_uat.samples.formats.files import File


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
    if _names_in(folder, "_delta_log"):
        return _delta_paths(folder)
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


def _delta_paths(table: File) -> set[str]:
    import pyarrow as pa

    try:
        from deltalake import DeltaTable
    except ImportError as error:
        raise missing_extra(f"Reading the Delta table {table.label}", "delta") from error

    with reading(f"the Delta log of {table.label}"), _log_on_disk(table) as folder:
        log = DeltaTable(folder)
        live, settings = pa.table(log.get_add_actions()), log.metadata().configuration
    if "deletion_vector" in live.column_names and live["deletion_vector"].null_count < len(live):
        raise _refusal(table, "a Delta table with deletion vectors")
    if settings.get("delta.columnMapping.mode", "none") != "none":
        raise _refusal(table, "a Delta table with mapped column names")
    names = [unquote(name) for name in live["path"].to_pylist()]
    if any(re.match(r"/|\w+:/", name) for name in names):
        raise _refusal(table, "a Delta table that lists files by absolute path")
    paths = {f"{table.path}/{name}" for name in names}
    if lost := sorted(paths.difference(table.filesystem.find(table.path))):
        raise UnreadableError(
            f"The Delta table {table.label} lacks {len(lost):,} of the files in its log, such as "
            f"{lost[0]}. Restore them."
        )
    return paths


@contextmanager
def _log_on_disk(table: File) -> Iterator[str]:
    """A remote log is copied, since deltalake knows nothing of fsspec's credentials."""
    if table.is_local:
        yield Path(table.path).as_uri()
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = table.filesystem.find(f"{table.path}/_delta_log")
        table.filesystem.get(paths, [folder + path.removeprefix(table.path) for path in paths])
        yield folder
