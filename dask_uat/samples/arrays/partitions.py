"""Samples of which some columns are dask arrays or frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.delayed import Delayed, delayed

from dask_uat.runtime.scheduling import compute
from dask_uat.runtime.settings import task_memory
from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.arrays.rows import RowPart, RowSamples, check_lengths, row_box
from dask_uat.samples.base import Block
from dask_uat.samples.columns import block_rows, from_series
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, joint_version, spelt_schema
from dask_uat.samples.stored import StoredSamples

_MAX_PARTITIONS_PER_RUN = 8


class Partitioned:
    """A dask array or frame, as partitions of whole rows."""

    def __init__(self, collection: Any, label: str) -> None:
        self.label = label
        self._lengths: Sequence[int] | None = None
        #: The size of the largest partition, if known.
        self.n_bytes: int | None = None
        if hasattr(collection, "chunks"):
            if collection.ndim == 2 and collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            if not np.isnan(collection.shape[0]):
                self._lengths = collection.chunks[0]
                self.n_bytes = int(np.prod(collection.chunksize)) * collection.dtype.itemsize
        self.collection = collection

    @cached_property
    def partitions(self) -> list[Delayed]:
        partitions = self.collection.to_delayed()
        return list(partitions.ravel() if isinstance(partitions, np.ndarray) else partitions)

    @property
    def has_lengths(self) -> bool:
        return self._lengths is not None

    @cached_property
    def edges(self) -> list[int]:
        """The row at which each partition starts, and the end. Unknown lengths cost a pass."""
        if self._lengths is None:
            self._lengths = compute(*map(delayed(len), self.partitions), label="Counting rows")
        return [0, *accumulate(self._lengths)]


@dataclass(frozen=True)
class PartitionPart:
    """Computed partitions, lined up by row number with the other arrays."""

    #: For each source, the arrays that follow one another down it, with their columns.
    sources: list[list[list[Array]]]
    columns: Roles[Column]
    start: int
    stop: int
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        start = self.start
        while start < self.stop:
            arrays = [
                array
                for source in self.sources
                for array in next(each for each in source if each[0].shape[0] > start)
            ]
            stop = min(self.stop, *(array.shape[0] for array in arrays))
            part = RowPart(arrays, self.columns, start, stop, self.max_rows)
            yield from part.blocks()
            start = stop


@dataclass(frozen=True)
class _Assembly:
    """Makes a part from the partitions that dask hands it."""

    #: An array, or the label and first row of some partitions.
    sources: list[Array | tuple[str, int]]
    columns: Roles[Column]
    start: int
    #: None: up to the end of the partitions.
    stop: int | None
    max_rows: int

    def assemble(self, *groups: list[Any]) -> PartitionPart:
        remaining = iter(groups)
        sources = [
            [[source]] if isinstance(source, Array) else _stack(next(remaining), *source)
            for source in self.sources
        ]
        stop = sources[0][-1][0].shape[0] if self.stop is None else self.stop
        return PartitionPart(sources, self.columns, self.start, stop, self.max_rows)


def _stack(partitions: list[Any], label: str, first_row: int) -> list[list[Array]]:
    stacked: list[list[Array]] = []
    for partition in partitions:
        if hasattr(partition, "iloc"):
            frame = partition.to_frame() if partition.ndim == 1 else partition
            values = [from_series(each, f"Column {n!r} of {label}") for n, each in frame.items()]
        else:
            values = [np.asanyarray(partition)]
        stacked.append([MemoryArray(each, label, first_row) for each in values])
        first_row += len(partition)
    return stacked


class PartitionedSamples(StoredSamples):
    """A piece is a partition of the most finely split collection."""

    def __init__(
        self, sources: Roles[Array | Partitioned], columns: Roles[Column], flat_output: bool
    ) -> None:
        super().__init__(columns, flat_output)
        self._sources = sources
        self._lazy = [source for source in sources.all if isinstance(source, Partitioned)]
        self._lead = max(self._lazy, key=lambda source: len(source.partitions))
        self.n_pieces = len(self._lead.partitions)
        if all(source.has_lengths for source in self._lazy):
            self._check_lengths()

    def _check_lengths(self) -> None:
        check_lengths(
            [
                (each.label, each.shape[0] if isinstance(each, Array) else each.edges[-1])
                for each in self._sources.all
            ]
        )

    def _rows(self, run: range) -> tuple[int, int]:
        return self._lead.edges[run.start], self._lead.edges[run.stop]

    def part(self, run: range) -> Delayed:
        sources: list[Array | tuple[str, int]] = []
        groups = []
        stop: int | None
        if len(self._sources.all) == 1:
            # With nothing to line up, the rows need not be counted.
            start, stop = 0, None
            sources.append((self._lead.label, 0))
            groups.append(self._lead.partitions[run.start : run.stop])
        else:
            self._check_lengths()
            start, stop = self._rows(run)
            for source in self._sources.all:
                if isinstance(source, Array):
                    sources.append(source.for_rows(start, stop))
                    continue
                first = bisect_right(source.edges, start) - 1
                sources.append((source.label, source.edges[first]))
                groups.append(source.partitions[first : bisect_left(source.edges, stop)])
        assembly = _Assembly(sources, self.columns, start, stop, block_rows(len(self.columns.all)))
        return delayed(assembly.assemble, pure=False)(*groups)

    def runs(self, n_runs: int) -> list[range]:
        # A task holds all of its partitions at once.
        budget = task_memory() // 4
        n_bytes = sum(budget if each.n_bytes is None else each.n_bytes for each in self._lazy)
        per_run = max(1, min(_MAX_PARTITIONS_PER_RUN, budget // max(1, n_bytes)))
        return super().runs(max(n_runs, -(-self.n_pieces // per_run)))

    def count_rows(self, run: range) -> int | None:
        if not self._lead.has_lengths:
            return None
        start, stop = self._rows(run)
        return stop - start

    def version(self) -> str | None:
        return joint_version([a.version() for a in self._sources.all if isinstance(a, Array)])

    def stamps(self, runs: Sequence[range]) -> list[str]:
        tokens = [tokenize(source.collection) for source in self._lazy]
        stamps = [
            source.stamps([[row_box(source, *self._rows(run))] for run in runs])
            for source in self._sources.all
            if isinstance(source, Array)
        ]
        schema = spelt_schema(self.schema)
        return [digest(schema, tokens, *facts) for facts in zip(runs, *stamps, strict=True)]

    def queries(self, input_names: Sequence[str] | None = None) -> StoredSamples:
        return from_sources(self._sources.for_queries(), self.columns.for_queries(), True)


def from_sources(
    sources: Roles[Array | Partitioned], columns: Roles[Column], flat_output: bool
) -> StoredSamples:
    """The samples whose columns these are."""
    arrays = [source for source in sources.all if isinstance(source, Array)]
    if len(arrays) == len(sources.all):
        return RowSamples(sources.like(arrays), columns, flat_output)
    return PartitionedSamples(sources, columns, flat_output)
