"""Comparisons of columns and constants, each column in its own type."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dask_uat.samples.times import to_seconds

Constant = int | float | str
#: NumPy and Arrow give these functions the same names.
OPERATORS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def comparable(column: Any) -> tuple[Any, np.ndarray]:
    """A column as NumPy numbers or as Arrow text, and which of its values are not missing."""
    if not isinstance(column, np.ndarray) or column.dtype.kind in "OSUT":
        text = as_text(column)
        return text.fill_null(""), np.asarray(text.is_valid())
    known, values = ~np.ma.getmaskarray(column), np.ma.getdata(column)
    if values.dtype.kind in "Mm":
        values = to_seconds(values)
    if values.dtype.kind == "f":
        known &= ~np.isnan(values)
    return values.view(np.uint8) if values.dtype.kind == "b" else values, known


def as_text(column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, np.ndarray):
        # A masked cell becomes None, and so does the NaN that pandas puts among text.
        column = pa.array(column.tolist(), from_pandas=True)
    return column.cast(pa.large_string())


def compare(values: Any, operator: str, other: Any) -> np.ndarray:
    """``other`` is a constant, or a column like ``values``."""
    if not isinstance(values, np.ndarray):
        import pyarrow.compute as pc

        return np.asarray(getattr(pc, OPERATORS[operator])(values, other))
    if not isinstance(other, np.ndarray):
        other = _as_stored(other, values.dtype)
    return getattr(np, OPERATORS[operator])(values, other)


def is_among(values: Any, constants: Sequence[Constant]) -> np.ndarray:
    if not isinstance(values, np.ndarray):
        import pyarrow as pa
        import pyarrow.compute as pc

        return np.asarray(pc.is_in(values, pa.array(constants, values.type)))
    stored = [_as_stored(constant, values.dtype) for constant in constants]
    if values.dtype.kind == "f":
        return np.isin(values, stored)
    limits = np.iinfo(values.dtype)
    whole = [each for each in stored if isinstance(each, int) and limits.min <= each <= limits.max]
    return np.isin(values, np.array(whole, values.dtype))


def _as_stored(number: Any, dtype: np.dtype) -> Any:
    """What a column would hold for ``number``, so that 0.1 equals a float32 column's 0.1."""
    if dtype.kind != "f":
        return number
    with np.errstate(over="ignore"):
        rounded = dtype.type(number)
    return rounded if np.isfinite(rounded) and rounded != 0 else np.float64(number)


def date_seconds(text: str) -> float | None:
    """An ISO 8601 date as seconds since 1970, or None. A year or a month stands for its start."""
    text = text.strip()
    if re.fullmatch(r"\d{4}(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    try:
        date = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    ahead = np.timedelta64(date.utcoffset() or datetime.timedelta(0))
    return float(to_seconds(np.datetime64(date.replace(tzinfo=None), "us") - ahead))
