"""Gridded data as samples: a row for each cell, with the coordinates as inputs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, Shape, box_shape, grown, tiles
from dask_uat.samples.arrays.rows import PIECE_ROWS, StampsOf
from dask_uat.samples.base import Block
from dask_uat.samples.columns import block_rows, make_block, to_floats
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, joint_version, spelt, spelt_schema
from dask_uat.samples.stored import StoredSamples


@dataclass(frozen=True)
class Field:
    """An array laid on a grid. It repeats along the axes that it lacks."""

    array: Array
    #: The grid's axis for each of the array's.
    axes: tuple[int, ...]

    def project(self, box: Box) -> Box:
        return tuple(box[axis] for axis in self.axes)

    def column(self, read: Read, box: Box, as_stored: bool) -> np.ndarray:
        values = read(self.project(box))
        # Converting comes before repeating, while there are fewer values.
        values = (values if as_stored else to_floats(values)).transpose(np.argsort(self.axes))
        lacking = tuple(axis for axis in range(len(box)) if axis not in self.axes)

        def repeated(cells: np.ndarray) -> np.ndarray:
            return np.broadcast_to(np.expand_dims(cells, lacking), box_shape(box)).reshape(-1)

        if isinstance(values, np.ma.MaskedArray):
            return np.ma.masked_array(repeated(values.data), repeated(np.ma.getmaskarray(values)))
        return repeated(values)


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
    columns: Roles[Column]
    tiling: Tiling
    run: range
    chunks: Shape
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        with ExitStack() as stack:
            reads = [(field, stack.enter_context(field.array.reader())) for field in self.fields]
            for box in self._boxes():
                columns = [
                    field.column(read, box, as_stored=number >= len(self.columns.used))
                    for number, (field, read) in enumerate(reads)
                ]
                yield make_block(columns, self.columns)

    def _boxes(self) -> Iterator[Box]:
        # The order of the rows depends on the storage alone, not on the memory budget.
        group = grown(self.chunks, self.tiling.piece, PIECE_ROWS)
        slab = grown((1,) * len(group), group, self.max_rows)
        for piece in self.tiling.boxes(self.run):
            for _, chunks in tiles(piece, group):
                for _, box in tiles(chunks, slab):
                    yield box


class GridSamples(StoredSamples):
    """A piece is a box of whole chunks or shards of the largest array."""

    def __init__(
        self, fields: Roles[Field], shape: Shape, columns: Roles[Column], crs: str | None
    ) -> None:
        super().__init__(columns, crs=crs)
        self._fields = fields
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
        max_rows = block_rows(len(fields))
        return GridPart(fields, self.columns, self._tiling, run, self._chunks, max_rows)

    def count_rows(self, run: range) -> int:
        return self._tiling.cells_before(run.stop) - self._tiling.cells_before(run.start)

    def version(self) -> str | None:
        return joint_version([field.array.version() for field in self._fields.all])

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return self._stamps(runs, lambda array, regions: array.stamps(regions))

    def _stamps(self, runs: Sequence[range], stamps_of: StampsOf) -> list[str]:
        regions = [list(self._tiling.boxes(run)) for run in runs]
        stamps = [
            stamps_of(field.array, [[field.project(box) for box in boxes] for boxes in regions])
            for field in self._fields.all
        ]
        schema = spelt_schema(self.schema)
        tiling = spelt("Tiling", shape=self._tiling.shape, piece=self._tiling.piece)
        return [digest(schema, tiling, *each) for each in zip(runs, *stamps, strict=True)]

    def queries(self, input_names: Sequence[str] | None = None) -> StoredSamples:
        queries = self._without_outputs()
        queries._fields = self._fields.for_queries()
        return queries


def _on_grid(field: Field, sides: Shape | None, n_axes: int) -> Shape:
    by_axis = dict(zip(field.axes, sides or (), strict=False))
    return tuple(by_axis.get(axis, 1) for axis in range(n_axes))
