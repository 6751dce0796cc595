"""Dates as inputs: they travel as float64 seconds since 1970 in UTC."""

from typing import Any

import numpy as np

DAY = 86400
#: The days in each month of the CF calendars whose years are all alike.
CALENDAR_MONTHS = {
    "noleap": (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31),
    "all_leap": (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31),
    "360_day": (30,) * 12,
}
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


def model_calendar(name: object) -> str | None:
    """The usual name of a CF calendar; None for one whose dates are real ones."""
    name = str(name).strip().lower()
    name = {"365_day": "noleap", "366_day": "all_leap"}.get(name, name)
    return name if name in CALENDAR_MONTHS or name == "julian" else None


def calendar_of(values: Any) -> str | None:
    """The model calendar of an array of cftime dates; None for any other array."""
    if getattr(values, "dtype", None) != np.dtype(object) or hasattr(values, "dask"):
        return None
    dates = (value for value in np.ravel(values)[:1000] if hasattr(value, "calendar"))
    return model_calendar(getattr(next(dates, None), "calendar", None))


def _ticks_to_seconds(array: np.ndarray) -> np.ndarray:
    unit, multiple = np.datetime_data(array.dtype)
    if unit not in _TICKS_PER_SECOND or multiple != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    array = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False)
    # Whole seconds are split off first, so that an instant gives the same float in any unit.
    whole, rest = np.divmod(array.view(np.int64), _TICKS_PER_SECOND[unit])
    seconds = np.where(np.isnat(array), np.nan, whole + rest / _TICKS_PER_SECOND[unit])
    # The last nanosecond of a month, which is how pandas ends a period, stays in that month.
    rounded_up = seconds - whole == 1
    return (
        np.where(rounded_up, np.nextafter(seconds, -np.inf), seconds)
        if rounded_up.any()
        else seconds
    )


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
    """Put a cftime date on the day of the same name, scaling a month that does not fit."""
    if not hasattr(date, "calendar"):
        return np.nan
    month = np.datetime64(12 * (date.year - 1970) + date.month - 1, "M")
    start, end = _ticks_to_seconds(np.array([month, month + np.timedelta64(1, "M")]))
    within = (date.day - 1) * DAY + date.hour * 3600 + date.minute * 60 + date.second
    within += date.microsecond / 1e6
    if date.calendar == "360_day" or date.daysinmonth * DAY > end - start:
        within *= (end - start) / (date.daysinmonth * DAY)
    return start + within
