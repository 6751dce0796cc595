"""Where an output goes. It is checked first, built aside, and moved into place when whole."""

import errno
import glob
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Final

import psutil
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from dask_uat.export.swap import move_into_place

#: The root attribute by which a Zarr folder is known as ours, and of which kind.
KIND_ATTRIBUTE = "dask_uat_output"
#: Version 2 with consolidated metadata is what GDAL, netCDF-C and xarray all open.
ZARR_FORMAT: Final = 2


@dataclass(frozen=True)
class Destination:
    """A path or URL that will hold one output."""

    #: As the user gave it, for messages.
    name: str
    filesystem: AbstractFileSystem
    path: str
    kind: str
    overwrite: bool

    @classmethod
    def checked(
        cls,
        path: str | os.PathLike[str],
        *,
        kind: str,
        suffixes: Collection[str],
        overwrite: bool,
        storage_options: dict[str, Any] | None = None,
    ) -> "Destination":
        name = os.fspath(path)
        filesystem, inner = url_to_fs(name, **(storage_options or {}))
        destination = cls(name, filesystem, inner, kind, overwrite)
        if destination.suffix not in suffixes:
            raise ValueError(
                f"The ending of {name} names no format for {kind} output. "
                f"End it with one of {', '.join(suffixes)}."
            )
        destination._require_free()
        return destination

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local path to build the output at. Its folder is scratch space for this write."""
        try:
            with self._scratch_folder() as folder:
                draft = folder / f"draft{self.suffix}"
                yield draft
                # The work may have taken hours, and something else may be there by now.
                self._require_free()
                if self.is_local:
                    move_into_place(draft, Path(self.path).resolve())
                else:
                    self._upload(draft)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno,
                f"There is no space to write {self.name} ({os.strerror(error.errno)}). "
                "Nothing was replaced. Free some space, or write to another disk.",
            ) from error

    def _require_free(self) -> None:
        self.filesystem.invalidate_cache()
        if not self.filesystem.exists(self.path):
            return
        is_folder = self.filesystem.isdir(self.path)
        if self.suffix == ".zarr" and is_folder and not self.filesystem.ls(self.path):
            return
        if not self._is_earlier_output():
            found = "a folder" if is_folder else "a file"
            raise FileExistsError(
                f"{self.name} already exists, and is {found} that is not an earlier {self.kind} "
                "output, so it is never overwritten. Choose another path."
            )
        if is_folder and not self.is_local:
            raise FileExistsError(
                f"{self.name} already exists, and a folder on remote storage cannot be replaced "
                "in one step. Choose another path, or delete it first."
            )
        if not self.overwrite:
            raise FileExistsError(
                f"{self.name} already exists. Choose another path, or replace it with "
                "--overwrite (overwrite=True in Python)."
            )

    def _is_earlier_output(self) -> bool:
        if self.suffix != ".zarr":
            return bool(self.filesystem.isfile(self.path))
        try:
            attributes = json.loads(self.filesystem.cat_file(f"{self.path}/.zattrs"))
        except (OSError, ValueError):
            return False
        return isinstance(attributes, dict) and attributes.get(KIND_ATTRIBUTE) == self.kind

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        # Beside the output, because a rename cannot cross file systems.
        parent = Path(self.path).resolve().parent if self.is_local else Path(tempfile.gettempdir())
        prefix = f".dask-uat-partial-{socket.gethostname()}-"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(parent, prefix)
            folder = tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}.", dir=parent)
        except OSError as error:
            raise OSError(error.errno, f"Cannot write in {parent}: {error.strerror}.") from error
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _upload(self, draft: Path) -> None:
        if draft.is_file():
            self.filesystem.put_file(str(draft), self.path)
            return
        files = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
        # The root's metadata goes last, so that half an upload does not open as a store.
        for file in sorted(files, key=lambda file: len(file.parts), reverse=True):
            self.filesystem.put_file(str(draft / file), f"{self.path}/{file.as_posix()}")


def _remove_abandoned(parent: Path, prefix: str) -> None:
    """Delete the scratch folders that killed processes of this host left in ``parent``."""
    for folder in parent.glob(f"{glob.escape(prefix)}*"):
        process = folder.name.removeprefix(prefix).partition(".")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            shutil.rmtree(folder, ignore_errors=True)
