"""A record's arrays as Zarr v3 arrays.

They are read here and not by zarr, which would allocate whatever their metadata claims.
"""

import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from dask_uat.store.files import Files
from dask_uat.store.header import read_metadata
from dask_uat.store.record import NUMBER_KINDS, stored_form, to_json

CHUNK_BYTES = 2**23
#: Blosc's level 2 is zstd's level 3. Higher ones gain about 1% on measurements, at half the speed.
BLOSC_LEVEL, BLOSC_BLOCK_BYTES = 2, 2**20
#: Version 1 left out chunks of zeros. They may outweigh the stored ones by this factor, which a
#: table of that many outputs that are all zero would reach, or else take up to this many bytes.
_MOST_ZEROS_PER_STORED, _ZERO_BYTES_ALWAYS_ALLOWED = 16, 2**28


def array_files(name: str, array: np.ndarray) -> Iterator[tuple[str, bytes]]:
    """The path and contents of each file of one array."""
    import zarr
    from zarr.codecs import BloscCodec

    array = stored_form(name, array)
    files: dict[str, Any] = {}
    zarr.open_group(zarr.storage.MemoryStore(files), mode="w", zarr_format=3).create_array(
        name,
        data=array,
        chunks=_chunk_shape(array.shape, array.itemsize),
        compressors=BloscCodec(
            cname="zstd", clevel=BLOSC_LEVEL, shuffle="shuffle", blocksize=BLOSC_BLOCK_BYTES
        ),
        config={"write_empty_chunks": True},
    )
    for path, buffer in files.items():
        if path == f"{name}/zarr.json":
            yield path, to_json(json.loads(buffer.to_bytes()))
        elif path.startswith(f"{name}/"):
            yield path, buffer.to_bytes()


def read_arrays(files: Files, save: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Memory is touched only as stored chunks fill it, so a false shape costs next to nothing."""
    arrays, n_absent = {}, 0
    for name in names:
        if not all(part not in ("", ".", "..") for part in name.split("/")):
            raise ValueError(f"it names an array {name!r}")
        metadata = read_metadata(files, f"{save}/{name}/zarr.json")
        arrays[name] = allocate(name, metadata["data_type"], metadata["shape"])
        n_absent += _fill(arrays[name], files, f"{save}/{name}", metadata)
    n_stored = sum(array.nbytes for array in arrays.values()) - n_absent
    if n_absent > max(_ZERO_BYTES_ALWAYS_ALLOWED, _MOST_ZEROS_PER_STORED * n_stored):
        raise ValueError(f"it claims {n_absent:,} bytes of arrays that it does not hold")
    return {name: in_native_order(array) for name, array in arrays.items()}


def allocate(name: str, type_name: str, shape: Sequence[int]) -> np.ndarray:
    """Zeros, which take no memory until they are written."""
    dtype = np.dtype(type_name).newbyteorder("<")
    if dtype.kind not in NUMBER_KINDS or not shape:
        raise ValueError(f"{name} is not an array of numbers")
    n_bytes = math.prod(shape) * dtype.itemsize
    try:
        if n_bytes <= _total_memory():
            return np.zeros(shape, dtype)
    except MemoryError:
        pass
    raise ValueError(f"{name} claims {n_bytes:,} bytes, more memory than this machine can give")


@cache
def _total_memory() -> int:
    """To ask takes longer than to read a small array."""
    import psutil

    return int(psutil.virtual_memory().total)


def in_native_order(array: np.ndarray) -> np.ndarray:
    # Where no copy is needed, astype keeps the "<" in the type, and netCDF4 warns of it.
    native = array.dtype.newbyteorder("=")
    return array.astype(native, copy=False).view(native)


def _chunk_shape(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    rows = min(shape[0], CHUNK_BYTES // max(1, itemsize * math.prod(shape[1:])))
    return tuple(max(1, length) for length in (rows, *shape[1:]))


def _fill(array: np.ndarray, files: Files, folder: str, metadata: dict[str, Any]) -> int:
    """Decode an array's chunks into it, and count the bytes of those that are absent."""
    from numcodecs import Blosc, Zstd

    shape = _chunk_shape(array.shape, array.itemsize)
    if list(shape) != metadata["chunk_grid"]["configuration"]["chunk_shape"]:
        raise ValueError(f"{folder} claims the shape {array.shape}, which its chunks do not have")
    codec = {"zstd": Zstd, "blosc": Blosc}[metadata["codecs"][-1]["name"]]()
    n_absent = 0
    for number, start in enumerate(range(0, len(array) if array.size else 0, shape[0])):
        rows, chunk = array[start : start + shape[0]], np.zeros(shape, array.dtype)
        path = f"{folder}/c/{number}" + "/0" * (array.ndim - 1)
        try:
            stored = files.read(path, 2 * chunk.nbytes + 2**10)
        except FileNotFoundError:
            if isinstance(codec, Blosc):
                raise
            n_absent += rows.nbytes
            continue
        decode_into(chunk, stored, codec)
        rows[...] = chunk[: len(rows)]
    return n_absent


def decode_into(array: np.ndarray, stored: bytes | memoryview, codec: Any) -> None:
    """Decompress straight into an array. A frame that holds more is refused unread."""
    # Blosc trusts the length in its header, bytes 12 to 16, and would read past a cut-off frame.
    if codec.codec_id == "blosc" and int.from_bytes(stored[12:16], "little") != max(
        16, len(stored)
    ):
        raise ValueError("a chunk is cut off")
    codec.decode(stored, out=array.reshape(-1).view(np.uint8))
