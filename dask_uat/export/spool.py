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

from dask_uat.models.protocol import RowFunction
from dask_uat.models.streaming import apply
from dask_uat.runtime.progress import stage
from dask_uat.samples.base import Part, short_blocks
from dask_uat.samples.times import to_dates

DATE = pa.timestamp("us")
#: An empty file in the folder, by which a worker knows that it sees the client's storage.
MARKER = "open"


@dataclass(frozen=True)
class Spooled:
    """The file of one task, and what is in it."""

    path: str
    n_rows: int
    n_unanswered: int
    n_filtered: int
    whole_seconds: bool


@dataclass(frozen=True)
class Spool:
    """A folder that the workers write and the client reads."""

    filesystem: AbstractFileSystem
    folder: str
    schema: pa.Schema
    batch_rows: int

    def write(self, part: Part, predict: RowFunction) -> Spooled:
        if not self.filesystem.exists(f"{self.folder}/{MARKER}"):
            raise FileNotFoundError(
                f"A worker cannot see {self.folder}, where the predictions are collected. "
                "Put the output on storage that the workers share with this machine."
            )
        # A task that is run again, after its worker was lost, must not meet its first attempt.
        path = f"{self.folder}/{uuid.uuid4().hex}.arrows"
        n_rows, n_unanswered, n_filtered, whole_seconds = 0, 0, 0, True
        with self.filesystem.open(path, "wb") as file, pa.ipc.new_stream(file, self.schema) as out:
            for block in short_blocks(part, self.batch_rows):
                answers = apply(predict, block, len(self.schema) - len(block.inputs))
                columns = [*block.inputs, *answers.T]
                for position, field in enumerate(self.schema):
                    if field.type == DATE:
                        dates = to_dates(columns[position]).astype("datetime64[us]")
                        fractions = (dates - dates.astype("datetime64[s]")) > np.timedelta64(0, "s")
                        whole_seconds &= not fractions.any()
                        columns[position] = dates
                out.write_batch(self._batch(columns))
                n_rows += len(block)
                n_unanswered += int(np.isnan(answers[:, 0]).sum())
                n_filtered += 0 if block.excluded is None else int(block.excluded.sum())
        return Spooled(path, n_rows, n_unanswered, n_filtered, whole_seconds)

    def drain(self, files: Sequence[Spooled]) -> Iterator[pa.RecordBatch]:
        """Read each file and delete it, so that the disk holds the rows little more than once."""
        self.filesystem.invalidate_cache()
        with stage("write", sum(spooled.n_rows for spooled in files), "rows") as progress:
            for spooled in files:
                with self.filesystem.open(spooled.path, "rb") as file:
                    for batch in pa.ipc.open_stream(file):
                        yield batch
                        progress.advance(len(batch))
                self.filesystem.rm_file(spooled.path)

    def _batch(self, columns: list[np.ndarray]) -> pa.RecordBatch:
        # NaN becomes null, which is what SQL engines and spreadsheets take for missing.
        arrays = [pa.array(column, from_pandas=True) for column in columns]
        return pa.record_batch(arrays, names=self.schema.names).cast(self.schema)
