"""Parquet files through pyarrow, a row group to a piece."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_uat.samples.base import Samples
from dask_uat.samples.columns import text_error
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.table import TableSamples
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, match
from dask_uat.samples.times import to_dates, to_seconds

#: Few enough rows to be still in the processor's cache when they are binned.
_BATCH_ROWS = 2**17


@contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    # With a buffer and no pre-buffering, a row group of any size is read a page at a time.
    with pa.OSFile(file.path) if file.is_local else file.open() as stream:
        yield pq.ParquetFile(
            stream,
            buffer_size=2**20 if file.is_local else 2**23,
            pre_buffer=False,
            page_checksum_verification=True,
        )


@dataclass(frozen=True)
class ParquetReader:
    file: File
    #: Each is the name of a stored column, or the value that a folder's name gives to every row.
    columns: tuple[str | float, ...]

    def read(self, run: range, max_rows: int) -> Iterator[Sequence[np.ndarray]]:
        stored = list(dict.fromkeys(each for each in self.columns if isinstance(each, str)))
        with _open(self.file) as parquet:
            for group in range(run.start, min(run.stop, parquet.num_row_groups)):
                n_left = parquet.metadata.row_group(group).num_rows
                for batch in parquet.iter_batches(
                    min(max_rows, _BATCH_ROWS), [group], stored, use_threads=False
                ):
                    n_left -= len(batch)
                    yield [
                        _to_numpy(batch[each])
                        if isinstance(each, str)
                        else np.full(len(batch), each)
                        for each in self.columns
                    ]
                if n_left:
                    raise ValueError(f"row group {group} lacks {n_left:,} of its rows")


def _to_numpy(values: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif pa.types.is_decimal(values.type):
        # By way of text, 0.29 becomes the float that 0.29 is everywhere else.
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


class ParquetSource(Source):
    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _footer(self) -> tuple[pa.Schema, list[int]]:
        """The columns, and the rows in each row group."""
        with reading(self.label), _open(self._file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            return parquet.schema_arrow, [group.num_rows for group in groups]

    @cached_property
    def _partition(self) -> dict[str, str]:
        """The columns that folders such as year=2024 stand for."""
        folders = (name.partition("=") for name in self._file.path.split("/")[:-1])
        stored = self._footer[0].names
        return {key: unquote(value) for key, sign, value in folders if sign and key not in stored}

    def columns(self) -> list[str]:
        return [*self._footer[0].names, *self._partition]

    def select(self, selection: Selection) -> Samples:
        names = self.columns()
        chosen = [names[match(name, names, self.label)] for name in selection.all]
        columns, wanted = zip(*map(self._describe, chosen), strict=True)
        reader = ParquetReader(self._file, wanted)
        return TableSamples(reader, selection.like(columns), self._footer[1])

    def _describe(self, name: str) -> tuple[Column, str | float]:
        label = f"Column {name!r} of {self.label}"
        if name in self._partition:
            value = _folder_value(self._partition[name], label)
            is_time = isinstance(value, np.datetime64)
            return Column(name, is_time), float(to_seconds(value))
        kind = self._footer[0].field(name).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if "string" in str(kind) and not pa.types.is_nested(kind):
            raise text_error(label)
        if not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or kind == pa.null()):
            raise ValueError(f"{label} has type {kind}, but only numbers and dates can be used.")
        return Column(name, pa.types.is_timestamp(kind) or pa.types.is_date(kind)), name


def _folder_value(text: str, label: str) -> float | np.datetime64:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return np.nan
    try:
        return float(text)
    except ValueError:
        try:
            return to_dates(to_seconds([text]))[0]
        except ValueError:
            raise text_error(label, text) from None
