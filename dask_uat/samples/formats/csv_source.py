"""Delimited text: the layout is judged once, and the rows are split among tasks by bytes."""

import json
import re
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
from fsspec.utils import infer_compression

from dask_uat.samples.errors import UnreadableError, reading
from dask_uat.samples.formats.csv_dialect import Dialect, Head, read_head, sniff
from dask_uat.samples.formats.csv_reader import CsvColumn, CsvReader, TextFile, explain
from dask_uat.samples.formats.csv_values import (
    MISSING,
    BadValue,
    Numbers,
    guess_dates,
    guess_numbers,
)
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.table import TableSamples
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, match

PIECE_BYTES = 2**23
#: How much of a file shows its layout and how it spells numbers and dates.
HEAD_BYTES = 2**18
_TOTALS = re.compile(r'(?i)"?(grand )?(totals?|sum):?"? *($|[,;|\t]| [-\d])')


class CsvSource(Source):
    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _text(self) -> TextFile:
        text = TextFile(self._file, infer_compression(self.label.lower()), "utf-8")
        with reading(self.label), text.open() as stream:
            # The standard library's reader of byte-order marks lives in json.
            encoding = json.detect_encoding(stream.read(4))
        return replace(text, encoding=encoding.removesuffix("-sig"))

    def _top(self) -> bytes:
        """The first whole lines. They are not kept, since a folder may hold many files."""
        with reading(self.label), self._text.open() as stream:
            top = stream.read(HEAD_BYTES)
        if top.count(b"\0") > 2 + len(top) // 500 or top.startswith((b"PK\x03\x04", b"\x1f\x8b")):
            raise UnreadableError(
                f"{self.label} is not text, Zarr, Parquet, NetCDF, LAS or LAZ, or else it is "
                "corrupt. Save it in one of those formats; name a gzipped file *.gz."
            )
        if len(top) == HEAD_BYTES:
            top = top[: max(top.rfind(b"\n"), top.rfind(b"\r")) + 1]
        return top

    @cached_property
    def _dialect(self) -> Dialect:
        return sniff(_decode(self._top()))

    def _head(self, top: bytes, wanted: tuple[str, ...] = ()) -> Head:
        with reading(self.label):
            text = _decode(top)
            # A few rows, or one column of dates and times, can split evenly in two ways; the
            # header then settles it.
            heads = []
            for delimiter in dict.fromkeys([self._dialect.delimiter, *",;\t| "]):
                heads.append(read_head(text, replace(self._dialect, delimiter=delimiter), wanted))
                if heads[-1].has(wanted) and heads[-1].fits_rows:
                    return heads[-1]
            return max(heads, key=lambda head: head.has(wanted))

    def columns(self) -> tuple[str, ...]:
        return self._head(self._top()).names

    def select(self, selection: Selection) -> TableSamples:
        top = self._top()
        head = self._head(top, selection.all)
        positions = [match(name, head.names, self.label) for name in selection.all]
        rows = [row for row in head.rows if len(row) == len(head.names)]
        cells = [row[position] for row in rows[:2000] for position in positions]
        numbers = guess_numbers(cells, head.dialect.delimiter)
        if numbers.decimal_mark is None:
            numbers = guess_numbers([c for row in rows for c in row], head.dialect.delimiter)
        columns = tuple(self._column(head, rows, position, numbers) for position in positions)
        if self._text.can_seek and rows:
            end = self._end()
            self._check_for_totals(end, [row[0] for row in rows], head.dialect)
            if len(head.names) - 1 in positions:
                self._check_last_cell(end, [row[-1] for row in rows], head.dialect)
        n_head_bytes = sum(map(len, top.splitlines(keepends=True)[: head.n_lines]))
        reader = CsvReader(
            self._text,
            head.dialect,
            len(head.names),
            head.n_lines,
            n_head_bytes,
            PIECE_BYTES,
            columns,
        )
        described = [Column(each.name, not isinstance(each.spelling, Numbers)) for each in columns]
        n_bytes = (self._file.size or 0) - n_head_bytes if self._text.can_seek else 0
        is_empty = n_bytes == 0 and self._text.can_seek
        pieces = [0] if is_empty else max(1, -(-n_bytes // PIECE_BYTES))
        return TableSamples(reader, selection.like(described), pieces)

    def _end(self) -> str:
        with reading(self.label), self._text.open() as stream:
            stream.seek(max(0, (self._file.size or 0) - 4096))
            return _decode(stream.read())

    def _check_for_totals(self, end: str, labels: list[str], dialect: Dialect) -> None:
        """A spreadsheet's last row of sums would pass for a sample, and stretch the bounds."""
        last = end.rstrip(f'\r\n\t "{dialect.delimiter}').rpartition("\n")[2].strip()
        if _TOTALS.match(last) and not any(map(_TOTALS.match, labels[:-1])):
            raise UnreadableError(
                f"The last row of {self.label}, {last[:80]!r}, looks like totals and not like a "
                "sample. Remove it or, if it is a sample, give it another label."
            )

    def _check_last_cell(self, end: str, first_cells: list[str], dialect: Dialect) -> None:
        """A file cut inside its last number still parses, but fixed decimals give it away."""
        last = re.split(rf"[\r\n\t{dialect.delimiter}]", end)[-1].strip()
        decimals = {_decimals(cell) for cell in first_cells[:-1] if cell not in MISSING}
        is_fixed = len(first_cells) > 100 and len(decimals) == 1
        if is_fixed and re.fullmatch(r"[-+\d.,]+", last) and _decimals(last) < decimals.pop():
            raise UnreadableError(
                f"{self.label} seems truncated: it stops at {last!r}, with fewer decimals than "
                "the rows above. If it is whole, end it with a line break."
            )

    def _column(
        self, head: Head, rows: list[list[str]], position: int, numbers: Numbers
    ) -> CsvColumn:
        name, cells = head.names[position], [row[position] for row in rows]
        try:
            spelling = guess_dates(cells) or numbers
            # Text is refused now, and not in the middle of a run.
            spelling.parse(pa.chunked_array([cells[:200]], pa.string()))
        except BadValue as bad:
            raise explain(bad, name, self._text, head.n_lines) from None
        return CsvColumn(name, position, spelling)


def _decimals(cell: str) -> int:
    found = re.search(r"[.,](\d*)$", cell.strip())
    return len(found[1]) if found else 0


def _decode(top: bytes) -> str:
    return top.decode("utf-8-sig", errors="replace")
