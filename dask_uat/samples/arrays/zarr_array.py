"""A Zarr array: by the tuned path where its chunks are plain, else through zarr-python."""

import base64
import hashlib
import json
import math
import os
import struct
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import fsspec
import numpy as np
import zarr
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import FsspecStore, LocalStore, WrapperStore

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
from dask_uat.samples.arrays.cf import cf_decoded
from dask_uat.samples.arrays.plain_chunks import ChunkDecoder, plain_format
from dask_uat.samples.columns import check_dtype
from dask_uat.samples.errors import reading
from dask_uat.samples.stamps import digest, file_version

#: Up to this many chunks, the client looks for absent ones. Beyond, the tasks report them.
MAX_LISTED_CHUNKS = 10_000


def dimension_names(array: zarr.Array) -> tuple[str, ...] | None:
    """The names of an array's axes, as xarray or the v3 format records them."""
    names: Any = getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and all(names) and len(names) == array.ndim else None


def from_zarr(array: zarr.Array) -> Array:
    """An array's values, decoded as xarray would if it has named axes."""
    stored = ZarrArray(array)
    if dimension_names(array) is None:
        return stored
    attributes: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 2:
        if array.fill_value is not None:
            attributes["_FillValue"] = array.fill_value
    elif isinstance(attributes.get("_FillValue"), str):
        with reading(stored.label):
            text = attributes["_FillValue"]
            is_word = text in ("NaN", "Infinity", "-Infinity")
            fill = float(text) if is_word else struct.unpack("<d", base64.b64decode(text))[0]
        attributes["_FillValue"] = array.dtype.type(fill)
    return cf_decoded(stored, array.dtype, attributes)


class ZarrArray(Array):
    """The values as stored. A fill value is a value like any other."""

    chunks: Shape
    shards: Shape

    def __init__(self, array: zarr.Array) -> None:
        store = array.store
        self._folder: str | None = None
        if type(store) is LocalStore:
            # Workers may start in another folder.
            if not store.root.is_absolute():
                store = LocalStore(store.root.absolute(), read_only=True)
                array = zarr.open_array(
                    store, path=array.path, mode="r", zarr_format=array.metadata.zarr_format
                )
            self._folder = str(store.root / array.path)
        self._array = array
        self.label = self._folder or _describe(array)
        check_dtype(array.dtype, f"The array {self.label}")
        self.shape, self.is_time = tuple(array.shape), array.dtype.kind == "M"
        self.chunks = tuple(max(1, side) for side in array.chunks)
        self.shards = tuple(array.shards or self.chunks)
        self._format = plain_format(array) if self._folder else None
        self._n_files = math.prod(-(-n // s) for n, s in zip(self.shape, self.shards, strict=True))
        self._must_look_for_absent = True

    def for_rows(self, start: int, stop: int) -> Array:
        if self._must_look_for_absent and self._n_files <= MAX_LISTED_CHUNKS:
            self._must_look_for_absent = False
            with reading(self.label):
                stored = self._stored_keys()
            absent = [key for key in self._keys(whole(self.shape)) if key not in stored]
            if absent:
                which = f"{len(absent):,} of its {self._n_files:,} chunks, such as {absent[0]}"
                warnings.warn(self._absent_message(which), stacklevel=2)
        return self

    def reader(self) -> AbstractContextManager[Read]:
        reported = not self._must_look_for_absent

        def report_absent() -> None:
            nonlocal reported
            if not reported:
                from distributed import warn

                reported = True
                # This reaches the client from a worker, and Python shows equal warnings once.
                warn(self._absent_message("some of its chunks"))

        if self._format is None:
            load = partial(self._load_through_zarr, report_absent)
        else:
            load = partial(self._load_directly, ChunkDecoder(self._format), report_absent)
        return nullcontext(by_whole_chunks(load, self.shape, self.chunks))

    def _load_through_zarr(self, report_absent: Callable[[], None], box: Box) -> np.ndarray:
        first, *others = keys = self._keys(box)
        name = f"{self.label}/{first}" + (f" to {others[-1]}" if others else "")
        with reading(name):
            if self._must_look_for_absent and not all(
                sync((self._array.store_path / key).exists()) for key in keys
            ):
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

    def _stored_keys(self) -> set[str]:
        if self._folder:
            # Far quicker than LocalStore's own listing.
            folder = self._folder
            return {k for k in self._keys(whole(self.shape)) if os.path.exists(f"{folder}/{k}")}
        store, prefix = self._array.store, f"{self._array.path}/".lstrip("/")
        if not store.supports_listing or self._is_http:
            return set(self._keys(whole(self.shape)))
        return {key.removeprefix(prefix) for key in collect_aiterator(store.list_prefix(prefix))}

    @property
    def _is_http(self) -> bool:
        store = self._array.store
        return isinstance(store, FsspecStore) and "http" in store.fs.protocol

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        version = self._versions()
        metadata = json.dumps(self._array.metadata.to_dict(), sort_keys=True, default=str)
        return [
            digest(metadata, [(key, version(key)) for box in boxes for key in self._keys(box)])
            for boxes in regions
        ]

    def _versions(self) -> Callable[[str], str | None]:
        """For the key of a chunk, what changes when the chunk is written again."""
        store = self._array.store
        while isinstance(store, WrapperStore):
            store = store._store
        if isinstance(store, LocalStore):
            folder = (store.root / self._array.path).absolute().as_posix()
            listing = fsspec.filesystem("file").find(folder, detail=True)
        elif isinstance(store, FsspecStore) and not self._is_http:
            folder = f"{store.path}/{self._array.path}".rstrip("/")
            store.fs.invalidate_cache()
            listing = sync(store.fs._find(folder, detail=True))
        else:
            return self._hash_of_chunk
        versions = {path: f"{path} {file_version(info)}" for path, info in listing.items()}
        return lambda key: versions.get(f"{folder}/{key}")

    def _hash_of_chunk(self, key: str) -> str | None:
        stored = sync((self._array.store_path / key).get(default_buffer_prototype()))
        return None if stored is None else hashlib.sha256(stored.to_bytes()).hexdigest()


def _describe(array: zarr.Array) -> str:
    store = array.store
    if isinstance(store, FsspecStore):
        return store.fs.unstrip_protocol(f"{store.path}/{array.path}".rstrip("/"))
    return str(array.store_path)
