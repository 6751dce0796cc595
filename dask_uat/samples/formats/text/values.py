"""Numbers and dates as people write them, and a refusal where one can be read two ways."""

import re
from dataclasses import dataclass, field

import numpy as np

from dask_uat.samples.times import to_seconds

_WORDS = ("na", "n/a", "nan", "null", "none", "nat", "<na>", "#n/a", "#na", "#div/0!", "#value!")
MISSING = {"", "-", "--", ".", "?", "\\N", "NaN", "NaT", "None", "Null", "#NUM!", "#REF!", *_WORDS}
# Fortran fills a field with stars when a number overflows it.
MISSING |= {*map(str.upper, _WORDS), *("*" * n for n in range(1, 33))}

_SPACING = re.compile(r"[ '\u00a0\u202f\u2019](?<=\d.)(?=\d{3})")
#: 1,234 is a little over one in some countries, and over a thousand in others.
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = {m: rf"[-+]?[1-9]\d{{0,2}}(?:[{o}]\d{{3}})+(?:[{m}]\d*)?" for m, o in (".,", ",.")}
_NUMBER = (
    r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)([ed][-+]?\d+)?|inf)(?<!,)"
    rf"|{_GROUPED['.']}|{_GROUPED[',']}"
)
_VALUE = (
    rf"{_NUMBER}|true|false|\d+-\d+"
    r"|(\d+[-/.]\w+[-/.]\d+|(\d+ [a-z]{3,9}|[a-z]{3,9} \d+,?) \d{4})?"
    r"([ t]?\d\d?:[\d:.]+ ?([ap]m|z|utc|gmt|[-+][\d:]+)?)?"
)
_SORTS = re.compile(rf"(?is)(?P<value>{_VALUE})|(?P<digits>(?=\D*\d)[-+\d.,;|'\s]+)|(?P<text>.*)")
_TIMES = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")


def sort_of(cell: str) -> str | None:
    """One of "value", "text", "digits" for numbers that are run together, and None if missing."""
    return found.lastgroup if cell not in MISSING and (found := _SORTS.fullmatch(cell)) else None


class BadValue(ValueError):
    """Its arguments are a cell, and what is wrong with it."""


@dataclass(frozen=True)
class Numbers:
    #: None until some value shows which it is.
    decimal_mark: str | None = None
    #: The other mark has been seen between thousands.
    grouped: bool = False
    #: No value shows the mark, which is only the usual one with the file's separator.
    is_assumed: bool = field(default=False, repr=False)

    def fitted(self, column: list[str]) -> "Numbers":
        """No program writes both 987 and 1.200 for decimals, so that mark is in doubt."""
        if self.decimal_mark and not self.is_assumed:
            return self
        mark, other = ",." if self.is_assumed else ".,"
        whole = [cell for cell in column if cell.lstrip("-").isdigit()]
        marked = [cell for cell in column if cell[-4:-3] == mark]
        is_padded = any(cell.endswith("0") for cell in marked)
        runs_on = any(len(cell.lstrip("-")) == 3 for cell in whole)
        return Numbers(other) if whole and marked and (is_padded or runs_on) else self

    def parse(self, cells: list[str]) -> np.ndarray:
        spelling = self if self.decimal_mark else guess_numbers(cells, None)
        return np.array([np.nan if c in MISSING else spelling._number(c) for c in cells], float)

    def _number(self, cell: str) -> float:
        mark, other = ",." if self.decimal_mark == "," else ".,"
        text = _SPACING.sub("", cell).replace("\u2212", "-")
        if other in text and re.fullmatch(_GROUPED[mark], text):
            if not self.grouped and re.fullmatch(_EITHER, text):
                raise BadValue(cell, f"is ambiguous: its {other!r} may mark decimals or thousands")
            text = text.replace(other, "")
        elif other in text and self.grouped:
            raise BadValue(cell, f"is no number where the decimal mark is {mark!r}")
        # Fortran writes D for double precision.
        text = text.replace(mark, ".").lower().replace("d", "e").replace("_", "?")
        try:
            return float(text == "true" if text in ("true", "false") else text)
        except ValueError:
            raise BadValue(cell, "is text and not a number") from None


