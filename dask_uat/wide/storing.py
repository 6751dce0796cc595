"""Nested records of arrays, to and from one flat mapping. Their fields' names are the format."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

Item = TypeVar("Item")
_fields: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def to_arrays(value: Any, path: str = "") -> dict[str, np.ndarray]:
    """Of a record whose fields are arrays, numbers, records or tuples of those."""
    if isinstance(value, np.ndarray | np.number | int | float):
        return {path: np.atleast_1d(value)}
    if type(value) is tuple:
        items = {"n": len(value), **{str(number): item for number, item in enumerate(value)}}
    else:
        items = {name: getattr(value, name) for name in _fields(type(value))}
    parts = (to_arrays(item, f"{path}.{name}") for name, item in items.items())
    return {name: array for part in parts for name, array in part.items()}


def from_arrays(kind: type[Item], arrays: Mapping[str, np.ndarray], path: str = "") -> Item:
    """The caller's type decides what is made, and the arrays only fill it."""
    return _made(kind, arrays, path)


def _made(kind: Any, arrays: Mapping[str, np.ndarray], path: str) -> Any:
    if kind is np.ndarray:
        return arrays[path]
    if kind in (int, float):
        return kind(arrays[path].item())
    if get_origin(kind) is tuple:
        numbers = range(_made(int, arrays, f"{path}.n"))
        return tuple(_made(get_args(kind)[0], arrays, f"{path}.{number}") for number in numbers)
    fields = _fields(kind).items()
    return kind(**{name: _made(own, arrays, f"{path}.{name}") for name, own in fields})
