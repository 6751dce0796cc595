"""Samples from a file of named columns, in whatever pieces its format offers."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import numpy as np

from dask_uat.samples.base import Block, Samples
from dask_uat.samples.columns import block_rows, make_block, to_floats
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.layout import Column, Roles, inputs_only, make_schema
from dask_uat.samples.stamps import digest


class TableReader(Protocol):
    """Reads the chosen columns of one file. It pickles."""

    @property
    def file(self) -> File: ...

    def read(self, run: range, max_rows: int) -> Iterator[Sequence[np.ndarray]]:
        """The rows of some pieces, in batches: inputs, then outputs, then the weight."""
        ...


@dataclass(frozen=True)
class TablePart:
    reader: TableReader
    run: range
    n_inputs: int
    n_columns: int
    weighted: bool
    max_rows: int

    def blocks(self) -> Iterator[Block]:
        with reading(self.reader.file.label):
            for batch in self.reader.read(self.run, self.max_rows):
                if len(batch[0]):
                    columns = [to_floats(column) for column in batch[: self.n_columns]]
                    yield make_block(columns, self.n_inputs, self.weighted)


class TableSamples(Samples):
    def __init__(
        self, reader: TableReader, columns: Roles[Column], pieces: Sequence[int] | int
    ) -> None:
        """``pieces`` is the number of rows in each piece, or only how many pieces there are."""
        self._reader, self.weighted = reader, bool(columns.weights)
        self.schema = make_schema(columns, flat_output=True)
        self.n_pieces = pieces if isinstance(pieces, int) else max(1, len(pieces))
        self._edges = None if isinstance(pieces, int) else [0, *accumulate(pieces or [0])]

    def part(self, run: range) -> TablePart:
        n_inputs = self.schema.n_inputs
        n_columns = n_inputs + self.schema.n_outputs + self.weighted
        max_rows = block_rows(n_columns)
        return TablePart(self._reader, run, n_inputs, n_columns, self.weighted, max_rows)

    def count_rows(self, run: range) -> int | None:
        return None if self._edges is None else self._edges[run.stop] - self._edges[run.start]

    def stamps(self, runs: Sequence[range]) -> list[str]:
        version = self._reader.file.stamp()
        return [digest(self.schema, self._reader, version, run) for run in runs]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        queries = copy(self)
        queries.schema, queries.weighted = inputs_only(self.schema), False
        return queries
