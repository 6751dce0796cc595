"""Delimited text: the layout is judged once, and the rows are split among tasks by bytes."""

import re
from itertools import chain, filterfalse, islice

import pyarrow as pa
from pyarrow.types import is_string, is_timestamp

from dask_uat.samples.errors import reading
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.table import TableSamples
from dask_uat.samples.formats.text.header import find_layout
from dask_uat.samples.formats.text.layout import Layout
from dask_uat.samples.formats.text.reader import CsvColumn, CsvReader
from dask_uat.samples.formats.text.stream import TextFile, read_top, to_lines
from dask_uat.samples.formats.text.values import MISSING, guess_dates, guess_numbers, sort_of
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, fold, matches

PIECE_BYTES = 2**23
#: How much of a file shows its layout and how it spells numbers and dates.
HEAD_BYTES = 2**18
#: If this many rows are plain, the rest are not looked at, so thousands of files open quickly.
_FIRST_ROWS = 8
_PLAIN = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*")


class CsvSource(Source):
    def __init__(self, file: File, dialect: Dialect) -> None:
        self._file, self._dialect, self.label = file, dialect, file.label

    def _head(self, wanted: tuple[str, ...] = ()) -> tuple[TextFile, bytes, Layout]:
        with reading(self.label):
            text, top = read_top(self._file, HEAD_BYTES)
            with text.placing(0):
                return text, top, find_layout(to_lines(top), set(map(fold, wanted)))

    def columns(self) -> tuple[str, ...]:
        return self._head()[2].names

    def select(self, selection: Selection) -> TableSamples:
        text, top, layout = self._head(selection.all)
        n_head_bytes = sum(map(len, top.splitlines(keepends=True)[: layout.n_lines]))
        body = to_lines(top[n_head_bytes:])
        columns, starts_with_text = _choose(selection, layout, body, self.label)
        reader = CsvReader(self._file, text, layout, n_head_bytes, PIECE_BYTES, columns)
        if starts_with_text:  # It is refused now, and not in the middle of a run.
            with text.placing(n_head_bytes):
                list(reader.read_lines(body, _FIRST_ROWS))
        n_pieces = -((n_head_bytes - (self._file.size or 0)) // PIECE_BYTES) if text.can_seek else 1
        described = [_described(column, layout) for column in columns]
        return TableSamples(reader, selection.like(described), n_pieces or [0])


def _described(column: CsvColumn, layout: Layout) -> Column:
    kind, unit = column.type, layout.unit(column.position)
    zone = getattr(kind, "tz", None)
    return Column(
        column.name, is_timestamp(kind), unit, is_string(kind), time_zone=zone, is_untyped=True
    )


def _choose(selection: Selection, layout: Layout, body: list[str], label: str) -> tuple:
    places = dict(zip(selection.all, matches(selection.all, layout.names, label), strict=True))
    full = (cells for _, cells in layout.records(body) if len(cells) == layout.width)
    rows = list(islice(later := filterfalse(layout.is_remark, full), _FIRST_ROWS))
    first = [row[places[name]] for name in selection.used for row in rows]
    numbers = guess_numbers(first, layout.delimiter)
    if selection.tested or not numbers.decimal_mark or not all(map(_PLAIN.fullmatch, first)):
        rows += later
        numbers = guess_numbers([row[i] for row in rows for i in places.values()], layout.delimiter)
    numbers = numbers if numbers.decimal_mark else guess_numbers([*chain(*rows)], layout.delimiter)
    found, used = dict[int, CsvColumn](), set(selection.used)
    for name, i in places.items():
        known = [row[i] for row in rows if row[i] not in MISSING]
        kind = pa.float64() if name in used else _tested_type(known, name in selection.quoted)
        kind = pa.string() if name in selection.textual else kind
        if dates := guess_dates(known):
            kind = pa.timestamp("us", "UTC" if re.search(r":.*[-+Z]", known[0]) else None)
        spelling = dates or (numbers.fitted(known) if layout.delimiter in ";\t" else numbers)
        if name not in selection.all[: len(selection.all) - selection.n_kept]:
            # Its type is found from all its rows, unless only this reader knows its numbers.
            marks = "[.,]" if spelling.decimal_mark == "," else ","
            is_local = not dates and any(re.search(marks, cell) for cell in known)
            is_local = is_local and all(sort_of(cell) == "value" for cell in known)
            kind = pa.float64() if is_local else pa.string()
        found.setdefault(i, CsvColumn(layout.names[i], i, spelling, kind))
    return tuple(found[places[name]] for name in selection.all), "text" in map(sort_of, first)


def _tested_type(known: list[str], is_quoted: bool) -> pa.DataType:
    """Digits may be a code such as 007, or an identifier too long for a float."""
    n_words = sum(sort_of(c) == "text" or (is_quoted and bool(re.match(r"0\d", c))) for c in known)
    if 2 * n_words > len(known) or (is_quoted and (n_words or not known)):
        return pa.string()
    return pa.int64() if re.fullmatch(r"-?\d{10,}", max(["", *known], key=len)) else pa.float64()
