"""How a delimited text file is laid out, judged from its first lines."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from dask_uat.samples.selection import fold

_LINE_END = re.compile(rb"\r\n|\n|\r")
_BLANKS = re.compile(r"[ \t]+")
_STARTS_AS_NUMBER = re.compile(r"\s*[-+]?[.,]?\d")
#: Records that must parse after a line break for it to count as the end of a record.
_PROOF_RECORDS = 4


@dataclass(frozen=True)
class Dialect:
    #: A space stands for any run of spaces and tabs.
    delimiter: str
    #: A quote inside quotes is written \" and not "".
    backslash: bool = False

    def _reader(self, text: str, strict: bool) -> Any:
        lines: Any = io.StringIO(text, newline="")
        if self.delimiter == " ":
            lines = (_BLANKS.sub(" ", line.strip()) for line in lines)
        escape = "\\" if self.backslash else None
        return csv.reader(lines, delimiter=self.delimiter, escapechar=escape, strict=strict)

    def records(self, text: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each record that is not empty, with the number of the line on which it ends."""
        reader = self._reader(text, strict)
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells

    def check_quotes(self, text: str) -> None:
        """Two stray quotes make one cell of the rows between them, but it seldom ends cleanly."""
        reader = self._reader(text, strict=True)
        while True:
            first = reader.line_num
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > first + 1:
                    line = next(islice(io.StringIO(text, newline=""), first, None)).strip()
                    raise ValueError(
                        f'a quote (") in the row {line[:80]!r} runs on into later rows'
                    ) from None

    def record_start(self, window: bytes, n_fields: int) -> int | None:
        """The offset after the first line break in ``window`` that is not inside quotes.

        Nothing before the window is known, so a break counts if whole records follow it.
        """
        breaks = (found.end() for found in _LINE_END.finditer(window))
        candidates = list(islice(breaks, 200))
        if b'"' in window:
            for start in candidates:
                if self._begins_record(window[start:], n_fields):
                    return start
        return candidates[0] if candidates else None

    def _begins_record(self, rest: bytes, n_fields: int) -> bool:
        try:
            records = self.records(rest.decode(errors="replace"), strict=True)
            widths = [len(cells) for _, cells in islice(records, _PROOF_RECORDS)]
        except csv.Error:
            return False
        return all(width == n_fields for width in widths)


@dataclass(frozen=True)
class Head:
    """The top of a file: what stands above the rows, and the first rows."""

    dialect: Dialect
    names: tuple[str, ...]
    #: The lines before the first row: titles, and the header if there is one.
    n_lines: int
    rows: list[list[str]]

    def has(self, wanted: Collection[str]) -> bool:
        return set(map(fold, wanted)) <= set(map(fold, self.names))

    @property
    def fits_rows(self) -> bool:
        return not self.rows or any(len(row) == len(self.names) for row in self.rows)


@cache
def _duckdb() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def sniff(text: str) -> Dialect:
    """DuckDB's verdict on the last lines of ``text``, where no title can mislead it."""
    import duckdb

    lines = [line for line in text.splitlines() if line.strip(' \t,;|"') and line[0] != "#"]
    rows = [line for line in lines if re.search(r"\d", line) and line.count('"') % 2 == 0]
    rows = rows[-max(1, min(200, len(rows) // 2)) :] or lines[-1:]
    # Commas come last: with decimal commas, "1,5;2,5" also splits evenly at them.
    rows = [re.sub(r"(?<=\d),(?=\d)", ".", row) for row in rows] if _has_other(rows) else rows
    with tempfile.TemporaryDirectory() as folder, _duckdb().cursor() as cursor:
        path = Path(folder, "rows.csv")
        path.write_text("\n".join(rows) + "\n", encoding="utf-8")
        try:
            delimiter, columns = cursor.execute(
                "SELECT Delimiter, Columns FROM sniff_csv(?, header = false, all_varchar = true, "
                "quote = '\"', ignore_errors = true)",
                [str(path)],
            ).fetchone()
        except duckdb.Error:
            delimiter, columns = ",", ()
    if len(columns) <= 1:
        delimiter = " " if rows and all(_BLANKS.search(row.strip()) for row in rows) else ","
    return Dialect(delimiter, _has_backslash_quotes(text))


def _has_other(rows: list[str]) -> bool:
    """Outside quotes, one separator other than the comma is in every row."""
    bare = [re.sub(r'"[^"]*"', "", row) for row in rows]
    return any(all(sign in row for row in bare) for sign in "\t;|")


def _has_backslash_quotes(text: str) -> bool:
    return re.search(r'\\"[^\r\n,;\t|"]', text) is not None


def read_head(text: str, dialect: Dialect, wanted: Collection[str] = ()) -> Head:
    """Find the header: the record with most of the ``wanted`` names, or else the fullest."""
    records = list(dialect.records(text))
    if not records:
        raise ValueError("it is empty")
    folded = set(map(fold, wanted))
    above = list(takewhile(lambda record: not _is_row(record[1]), records[:1000]))
    body = Counter(len(cells) for _, cells in records[len(above) :] if not is_comment(cells))
    width = body.most_common(1)[0][0] if body else None
    # Numbers in a title, or names such as 2020, make what is above the rows look like a row.
    named = (each for each in records[:1000] if folded and folded <= set(map(fold, each[1])))
    candidates = [*above, *islice(named, 1)]
    if not candidates:
        return Head(
            dialect, tuple(f"column{i}" for i in range(width or 0)), 0, [c for _, c in records]
        )

    def merit(record: tuple[int, list[str]]) -> tuple[int, ...]:
        names = _header_names(record[1])
        n_wanted = len(folded.intersection(map(fold, names)))
        return n_wanted, len(names) == width, not is_comment(record[1]), sum(map(bool, names))

    n_lines, header = max(candidates, key=merit)
    names = _header_names(header)
    rows = [cells for line, cells in records if line > n_lines and not is_comment(cells)]
    return Head(dialect, _fit_to_rows(names, rows), n_lines, rows)


def is_comment(cells: list[str]) -> bool:
    """It starts with #, and not as a spreadsheet's #N/A or a label such as #12 does."""
    return re.match(r"#(?![A-Z]+[/!?]|\d)", cells[0]) is not None


def _is_row(cells: list[str]) -> bool:
    """A header has no number in it, and a title has little but its first cell."""
    numbers = [re.fullmatch(r"\s*[-+]?[\d.,:/ T-]*\d([eE][-+]?\d+)?\s*", cell) for cell in cells]
    return not is_comment(cells) and sum(map(bool, numbers)) >= min(2, len(cells))


def _header_names(cells: list[str]) -> tuple[str, ...]:
    # numpy.savetxt writes its header as a comment.
    names = [cell.strip().strip('"') for cell in cells]
    if names[0] == "#" and len(names) > 1:
        return ("#", *names[1:])
    return (names[0].removeprefix("#").strip(), *names[1:])


def _fit_to_rows(names: tuple[str, ...], rows: list[list[str]]) -> tuple[str, ...]:
    """Allow for a separator at the end of only the header, or of only the rows."""
    if not rows:
        return names
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width == len(names) - 1 and names[0] == "#":
        return names[1:]
    if width < len(names) and not any(names[width:]):
        return names[:width]
    if width > len(names) and not any("".join(row[len(names) :]).strip() for row in rows):
        return names + ("",) * (width - len(names))
    return names
