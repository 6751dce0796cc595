"""Spreadsheets. Each sheet becomes text, so titles, units and totals are treated as in a CSV."""

import csv
import datetime
import gzip
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any
from zipfile import ZipFile

from dask_uat.samples.errors import library, reading
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.gis.layers import LayeredSource
from dask_uat.samples.formats.text.source import CsvSource
from dask_uat.samples.formats.text.stream import TextFile
from dask_uat.samples.selection import Source

_WORKBOOK, _ROOT = "xl/workbook.xml", "_rels/.rels"
_POINTER = (
    f'<Relationships><Relationship Id="rId1" Target="{_WORKBOOK}" Type="http://schemas.'
    'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>'
)
#: A row and a column, from 0.
Cell = tuple[int, int]


@dataclass(frozen=True)
class SheetText(TextFile):
    """A sheet can only be loaded whole, so that is done once and the text is kept."""

    sheet: str
    packed: bytes = field(repr=False)

    @property
    def label(self) -> str:
        return f"the sheet {self.sheet!r} of {self.file.label}"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with gzip.open(io.BytesIO(self.packed)) as stream:
            yield stream  # type: ignore[misc]


def open_sheets(file: File, dialect: Dialect) -> Source:
    calamine, sheets = library("python_calamine", file.label), {}
    # Numbers in cells have no spelling that a caller could know of.
    dialect = Dialect(",", None, dialect.header_line)
    # calamine does not tell which cells of an OpenDocument sheet are merged.
    has_merges = not file.label.lower().endswith(".ods")
    with reading(file.label), calamine.load_workbook(_package(file)) as book:
        for each in book.sheets_metadata:
            if each.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(each.name, load_merged_cells=has_merges)
            if rows := sheet.to_python(skip_empty_area=False):
                _fill_down(rows, sheet.merged_cell_ranges if has_merges else ())
                text = SheetText(file, "gzip", "utf-8", each.name, _as_text(rows))
                sheets[each.name] = CsvSource(text, dialect)
    return LayeredSource(file.label, sheets)


def _package(file: File) -> io.BytesIO:
    """Some programs leave out the part that points to the workbook, and calamine needs it."""
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    names = ZipFile(content).namelist()
    if _WORKBOOK in names and _ROOT not in names:
        with ZipFile(content, "a") as package:
            package.writestr(_ROOT, _POINTER)
    content.seek(0)
    return content


def _fill_down(rows: list[list[Any]], merged: Sequence[tuple[Cell, Cell]]) -> None:
    """A merged cell holds for each row of samples beside it, but not for a row of units."""
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            if not all(isinstance(cell, str) for cell in row):
                row[left] = rows[top][left]


def _as_text(rows: list[list[Any]]) -> bytes:
    """Gzipped, with a line for each of the sheet's rows."""
    text = io.StringIO()
    cells = (list(map(_spelt, row)) for row in rows)
    csv.writer(text).writerows(row if any(row) else () for row in cells)
    return gzip.compress(text.getvalue().encode(), compresslevel=1)


def _spelt(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, datetime.timedelta):
        return _spelt(cell.total_seconds())
    return str(int(cell) if isinstance(cell, bool) else cell)
