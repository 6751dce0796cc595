"""The CF conventions (missing values, packing, dates), applied a box at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read
from dask_uat.samples.columns import to_floats
from dask_uat.samples.errors import reading
from dask_uat.samples.times import to_seconds


def cf_decoded(stored: Array, dtype: np.dtype, attributes: Mapping[str, Any]) -> Array:
    """``stored`` as its attributes say to read it; itself if they ask for nothing."""
    given = [attributes.get(key) for key in ("_FillValue", "missing_value")]
    markers = [each for value in given if value is not None for each in np.ravel(value)]
    if dtype.kind == "f" or "_Unsigned" in attributes:
        # A marker given as a double must match the float32 that was stored for it.
        markers = [each.astype(dtype) for each in markers]
    markers = [float(each) if isinstance(each, str) else each for each in markers if each == each]
    coding: dict[str, Any] = {}
    if "scale_factor" in attributes or "add_offset" in attributes:
        # xarray unpacks in the type of these two. Through its shortest decimal, a float32
        # scale becomes the 0.001 that its writer meant, and not 0.00100000005.
        for key, default in (("scale_factor", 1.0), ("add_offset", 0.0)):
            coding[key] = np.float64(str(np.ravel(attributes.get(key, default))[0]))
    if "_Unsigned" in attributes:
        coding["_Unsigned"] = attributes["_Unsigned"]
    if re.match(r"\s*\w+ since +-?\d", str(attributes.get("units", ""))):
        coding |= {key: attributes[key] for key in ("units", "calendar") if key in attributes}
    is_coded = (coding or markers) and not stored.is_time
    return DecodedArray(stored, markers, coding) if is_coded else stored


class DecodedArray(Array):
    def __init__(self, stored: Array, markers: list[Any], coding: dict[str, Any]) -> None:
        self._stored, self._markers, self._coding = stored, markers, coding
        self.label, self.shape = stored.label, stored.shape
        self.chunks, self.shards = stored.chunks, stored.shards
        self.is_time = "units" in coding

    def for_rows(self, start: int, stop: int) -> Array:
        narrowed = copy(self)
        narrowed._stored = self._stored.for_rows(start, stop)
        return narrowed

    @contextmanager
    def reader(self) -> Iterator[Read]:
        with self._stored.reader() as read:
            yield lambda box: self._decode(read(box))

    def _decode(self, values: np.ndarray) -> np.ndarray:
        # xarray never sees a missing cell: in a model calendar it would make a date of it.
        present = values == values
        for marker in self._markers:
            present &= values != marker
        if not self._coding:
            return np.where(present, to_floats(values), np.nan)
        decoded = np.full(values.shape, np.nan)
        if present.any():
            decoded[present] = to_seconds(self._unpack(values[present]))
        return decoded

    def _unpack(self, values: np.ndarray) -> np.ndarray:
        import xarray as xr

        encoded = xr.Dataset({"values": ("cell", values, dict(self._coding))})
        dates = xr.coders.CFDatetimeCoder(time_unit="us")
        with reading(self.label):
            decoded = xr.decode_cf(encoded, decode_times=dates, decode_timedelta=False)
            return decoded["values"].to_numpy()

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return self._stored.stamps(regions)
