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
_TIMES = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")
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
    #: The same with the day and the month swapped, if the top of the file allows that too.
    rival: str | None = None

    def parse(self, cells: pa.ChunkedArray) -> np.ndarray:
        text = pc.replace_substring_regex(_tidy(cells), " ?(UTC|GMT)$", "").to_pandas()
        seconds = _read_dates(text, self.format)
        if self.rival:
            other = _read_dates(text, self.rival)
            differ = pa.array((seconds != other) & ~np.isnan(other))
            _refuse(cells, differ, "is ambiguous: the day or the month may be first")
        failed = pa.array(np.isnan(seconds) & text.notna())
        _refuse(cells, failed, "is not a date like those at the top of the file")
        return seconds


def _read_dates(text: pd.Series, format: str) -> np.ndarray:
    formats = [format]
    if format != "ISO8601":
        # A spreadsheet leaves out the time at midnight, and "May" is both a name and its stub.
        day = re.sub(r"[ T]%[HI].*", "", format)
        days = (day, day.replace("%B", "%b"), day.replace("%b", "%B"))
        formats += [format.replace("%B", "%b"), *(d + time for d in days for time in _TIMES)]
    seconds = np.full(len(text), np.nan)
    for each in dict.fromkeys(formats):
        if (left := np.isnan(seconds) & text.notna().to_numpy()).any():
            dates = pd.to_datetime(text[left], format=each, utc=True, errors="coerce")
            seconds[left] = to_seconds(dates)
    return seconds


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
    if re.match(r"\d{4}[-/.]\d", known[0]):
        return Dates("ISO8601")
    formats, column = _date_formats(known[0]), pa.chunked_array([known])
    fitting = []
    for format in formats:
        with suppress(BadValue):
            Dates(format).parse(column)
            fitting.append(format)
    return Dates(*(fitting or formats[:1])) if formats else None


def _date_formats(example: str) -> list[str]:
    """What pandas makes of a date, with the month first and with the day first."""
    day = re.sub(r"[ T]\d\d?:\d\d.*", "", example)
    # It guesses neither a year of two digits nor every time of day.
    in_full = re.sub(r"^(\d\d?[-/.]\w+[-/.])(\d\d)$", r"\g<1>20\2", day)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        formats = [guess_datetime_format(in_full, dayfirst=first) for first in (False, True)]
        if in_full == day:
            whole = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
            formats = [each.removesuffix(" %Z") for each in whole if each] or formats
    year = "%Y" if in_full == day else "%y"
    return sorted({each.replace("%Y", year) for each in formats if each and "%Y" in each})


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
