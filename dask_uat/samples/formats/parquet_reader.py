"""Read the row groups of a Parquet file, but for those that their statistics rule out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.geoparquet import coordinates
from dask_uat.samples.formats.table import Batch
from dask_uat.samples.stamps import spelt
from dask_uat.samples.stored import Range, Screen

#: Few enough rows to be still in the processor's cache when they are binned.
_BATCH_ROWS = 2**17
_PLAIN = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(np.dtype, ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
}


@contextmanager
def open_parquet(file: File) -> Iterator[pq.ParquetFile]:
    # With a buffer and no pre-buffering, a row group of any size is read a page at a time.
    with pa.OSFile(file.path) if file.is_local else file.open() as stream:
        yield pq.ParquetFile(
            stream,
            buffer_size=2**20 if file.is_local else 2**23,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, a date outside 1677 to 2262 would wrap around.
            coerce_int96_timestamp_unit="us",
        )


@dataclass(frozen=True)
class Coordinate:
    """One axis of the points in a geometry column."""

    column: str
    axis: str
    #: The stored columns that bound it from below and above, if there are such.
    covering: tuple[str, str] | None = field(repr=False)


@dataclass(frozen=True)
class Word:
    """Text that a folder's name gives to every row."""

    text: str


@dataclass(frozen=True)
class Verbatim:
    """A column that stays in Arrow, whatever its type."""

    column: str


#: A name is a stored column, and a number is what a folder's name gives to every row.
Wanted = str | float | Coordinate | Word | Verbatim


@dataclass(frozen=True, repr=False)
class ParquetReader:
    file: File
    columns: tuple[Wanted, ...]
    #: Some of the columns are INT96 dates.
    is_revised: bool

    def __repr__(self) -> str:
        return spelt("ParquetReader", file=self.file, columns=self.columns)

    def read(self, run: range, max_rows: int, screen: Screen | None = None) -> Iterator[Batch]:
        names = (getattr(each, "column", each) for each in self.columns)
        stored = list(dict.fromkeys(name for name in names if isinstance(name, str)))
        geometries = {each.column for each in self.columns if isinstance(each, Coordinate)}
        with open_parquet(self.file) as parquet:
            index = _Index(parquet) if screen else None
            for group in range(run.start, min(run.stop, parquet.num_row_groups)):
                n_left = parquet.metadata.row_group(group).num_rows
                if screen and index:
                    ranges = [index.range(each, group) for each in self.columns]
                    if unread := screen.unread(ranges, n_left):
                        yield unread
                        continue
                for batch in parquet.iter_batches(
                    min(max_rows, _BATCH_ROWS), [group], stored, use_threads=False
                ):
                    n_left -= len(batch)
                    points = {name: coordinates(batch[name]) for name in geometries}
                    yield [
                        points[each.column][each.axis]
                        if isinstance(each, Coordinate)
                        else _values(each, batch, len(batch))
                        for each in self.columns
                    ]
                if n_left:
                    raise ValueError(f"row group {group} lacks {n_left:,} of its rows")


def _values(wanted: Wanted, batch: Any, n_rows: int) -> Any:
    if isinstance(wanted, Verbatim):
        return batch[wanted.column]
    if isinstance(wanted, Word):
        return pa.repeat(wanted.text, n_rows)
    return from_arrow(batch[wanted]) if isinstance(wanted, str) else np.full(n_rows, wanted)


def is_text(kind: pa.DataType) -> bool:
    return "string" in str(kind) and not pa.types.is_nested(kind)


def from_arrow(values: pa.Array) -> Any:
    """Numbers and dates as NumPy holds them. Text stays in Arrow."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if is_text(values.type):
        return values
    if pa.types.is_decimal(values.type) and values.type.scale == 0:
        for whole in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return from_arrow(values.cast(whole))
    if values.type in _PLAIN and not values.null_count:
        # ``to_numpy`` would import pandas, which takes longer than all of a small job.
        return np.from_dlpack(values)
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif pa.types.is_decimal(values.type):
        # By way of text, 0.29 becomes the float that 0.29 is everywhere else.
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    elif values.null_count and values.type in (pa.int64(), pa.uint64()):
        # As floats, two long identifiers could compare equal.
        missing = values.is_null().to_numpy(zero_copy_only=False)
        return np.ma.masked_array(values.fill_null(0).to_numpy(), missing)
    return values.to_numpy(zero_copy_only=False)


class _Index:
    """The least and greatest values that a file records for each row group."""

    def __init__(self, parquet: pq.ParquetFile) -> None:
        self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
        paths = [leaf.path for leaf in parquet.schema]
        self._leaves: Mapping[str, int] = {path: number for number, path in enumerate(paths)}

    def range(self, wanted: Wanted, group: int) -> Range:
        if isinstance(wanted, Coordinate):
            ends = wanted.covering and self._ends(*wanted.covering, group)
            return np.array(ends, np.float64) if ends else None
        if not isinstance(wanted, str):
            return _values(wanted, None, 2)
        kind = self._schema.field(wanted).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        try:
            ends = self._ends(wanted, wanted, group)
            if ends and kind in _PLAIN:
                return np.array(ends, _PLAIN[kind])
            return from_arrow(pa.array(ends, kind)) if ends else None
        except (pa.ArrowException, ValueError, OverflowError):
            # Such as half floats, and dates that Python cannot hold. The rows are then read.
            return None

    def _ends(self, lower: str, upper: str, group: int) -> list[Any] | None:
        if lower not in self._leaves or upper not in self._leaves:
            return None
        columns = self._metadata.row_group(group)
        first, second = (columns.column(self._leaves[path]).statistics for path in (lower, upper))
        is_known = all(each is not None and each.has_min_max for each in (first, second))
        return [first.min, second.max] if is_known else None
