"""Samples from arrays that share their first axis, whatever their chunks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from dask_uat.samples.arrays.base import Array, Box, tiles, whole
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.base import Block, Samples
from dask_uat.samples.columns import block_rows, make_block, to_floats
from dask_uat.samples.layout import Roles, inputs_only
from dask_uat.samples.schema import Schema
from dask_uat.samples.stamps import digest

#: The rows in a piece of arrays that have no chunks of their own.
PIECE_ROWS = 2**18
#: Shorter chunks are copied together, because each block has a fixed cost downstream.
_MIN_BLOCK_ROWS = 2**14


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
    n_inputs: int
    weighted: bool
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
                    values = to_floats(read((rows, *strip)))
                    columns += list(values.T) if strip else [values]
                yield make_block(columns, self.n_inputs, self.weighted)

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


class RowSamples(Samples):
    """A piece is the tallest chunk or shard among the arrays."""

    def __init__(self, arrays: Roles[Array], schema: Schema) -> None:
        check_lengths([(array.label, array.shape[0]) for array in arrays.all])
        self._arrays, self.schema, self.weighted = arrays, schema, bool(arrays.weights)
        self.in_memory = all(isinstance(array, MemoryArray) for array in arrays.all)
        self._length = arrays.inputs[0].shape[0]
        self._n_columns = schema.n_inputs + schema.n_outputs + self.weighted
        self._piece_rows = max(
            (array.shards[0] for array in arrays.all if array.shards),
            default=max(1, min(PIECE_ROWS, 16 * PIECE_ROWS // self._n_columns)),
        )
        self.n_pieces = max(1, -(-self._length // self._piece_rows))

    def _rows(self, run: range) -> tuple[int, int]:
        start, stop = (min(self._length, end * self._piece_rows) for end in (run.start, run.stop))
        return start, stop

    def part(self, run: range) -> RowPart:
        start, stop = self._rows(run)
        arrays = [array.for_rows(start, stop) for array in self._arrays.all]
        max_rows = block_rows(self._n_columns)
        return RowPart(arrays, self.schema.n_inputs, self.weighted, start, stop, max_rows)

    def count_rows(self, run: range) -> int:
        start, stop = self._rows(run)
        return stop - start

    def stamps(self, runs: Sequence[range]) -> list[str]:
        rows = [self._rows(run) for run in runs]
        stamps = [a.stamps([[row_box(a, *ends)] for ends in rows]) for a in self._arrays.all]
        return [digest(self.schema, *facts) for facts in zip(rows, *stamps, strict=True)]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        return RowSamples(Roles(self._arrays.inputs), inputs_only(self.schema))
