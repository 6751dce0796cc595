"""Read the values of flags: numbers, lists, dates, durations and names."""

import csv
import json
import os
import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import click

_LARGEST_WHOLE = 2**63


class Parsed(click.ParamType):
    """A flag's text read by a function, or one of a few ``words`` with a fixed meaning."""

    def __init__(self, name: str, read: Callable[[str], Any], expected: str, **words: Any) -> None:
        self.name, self.read, self.expected, self.words = name, read, expected, words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        if value.strip().lower() in self.words:
            return self.words[value.strip().lower()]
        try:
            return self.read(value.strip())
        except (ValueError, ArithmeticError, csv.Error):
            self.fail(f"{value!r} is not {self.expected}.", param, ctx)

    def or_words(self, **words: Any) -> "Parsed":
        return Parsed(self.name, self.read, f"{self.expected}, or {' or '.join(words)}", **words)


def _whole(text: str) -> int:
    number = Decimal(text)
    if abs(number) >= _LARGEST_WHOLE or number != number.to_integral_value():
        raise ValueError(text)
    return int(number)


def _length(text: str) -> Any:
    """A number in the input's units, or a duration such as ``6h`` for an input of dates."""
    try:
        return float(text)
    except ValueError:
        import pandas as pd

        if re.fullmatch(r"\d*\s*[MQY]S", text.strip()):
            return text
        # pandas reads "1M" as a minute or not at all, never as the month that was meant.
        if re.search(r"[\d\s]M$", text) or (duration := pd.Timedelta(text)) is pd.NaT:
            raise
        return duration


def _end(text: str) -> float | str:
    """A number, or an ISO date, which stays text."""
    try:
        return float(text)
    except ValueError:
        date = text.strip()
        datetime.fromisoformat(f"{date}-01" if re.fullmatch(r"\d{4}-\d\d", date) else date)
        return date


def _range(text: str) -> tuple[float | str, float | str]:
    # A time of day has colons too. Only one of them leaves a whole value on either side.
    found = []
    for colon in re.finditer(":", text):
        try:
            lo, hi = _end(text[: colon.start()]), _end(text[colon.end() :])
        except ValueError:
            continue
        if type(lo) is type(hi):
            found.append((lo, hi))
    if len(found) != 1:
        raise ValueError(text)
    return found[0]


def _limits(text: str) -> tuple[float | None, ...]:
    low, high = (end.strip().lower() for end in text.split(":"))
    return tuple(None if end in ("", "none") else float(end) for end in (low, high))


def _all_limits(text: str) -> Any:
    """With no colon, as in 0,none, they are the two ends of one pair."""
    return _one_or_each(_limits)(text if ":" in text else text.replace(",", ":"))


def _one_or_each(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def read_all(text: str) -> Any:
        values = [read(item.strip()) for item in text.split(",")]
        return values[0] if len(values) == 1 else values

    return read_all


def _assignment(text: str) -> tuple[str, str]:
    name, value = map(str.strip, text.split("=", 1))
    if not (name and value):
        raise ValueError(text)
    return name, value


def _with_height(text: str) -> Any:
    """A file, perhaps with a height or a field of heights. A URL's query has such signs too."""
    path, sign, height = text.rpartition("=")
    if not sign or not re.search(r"\.\w+$", path) or os.path.exists(text):
        return text
    try:
        return {path: float(height)}
    except ValueError:
        return {path: height}


def _periods(text: str) -> dict[str, Any]:
    name, rule = _assignment(text)
    return {name: [_end(edge) for edge in rule.split(",")] if "," in rule else rule}


def _names(text: str) -> list[str]:
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    if not names or not all(names):
        raise ValueError(text)
    return names


class _StorageOption(click.ParamType):
    name = "key=value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        key, equals, text = value.partition("=")
        try:
            if not key or not equals:
                raise ValueError
            # A password of digits is still text, so only these are read as JSON.
            if text.lower() in ("true", "false", "null"):
                return key, json.loads(text.lower())
            return key, json.loads(text) if text.startswith("{") else text
        except ValueError:
            # The text is not repeated: it may be a secret.
            self.fail("give KEY=VALUE, where a VALUE in braces is JSON.", param, ctx)


WHOLE = Parsed("n", _whole, "a whole number such as 4096 or 1e9")
WHOLES = Parsed("n[,n...]", _one_or_each(_whole), "a whole number, or one per axis with commas")
NUMBER = Parsed("x", float, "a number")
NUMBERS = Parsed("x[,x...]", _one_or_each(float), "a number, or several with commas between")
LENGTHS = Parsed(
    "x[,x...]",
    _one_or_each(_length),
    "a number or a duration such as 6h or 30D, or one per axis with commas",
)
PERIODS = Parsed(
    "p[,p...]",
    _one_or_each(lambda text: None if text.lower() == "none" else _length(text)),
    "a period or none for each axis, such as 360,none",
)
BOUNDS = Parsed(
    "lo:hi[,lo:hi...]",
    lambda text: [_range(item.strip()) for item in text.split(",")],
    "one LO:HI per axis with commas, such as 0:1,2020-01-01:2021-01-01",
)
LIMITS = Parsed("lo:hi", _all_limits, "LOW:HIGH, where either may be left out, as in 0: or 0:100")
COVARIATE_MAP = Parsed("name=raster", _assignment, "NAME=RASTER or NAME=VALUE")
WITH_HEIGHT = Parsed("file[=height]", _with_height, "a GIS file, or FILE=HEIGHT or FILE=FIELD")
MEAN_OVER = Parsed("input=period", _periods, "INPUT=PERIOD, as in time=MS, day=7 or day=0,31,59")
NAMES = Parsed("a[,b...]", _names, 'names with commas between, such as x,y or x,"depth, m"')
STORAGE_OPTION = _StorageOption()
