"""A file, or a member of a zip, under a name by which GDAL can open it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from zipfile import ZipFile

from dask_uat.samples.formats.files import File, without_secrets

#: In place of a file's suffix, these hold its attributes, its index, its place or its system.
SIDE_SUFFIXES = (".dbf", ".shx", ".cpg", ".prj", ".tfw", ".tifw", ".pgw", ".jgw", ".wld", ".hdr")


@dataclass(frozen=True)
class Dataset:
    file: File
    #: Its path within the file, if that is a zip.
    member: str | None = None

    @property
    def label(self) -> str:
        return f"{self.member} in {self.file.label}" if self.member else self.file.label

    @property
    def is_packed(self) -> bool:
        return bool(self.member) or self.file.path.lower().endswith(".gz")

    def side_files(self) -> list[File]:
        if self.is_packed:
            return []
        stem, _, suffix = self.file.path.rpartition(".")
        paths = [stem + (each.upper() if suffix.isupper() else each) for each in SIDE_SUFFIXES]
        found = []
        for path in [*paths, f"{self.file.path}.aux.xml", f"{self.file.path}.msk"]:
            # A store that forbids listing says "denied" of a name that it lacks.
            with suppress(FileNotFoundError, PermissionError):
                size = self.file.filesystem.info(path)["size"]
                found.append(replace(self.file, path=path, size=size, seen=None))
        return found

    def side_stamps(self) -> tuple[str, ...]:
        """To edit a shapefile's attributes leaves the .shp as it was."""
        return tuple(each.stamp() for each in self.side_files())

    def starts(self, suffixes: tuple[str, ...], n_bytes: int) -> Iterator[tuple[str, int, bytes]]:
        """The name, size and first bytes of those of its files that have these suffixes."""
        if self.member:
            wanted = [self.member.rpartition(".")[0].lower() + suffix for suffix in suffixes]
            with self.file.open() as stream, ZipFile(stream) as archive:
                for each in archive.infolist():
                    if each.filename.lower() in wanted:
                        yield each.filename, each.file_size, archive.open(each).read(n_bytes)
        for file in [self.file, *self.side_files()]:
            if file.size and file.path.lower().endswith(suffixes):
                with file.open() as stream:
                    yield file.path, file.size, stream.read(n_bytes)

    @contextmanager
    def on_disk(self, is_vector: bool = False) -> Iterator[str]:
        """A remote file is copied first, since GDAL knows nothing of fsspec's credentials."""
        # pyogrio takes what stands before a "!" for an archive, so such a file is given a link.
        is_misread = is_vector and "!" in self.file.path and not self.is_packed
        if self.file.is_local and not is_misread:
            yield self._unpacked(self.file.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            files = [self.file, *self.side_files()]
            names = [PurePosixPath(without_secrets(file.path)).name for file in files]
            paths = [f"{folder}/{name.replace('!', '_')}" for name in names]
            for file, path in zip(files, paths, strict=True):
                (os.symlink if file.is_local else file.filesystem.get_file)(file.path, path)
            yield self._unpacked(paths[0])

    def _unpacked(self, path: str) -> str:
        if self.member:
            return f"/vsizip/{{{path}}}/{self.member}"
        return f"/vsigzip/{path}" if self.is_packed else path
