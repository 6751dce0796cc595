"""Gridded data as samples: a row for each cell, with the coordinates as inputs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, Shape, box_shape, grown, tiles
from dask_uat.samples.arrays.rows import PIECE_ROWS
from dask_uat.samples.base import Block, Samples
from dask_uat.samples.columns import block_rows, make_block, to_floats
from dask_uat.samples.layout import Roles, inputs_only
from dask_uat.samples.schema import Schema
from dask_uat.samples.stamps import digest


@dataclass(frozen=True)
class Field:
    """An array laid on a grid. It repeats along the axes that it lacks."""

    array: Array
    #: The grid's axis for each of the array's.
    axes: tuple[int, ...]

    def project(self, box: Box) -> Box:
        return tuple(box[axis] for axis in self.axes)

    def column(self, read: Read, box: Box) -> np.ndarray:
        values = to_floats(read(self.project(box))).transpose(np.argsort(self.axes))
        lacking = tuple(axis for axis in range(len(box)) if axis not in self.axes)
        return np.broadcast_to(np.expand_dims(values, lacking), box_shape(box)).reshape(-1)


@dataclass(frozen=True)
class Tiling:
    """A grid cut into pieces, numbered in row-major order."""

    shape: Shape
    piece: Shape

    @property
    def counts(self) -> Shape:
        return tuple(-(-size // side) for size, side in zip(self.shape, self.piece, strict=True))

    def boxes(self, run: range) -> Iterator[Box]:
        for number in run if math.prod(self.shape) else ():
            index = np.unravel_index(number, self.counts)
            yield tuple(
                slice(int(i) * side, min(size, (int(i) + 1) * side))
                for i, side, size in zip(index, self.piece, self.shape, strict=True)
            )

    def cells_before(self, number: int) -> int:
        """The cells in all the pieces before one."""
        if number >= math.prod(self.counts):
            return math.prod(self.shape)
        (box,) = self.boxes(range(number, number + 1))
        sides = box_shape(box)
        return sum(
            math.prod(sides[:axis]) * box[axis].start * math.prod(self.shape[axis + 1 :])
            for axis in range(len(box))
        )


@dataclass(frozen=True)
class GridPart:
    fields: Sequence[Field]
    n_inputs: int
    weighted: bool
    tiling: Tiling
    run: range
    chunks: Shape
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        with ExitStack() as stack:
            reads = [(field, stack.enter_context(field.array.reader())) for field in self.fields]
            for box in self._boxes():
                columns = [field.column(read, box) for field, read in reads]
                yield make_block(columns, self.n_inputs, self.weighted)

    def _boxes(self) -> Iterator[Box]:
        # The order of the rows depends on the storage alone, not on the memory budget.
        group = grown(self.chunks, self.tiling.piece, PIECE_ROWS)
        slab = grown((1,) * len(group), group, self.max_rows)
        for piece in self.tiling.boxes(self.run):
            for _, chunks in tiles(piece, group):
                for _, box in tiles(chunks, slab):
                    yield box


class GridSamples(Samples):
    """A piece is a box of whole chunks or shards of the largest array."""

    def __init__(self, fields: Roles[Field], shape: Shape, schema: Schema) -> None:
        self._fields, self.schema, self.weighted = fields, schema, bool(fields.weights)
        lead = max(fields.outputs + fields.inputs, key=lambda field: len(field.axes))
        self._chunks = _on_grid(lead, lead.array.chunks, len(shape))
        shards = _on_grid(lead, lead.array.shards, len(shape))
        self._tiling = Tiling(shape, grown(shards, shape, PIECE_ROWS))
        self.n_pieces = max(1, math.prod(self._tiling.counts))

    def part(self, run: range) -> GridPart:
        first, last = (next(self._tiling.boxes(end), None) for end in (run[:1], run[-1:]))
        fields = []
        for field in self._fields.all:
            rows = 0, sum(field.array.shape[:1])
            if first and last and field.axes[:1] == (0,):
                rows = first[0].start, last[0].stop
            fields.append(Field(field.array.for_rows(*rows), field.axes))
        n_inputs, max_rows = self.schema.n_inputs, block_rows(len(fields))
        return GridPart(fields, n_inputs, self.weighted, self._tiling, run, self._chunks, max_rows)

    def count_rows(self, run: range) -> int:
        return self._tiling.cells_before(run.stop) - self._tiling.cells_before(run.start)

    def stamps(self, runs: Sequence[range]) -> list[str]:
        regions = [list(self._tiling.boxes(run)) for run in runs]
        stamps = [
            field.array.stamps([[field.project(box) for box in boxes] for boxes in regions])
            for field in self._fields.all
        ]
        return [
            digest(self.schema, self._tiling, *each) for each in zip(runs, *stamps, strict=True)
        ]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        queries = copy(self)
        queries._fields, queries.weighted = Roles(self._fields.inputs), False
        queries.schema = inputs_only(self.schema)
        return queries


def _on_grid(field: Field, sides: Shape | None, n_axes: int) -> Shape:
    by_axis = dict(zip(field.axes, sides or (), strict=False))
    return tuple(by_axis.get(axis, 1) for axis in range(n_axes))
