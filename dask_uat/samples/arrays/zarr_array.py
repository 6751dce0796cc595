"""A Zarr array: by the tuned path where its chunks are plain, else through zarr-python."""

import base64
import json
import math
import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from dask_uat.runtime.warning import warn, warn_from_task
from dask_uat.samples.arrays.base import (
    Array,
    Box,
    Read,
    Shape,
    box_shape,
    by_whole_chunks,
    relative_to,
    tiles,
    whole,
)
from dask_uat.samples.arrays.cf import DecodedArray, cf_decoded, masking, unit_of
from dask_uat.samples.arrays.marks import Marks
from dask_uat.samples.arrays.plain_chunks import ChunkDecoder, plain_format
from dask_uat.samples.arrays.text import TextArray
from dask_uat.samples.arrays.zarr_stores import StoredChunks, anchored
from dask_uat.samples.columns import check_dtype
from dask_uat.samples.errors import ChangedError, reading
from dask_uat.samples.layout import Column
from dask_uat.samples.stamps import digest

#: Up to this many chunks, the client looks for absent ones. Beyond, the tasks report them.
MAX_LISTED_CHUNKS = 10_000
_CODING_KEYS = ("scale_factor", "add_offset", "units", "calendar", "_FillValue", "missing_value")


def dimension_names(array: zarr.Array) -> tuple[str, ...] | None:
    """The names of an array's axes, as xarray or the v3 format records them."""
    names: Any = getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and all(names) and len(names) == array.ndim else None


def reopened(array: zarr.Array) -> zarr.Array:
    """By its own metadata as it is now. A group's consolidated copy may predate an append."""
    with reading(_describe(array)):
        return zarr.open_array(
            anchored(array.store_path), mode="r", zarr_format=array.metadata.zarr_format
        )


def from_zarr(array: zarr.Array) -> Array:
    """An array's values. With named axes they are decoded as xarray would; else only masked."""
    stored = ZarrArray(array)
    if array.dtype.kind in "OSUT":
        return TextArray(stored, array.dtype)
    check_dtype(array.dtype, f"The array {stored.label}")
    attributes: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 3 and isinstance(attributes.get("_FillValue"), str):
        with reading(stored.label):
            attributes["_FillValue"] = _fill_from_text(attributes["_FillValue"])
    if dimension_names(array) is None:
        if "scale_factor" not in attributes:
            stored.column = replace(stored.column, unit=unit_of(attributes))
        coding = masking(array.dtype, attributes, stored.label)
        return DecodedArray(stored, coding, Marks()) if coding else stored
    if array.metadata.zarr_format == 2 and array.fill_value is not None:
        attributes["_FillValue"] = array.fill_value
    return cf_decoded(stored, array.dtype, attributes)


def _fill_from_text(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return struct.unpack("<d", base64.b64decode(text))[0]


class ZarrArray(Array):
    """The values as stored. A fill value is a value like any other."""

    chunks: Shape
    shards: Shape

    def __init__(self, array: zarr.Array) -> None:
        self._array, store = array, array.store
        self._folder = str(store.root / array.path) if type(store) is LocalStore else None
        self.label = self._folder or _describe(array)
        self.shape, self.column = tuple(array.shape), Column(None, array.dtype.kind == "M")
        self.chunks = tuple(max(1, side) for side in array.chunks)
        self.shards = tuple(array.shards or self.chunks)
        self._format = plain_format(array) if self._folder else None
        self._n_files = math.prod(-(-n // s) for n, s in zip(self.shape, self.shards, strict=True))
        self._is_too_large_to_list = self._n_files > MAX_LISTED_CHUNKS
        #: The version last seen, whether the client has looked for absent chunks, and found some.
        self._version: str | None = None
        self._has_looked = self._has_warned = False

    def version(self) -> str | None:
        with reading(self.label):
            version = StoredChunks(self._array).version()
        if version != self._version:
            self._version, self._has_looked = version, False
        return version

    def for_rows(self, start: int, stop: int) -> Array:
        if not self._has_looked:
            if _layout(reopened(self._array)) != _layout(self._array):
                raise ChangedError(f"The Zarr array {self.label}")
            self._has_looked = True
            if not self._is_too_large_to_list:
                self._look_for_absent()
        return self

    def _look_for_absent(self) -> None:
        with reading(self.label):
            absent = StoredChunks(self._array).absent(self._keys(whole(self.shape)))
        self._has_warned = bool(absent)
        if absent:
            which = f"{len(absent):,} of its {self._n_files:,} chunks, such as {absent[0]}"
            warn(self._absent_message(which))

    def reader(self) -> AbstractContextManager[Read]:
        reported = self._has_warned

        def report_absent() -> None:
            nonlocal reported
            if not reported:
                reported = True
                warn_from_task(self._absent_message("some of its chunks"))

        if self._format is None:
            load = partial(self._load_through_zarr, report_absent)
        else:
            load = partial(self._load_directly, ChunkDecoder(self._format), report_absent)
        return nullcontext(by_whole_chunks(load, self.shape, self.chunks))

    def _load_through_zarr(self, report_absent: Callable[[], None], box: Box) -> np.ndarray:
        first, *others = keys = self._keys(box)
        name = f"{self.label}/{first}" + (f" to {others[-1]}" if others else "")
        with reading(name):
            if self._is_too_large_to_list and not all(map(StoredChunks(self._array).has, keys)):
                report_absent()
            return np.asarray(self._array[box])

    def _load_directly(
        self, decoder: ChunkDecoder, report_absent: Callable[[], None], box: Box
    ) -> np.ndarray:
        def load(index: Shape, shared: Box) -> np.ndarray:
            path = f"{self._folder}/{self._array.metadata.encode_chunk_key(index)}"
            with reading(path):
                try:
                    return decoder.decode(path)[whole(box_shape(shared))]
                except FileNotFoundError:
                    report_absent()
                    return np.broadcast_to(self._fill_value, box_shape(shared))

        parts = list(tiles(box, self.chunks))
        if len(parts) == 1:
            return load(*parts[0])
        values = np.empty(box_shape(box), self._array.dtype.newbyteorder("="))
        for index, shared in parts:
            values[relative_to(shared, box)] = load(index, shared)
        return values

    @property
    def _fill_value(self) -> np.ndarray:
        fill = self._array.fill_value
        return np.array(0 if fill is None else fill, self._array.dtype)

    def _absent_message(self, which: str) -> str:
        return (
            f"The Zarr array {self.label} does not store {which}. They are read as its fill "
            f"value, {self._fill_value}. If the array was not fully written or copied, restore it."
        )

    def _keys(self, box: Box) -> list[str]:
        encode = self._array.metadata.encode_chunk_key
        return [encode(index) for index, _ in tiles(box, self.shards)]

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        version = StoredChunks(self._array).stamper()
        metadata = json.dumps(self._array.metadata.to_dict(), sort_keys=True, default=str)
        return [
            digest(metadata, [(key, version(key)) for box in boxes for key in self._keys(box)])
            for boxes in regions
        ]


def _layout(array: zarr.Array) -> str:
    """What a reader relies on. A title may be edited meanwhile."""
    metadata = array.metadata.to_dict()
    attributes: Any = metadata.pop("attributes", {})
    coding = {key: attributes.get(key) for key in _CODING_KEYS}
    return json.dumps([metadata, coding], sort_keys=True, default=str)


def _describe(array: zarr.Array) -> str:
    store = array.store
    if isinstance(store, FsspecStore):
        return store.fs.unstrip_protocol(f"{store.path}/{array.path}".rstrip("/"))
    return str(array.store_path)
