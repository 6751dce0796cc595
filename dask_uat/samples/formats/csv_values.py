"""Numbers and dates as people write them, and a refusal where one can be read two ways."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from dask_uat.samples.times import to_seconds

_WORDS = ("na", "n/a", "nan", "null", "none", "nat", "<na>", "#n/a", "#na", "#div/0!", "#value!")
MISSING: tuple[str, ...] = ("", "-", "--", ".", "?", "\\N", "NaN", "NaT", "None", "Null", *_WORDS)
MISSING += tuple(word.upper() for word in _WORDS)

_GROUPING = "[ '\u00a0\u202f\u2019]"
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(?i:inf|infinity|nan)"
#: 1,234 is a little over one in some countries, and over a thousand in others.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}


class BadValue(ValueError):
    def __init__(self, value: str, problem: str) -> None:
        super().__init__(value, problem)
        self.value, self.problem = value, problem


@dataclass(frozen=True)
class Numbers:
    #: None until some value shows which it is.
    decimal_mark: str | None = None
    #: The other mark has been seen between thousands.
    grouped: bool = False

    def parse(self, cells: pa.ChunkedArray) -> np.ndarray:
        text = pc.replace_substring(_tidy(cells), "\u2212", "-")
        text = pc.replace_substring_regex(text, rf"(\d){_GROUPING}(\d\d\d)", r"\1\2")
        for word, number in (("true", "1"), ("false", "0")):
            text = pc.replace_substring_regex(text, f"^(?i:{word})$", number)
        spelling = self
        if self.decimal_mark is None:
            marked = text.filter(pc.match_substring_regex(text, "[.,]"))
            spelling = guess_numbers(marked[:10_000].to_pylist(), None)
        text = spelling._with_points(text, cells)
        _refuse(cells, pc.invert(_matches(text, _PLAIN)), "is text and not a number")
        return pc.cast(pc.utf8_ltrim(text, "+"), pa.float64()).to_numpy()

    def _with_points(self, text: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        mark = self.decimal_mark or "."
        other = _OTHER_MARK[mark]
        if not self.grouped:
            _refuse(
                cells,
                _matches(text, _EITHER.pattern.replace("[.,]", f"[{other}]")),
                f"is ambiguous: its {other!r} may be a decimal mark or may separate thousands",
            )
        in_groups = _matches(text, _grouped_pattern(mark))
        text = pc.if_else(in_groups, pc.replace_substring(text, other, ""), text)
        return pc.replace_substring(text, mark, ".")


@dataclass(frozen=True)
class Dates:
    #: As for strptime, or "ISO8601".
    format: str

    def parse(self, cells: pa.ChunkedArray) -> np.ndarray:
        text = _tidy(cells).to_pandas()
        dates = pd.to_datetime(text, format=self.format, utc=True, errors="coerce")
        # A spreadsheet leaves out the time at midnight, and seconds that are zero.
        for time in (" %H:%M:%S", " %H:%M", "") if self.format != "ISO8601" else ():
            if (failed := dates.isna() & text.notna()).any():
                format = re.sub(r"[ T]%[HI].*", "", self.format) + time
                again = pd.to_datetime(text[failed], format=format, utc=True, errors="coerce")
                dates = dates.dt.as_unit("us").fillna(again.dt.as_unit("us"))
        failed = pa.array(dates.isna() & text.notna())
        _refuse(cells, failed, "is not a date like those at the top of the file")
        return to_seconds(dates)


def guess_numbers(cells: Sequence[str], delimiter: str | None) -> Numbers:
    """The decimal mark that a file's cells show."""
    marked = [cell for cell in map(str.strip, cells) if "," in cell or "." in cell]
    marked = [re.sub(_GROUPING, "", cell) for cell in marked]
    votes, grouped = dict.fromkeys(".,", 0), dict.fromkeys(".,", False)
    for mark in ".,":
        plain = re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?")
        in_groups = re.compile(_grouped_pattern(mark))
        for cell in marked:
            if not _EITHER.fullmatch(cell):
                is_grouped = bool(in_groups.fullmatch(cell))
                grouped[mark] |= is_grouped
                votes[mark] += is_grouped or bool(plain.fullmatch(cell))
    if any(votes.values()):
        mark = max(votes, key=votes.__getitem__)
        # Where commas separate cells, only a program that means thousands would quote 1,234.
        return Numbers(mark, grouped[mark] or (mark == "." and delimiter == ","))
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    if delimiter == ";" and any("," in cell and _EITHER.fullmatch(cell) for cell in marked):
        return Numbers(",")
    return Numbers()


def guess_dates(cells: Sequence[str]) -> Dates | None:
    """How a column's dates are written, or None if it does not hold dates."""
    known = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    if not known or not re.search(r"\d[-/.]\w+[-/.]\d|^\d{4}-\d\d$|[A-Za-z]{3}.*\d{4}", known[0]):
        return None
    if re.match(r"\d{4}[-/]\d", known[0]):
        return Dates("ISO8601")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        formats = {guess_datetime_format(known[0], dayfirst=first) for first in (False, True)}
    readings, column = {}, pa.chunked_array([known])
    for format in sorted(filter(None, formats)):
        with suppress(BadValue):
            readings[format] = Dates(format).parse(column)
    if len(readings) > 1 and (differ := np.not_equal(*readings.values())).any():
        raise BadValue(known[differ.argmax()], "is ambiguous: the day or the month may be first")
    format = next(iter(readings), None) or min(filter(None, formats), default=None)
    return Dates(format) if format else None


def _grouped_pattern(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}]\d{{3}})+([{mark}]\d*)?"


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(pc.utf8_trim(pc.utf8_trim_whitespace(cells), '"'))
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def _refuse(cells: pa.ChunkedArray, is_bad: pa.ChunkedArray, problem: str) -> None:
    if pc.any(is_bad).as_py():
        raise BadValue(cells.filter(is_bad)[0].as_py(), problem)
