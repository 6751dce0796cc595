"""Samples of which some columns are dask arrays or frames."""

import warnings
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.delayed import Delayed, delayed

from dask_uat.runtime.scheduling import compute
from dask_uat.runtime.settings import task_memory
from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.memory import Form, MemoryArray, series_array
from dask_uat.samples.arrays.rows import RowPart, RowSamples, check_lengths, row_box
from dask_uat.samples.arrays.shuffles import ON_DISK, partitions_of, shared_partitions, shuffles_in
from dask_uat.samples.base import Block
from dask_uat.samples.columns import block_rows, from_series
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, joint_version, spelt_schema
from dask_uat.samples.stored import StoredSamples

_MAX_PARTITIONS_PER_RUN = 8
_PAIRING = (
    "Pass the columns of one dask frame, not arrays made from them; or open_samples(frame, "
    "inputs=..., target=...); or call frame = frame.persist() before taking it apart."
)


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
        #: The one column of a frame that is meant, and how it is read.
        self.only: tuple[Any, Form] | None = None

    @cached_property
    def partitions(self) -> list[Delayed]:
        return partitions_of(self.collection)

    @cached_property
    def shuffles(self) -> Counter[str]:
        return shuffles_in(self.partitions[0].dask)

    def column(self, key: Any, form: Form) -> "Partitioned":
        """One column of a frame, from the very same partitions."""
        column = copy(self)
        column.only = key, form
        column.partitions, column.shuffles = self.partitions, self.shuffles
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


def _put_in_step(sources: Sequence[Array | Partitioned]) -> bool:
    """See that a row has the same place in each. True if their partitions line up one for one."""
    lazy = [source for source in sources if isinstance(source, Partitioned)]
    if len(lazy) == len(sources) and all(each.collection is lazy[0].collection for each in lazy):
        return True
    frames = [each for each in lazy if not hasattr(each.collection, "chunks")]
    if shared := shared_partitions([each.collection for each in frames]) if frames[1:] else None:
        for frame, partitions in zip(frames, shared[0], strict=True):
            frame.partitions = partitions
        if len(frames) == len(sources):
            return shared[1]
    shuffled = [each for each in lazy if each.shuffles]
    for other in (each for each in shuffled if each.shuffles != shuffled[0].shuffles):
        raise _out_of_step(shuffled[0], other)
    if shuffled and ON_DISK in shuffled[0].shuffles and len(shuffled) < len(sources):
        fixed = next(each for each in sources if each not in shuffled)
        warnings.warn(
            f"dask shuffles the rows of {shuffled[0].label} each time that they are computed, but "
            f"not those of {fixed.label}. Unless they are sorted by a key with no ties, they are "
            f"paired wrongly. {_PAIRING}",
            stacklevel=2,
        )
    return False


def _out_of_step(first: Partitioned, second: Partitioned) -> ValueError:
    return ValueError(
        f"dask shuffles the rows of {first.label} in one way and those of {second.label} in "
        f"another, so they cannot be paired. {_PAIRING}"
    )


class PartitionedSamples(StoredSamples):
    """A piece is a partition of the most finely split collection."""

    def __init__(
        self, sources: Roles[Array | Partitioned], columns: Roles[Column], flat_output: bool
    ) -> None:
        super().__init__(columns, flat_output)
        self._sources, self._is_aligned = sources, _put_in_step(sources.all)
        self._lazy = [source for source in sources.all if isinstance(source, Partitioned)]
        self._lead = max(self._lazy, key=lambda source: len(source.partitions))
        self.n_pieces = len(self._lead.partitions)
        self.is_shuffled = any(ON_DISK in source.shuffles for source in self._lazy)
        if all(source.has_lengths for source in self._lazy):
            self._check_lengths()

    def _check_lengths(self) -> None:
        check_lengths(
            [
                (each.label, each.shape[0] if isinstance(each, Array) else each.edges[-1])
                for each in self._sources.all
            ]
        )
        # Two sorts of one frame may cut it at other places, and then order its ties differently.
        shuffled = [source for source in self._lazy if source.shuffles]
        for first, second in pairwise(shuffled):
            if len(first.edges) == len(second.edges) and first.edges != second.edges:
                raise _out_of_step(first, second)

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

    def stamps(self, runs: Sequence[range]) -> list[str]:
        tokens = [tokenize(source.collection) for source in self._lazy]
        if any(source.shuffles for source in self._lazy):
            # Checkpoints from before shuffles were kept in step hold rows that were mispaired.
            tokens.append("in step")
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
