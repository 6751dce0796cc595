"""The regional parts of a surface, each unpacked when a point first falls in it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from dask_uat.models.parts import Holder, Item, LazyParts
from dask_uat.store import Record
from dask_uat.surface.splines.lattices import Box, Lattices


class RegionalParts(LazyParts[Item]):
    def __init__(
        self, boxes: Box, holders: Sequence[Holder], read: Callable[[Record, Box], Item]
    ) -> None:
        """``boxes`` are n × d, in an order that keeps neighbours together."""
        super().__init__(holders, partial(_read_in_box, read, boxes))
        self.boxes = boxes

    def under(
        self, lattices: Lattices, points: np.ndarray, margin: np.ndarray | float = 0.0
    ) -> Iterator[tuple[Item, np.ndarray]]:
        """Each part whose box, grown by a margin, holds some points; and which."""

        def search(first: int, stop: int, rows: np.ndarray) -> Iterator[tuple[Item, np.ndarray]]:
            some = self.boxes[first:stop]
            box = Box(some.lower.min(axis=0) - margin, some.upper.max(axis=0) + margin)
            rows = rows[lattices.holds(box, points.take(rows, axis=0))]
            if len(rows) and stop == first + 1:
                yield self[first], rows
            elif len(rows):
                yield from search(first, (first + stop) // 2, rows)
                yield from search((first + stop) // 2, stop, rows)

        return search(0, len(self), np.arange(len(points)))


def _read_in_box(
    read: Callable[[Record, Box], Item], boxes: Box, record: Record, number: int
) -> Item:
    return read(record, boxes[number])
