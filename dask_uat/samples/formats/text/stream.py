"""A text file as bytes of UTF-8, whatever it is packed in."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import IO
from zipfile import ZipFile

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dask_uat.samples.errors import UnreadableError
from dask_uat.samples.formats.files import File


class BadLine(ValueError):
    """Its arguments are a line's index, and a message in which <line> stands for its place."""


@dataclass(frozen=True)
class TextFile:
    file: File
    compression: str | None
    encoding: str

    @classmethod
    def of(cls, file: File) -> "TextFile":
        text = cls(file, infer_compression(file.label.lower()), "utf-8")
        with text.open() as stream:
            # The standard library's reader of byte-order marks lives in json.
            return replace(text, encoding=json.detect_encoding(stream.read(4)).removesuffix("-sig"))

    @property
    def label(self) -> str:
        return self.file.label

    @property
    def can_seek(self) -> bool:
        return self.compression is None and self.encoding == "utf-8" and bool(self.file.size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as raw, self._unpacked(raw) as stream:
            if self.encoding != "utf-8":
                source = pa.PythonFile(stream, "r")
                stream = pa.transcoding_input_stream(source, self.encoding, "utf-8")
            yield stream

    def _unpacked(self, raw: IO[bytes]) -> IO[bytes]:
        if self.compression != "zip":
            return compr[self.compression](raw, mode="rb")
        # fsspec would read the first member, and pass over the rest.
        archive = ZipFile(raw)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise UnreadableError(f"{self.file.label} holds {len(names)} files, not 1. Unpack it.")
        return archive.open(names[0])

    @contextmanager
    def placing(self, offset: int) -> Iterator[None]:
        """Number a ``BadLine`` below a byte, unless counting the lines would take minutes."""
        try:
            yield
        except BadLine as bad:
            index, text = bad.args
            place = f"line {index + 1} after byte {offset}"
            if offset < 2**32:
                with self.open() as stream:
                    ends = accumulate(map(len, io.TextIOWrapper(stream, "latin-1", newline="")))
                    place = f"line {index + 1 + sum(1 for _ in takewhile(offset.__ge__, ends))}"
            raise UnreadableError(text.replace("<line>", f"{place} of {self.label}")) from None

    def top(self, n_bytes: int) -> bytes:
        """The first whole lines."""
        with self.open() as stream:
            top = stream.read(n_bytes)
        if top.count(0) > 2 + len(top) // 500 or top.startswith((b"PK\x03\x04", b"\x1f\x8b")):
            raise UnreadableError(
                f"{self.label} is not text, nor of another known format, or else it is corrupt. "
                "Save it as CSV, xlsx, Parquet, NetCDF, GeoPackage, GeoTIFF or LAS, with that "
                "suffix; name a gzipped file *.gz."
            )
        return top[: max(map(top.rfind, b"\r\n")) + 1 or None] if len(top) == n_bytes else top


def to_lines(data: bytes) -> list[str]:
    """The lines with their ends, less the marks that start a file and, under DOS, end one."""
    text = data.decode(errors="replace").replace("\ufeff", "").rstrip("\x1a")
    return io.StringIO(text, newline="").readlines()
