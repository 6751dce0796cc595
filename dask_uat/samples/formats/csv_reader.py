"""Read a range of bytes of a delimited text file, with pyarrow's parser."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import count, islice
from typing import IO
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from pyarrow import csv

from dask_uat.samples.errors import UnreadableError
from dask_uat.samples.formats.csv_dialect import Dialect, is_comment
from dask_uat.samples.formats.csv_values import MISSING, BadValue, Dates, Numbers
from dask_uat.samples.formats.files import File

#: The longest record, and how far past a cut to look for the start of the next.
WINDOW_BYTES = 2**18
_LAST_CELL = "-9182736450"
_REMEDY = "Write numbers as 1234.5 and dates as 2024-01-31, and leave a missing value blank."


@dataclass(frozen=True)
class TextFile:
    file: File
    compression: str | None
    encoding: str

    @property
    def can_seek(self) -> bool:
        return self.compression is None and self.encoding == "utf-8" and bool(self.file.size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The text as UTF-8."""
        with self.file.open() as raw, self._unpacked(raw) as stream:
            if self.encoding == "utf-8":
                yield stream
            else:
                yield pa.transcoding_input_stream(
                    pa.PythonFile(stream, mode="r"), self.encoding, "utf-8"
                )

    def _unpacked(self, raw: IO[bytes]) -> IO[bytes]:
        if self.compression != "zip":
            return compr[self.compression](raw, mode="rb")
        # fsspec would read the first member, and pass over the rest.
        archive = ZipFile(raw)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise UnreadableError(
                f"{self.file.label} holds {len(names)} files, but only a zip of one can be read. "
                "Unpack it."
            )
        return archive.open(names[0])

    def find_line(self, is_wanted: "re.Pattern[str]", first: int) -> str:
        """Words for where a value is. Tasks do not know their line numbers, so this reads."""
        with self.open() as stream:
            lines = io.TextIOWrapper(stream, encoding="utf-8", errors="replace")
            for number, line in islice(enumerate(lines, start=1), first, 5_000_000):
                if is_wanted.search(line):
                    return f"line {number} of {self.file.label}"
        return self.file.label


@dataclass(frozen=True)
class CsvColumn:
    name: str
    position: int
    spelling: Numbers | Dates


