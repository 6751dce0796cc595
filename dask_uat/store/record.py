"""What a store holds."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

#: Booleans, integers and floats: the kinds of array that a record may hold.
NUMBER_KINDS = "biuf"


@dataclass(frozen=True)
class Record:
    """JSON fields and numeric arrays: nothing that could run when it is read."""

    fields: dict[str, Any]
    arrays: dict[str, np.ndarray]
    #: JSON that ``peek`` gives without reading an array.
    summary: dict[str, Any] = field(default_factory=dict)
    #: Records that are stored apart. To write, each is a ``Record``, a ``Delayed`` or future of
    #: one, or a ``Loadable`` such as a ``Part``. When read, each is a ``Part``.
    parts: Mapping[str, Any] = field(default_factory=dict)


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=_from_numpy).encode()


def stored_form(name: str, array: np.ndarray) -> np.ndarray:
    """An array's numbers in C order, least significant byte first."""
    if array.dtype.kind not in NUMBER_KINDS or array.ndim == 0:
        raise TypeError(f"{name} is {array.dtype} of shape {array.shape}, not an array of numbers.")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


def checksum(description: Any, arrays: Mapping[str, np.ndarray]) -> int:
    """A CRC-32 of JSON and arrays. Zarr reads a lost chunk as zeros, so only this can tell."""
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name}{list(array.shape)}".encode(), crc)
        crc = zlib.crc32(stored_form(name, array).reshape(-1).data, crc)
    return crc


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"{value!r} cannot be stored as JSON.")
    return value.tolist()
