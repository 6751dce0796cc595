"""Write a stream of Arrow record batches as Parquet, CSV or Zarr."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import zarr
from pyarrow import types

from dask_uat.export.destination import KIND_ATTRIBUTE, ZARR_FORMAT
from dask_uat.export.names import array_name, distinct, spreadsheet_text
from dask_uat.export.row_types import NUMBER
from dask_uat.runtime.scheduling import local_threads

KIND = "prediction"
_CSV_SLICE_ROWS = 2**14
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class Rows:
    """A table that can be read once, in order. The answers come last."""

    schema: pa.Schema
    n_ours: int
    n_rows: int
    #: Rows per Parquet row group and per Zarr chunk.
    group_rows: int
    batches: Iterable[pa.RecordBatch]

    def names(self, legal: Callable[[str], str] = str) -> list[str]:
        """The columns' names. Ours are fixed, so the source's give way in a collision."""
        given = self.schema.names
        names = distinct(given[-self.n_ours :] + given[: -self.n_ours], legal)
        return names[self.n_ours :] + names[: self.n_ours]

    def groups(self) -> Iterator[pa.Table]:
        """The rows in tables of ``group_rows`` each, but for the last."""
        waiting: list[pa.RecordBatch] = []
        n_waiting = 0
        for batch in self.batches:
            waiting.append(batch)
            n_waiting += len(batch)
            while n_waiting >= self.group_rows:
                table = pa.Table.from_batches(waiting)
                yield table.slice(0, self.group_rows)
                waiting = table.slice(self.group_rows).to_batches()
                n_waiting -= self.group_rows
        if n_waiting:
            yield pa.Table.from_batches(waiting)


def write_parquet(rows: Rows, path: Path) -> None:
    names = rows.names()
    schema = pa.schema(
        field.with_name(name).with_nullable(True)
        for field, name in zip(rows.schema, names, strict=True)
    )
    # A prediction takes one value per class, which a dictionary stores in a few bits.
    repeated = [field.name for field in schema if not types.is_floating(field.type)]
    repeated += names[-rows.n_ours :]
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=repeated) as writer:
        for group in rows.groups():
            writer.write_table(pa.table(group.columns, schema=schema))


def write_csv(rows: Rows, path: Path) -> None:
    _require_plain(rows, "CSV")
    header = rows.schema.empty_table().rename_columns(rows.names(spreadsheet_text))
    with path.open("wb") as file, ThreadPoolExecutor(local_threads()) as pool:
        file.write(_csv_text(header, include_header=True))
        for group in rows.groups():
            # Printing floats is the slow step, and Arrow does it without the GIL.
            file.writelines(pool.map(_csv_text, group.to_batches(_CSV_SLICE_ROWS)))


def _require_plain(rows: Rows, format: str) -> None:
    for field in rows.schema:
        kind = _value_type(field.type)
        if not (types.is_primitive(kind) or types.is_decimal(kind) or _is_text(kind)):
            raise ValueError(
                f"Column {field.name!r} has type {kind}, which {format} cannot hold. Write "
                ".parquet, or keep other columns."
            )


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _spreadsheet_cells(column: Any) -> Any:
    """``spreadsheet_text`` for a column, in which a negative number is no formula."""
    if not _is_text(_value_type(column.type)):
        return column
    text = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(text, r"^\s*[-=+@]"), pc.match_substring_regex(text, NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _csv_text(table: pa.Table | pa.RecordBatch, include_header: bool = False) -> pa.Buffer:
    table = pa.table(list(map(_spreadsheet_cells, table.columns)), table.schema.names)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=include_header))
    return text.getvalue()


@dataclass(frozen=True)
class _Stored:
    """How Zarr holds a column: the Arrow type to cast it to, and what stands for a null."""

    kind: pa.DataType
    dtype: Any
    fill_value: Any
    attributes: dict[str, str]

    @classmethod
    def of(cls, field: pa.Field) -> "_Stored":
        kind, attributes = _value_type(field.type), {"long_name": field.name}
        if unit := (field.metadata or {}).get(b"units"):
            attributes["units"] = unit.decode()
        kind = pa.timestamp("s") if types.is_date(kind) else kind
        if types.is_timestamp(kind) or types.is_duration(kind):
            attributes["units"] = _TIME_UNITS[kind.unit]
            if types.is_timestamp(kind):
                attributes["units"] += " since 1970-01-01"
                attributes["calendar"] = "proleptic_gregorian"
            return cls(kind, "int64", np.iinfo(np.int64).min, attributes)
        if _is_text(kind) or types.is_time(kind):
            return cls(pa.string(), str, None, attributes)
        if (types.is_integer(kind) or types.is_boolean(kind)) and not field.nullable:
            return cls(kind, kind.to_pandas_dtype(), None, attributes)
        kind = kind if kind == pa.float32() else pa.float64()
        return cls(kind, kind.to_pandas_dtype(), np.nan, attributes)

    def values(self, column: pa.ChunkedArray) -> np.ndarray:
        try:
            column = column.cast(_value_type(column.type)).cast(self.kind)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"Zarr cannot hold column {self.attributes['long_name']!r} exactly ({error}). "
                "Write .parquet, or keep other columns."
            ) from None
        if self.dtype is str:
            return column.fill_null("").to_numpy()
        return column.to_numpy().view(self.dtype)


def write_zarr(rows: Rows, path: Path) -> None:
    """One array per column along the dimension ``row``, as xarray lays them out."""
    _require_plain(rows, "Zarr")
    root = zarr.create_group(path, zarr_format=ZARR_FORMAT, attributes={KIND_ATTRIBUTE: KIND})
    names = rows.names(array_name)
    dimension = distinct([*names, "row"])[-1]
    stored = list(map(_Stored.of, rows.schema))
    arrays = [
        root.create_array(
            name,
            shape=(rows.n_rows,),
            chunks=(max(1, min(rows.group_rows, rows.n_rows)),),
            dtype=each.dtype,
            fill_value=each.fill_value,
            attributes={"_ARRAY_DIMENSIONS": [dimension], **each.attributes},
            # An absent chunk could as well be a lost one.
            config={"write_empty_chunks": True},
        )
        for name, each in zip(names, stored, strict=True)
    ]
    start = 0
    for group in rows.groups():
        for array, each, column in zip(arrays, stored, group.columns, strict=True):
            array[start : start + len(group)] = each.values(column)
        start += len(group)
    zarr.consolidate_metadata(path)


WRITERS = {".parquet": write_parquet, ".csv": write_csv, ".zarr": write_zarr}
