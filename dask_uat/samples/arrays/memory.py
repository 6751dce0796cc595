"""Arrays that need no storage: those in this process, and the positions along an axis."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, box_shape, grown, tiles
from dask_uat.samples.columns import as_stored, from_series, to_floats
from dask_uat.samples.layout import Column
from dask_uat.samples.stamps import digest

#: How a frame's column is read: as numbers or dates, as those or text, or exactly as it is.
Form = Literal["numbers", "stored", "arrow"]


class MemoryArray(Array):
    """A NumPy array, or the rows of one from ``first_row`` on."""

    def __init__(self, values: np.ndarray, label: str, first_row: int = 0) -> None:
        self.values, self.label, self.first_row = values, label, first_row
        self.shape = (first_row + len(values), *values.shape[1:])
        self.column = Column(None, values.dtype.kind == "M", is_text=values.dtype.kind in "OSUT")

    def reader(self) -> AbstractContextManager[Read]:
        return nullcontext(self._read)

    def _read(self, box: Box) -> np.ndarray:
        rows = slice(box[0].start - self.first_row, box[0].stop - self.first_row)
        return self.values[(rows, *box[1:])]

    def for_rows(self, start: int, stop: int) -> Array:
        return MemoryArray(self._read((slice(start, stop),)), self.label, start)

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [digest(*map(self._hash, boxes)) for boxes in regions]

    def _hash(self, box: Box) -> str:
        hasher = hashlib.sha256()
        for _, some in tiles(box, grown((1,) * len(box), box_shape(box), 2**18)):
            values = self._read(some)
            if self.column.is_text:
                hasher.update(repr(values.tolist()).encode())
            else:
                hasher.update(np.ascontiguousarray(to_floats(values)).data)
        return hasher.hexdigest()


class MemoryText(MemoryArray):
    """A column of text in Arrow, where it takes no Python object for each row."""

    def __init__(self, values: Any, label: str, first_row: int = 0) -> None:
        self.values, self.label, self.first_row = values, label, first_row
        self.shape, self.column = (first_row + len(values),), Column(None, is_text=True)

    def _read(self, box: Box) -> Any:
        return self.values[box[0].start - self.first_row : box[0].stop - self.first_row]

    def for_rows(self, start: int, stop: int) -> Array:
        import pyarrow as pa

        # A slice would be pickled with all of its parent's rows.
        return MemoryText(pa.concat_arrays([self._read((slice(start, stop),))]), self.label, start)


def series_of(frame: Any, key: Any) -> Any:
    """A column of a pandas frame, or a level of its index."""
    return frame[key] if key in frame.columns else frame.index.get_level_values(key)


def _in_arrow(series: Any, label: str) -> Any:
    import pyarrow as pa

    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # Objects of several kinds have only their text in common.
        return pa.array(series.astype("string"))


def series_array(frame: Any, key: Any, label: str, form: Form, first_row: int = 0) -> MemoryArray:
    series, label = series_of(frame, key), f"Column {key!r} of {label}"
    values = {"numbers": from_series, "stored": as_stored, "arrow": _in_arrow}[form](series, label)
    return (MemoryArray if isinstance(values, np.ndarray) else MemoryText)(values, label, first_row)


class Positions(Array):
    """0, 1, 2, ...: the coordinate of an axis that has none."""

    column = Column(None, is_position=True)

    def __init__(self, size: int, label: str) -> None:
        self.shape, self.label = (size,), label

    def reader(self) -> AbstractContextManager[Read]:
        return nullcontext(lambda box: np.arange(box[0].start, box[0].stop, dtype=np.float64))

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [digest(self.shape)] * len(regions)
