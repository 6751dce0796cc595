"""Delimited text: the layout is judged once, and the rows are split among tasks by bytes."""

import re
from itertools import filterfalse, islice

import pyarrow as pa
from pyarrow.types import is_string, is_timestamp

from dask_uat.samples.errors import UnreadableError, reading
from dask_uat.samples.formats.dialect import REMEDY, Dialect
from dask_uat.samples.formats.table import TableSamples
from dask_uat.samples.formats.text.header import find_layout
from dask_uat.samples.formats.text.layout import Layout
from dask_uat.samples.formats.text.reader import CsvColumn, CsvReader
from dask_uat.samples.formats.text.stream import TextFile, to_lines
from dask_uat.samples.formats.text.values import (
    MISSING,
    Numbers,
    guess_dates,
    guess_numbers,
    sort_of,
)
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, fold, matches

PIECE_BYTES = 2**23
#: How much of a file shows its layout and how it spells numbers and dates.
HEAD_BYTES = 2**18
#: If this many rows are plain, the rest are not looked at, so thousands of files open quickly.
_FIRST_ROWS = 8
_PLAIN = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*")


class CsvSource(Source):
    def __init__(self, text: TextFile, dialect: Dialect) -> None:
        self._text, self._dialect, self.label = text, dialect, text.label

    def _head(self, wanted: tuple[str, ...] = ()) -> tuple[bytes, Layout]:
        with reading(self.label):
            lines, given = to_lines(top := self._text.top(HEAD_BYTES)), self._dialect.header_line
            if not any(map(str.strip, lines)):
                raise UnreadableError(f"{self.label} is empty.")
            if given and not "".join(lines[given - 1 : given]).strip():
                raise UnreadableError(
                    f"header_line is {given}, but the top of {self.label} has no names there. "
                    "Lines count from 1, blank ones included."
                )
            return top, find_layout(lines, set(map(fold, wanted)), self._dialect)

    def columns(self, wanted: tuple[str, ...] = ()) -> tuple[str, ...]:
        return self._head(wanted)[1].names

    def select(self, selection: Selection) -> TableSamples:
        text, (top, layout) = self._text, self._head(selection.all)
        try:
            positions = matches(selection.all, layout.names, self.label)
        except ValueError as error:
            raise ValueError(f"{error} {REMEDY}") from None
        n_head_bytes = sum(map(len, top.splitlines(keepends=True)[: layout.n_lines]))
        body = to_lines(top[n_head_bytes:])
        columns, has_text = _typed(selection, positions, layout, body, self._dialect.decimal)
        reader = CsvReader(text.file, text, layout, n_head_bytes, PIECE_BYTES, columns)
        if has_text:  # It is refused now, and not in the middle of a run.
            with text.placing(n_head_bytes):
                list(reader.read_lines(body, _FIRST_ROWS))
        n_pieces = -((n_head_bytes - (text.file.size or 0)) // PIECE_BYTES) if text.can_seek else 1
        described = [_described(column, layout) for column in columns]
        return TableSamples(reader, selection.like(described), n_pieces or [0])


def _described(column: CsvColumn, layout: Layout) -> Column:
    kind, unit = column.type, layout.unit(column.position)
    zone = getattr(kind, "tz", None)
    return Column(
        column.name, is_timestamp(kind), unit, is_string(kind), time_zone=zone, is_untyped=True
    )


def _typed(
    selection: Selection, positions: list[int], layout: Layout, body: list[str], decimal: str | None
) -> tuple[tuple[CsvColumn, ...], bool]:
    """The chosen columns, and whether the first rows have text where values must be."""
    places, used = dict(zip(selection.all, positions, strict=True)), set(selection.used)
    full = (cells for _, cells in layout.records(body) if len(cells) == layout.width)
    rows = list(islice(later := filterfalse(layout.is_remark, full), _FIRST_ROWS))
    first = [row[places[name]] for name in selection.used for row in rows]
    numbers = guess_numbers(first, layout.delimiter)
    if selection.tested or not numbers.decimal_mark or not all(map(_PLAIN.fullmatch, first)):
        rows += later
        numbers = guess_numbers([row[i] for row in rows for i in positions], layout.delimiter)
    if not numbers.decimal_mark:
        numbers = guess_numbers([cell for row in rows for cell in row], layout.delimiter)
    numbers = Numbers(decimal, grouped=True) if decimal else numbers
    found = dict[int, CsvColumn]()
    for name, i in places.items():
        known = [row[i] for row in rows if row[i] not in MISSING]
        is_text = name not in used and _is_text(known, name in selection.quoted)
        kind = pa.string() if is_text or name in selection.textual else pa.float64()
        if dates := guess_dates(known):
            kind = pa.timestamp("us", "UTC" if re.search(r":.*[-+Z]", known[0]) else None)
        spelling = dates or (numbers.fitted(known) if layout.delimiter in ";\t" else numbers)
        if name not in selection.all[: len(selection.all) - selection.n_kept]:
            # Its type is found from all its rows, unless only this reader knows its numbers.
            marks = "[.,]" if spelling.decimal_mark == "," else ","
            is_local = not dates and any(re.search(marks, cell) for cell in known)
            is_local = is_local and all(sort_of(cell) == "value" for cell in known)
            kind = pa.float64() if is_local else pa.string()
        is_exact = name not in used and kind == pa.float64()
        found.setdefault(i, CsvColumn(layout.names[i], i, spelling, kind, is_exact))
    return tuple(found[i] for i in positions), "text" in map(sort_of, first)


def _is_text(known: list[str], is_quoted: bool) -> bool:
    """Digits may be a code such as 007, or an identifier that no integer holds."""
    n_words = sum(sort_of(c) == "text" or (is_quoted and bool(re.match(r"0\d", c))) for c in known)
    is_long = any(len(c) >= 20 and c.isdecimal() and (len(c), c) >= (20, f"{2**64}") for c in known)
    return is_long or 2 * n_words > len(known) or (is_quoted and (n_words > 0 or not known))
