"""What a table's rows look like: how lines split into cells, and which lines cannot be rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dask_uat.samples.formats.dialect import REMEDY
from dask_uat.samples.formats.text.stream import BadLine
from dask_uat.samples.formats.text.values import sort_of

#: What tools put before a comment, a header or the name of a segment.
MARK = re.compile(r"\s*(#+|/+|>|%+|!+|(?i:line|tie)(?=\s+[\w.:-]+\s*$))")
#: These start with a mark, but they are cells: #N/A, #12, ###, >100, ///, /a/b.
_MARKED_CELL = re.compile(r"#([A-Z]+[/!?].*|(?i:n/?a)|\d+|##+)|> *[-+]?[\d.,]+|///+|/[a-z].*")
PADDING = " \t\0\xa0"
TOTALS = re.compile(r"(?i:(grand |sub-?)?totals?|sum|average):?")
_GAP = re.compile(r"[ \t]+")


@dataclass(frozen=True)
class Layout:
    #: A space stands for any run of spaces and tabs.
    delimiter: str
    #: A backslash, where a quote inside quotes is written \" and not "".
    escape: str | None = None
    width: int = 0
    #: The columns that mostly hold numbers or dates.
    valued: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    #: The lines before the rows: titles, the header and the units.
    n_lines: int = 0
    #: Rows near the top are labelled "Total", so that is a category like any other.
    has_totals: bool = False

    def split(self, line: str) -> list[str]:
        """The cells. If a quote is left open, the last ends in a line break."""
        line = _GAP.sub(" ", line.strip()) if self.delimiter == " " else line.rstrip("\r\n")
        cells = next(self._reader([line + "\n"])) if '"' in line else line.split(self.delimiter)
        return [cell.strip(PADDING) for cell in cells]

    def _reader(self, lines: Iterable[str], **options: Any) -> Any:
        options |= {"delimiter": self.delimiter, "escapechar": self.escape}
        return csv.reader(lines, skipinitialspace=True, **options)

    def records(self, lines: Sequence[str], stop: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each record that is not empty, from line ``stop`` on, with its first line's index."""
        for index in range(stop, len(lines)):
            cells = self.split(lines[index]) if index >= stop else []
            if cells and cells[-1].endswith("\n") and not MARK.match(lines[index]):
                # Two stray quotes make one cell of the rows between, but it seldom ends cleanly.
                reader = self._reader(map(lines.__getitem__, range(index, len(lines))), strict=True)
                with suppress(csv.Error):
                    cells, stop = [cell.strip() for cell in next(reader)], index + reader.line_num
            # In a file of one column, "" is how a missing value is told from an empty row.
            if any(cells) or (len(cells) == 1 and '"' in lines[index]):
                yield index, cells

    def rows(self, lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
        """The records that are data. One that is neither that nor a remark is an error."""
        for index, cells in (each for each in self.records(lines) if not self.is_remark(each[1])):
            if cells[-1].endswith("\n"):
                fault = (
                    'has a quote (") that is never closed, or runs on into later rows. Remove it'
                )
            elif self._reorders(cells):
                fault = "puts the columns in a new order. Split the file there"
            elif (n := len(cells)) != self.width:
                fault = f"has {n} cell(s), but the table has {self.width}. If the file is not "
                fault += "truncated, mend that row, or start it with # if it is a note. "
                fault += REMEDY.removesuffix(".")
            elif not self.has_totals and TOTALS.fullmatch(next(filter(None, cells), "")):
                fault = "looks like totals and not like a sample. Remove it, or relabel it"
            else:
                yield index, cells
                continue
            raise BadLine(index, f"The row {lines[index].strip()[:80]!r} in <line> {fault}.")

    def is_remark(self, cells: list[str]) -> bool:
        """Whether a record below the header cannot be data."""
        if tuple(cells) in (self.names, self.units) or self.is_comment(cells):
            return not self._reorders(cells)
        if len(cells) == self.width or 0 not in self.valued[:1] or sort_of(cells[0]) != "text":
            return False
        # It starts with a word where rows have a value, and has too few numbers to be one.
        n_numbers = len(re.findall(r"\d+(?:[.:/-]\d+)*", " ".join(cells)))
        return n_numbers <= (len(self.valued) > 2 or len(cells) < self.width)

    def is_comment(self, cells: list[str]) -> bool:
        """Whether it starts with a comment's mark that cannot be part of a first cell."""
        if not (mark := MARK.match(line := self.delimiter.join(cells))):
            return False
        is_full = len(cells) == self.width
        others = {sort_of(cells[i]) for i in self.valued if 0 < i < len(cells)}
        is_prose = "value" not in others and (not is_full or "text" in others)
        if is_prose or _MARKED_CELL.fullmatch(cells[0]):
            return is_prose
        is_apart = self.delimiter == " " and cells[0] == mark[1] and not line[0].isalpha()
        is_label = is_full or not line.startswith(("#", f"{mark[1]} "))
        return 0 in self.valued[:1] or is_apart or not is_label

    def unmarked(self, cells: list[str]) -> tuple[str, ...]:
        """The names in a header that may be written as a comment."""
        first = re.sub(r"^(#+|/+|%+|!+)\s*", "", cells[0])
        return (first, *cells[1:]) if first or self.delimiter != " " else tuple(cells[1:])

    def unit(self, position: int) -> str | None:
        unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", self.units[position]) if self.units else ""
        return unit if sort_of(unit) and not re.fullmatch("[-=_:]+|.*\ufffd.*", unit) else None

    def _reorders(self, cells: list[str]) -> bool:
        """Files that were joined end to end may each have a header of their own."""
        names = () if cells[0].lstrip("-")[:1].isdigit() else self.unmarked(cells)
        return names != self.names and sorted(names) == sorted(self.names)
