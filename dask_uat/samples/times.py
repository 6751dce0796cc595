"""Dates as inputs: they travel as float64 seconds since 1970 in UTC."""

from typing import Any

import numpy as np

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_seconds(values: Any) -> np.ndarray:
    """Seconds since 1970 for dates of any kind, with NaN for missing ones.

    Dates with no time zone count as UTC. Durations give their length, and numbers pass through.
    """
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        import pandas as pd

        values = pd.DatetimeIndex(values).tz_convert(None)
    array = np.asarray(values)
    if array.dtype.kind in "Mm":
        return _ticks_to_seconds(array)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    return _objects_to_seconds(array.ravel()).reshape(array.shape)


def to_dates(seconds: Any) -> np.ndarray:
    """Dates to the microsecond, which is what float64 seconds hold today. NaN gives NaT."""
    seconds = np.asarray(seconds, dtype=np.float64)
    known = np.abs(seconds) < 9e12
    fraction, whole = np.modf(np.where(known, seconds, 0.0))
    ticks = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    return np.where(known, ticks, np.iinfo(np.int64).min).view("datetime64[us]")


def _ticks_to_seconds(array: np.ndarray) -> np.ndarray:
    unit, multiple = np.datetime_data(array.dtype)
    if unit not in _TICKS_PER_SECOND or multiple != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    array = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False)
    # Whole seconds are split off first, so that an instant gives the same float in any unit.
    whole, rest = np.divmod(array.view(np.int64), _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(array), np.nan, whole + rest / _TICKS_PER_SECOND[unit])


def _objects_to_seconds(values: np.ndarray) -> np.ndarray:
    import pandas as pd

    if any(hasattr(value, "calendar") for value in values[pd.notna(values)][:1]):
        return np.array([_model_date_to_seconds(value) for value in values], dtype=np.float64)
    try:
        return to_seconds(pd.to_datetime(values.astype(object), utc=True, format="ISO8601"))
    except (ValueError, TypeError) as error:
        cause = str(error).split(". You might")[0].splitlines()[0]
        raise ValueError(f"{cause}. Write dates as 2024-01-31 or 2024-01-31T12:00:00.") from None


def _model_date_to_seconds(date: Any) -> float:
    """Put a cftime date on the day of the same name, stretching months of 30 days to fit."""
    if not hasattr(date, "calendar"):
        return np.nan
    month = np.datetime64(12 * (date.year - 1970) + date.month - 1, "M")
    start, end = _ticks_to_seconds(np.array([month, month + np.timedelta64(1, "M")]))
    within = (date.day - 1) * 86400 + date.hour * 3600 + date.minute * 60 + date.second
    within += date.microsecond / 1e6
    if date.calendar in ("360_day", "all_leap"):
        within *= (end - start) / (date.daysinmonth * 86400)
    return start + within
