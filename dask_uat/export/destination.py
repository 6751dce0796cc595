"""Where an output goes. It is checked first, built aside, and moved into place when whole."""

import errno
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Final

from dask_uat.store.atomic import drafted, put, require_bucket
from dask_uat.store.location import Location

#: The root attribute by which a Zarr folder is known as ours, and of which kind.
KIND_ATTRIBUTE = "dask_uat_output"
#: Version 2 with consolidated metadata is what GDAL, netCDF-C and xarray all open.
ZARR_FORMAT: Final = 2
GRID_KIND = "grid"
#: GDAL trusts these over a grid's own system, overviews and mask, so an earlier one's must go.
_SIDE_SUFFIXES = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr")


@dataclass(frozen=True)
class Destination(Location):
    """A path or URL that will hold one output."""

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
        location = Location.of(path, storage_options)
        destination = cls(location.name, location.filesystem, location.path, kind, overwrite)
        if destination.suffix not in suffixes:
            raise ValueError(
                f"The ending of {location.name} names no format for {kind} output. "
                f"End it with one of {', '.join(suffixes)}."
            )
        require_bucket(location)
        destination._require_free()
        return destination

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local path to build the output at. Its folder is scratch space for this write."""
        try:
            with drafted(self, self._require_free) as draft:
                yield draft
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno,
                f"There is no space to write {self.name} ({os.strerror(error.errno)}). "
                "Nothing was replaced. Free some space, or write to another disk.",
            ) from error

    def replace_side_files(self, aux_xml: bytes | None) -> None:
        for side in self._side_files():
            side.remove()
        if aux_xml is not None:
            put(self._beside(_SIDE_SUFFIXES[0]), aux_xml)

    def _side_files(self) -> list[Location]:
        suffixes = _SIDE_SUFFIXES if self.kind == GRID_KIND else ()
        return [side for side in map(self._beside, suffixes) if side.is_file()]

    def _beside(self, suffix: str) -> Location:
        return Location(self.name + suffix, self.filesystem, self.path + suffix)

    def _require_free(self) -> None:
        if not self.exists():
            for side in () if self.overwrite else self._side_files():
                raise FileExistsError(
                    f"{side.name} already exists, and GDAL would apply it to the new grid. Choose "
                    "another path, or delete it with --overwrite (overwrite=True in Python)."
                )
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
