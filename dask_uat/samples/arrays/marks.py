"""How CF attributes mark a cell as missing, unwritten or invalid."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.runtime.warning import warn
from dask_uat.samples.layout import Packing

#: What netCDF leaves in a cell that was never written, if the variable names no _FillValue.
#: Bytes have too few values to spare one, so theirs counts as data.
_DEFAULT_FILLS: dict[str, float] = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


@dataclass(frozen=True)
class Marks:
    """They apply to the stored numbers, before any scale and offset."""

    markers: tuple[Any, ...] = ()
    lower: Any = None
    upper: Any = None

    def __bool__(self) -> bool:
        return self != Marks()

    def missing(self, stored: np.ndarray) -> np.ndarray:
        missing = stored != stored
        for marker in self.markers:
            missing |= stored == marker
        if self.lower is not None:
            missing |= stored < self.lower
        if self.upper is not None:
            missing |= stored > self.upper
        return missing


def meant_type(dtype: np.dtype, attributes: Mapping[str, Any]) -> np.dtype:
    """Classic NetCDF has no unsigned types, and marks them with ``_Unsigned``."""
    kind = {"true": "u", "false": "i"}.get(str(attributes.get("_Unsigned")).lower())
    is_other = kind and dtype.kind in "iu"
    return np.dtype(f"{kind}{dtype.itemsize}") if is_other else dtype.newbyteorder("=")


def packing_of(dtype: np.dtype, attributes: Mapping[str, Any]) -> Packing | None:
    if "scale_factor" not in attributes and "add_offset" not in attributes:
        return None
    # Through its shortest decimal, a float32 scale becomes the 0.001 that its writer meant,
    # and not 0.00100000005.
    scale, offset = (
        float(str(np.ravel(attributes.get(key, default))[0]))
        for key, default in (("scale_factor", 1.0), ("add_offset", 0.0))
    )
    return Packing(meant_type(dtype, attributes), scale, offset)


def markers_of(dtype: np.dtype, attributes: Mapping[str, Any], is_filled: bool) -> tuple[Any, ...]:
    """``is_filled``: netCDF wrote its default into the cells before any value was stored."""
    fill = attributes.get("_FillValue")
    if fill is None and is_filled:
        fill = _DEFAULT_FILLS.get(dtype.str[1:])
    given = [*_numbers(fill), *_numbers(attributes.get("missing_value"))]
    stored = (_as_stored(each, dtype, attributes) for each in given)
    return tuple(each for each in stored if each is not None and each == each)


def marks_of(dtype: np.dtype, attributes: Mapping[str, Any], is_filled: bool, label: str) -> Marks:
    both = _numbers(attributes.get("valid_range"))
    if len(both) != 2:
        both = [next(iter(_numbers(attributes.get(k))), None) for k in ("valid_min", "valid_max")]
    markers, packing = markers_of(dtype, attributes, is_filled), packing_of(dtype, attributes)
    if packing and packing.scale and dtype.kind in "iu" and _are_unpacked(both, attributes):
        stored = [e if e is None else np.rint((e - packing.offset) / packing.scale) for e in both]
        return Marks(markers, *(stored if packing.scale > 0 else stored[::-1]))
    limits = [None if each is None else _as_stored(each, dtype, attributes) for each in both]
    if [each is None for each in limits] != [each is None for each in both]:
        warn(
            f"The valid range of {label}, {both[0]} to {both[1]}, does not fit its type {dtype}, "
            "so it is not applied. To leave out the values beyond it, use where."
        )
        limits = [None, None] if "valid_range" in attributes else limits
    return Marks(markers, *limits)


def _are_unpacked(limits: list[Any], attributes: Mapping[str, Any]) -> bool:
    """Reanalyses give the valid range in the float type of the scale, and in its units."""
    scales = {e.dtype for e in _numbers(attributes.get("scale_factor")) if e.dtype.kind == "f"}
    return bool(scales) and scales == {each.dtype for each in limits if each is not None}


def _numbers(attribute: Any) -> list[Any]:
    """Some writers give numbers as text, and some give words."""
    numbers = []
    for each in () if attribute is None else np.ravel(attribute):
        with suppress(ValueError, TypeError):
            numbers.append(each if isinstance(each, np.number) else np.float64(each))
    return numbers


def _as_stored(number: Any, dtype: np.dtype, attributes: Mapping[str, Any]) -> Any:
    """In the variable's own type, so that a double matches the float32 that was stored for it."""
    meant = meant_type(dtype, attributes)
    with np.errstate(all="ignore"):
        if meant.kind not in "iu":
            return number.astype(meant)
        fits = any(number.astype(each).item() == number.item() for each in (dtype, meant))
        return np.array(int(number) % 2**64, np.uint64).astype(meant)[()] if fits else None
