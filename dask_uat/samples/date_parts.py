"""Parts of dates, such as ``time.month``, as whole numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dask_uat.samples.times import CALENDAR_MONTHS, DAY

#: The period of each part. That of ``dayofyear`` follows the calendar.
_PERIODS = {
    "year": None,
    "quarter": 4.0,
    "month": 12.0,
    "day": None,
    "dayofyear": 366.0,
    "dayofweek": 7.0,
    "hour": 24.0,
    "minute": 60.0,
}
PART_NAMES = tuple(_PERIODS)


def split_part(name: str, is_column: Callable[[str], bool]) -> tuple[str, str | None]:
    """The column that ``name`` comes from, and which part of it. A real column wins."""
    base, _, part = name.rpartition(".")
    if base and part.casefold() in _PERIODS and not is_column(name) and is_column(base):
        return base, part.casefold()
    return name, None


@dataclass(frozen=True)
class DatePart:
    name: str
    #: The CF calendar that the dates were in, if not the real one.
    calendar: str | None = None

    def __post_init__(self) -> None:
        if self.name == "dayofweek" and self.calendar:
            raise ValueError(
                f"Dates in the calendar {self.calendar} fall on no real day of the week. "
                "Use another part, such as dayofyear."
            )

    @property
    def period(self) -> float | None:
        if self.name == "dayofyear" and self.calendar in CALENDAR_MONTHS:
            return float(sum(CALENDAR_MONTHS[self.calendar]))
        return _PERIODS[self.name]

    def of(self, seconds: np.ndarray) -> np.ndarray:
        """This part of each date, given in seconds since 1970; NaN for a missing one."""
        known = np.abs(seconds) < 2.0**62
        return np.where(known, self._of_known(np.where(known, seconds, 0.0)), np.nan)

    def _of_known(self, seconds: np.ndarray) -> np.ndarray:
        whole = np.floor(seconds).astype(np.int64)
        if self.name == "dayofweek":
            # Monday is 0, and 1970 began on a Thursday.
            return (whole // DAY + 3) % 7
        months = (whole // DAY).view("M8[D]").astype("M8[M]").view(np.int64)
        if self.name == "year":
            return months // 12 + 1970
        if self.name in ("month", "quarter"):
            return months % 12 // (3 if self.name == "quarter" else 1) + 1
        days_before, within = self._place_in_year(seconds, whole, months)
        if self.name in ("day", "dayofyear"):
            return within // DAY + 1 + (days_before if self.name == "dayofyear" else 0)
        return within // 3600 % 24 if self.name == "hour" else within // 60 % 60

    def _place_in_year(
        self, seconds: np.ndarray, whole: np.ndarray, months: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The days before each date's month, and its whole seconds into it, in its own calendar."""
        start = _first_day(months)
        if self.calendar is None:
            return start - _first_day(months - months % 12), whole - start * DAY
        lengths = np.array(CALENDAR_MONTHS.get(self.calendar, CALENDAR_MONTHS["noleap"]))
        month = months % 12
        leap_day = (self.calendar == "julian") & ((months // 12 + 1970) % 4 == 0)
        own, real = lengths[month] + (leap_day & (month == 1)), _first_day(months + 1) - start
        # This undoes the stretching of months in ``times``, and then its rounding.
        stretch = own / real if self.calendar == "360_day" else np.maximum(own / real, 1)
        within = np.floor(np.round((seconds - start * DAY) * stretch, 3)).astype(np.int64)
        return (np.cumsum(lengths) - lengths)[month] + (leap_day & (month > 1)), within


def _first_day(months: np.ndarray) -> np.ndarray:
    return months.view("M8[M]").astype("M8[D]").view(np.int64)
