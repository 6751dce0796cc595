"""Spreadsheets. Each sheet becomes text, so titles, units and totals are treated as in a CSV."""

import csv
import datetime
import gzip
import io
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from dask_uat.samples.errors import reading
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.gis.datasets import library
from dask_uat.samples.formats.gis.layers import LayeredSource
from dask_uat.samples.formats.text.source import CsvSource
from dask_uat.samples.formats.text.stream import TextFile
from dask_uat.samples.selection import Source

_STYLES, _WORKBOOK = "xl/styles.xml", "xl/workbook.xml"
#: No row is a header, and every cell is text.
_AS_CELLS = {f"OGR_{driver}_HEADERS": "DISABLE" for driver in ("XLSX", "ODS")}
_AS_CELLS |= {f"OGR_{driver}_FIELD_TYPES": "STRING" for driver in ("XLSX", "ODS")}
_SETTINGS_LOCK = threading.Lock()
#: Between the two days from which a workbook may count.
_DAYS_TO_1904 = datetime.date(1904, 1, 1) - datetime.date(1899, 12, 30)


@dataclass(frozen=True)
class SheetText(TextFile):
    """GDAL loads a sheet whole, and slowly, so that is done once and the text is kept."""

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
    pyogrio, sheets = library("pyogrio", file.label), {}
    # Numbers in cells have no spelling that a caller could know of.
    dialect = Dialect(",", None, dialect.header_line)
    with reading(file.label), _with_full_dates(file) as (path, is_from_1904), _as_cells(pyogrio):
        for name, _ in pyogrio.list_layers(path):
            if packed := _as_text(pyogrio, path, name, is_from_1904):
                text = SheetText(file, "gzip", "utf-8", str(name), packed)
                sheets[text.sheet] = CsvSource(text, dialect)
    return LayeredSource(file.label, sheets)


@contextmanager
def _as_cells(pyogrio: Any) -> Iterator[None]:
    """GDAL takes no notice of these as options of one file, so they are set for the process."""
    with _SETTINGS_LOCK:
        before = {name: pyogrio.get_gdal_config_option(name) for name in _AS_CELLS}
        pyogrio.set_gdal_config_options(_AS_CELLS)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)


@contextmanager
def _with_full_dates(file: File) -> Iterator[tuple[str, bool]]:
    """A copy in which each date shows its time, since GDAL drops what a format does not spell."""
    with tempfile.TemporaryDirectory() as folder, file.open() as stream, ZipFile(stream) as book:
        is_excel = _WORKBOOK in book.namelist()
        path = f"{folder}/book.{'xlsx' if is_excel else 'ods'}"
        with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as copy:
            for name in book.namelist():
                with book.open(name) as old, copy.open(name, "w") as new:
                    part = io.BytesIO(_full_dates(old.read())) if name == _STYLES else old
                    shutil.copyfileobj(part, new)
        yield path, is_excel and bool(re.search(rb'date1904="(1|true)"', book.read(_WORKBOOK)))


def _full_dates(styles: bytes) -> bytes:
    # Formats 14 to 17 are Excel's own for days, and 22 is its own for a day and a time.
    styles = re.sub(rb'numFmtId="1[4-7]"', b'numFmtId="22"', styles)
    days = rb'formatCode="[^"]*(?i:yy|\bd{1,4}\W+m|\bm{1,4}\W+d)[^"]*"'
    return re.sub(days, b'formatCode="YYYY-MM-DD HH:MM:SS.000"', styles)


def _as_text(pyogrio: Any, path: str, sheet: str, is_from_1904: bool) -> bytes | None:
    """Gzipped, with a line for each of the sheet's rows; None if it is empty."""
    packed, is_empty = io.BytesIO(), True
    with (
        pyogrio.raw.open_arrow(path, sheet, use_pyarrow=True) as (_, batches),
        gzip.open(packed, "wt", compresslevel=1, encoding="utf-8", newline="") as text,
    ):
        writer = csv.writer(text)
        for batch in batches:
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                cells = [" ".join((cell or "").splitlines()) for cell in row] if any(row) else []
                writer.writerow(map(_from_1904, cells) if is_from_1904 else cells)
                is_empty &= not cells
    return None if is_empty else packed.getvalue()


def _from_1904(cell: str) -> str:
    """GDAL counts every workbook's days from 1900."""
    if not (date := re.fullmatch(r"(\d{4})/(\d\d)/(\d\d)( \d\d:\d\d:[\d.]+)", cell)):
        return cell
    return f"{datetime.date(*map(int, date.groups()[:3])) + _DAYS_TO_1904}{date[4]}"
