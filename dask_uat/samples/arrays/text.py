"""An array of text, which only ``where`` can use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, Shape, WrappedArray
from dask_uat.samples.layout import Column


def is_spelt_out(dtype: np.dtype, shape: Shape) -> bool:
    """Classic NetCDF holds text as single letters along a last axis."""
    return dtype == "S1" and len(shape) > 1


class TextArray(WrappedArray):
    """It gives Python strings, and None for an empty one: that is an unwritten cell."""

    def __init__(self, stored: Array, dtype: np.dtype) -> None:
        super().__init__(stored)
        self.column = Column(None, is_text=True)
        self._letters: Box = ()
        if is_spelt_out(dtype, stored.shape):
            self._letters, self.shape = (slice(0, stored.shape[-1]),), stored.shape[:-1]
            self.chunks = self.chunks and self.chunks[:-1]
            self.shards = self.shards and self.shards[:-1]

    @contextmanager
    def reader(self) -> Iterator[Read]:
        def text(box: Box) -> np.ndarray:
            values = read(box + self._letters)
            if self._letters:
                values = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
            return np.asarray(np.frompyfunc(_tidy, 1, 1)(values.astype(object)), object)

        with self._inner.reader() as read:
            yield text

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return self._inner.stamps([[box + self._letters for box in boxes] for boxes in regions])


def _tidy(value: object) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    # Fortran pads with spaces.
    return text.rstrip(" \0") or None if isinstance(text, str) else None
