"""Samples from a file of named columns, in whatever pieces its format offers."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from dask_uat.samples.base import Block, Unread
from dask_uat.samples.columns import block_rows, make_block
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.layout import Column, Roles
from dask_uat.samples.stamps import digest, spelt_schema
from dask_uat.samples.stored import Screen, StoredSamples

#: The values of each chosen column, or a count of rows that were passed over.
Batch = Sequence[Any] | Unread


class TableReader(Protocol):
    """Reads the chosen columns of one file. It pickles, and stamps hold its ``repr``."""

    @property
    def file(self) -> File: ...

    def read(self, run: range, max_rows: int) -> Iterator[Batch]:
        """The rows of some pieces, in batches, with the columns in the order of ``Roles.all``."""
        ...


class IndexedReader(TableReader, Protocol):
    """A reader of a format that records the range of some columns, for each run of rows."""

    @property
    def is_revised(self) -> bool:
        """Its stamps are digested twice, which is part of a checkpoint's format."""
        ...

    def read(self, run: range, max_rows: int, screen: Screen | None = None) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class _Screened:
    reader: IndexedReader
    screen: Screen

    @property
    def file(self) -> File:
        return self.reader.file

    def read(self, run: range, max_rows: int) -> Iterator[Batch]:
        return self.reader.read(run, max_rows, self.screen)


@dataclass(frozen=True)
class TablePart:
    reader: TableReader
    run: range
    #: All that the reader gives, and those of them that are wanted.
    stored: Roles[Column]
    columns: Roles[Column]
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        with self.reader.file.unchanged(), reading(self.reader.file.label):
            for batch in self.reader.read(self.run, self.max_rows):
                if isinstance(batch, Unread):
                    empty = make_block([np.empty(0)] * len(self.columns.all), self.columns)
                    yield Block(empty.inputs, empty.outputs, empty.weight, unread=batch)
                elif len(batch[0]):
                    values = self.stored.like(batch)
                    wanted = values if self.columns == self.stored else values.for_queries()
                    yield make_block(wanted.all, self.columns)


class TableSamples(StoredSamples):
    def __init__(
        self,
        reader: TableReader,
        columns: Roles[Column],
        pieces: Sequence[int] | int,
        crs: str | None = None,
    ) -> None:
        """``pieces`` is the number of rows in each piece, or only how many pieces there are."""
        super().__init__(columns, crs=crs)
        self._reader, self._stored = reader, columns
        self.n_pieces = pieces if isinstance(pieces, int) else max(1, len(pieces))
        self._edges = None if isinstance(pieces, int) else [0, *accumulate(pieces or [0])]

    def part(self, run: range) -> TablePart:
        max_rows = block_rows(len(self._stored.all))
        return TablePart(self._reader, run, self._stored, self.columns, max_rows)

    def count_rows(self, run: range) -> int | None:
        return None if self._edges is None else self._edges[run.stop] - self._edges[run.start]

    def version(self) -> str:
        return self._reader.file.version_now()

    def stamps(self, runs: Sequence[range]) -> list[str]:
        schema, version = spelt_schema(self.schema), self._reader.file.stamp()
        return [digest(schema, self._reader, version, run) for run in runs]

    def queries(self, input_names: Sequence[str] | None = None) -> StoredSamples:
        return self._without_outputs()


class IndexedSamples(TableSamples):
    def __init__(
        self, reader: IndexedReader, columns: Roles[Column], pieces: Sequence[int], crs: str | None
    ) -> None:
        super().__init__(reader, columns, pieces, crs)
        self._indexed = reader

    def screened(self, screen: Screen) -> StoredSamples:
        screened = copy(self)
        screened._reader = _Screened(self._indexed, screen)
        return screened

    def stamps(self, runs: Sequence[range]) -> list[str]:
        stamps = super().stamps(runs)
        return list(map(digest, stamps)) if self._indexed.is_revised else stamps
