"""A record as one run of bytes, with little overhead for each array: the form of a part.

It is the length of a header, the header as deflated JSON, and then each array's Blosc frames.
"""

import json
import zlib

import numpy as np

from dask_uat.store.arrays import (
    BLOSC_BLOCK_BYTES,
    BLOSC_LEVEL,
    CHUNK_BYTES,
    allocate,
    decode_into,
    in_native_order,
)
from dask_uat.store.header import METADATA_BYTES
from dask_uat.store.record import Record, stored_form, to_json

_LENGTH_BYTES = 4


def pack(record: Record) -> bytes:
    from numcodecs import Blosc

    if record.parts:
        raise ValueError("A part cannot have parts of its own.")
    codec = Blosc("zstd", BLOSC_LEVEL, Blosc.SHUFFLE, BLOSC_BLOCK_BYTES)
    index, frames = {}, []
    for name, array in record.arrays.items():
        numbers = stored_form(name, array).reshape(-1)
        if is_sorted := _is_sorted_ids(array):
            numbers = np.diff(numbers, prepend=numbers.dtype.type(0)).astype(numbers.dtype)
        encoded = [codec.encode(chunk) for chunk in _chunks(numbers)]
        index[name] = [array.dtype.name, array.shape, is_sorted, list(map(len, encoded))]
        frames += encoded
    header = zlib.compress(to_json({"fields": record.fields, "arrays": index}))
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *frames])


def unpack(packed: bytes) -> Record:
    from numcodecs import Blosc

    view, codec = memoryview(packed), Blosc()
    at = _LENGTH_BYTES + int.from_bytes(view[:_LENGTH_BYTES], "little")
    header = json.loads(zlib.decompressobj().decompress(view[_LENGTH_BYTES:at], METADATA_BYTES))
    arrays = {}
    for name, (type_name, shape, is_sorted, lengths) in header["arrays"].items():
        array = allocate(name, type_name, shape)
        for chunk, length in zip(_chunks(array.reshape(-1)), lengths, strict=True):
            decode_into(chunk, view[at : at + length], codec)
            at += length
        if is_sorted:
            np.cumsum(array, dtype=array.dtype, out=array)
        arrays[name] = in_native_order(array)
    return Record(header["fields"], arrays)


def _is_sorted_ids(array: np.ndarray) -> bool:
    """Whether the steps between the numbers will compress better than the numbers."""
    is_list = array.ndim == 1 and array.dtype.kind in "iu"
    return is_list and bool(np.all(array[1:] >= array[:-1]))


def _chunks(numbers: np.ndarray) -> list[np.ndarray]:
    step = CHUNK_BYTES // numbers.itemsize
    return [numbers[start : start + step] for start in range(0, len(numbers), step)]
