"""The CF conventions (missing values, packing, dates), applied a box at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, WrappedArray
from dask_uat.samples.arrays.marks import Marks, markers_of, marks_of, meant_type, packing_of
from dask_uat.samples.columns import to_floats
from dask_uat.samples.crs import named_length
from dask_uat.samples.errors import reading
from dask_uat.samples.layout import Packing
from dask_uat.samples.stamps import digest
from dask_uat.samples.times import model_calendar, to_seconds

#: UDUNITS takes any of these words, in any case, between a unit of time and its origin.
_TIME_UNITS = re.compile(r"\s*(\w+)(?:\s+(?:since|after|from|ref)\s+|\s*@\s*)([-+]?\d.*)", re.I)
_SHORT_UNITS = {"d": "day", "h": "hour", "hr": "hour", "min": "minute", "s": "second"}
_SHORT_UNITS |= {"sec": "second", "ms": "millisecond", "msec": "millisecond", "us": "microsecond"}
_TIME_WORDS = {*_SHORT_UNITS.values(), "nanosecond", "month", "year"}
#: In these types alone, a stamp need not say that netCDF's default fill is missing.
_IMPLIED_FILLED = ("f4", "f8", "i4", "i8")


@dataclass(frozen=True)
class Coding:
    """What must be done to the values that an array gives."""

    marks: Marks
    #: The type that the stored bits stand for.
    dtype: np.dtype
    packing: Packing | None = None
    #: The units and calendar of dates.
    time: Mapping[str, str] | None = None
    #: The values have already been unpacked, or are to stay as they are.
    only_masks: bool = False

    def missing(self, values: np.ndarray, marks: Marks) -> np.ndarray:
        if not (self.only_masks and self.packing):
            is_whole = values.dtype.kind in "iu" and values.dtype.itemsize == self.dtype.itemsize
            return marks.missing(values.astype(self.dtype, copy=False) if is_whole else values)
        stored = (values.astype(np.float64) - self.packing.offset) / self.packing.scale
        if self.dtype.kind == "f":
            return marks.missing(stored.astype(self.dtype))
        stored, limits = np.rint(stored), np.iinfo(self.dtype)
        # What this packing cannot hold came from a file with another, whose range is not known.
        return marks.missing(stored) & ~((stored < limits.min - 1) | (stored > limits.max + 1))

    def decode(self, values: np.ndarray) -> np.ndarray:
        missing = self.missing(values, self.marks)
        if not self.only_masks:
            values = values.astype(self.dtype, copy=False)
            values = self.packing.unpack(values) if self.packing else values
        if self.time is None:
            return np.where(missing, np.nan, to_floats(values)) if missing.any() else values
        # xarray never sees a missing cell: in a model calendar it would make a date of it.
        seconds = np.full(values.shape, np.nan)
        if not missing.all():
            seconds[~missing] = to_seconds(_dates(values[~missing], self.time))
        return seconds


def _dates(values: np.ndarray, time: Mapping[str, str]) -> np.ndarray:
    import xarray as xr

    encoded = xr.Variable("cell", values, dict(time))
    return xr.coders.CFDatetimeCoder(time_unit="us").decode(encoded).to_numpy()


def _time_of(attributes: Mapping[str, Any]) -> dict[str, str] | None:
    found = _TIME_UNITS.fullmatch(str(attributes.get("units", "")))
    word = found[1].lower() if found else ""
    unit = _SHORT_UNITS.get(word) or _SHORT_UNITS.get(word[:-1], word.removesuffix("s"))
    if not found or (unit not in _TIME_WORDS and " since " not in found[0]):
        return None
    calendar = str(attributes.get("calendar", "standard")).strip().lower()
    return {"units": f"{unit}s since {found[2].strip().upper()}", "calendar": calendar}


def unit_of(attributes: Mapping[str, Any]) -> str | None:
    unit = attributes.get("units")
    return named_length(unit.strip()) or None if isinstance(unit, str) else None


def cf_decoded(
    stored: Array, dtype: np.dtype, attributes: Mapping[str, Any], is_filled: bool = False
) -> Array:
    """``stored`` as its attributes say to read it. See ``markers_of`` for ``is_filled``."""
    if stored.column.is_time:
        return stored
    with reading(stored.label):
        marks = marks_of(dtype, attributes, is_filled, stored.label)
        packing, time = packing_of(dtype, attributes), _time_of(attributes)
    calendar = model_calendar(time["calendar"]) if time else None
    stored.column = replace(
        stored.column,
        is_time=bool(time),
        unit=unit_of(attributes),
        calendar=calendar,
        packing=packing,
    )
    coding = Coding(marks, meant_type(dtype, attributes), packing, time)
    if not (marks or packing or time) and coding.dtype.kind == dtype.kind:
        return stored
    implied = Marks(markers_of(dtype, attributes, is_filled and dtype.str[1:] in _IMPLIED_FILLED))
    return DecodedArray(stored, coding, implied)


def masking(
    dtype: np.dtype,
    attributes: Mapping[str, Any],
    label: str,
    encoding: Mapping[str, Any] | None = None,
    is_filled: bool = False,
) -> Coding | None:
    """For values that keep their scale. ``encoding`` is what xarray has already applied."""
    if dtype.kind not in "iuf":
        return None
    encoding = encoding or {}
    stored = np.dtype(encoding.get("dtype", dtype))
    marks = marks_of(stored, {**encoding, **attributes}, is_filled, label)
    # xarray has made NaN of the markers that it moved to the encoding.
    masked = markers_of(stored, encoding, False)
    marks = replace(marks, markers=tuple(each for each in marks.markers if each not in masked))
    if not encoding and dtype.kind == "f" and _has_short_limits(attributes):
        # Arithmetic has dropped the scale that would turn these limits into the values' units.
        marks = Marks(marks.markers)
    meant = meant_type(stored, {**encoding, **attributes})
    return Coding(marks, meant, packing_of(stored, encoding), only_masks=True) if marks else None


def _has_short_limits(attributes: Mapping[str, Any]) -> bool:
    limits = (attributes.get(key) for key in ("valid_range", "valid_min", "valid_max"))
    return any(getattr(each, "dtype", None) in ("i1", "u1", "i2", "u2") for each in limits)


class DecodedArray(WrappedArray):
    def __init__(self, stored: Array, coding: Coding, implied: Marks) -> None:
        """``implied`` are the marks that a stamp stands for without naming them."""
        super().__init__(stored)
        self._coding, self._implied = coding, implied

    @contextmanager
    def reader(self) -> Iterator[Read]:
        def decoded(box: Box) -> np.ndarray:
            values, coding = read(box), self._coding
            with reading(self.label):
                if values.dtype.str[1:] in ("i8", "u8") and not (coding.packing or coding.time):
                    # As floats, two long identifiers could compare equal.
                    missing = coding.missing(values, coding.marks)
                    values = (
                        values if coding.only_masks else values.astype(coding.dtype, copy=False)
                    )
                    return np.ma.masked_array(values, missing) if missing.any() else values
                return coding.decode(values)

        with self._inner.reader() as read:
            yield decoded

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        stamps, marks = self._inner.stamps(regions), self._coding.marks
        if marks == self._implied:
            return stamps
        spelt = [str(each) for each in (*marks.markers, marks.lower, marks.upper)]
        return [digest(stamp, spelt) for stamp in stamps]