def guess_numbers(cells: list[str], delimiter: str | None) -> Numbers:
    """The decimal mark that a file's cells show."""
    text, votes = _SPACING.sub("", "\n".join(cells)).replace("\u2212", ""), []
    for mark in ".,":
        plain = rf"[-+]?\d*[{mark}]\d+(?:[eEdD][-+]?\d+)?"
        shown = re.findall(rf"(?m)^(?!{_EITHER}$)(?:{plain}|({_GROUPED[mark]}))$", text)
        votes.append((len(shown), mark, any(shown)))
    n_votes, mark, grouped = max(votes)
    if n_votes:
        # Where commas separate cells, only a program that means thousands would quote 1,234.
        return Numbers(mark, grouped or (mark == "." and delimiter == ","))
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    has_comma = delimiter == ";" and re.search(r"(?m)^[-+]?\d+,\d+$", text)
    return Numbers(",", is_assumed=True) if has_comma else Numbers()


@dataclass(frozen=True)
class Dates:
    #: As for strptime, or "ISO8601".
    format: str
    #: The same with the day and the month swapped, if the top of the file allows that too.
    rival: str | None = None
    decimal_mark = None

    def parse(self, cells: list[str]) -> np.ndarray:
        seconds = _read_dates(cells, self.format)
        other = _read_dates(cells, self.rival) if self.rival else seconds
        for row in np.flatnonzero((seconds != other) & ~np.isnan(other)):
            raise BadValue(cells[row], "is ambiguous: the day or the month may be first")
        for row in np.flatnonzero(np.isnan(seconds) & ~np.isin(cells, [*MISSING])):
            raise BadValue(cells[row], "is not a date like those at the top of the file")
        return seconds


def _read_dates(cells: list[str], format: str) -> np.ndarray:
    import pandas as pd

    # A spreadsheet leaves out the time at midnight, and "May" is both a name and its stub.
    day = re.sub(r"[ T]%[HI].*", "", format)
    days = (day, day.replace("%B", "%b"), day.replace("%b", "%B")) if "%" in day else ()
    text = np.array([re.sub(" ?(UTC|GMT)$", "", cell) for cell in cells], object)
    seconds, known = np.full(len(text), np.nan), np.array([c not in MISSING for c in cells], bool)
    for each in (format, format.replace("%B", "%b"), *(d + time for d in days for time in _TIMES)):
        if (left := np.isnan(seconds) & known).any():
            dates = pd.to_datetime(text[left], format=each, utc=True, errors="coerce")
            seconds[left] = to_seconds(dates)
    return seconds


def guess_dates(known: list[str]) -> Dates | None:
    """How a column's dates are written, or None if it does not hold dates."""
    if not known or not re.search(r"\d[-/.]\w+[-/.]\d|^\d{4}-\d\d$|[A-Za-z]{3}.*\d{4}", known[0]):
        return None
    if re.fullmatch(_NUMBER, known[0], re.IGNORECASE):
        return None
    if re.match(r"\d{4}[-/.]\d", known[0]):
        return Dates("ISO8601")
    from pandas.tseries.api import guess_datetime_format

    # pandas warns of a date that has only one reading, so it is shown one that has both.
    first = re.sub(r"(?<!\d)\d\d?([-/.])\d\d?(?=[-/.]\d)", r"01\g<1>02", known[0], count=1)
    # It guesses neither a year of two digits nor every time of day.
    day = re.sub(r"[ T]\d\d?:\d\d.*", "", first)
    in_full, is_short = re.subn(r"^(\d\d?[-/.]\w+[-/.])(\d\d)$", r"\g<1>20\2", day)
    example = first if not is_short and guess_datetime_format(first) else in_full
    guesses = {guess_datetime_format(example, dayfirst=each) or "" for each in (False, True)}
    year = "%y" if is_short else "%Y"
    formats = sorted(g.removesuffix(" %Z").replace("%Y", year) for g in guesses if "%Y" in g)
    n_unread = {each: np.isnan(_read_dates(known, each)).sum() for each in formats}
    fitting = [each for each in formats if not n_unread[each]]
    return Dates(*(fitting or [min(formats, key=n_unread.__getitem__)])) if formats else None
