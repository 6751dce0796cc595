"""The tuned path: local Zarr chunks with at most zstd or blosc on them, decoded in place."""

import math
import mmap
import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dask_uat.samples.arrays.base import Shape

# numcodecs accepts a chunk that is too short for its buffer; this, left standing, reveals one.
_CANARY = np.frombuffer(bytes.fromhex("9d3b61f0c47ae8125fb7d90c36a4e1c8"), np.uint8)


@dataclass(frozen=True)
class PlainFormat:
    """How the bytes of a chunk's file become its values."""

    chunks: Shape
    dtype: np.dtype
    order: Literal["C", "F"]
    compressor: str | None

    @property
    def n_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize


def plain_format(array: Any) -> PlainFormat | None:
    """The format of an array's chunks, or None if only zarr-python can decode them."""
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        return None
    metadata = array.metadata
    if metadata.zarr_format == 2:
        if metadata.filters:
            return None
        dtype, order = array.dtype, metadata.order
        compressors = [metadata.compressor.codec_id] if metadata.compressor else []
    else:
        first, *rest = (codec.to_dict() for codec in metadata.codecs)
        if first["name"] != "bytes" or metadata.storage_transformers:
            return None
        big = first.get("configuration", {}).get("endian") == "big"
        dtype, order = array.dtype.newbyteorder(">" if big else "<"), "C"
        compressors = [codec["name"] for codec in rest]
    if compressors not in ([], ["zstd"], ["blosc"]):
        return None
    return PlainFormat(tuple(array.chunks), dtype, order, next(iter(compressors), None))


class ChunkDecoder:
    """Reads one chunk after another into the same memory."""

    def __init__(self, format: PlainFormat) -> None:
        self._format = format
        self._stored = np.empty(0, np.uint8)
        self._decoded = np.empty(format.n_bytes if format.compressor else 0, np.uint8)

    def decode(self, path: str) -> np.ndarray:
        """The whole chunk in a file, valid until the next call."""
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            raw = self._decompress(file, size) if self._format.compressor else self._map(file, size)
        return raw.view(self._format.dtype).reshape(self._format.chunks, order=self._format.order)

    def _map(self, file: Any, size: int) -> np.ndarray:
        if size != self._format.n_bytes:
            raise ValueError(f"it has {size:,} bytes, not {self._format.n_bytes:,}")
        return np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), np.uint8)

    def _decompress(self, file: Any, size: int) -> np.ndarray:
        from numcodecs import blosc, zstd

        if size > len(self._stored):
            self._stored = np.empty(size + size // 8, np.uint8)
        stored = self._stored[:size]
        filled = 0
        while filled < size and (n_read := file.readinto(stored[filled:].data)):
            filled += n_read
        stored = stored[:filled]
        if self._format.compressor == "blosc":
            # Blosc trusts the sizes in its header, and would read past the end of a cut file.
            n_decoded, _, n_stored = stored[4:16].view("<u4") if filled >= 16 else (0, 0, 0)
            if n_decoded != self._format.n_bytes or n_stored > filled:
                raise ValueError("its size does not match its header")
            blosc.decompress(stored, self._decoded)
        else:
            tail = self._decoded[-len(_CANARY) :]
            tail[:] = _CANARY[: len(tail)]
            zstd.decompress(stored, self._decoded)
            if len(tail) == len(_CANARY) and np.array_equal(tail, _CANARY):
                raise ValueError(f"it holds fewer than {self._format.n_bytes:,} bytes")
        return self._decoded
