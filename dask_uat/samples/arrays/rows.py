"""Samples from arrays that share their first axis, whatever their chunks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from dask_uat.samples.arrays.base import Array, Box, tiles, whole
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.base import Block
from dask_uat.samples.columns import block_rows, make_block, to_floats
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, joint_version, spelt_schema
from dask_uat.samples.stored import StoredSamples

#: The rows in a piece of arrays that have no chunks of their own.
PIECE_ROWS = 2**18
#: Shorter chunks are copied together, because each block has a fixed cost downstream.
_MIN_BLOCK_ROWS = 2**14

StampsOf = Callable[[Array, list[list[Box]]], list[str]]


def check_lengths(lengths: Sequence[tuple[str, int]]) -> None:
    first_label, first_length = lengths[0]
    for label, length in lengths:
        if length != first_length:
            raise ValueError(
                f"Found inconsistent numbers of samples: {first_label} has {first_length} rows, "
                f"but {label} has {length}. They need one row for each sample."
            )


def row_box(array: Array, start: int, stop: int) -> Box:
    return (slice(start, stop), *whole(array.shape[1:]))


@dataclass(frozen=True)
class RowPart:
    arrays: Sequence[Array]
    columns: Roles[Column]
    start: int
    stop: int
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        with ExitStack() as stack:
            # Each strip of chunks has its own reader, so that a block is made of views.
            strips = [
                (stack.enter_context(array.reader()), columns)
                for array in self.arrays
                for columns in _strips(array)
            ]
            for rows in self._row_slices():
                columns = []
                for read, strip in strips:
                    values = read((rows, *strip))
                    columns += list(to_floats(values).T) if strip else [values]
                yield make_block(columns, self.columns)

    def _row_slices(self) -> Iterator[slice]:
        heights = {array.chunks[0] for array in self.arrays if array.chunks}
        heights = {height for height in heights if height >= min(_MIN_BLOCK_ROWS, self.max_rows)}
        start = self.start
        while start < self.stop:
            stop = min([self.stop, *((start // height + 1) * height for height in heights)])
            stop = min(stop, start + self.max_rows)
            yield slice(start, stop)
            start = stop


def _strips(array: Array) -> list[Box]:
    return [box for _, box in tiles(whole(array.shape[1:]), (array.chunks or array.shape)[1:])]


class RowSamples(StoredSamples):
    """A piece is the tallest chunk or shard among the arrays."""

    def __init__(
        self,
        arrays: Roles[Array],
        columns: Roles[Column],
        flat_output: bool = True,
        crs: str | None = None,
    ) -> None:
        super().__init__(columns, flat_output, crs)
        check_lengths([(array.label, array.shape[0]) for array in arrays.all])
        self._lay_out(arrays)

    def _lay_out(self, arrays: Roles[Array]) -> None:
        self._arrays, self._length = arrays, arrays.all[0].shape[0]
        self.in_memory = all(isinstance(array, MemoryArray) for array in arrays.all)
        self._piece_rows = max(
            (array.shards[0] for array in arrays.all if array.shards),
            default=max(1, min(PIECE_ROWS, 16 * PIECE_ROWS // len(self.columns.all))),
        )
        self.n_pieces = max(1, -(-self._length // self._piece_rows))

    def _rows(self, run: range) -> tuple[int, int]:
        start, stop = (min(self._length, end * self._piece_rows) for end in (run.start, run.stop))
        return start, stop

    def part(self, run: range) -> RowPart:
        start, stop = self._rows(run)
        arrays = [array.for_rows(start, stop) for array in self._arrays.all]
        return RowPart(arrays, self.columns, start, stop, block_rows(len(self.columns.all)))

    def count_rows(self, run: range) -> int:
        start, stop = self._rows(run)
        return stop - start

    def version(self) -> str | None:
        return joint_version([array.version() for array in self._arrays.all])

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return self._stamps(runs, lambda array, regions: array.stamps(regions))

    def _stamps(self, runs: Sequence[range], stamps_of: StampsOf) -> list[str]:
        rows, schema = [self._rows(run) for run in runs], spelt_schema(self.schema)
        stamps = [stamps_of(a, [[row_box(a, *ends)] for ends in rows]) for a in self._arrays.all]
        return [digest(schema, *facts) for facts in zip(rows, *stamps, strict=True)]

    def queries(self, input_names: Sequence[str] | None = None) -> StoredSamples:
        queries = self._without_outputs()
        queries._lay_out(self._arrays.for_queries())
        return queries
