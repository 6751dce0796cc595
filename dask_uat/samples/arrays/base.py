"""An array that can be read a box at a time, and the arithmetic of boxes."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy

import numpy as np

from dask_uat.samples.layout import Column

Shape = tuple[int, ...]
Box = tuple[slice, ...]
#: Gives the values in a box. They are valid until the next call.
Read = Callable[[Box], np.ndarray]


class Array(ABC):
    """Numbers, dates or text, wherever they are kept. It pickles, and opens nothing until read."""

    label: str
    shape: Shape
    #: What is decoded at once, and what one task should read whole. None: any box will do.
    chunks: Shape | None = None
    shards: Shape | None = None
    #: What each of its columns is, but for the name.
    column: Column = Column(None)

    @abstractmethod
    def reader(self) -> AbstractContextManager[Read]:
        """Open the array for one thread."""

    @abstractmethod
    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        """For each list of boxes, a digest that changes with the values in them."""

    def version(self) -> str | None:
        """See ``Samples.version``."""
        return None

    def for_rows(self, start: int, stop: int) -> "Array":
        """What to send to a task that reads only these rows. Called on the client."""
        return self

    @property
    def width(self) -> int:
        """Its columns, when it is a table."""
        return math.prod(self.shape[1:])


class WrappedArray(Array):
    """The values of another array, changed as they are read."""

    def __init__(self, inner: Array) -> None:
        self._inner, self.label, self.column = inner, inner.label, inner.column
        self.shape, self.chunks, self.shards = inner.shape, inner.chunks, inner.shards

    def version(self) -> str | None:
        return self._inner.version()

    def for_rows(self, start: int, stop: int) -> Array:
        narrowed = copy(self)
        narrowed._inner = self._inner.for_rows(start, stop)
        return narrowed


def box_shape(box: Box) -> Shape:
    return tuple(side.stop - side.start for side in box)


def relative_to(box: Box, outer: Box) -> Box:
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True)
    )


def whole(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def tiles(box: Box, tile: Shape) -> Iterator[tuple[Shape, Box]]:
    """The index of each tile of a regular grid that meets a box, and what the two share."""
    if 0 in box_shape(box):
        return
    sides = list(zip(box, tile, strict=True))
    for index in itertools.product(*(range(s.start // n, -(-s.stop // n)) for s, n in sides)):
        yield (
            index,
            tuple(
                slice(max(side.start, i * n), min(side.stop, (i + 1) * n))
                for i, (side, n) in zip(index, sides, strict=True)
            ),
        )


def grown(tile: Shape, limit: Shape, n_cells: int) -> Shape:
    """Whole tiles joined, last axis first, into a box of up to ``n_cells`` within ``limit``."""
    sides = [max(1, min(side, size)) for side, size in zip(tile, limit, strict=True)]
    for axis in reversed(range(len(sides))):
        sides[axis] = max(1, min(limit[axis], sides[axis] * max(1, n_cells // math.prod(sides))))
    return tuple(sides)


def by_whole_chunks(load: Read, shape: Shape, chunks: Shape) -> Read:
    """Load the chunks around a box and keep them, so that the next box need not decode again."""
    held: Box | None = None
    values = np.empty(0)

    def read(box: Box) -> np.ndarray:
        nonlocal held, values
        if held is None or any(
            a.start < b.start or a.stop > b.stop for a, b in zip(box, held, strict=True)
        ):
            held, values = None, np.empty(0)
            hull = tuple(
                slice(side.start // n * n, min(size, -(-side.stop // n) * n))
                for side, n, size in zip(box, chunks, shape, strict=True)
            )
            values, held = load(hull), hull
        return np.asanyarray(values[relative_to(box, held)])

    return read
