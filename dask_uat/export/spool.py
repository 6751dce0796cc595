"""Predictions wait in files, one per task, until they are written out in order.

A task streams its rows to its own file, so memory is flat however large one piece of the source
is, and no task waits for the one before it.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from fsspec import AbstractFileSystem

from dask_uat.export.row_layout import RowLayout
from dask_uat.export.row_types import needed_schema
from dask_uat.models.protocol import RowFunction
from dask_uat.models.streaming import apply
from dask_uat.runtime.progress import stage
from dask_uat.samples.base import Part, short_blocks

#: An empty file in the folder, by which a worker knows that it sees the client's storage.
MARKER = "open"


@dataclass(frozen=True)
class Spooled:
    """The file of one task, and what is in it."""

    path: str
    n_batches: int
    n_rows: int
    n_unanswered: int
    n_filtered: int
    #: The types that its batches need.
    schemas: tuple[pa.Schema, ...]


@dataclass(frozen=True)
class Spool:
    """A folder that the workers write and the client reads."""

    filesystem: AbstractFileSystem
    folder: str
    layout: RowLayout
    batch_rows: int
    #: Dates will be printed or counted, which is best done in whole seconds.
    trim_dates: bool = False

    def write(self, part: Part, predict: RowFunction) -> Spooled:
        if not self.filesystem.exists(f"{self.folder}/{MARKER}"):
            raise FileNotFoundError(
                f"A worker cannot see {self.folder}, where the predictions are collected. "
                "Put the output on storage that the workers share with this machine."
            )
        # A task that is run again, after its worker was lost, must not meet its first attempt.
        path = f"{self.folder}/{uuid.uuid4().hex}.arrows"
        n_batches, n_rows, n_unanswered, n_filtered, schemas = 0, 0, 0, 0, []
        with self.filesystem.open(path, "wb") as file:
            for block in short_blocks(part, self.batch_rows):
                answers = apply(predict, block, len(self.layout.answers))
                batch = self.layout.batch(block, answers)
                # Each batch is a stream of its own, since a kept column may change its type.
                with pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write_batch(batch)
                if (schema := needed_schema(batch, self.trim_dates)) not in schemas:
                    schemas.append(schema)
                n_batches, n_rows = n_batches + 1, n_rows + len(block)
                n_unanswered += int(np.isnan(answers[:, 0]).sum())
                n_filtered += 0 if block.excluded is None else int(block.excluded.sum())
        return Spooled(path, n_batches, n_rows, n_unanswered, n_filtered, tuple(schemas))

    def drain(self, files: Sequence[Spooled]) -> Iterator[pa.RecordBatch]:
        """Read each file and delete it, so that the disk holds the rows little more than once."""
        self.filesystem.invalidate_cache()
        with stage("write", sum(spooled.n_rows for spooled in files), "rows") as progress:
            for spooled in files:
                with self.filesystem.open(spooled.path, "rb") as file:
                    for _ in range(spooled.n_batches):
                        for batch in pa.ipc.open_stream(file):
                            yield batch
                            progress.advance(len(batch))
                self.filesystem.rm_file(spooled.path)
