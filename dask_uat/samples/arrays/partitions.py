"""Samples of which some columns are dask arrays or frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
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
from dask_uat.samples.arrays.memory import Form, MemoryArray, series_array
from dask_uat.samples.arrays.pairing import Plan, planned
from dask_uat.samples.arrays.rows import RowPart, RowSamples, check_lengths, row_box
from dask_uat.samples.base import Block
from dask_uat.samples.columns import block_rows, from_series
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, joint_version, spelt_schema
from dask_uat.samples.stored import StoredSamples

_MAX_PARTITIONS_PER_RUN = 8


class Partitioned:
    """A dask array or frame, as partitions of whole rows."""

    #: Made once, together with those of the collections that it is paired with.
    plan: Plan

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
        #: The one column of a frame that is meant, and how it is read.
        self.only: tuple[Any, Form] | None = None

    @property
    def partitions(self) -> list[Delayed]:
        return self.plan.partitions

    def column(self, key: Any, form: Form) -> "Partitioned":
        """One column of a frame, from the very same partitions."""
        column = copy(self)
        column.only = key, form
        return column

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
class _Awaited:
    """Some partitions of a collection, which a task is handed."""

    label: str
    first_row: int
    only: tuple[Any, Form] | None

    def stack(self, partitions: list[Any]) -> list[list[Array]]:
        starts = accumulate(map(len, partitions), initial=self.first_row)
        return list(map(self._arrays, partitions, starts))

    def _arrays(self, partition: Any, first_row: int) -> list[Array]:
        if self.only:
            key, form = self.only
            return [series_array(partition, key, self.label, form, first_row)]
        if not hasattr(partition, "iloc"):
            return [MemoryArray(np.asanyarray(partition), self.label, first_row)]
        frame = partition.to_frame() if partition.ndim == 1 else partition
        values = [from_series(each, f"Column {n!r} of {self.label}") for n, each in frame.items()]
        return [MemoryArray(each, self.label, first_row) for each in values]


@dataclass(frozen=True)
class _Assembly:
    """Makes a part from the partitions that dask hands it."""

    sources: list[Array | _Awaited]
    columns: Roles[Column]
    start: int
    #: None: the partitions line up one for one, and are read to their end.
    stop: int | None
    max_rows: int

    def assemble(self, *groups: list[Any]) -> PartitionPart:
        remaining = iter(groups)
        sources = [
            [[source]] if isinstance(source, Array) else source.stack(next(remaining))
            for source in self.sources
        ]
        if self.stop is not None:
            return PartitionPart(sources, self.columns, self.start, self.stop, self.max_rows)
        for partitions in zip(*groups, strict=True):
            labels = (f"a partition of {source.label}" for source in self.sources)
            check_lengths(list(zip(labels, map(len, partitions), strict=True)))
        return PartitionPart(sources, self.columns, 0, sources[0][-1][0].shape[0], self.max_rows)


def _paired(sources: Sequence[Array | Partitioned]) -> list[Partitioned]:
    """Plan the lazy sources, and refuse them unless all have their rows in one order."""
    lazy = [source for source in sources if isinstance(source, Partitioned)]
    new = [source for source in lazy if not hasattr(source, "plan")]
    collections = {id(source.collection): source.collection for source in new}
    plans = dict(zip(collections, planned(list(collections.values())), strict=True))
    for source in new:
        source.plan = plans[id(source.collection)]
    orders = {None if isinstance(s, Array) else s.plan.order: s.label for s in sources}
    if len(orders) > 1:
        first, second, *_ = orders.values()
        raise ValueError(
            f"The rows of {first} and {second} cannot be paired: dask may have shuffled them, as "
            "in a merge, a sort or a groupby, and need not give both in the same order. Make them "
            "columns of one dask frame, and pass frame[inputs] and frame[target] themselves, not "
            "arrays made from them; or open_samples(frame, inputs=..., target=...); or call "
            "frame = frame.persist() before taking it apart."
        )
    return lazy


class PartitionedSamples(StoredSamples):
    """A piece is a partition of the most finely split collection."""

    def __init__(
        self, sources: Roles[Array | Partitioned], columns: Roles[Column], flat_output: bool
    ) -> None:
        super().__init__(columns, flat_output)
        self._sources, self._lazy = sources, _paired(sources.all)
        cuts = {(source.plan.cut, len(source.partitions)) for source in self._lazy}
        self._is_aligned = len(cuts) == 1 and len(self._lazy) == len(sources.all)
        self._lead = max(self._lazy, key=lambda source: len(source.partitions))
        self.n_pieces = len(self._lead.partitions)
        self.is_shuffled = self._lead.plan.order is not None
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
        sources: list[Array | _Awaited] = []
        groups = []
        stop: int | None
        if self._is_aligned:
            # With nothing to line up, the rows need not be counted.
            start, stop = 0, None
            sources += [_Awaited(each.label, 0, each.only) for each in self._lazy]
            groups += [each.partitions[run.start : run.stop] for each in self._lazy]
        else:
            self._check_lengths()
            start, stop = self._rows(run)
            for source in self._sources.all:
                if isinstance(source, Array):
                    sources.append(source.for_rows(start, stop))
                    continue
                first = bisect_right(source.edges, start) - 1
                sources.append(_Awaited(source.label, source.edges[first], source.only))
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

    @cached_property
    def _contents(self) -> str:
        """A digest of the rows themselves. A graph does not show what its tasks will read."""
        partitions = {each.key: each for source in self._lazy for each in source.partitions}
        tokens = map(delayed(tokenize), partitions.values())
        return digest(compute(*tokens, label="Checking the rows for the checkpoint"))

    def stamps(self, runs: Sequence[range]) -> list[str]:
        stamps = [
            source.stamps([[row_box(source, *self._rows(run))] for run in runs])
            for source in self._sources.all
            if isinstance(source, Array)
        ]
        schema = spelt_schema(self.schema)
        return [digest(schema, self._contents, *facts) for facts in zip(runs, *stamps, strict=True)]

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