@dataclass(frozen=True)
class CsvReader:
    text: TextFile
    dialect: Dialect
    n_fields: int
    #: The lines and the bytes that come before the first row.
    n_head_lines: int
    n_head_bytes: int
    piece_bytes: int
    columns: tuple[CsvColumn, ...]

    @property
    def file(self) -> File:
        return self.text.file

    def read(self, run: range, max_rows: int) -> Iterator[Sequence[np.ndarray]]:
        for records in self._pieces(run):
            columns = self._parse(records)
            for start in range(0, len(columns[0]), max_rows):
                yield [column[start : start + max_rows] for column in columns]

    def _pieces(self, run: range) -> Iterator[bytes]:
        """Whole records. Piece k begins at the first record after k times ``piece_bytes``."""
        with self.text.open() as stream:
            if run.start:
                stream.seek(self.n_head_bytes + run.start * self.piece_bytes)
            else:
                stream.read(self.n_head_bytes)
            ahead = stream.read(WINDOW_BYTES)
            start = self._record_start(ahead) if run.start else 0
            # A file that cannot seek is one piece, however long.
            for _ in run if self.text.can_seek else count():
                data = ahead + stream.read(self.piece_bytes)
                ahead = data[self.piece_bytes :]
                cut = self._record_start(ahead)
                yield data[start : self.piece_bytes + cut]
                if not ahead:
                    return
                start = cut

    def _record_start(self, window: bytes) -> int:
        start = self.dialect.record_start(window, self.n_fields)
        if start is None and len(window) == WINDOW_BYTES:
            raise ValueError(f"it has a line of over {WINDOW_BYTES:,} bytes")
        return len(window) if start is None else start

    def _parse(self, records: bytes) -> list[np.ndarray]:
        """Plain numbers take one pass of the parser; anything else is tidied, and read as text."""
        if b"\0" in records and bytes(16) in records:
            raise ValueError("it has a run of zero bytes where rows should be")
        if self.dialect.delimiter != " ":
            with suppress(pa.ArrowInvalid):
                table = self._table(records, as_text=False)
                # A row with nothing in these columns may be an empty one, which is no sample.
                if not pc.any(reduce(pc.and_, map(pc.is_null, table.columns))).as_py():
                    return self._values(table)
        try:
            return self._values(self._table(self._tidy(records), as_text=True))
        except pa.ArrowInvalid as error:
            ragged = re.search(r"Expected (\d+) columns, got (\d+): (.*)", str(error))
            if ragged is None:
                raise
            start = re.escape(ragged[3].removesuffix(" ...").strip()).replace(r"\ ", r"\s+")
            whole = "" if ragged[3].endswith(" ...") else r"\s*$"
            where = self.text.find_line(re.compile(rf"^\s*{start}{whole}"), self.n_head_lines)
            raise UnreadableError(
                f"The row {ragged[3]!r} in {where} has {ragged[2]} cell(s), but the header has "
                f"{ragged[1]}. If the file is not truncated, mend that row or remove it."
            ) from None

    def _tidy(self, records: bytes) -> bytes:
        """Without comments and empty rows, and with single spaces where spaces separate."""
        data = records.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a")
        if self.dialect.delimiter == " ":
            data = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", data))
        blank = re.escape(self.dialect.delimiter.encode())
        # In a file of one column, "" is how a missing value is told from an empty row.
        blank = rb"[ \t%b]" % blank + b'|""' * (self.n_fields > 1)
        data = re.sub(rb"\n(?:%b)+(?=\n)" % blank, b"", b"\n" + data + b"\n")
        # A row whose first cell starts with # is still a row if it has all of its cells.
        return re.sub(
            rb"\n#[^\n]*",
            lambda line: line[0] if self._is_labelled_row(line[0]) else b"",
            data,
        )

    def _is_labelled_row(self, line: bytes) -> bool:
        text = line.decode(errors="replace")
        _, cells = next(self.dialect.records(text))
        in_use = any(column.position == 0 for column in self.columns)
        if in_use or self.dialect.delimiter == " ":
            return not is_comment(cells)
        return len(cells) == self.n_fields or '"' in text

    def _table(self, records: bytes, as_text: bool) -> pa.Table:
        numbers = [each.spelling for each in self.columns if isinstance(each.spelling, Numbers)]
        types = {
            str(each.position): pa.float64()
            if isinstance(each.spelling, Numbers) and not as_text
            else pa.string()
            for each in self.columns
        }
        # A quote that is never closed swallows the rows after it, and with them this one.
        records = records.strip(b"\r\n") + b"\n"
        records += self.dialect.delimiter.join([_LAST_CELL] * self.n_fields).encode()
        table = csv.read_csv(
            pa.py_buffer(records),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(records) + 1,
                column_names=[str(position) for position in range(self.n_fields)],
            ),
            csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                escape_char="\\" if self.dialect.backslash else False,
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                strings_can_be_null=True,
                decimal_point=(numbers[0].decimal_mark if numbers else None) or ".",
            ),
        )
        if table[0][-1].as_py() not in (_LAST_CELL, float(_LAST_CELL)):
            raise ValueError('a quote (") is opened and never closed')
        if b'"' in records and len(table) <= records.count(b"\n"):
            self.dialect.check_quotes(records.decode(errors="replace"))
        return table[:-1]

    def _values(self, table: pa.Table) -> list[np.ndarray]:
        columns = []
        for column in self.columns:
            cells = table[str(column.position)]
            try:
                parsed = cells.type == pa.float64()
                columns.append(cells.to_numpy() if parsed else column.spelling.parse(cells))
            except BadValue as bad:
                raise explain(bad, column.name, self.text, self.n_head_lines) from None
        return columns


def explain(bad: BadValue, name: str, text: TextFile, n_head_lines: int) -> UnreadableError:
    cell = re.compile(rf'(^|[\s,;|"]){re.escape(bad.value.strip())}($|[\s,;|"])')
    return UnreadableError(
        f"In column {name!r}, {bad.value[:80]!r} in {text.find_line(cell, n_head_lines)} "
        f"{bad.problem}. {_REMEDY}"
    )
