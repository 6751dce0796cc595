"""Write a stream of Arrow record batches as Parquet, CSV or Zarr."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import zarr

from dask_uat.export.destination import KIND_ATTRIBUTE, ZARR_FORMAT
from dask_uat.export.names import array_name, distinct, spreadsheet_text
from dask_uat.runtime.scheduling import local_threads

KIND = "prediction"
_CSV_SLICE_ROWS = 2**14


@dataclass(frozen=True)
class Rows:
    """A table that can be read once, in order. Its inputs come first."""

    schema: pa.Schema
    n_inputs: int
    n_rows: int
    #: Rows per Parquet row group and per Zarr chunk.
    group_rows: int
    batches: Iterable[pa.RecordBatch]

    def names(self, legal: Callable[[str], str] = str) -> list[str]:
        """The columns' names. Ours are fixed, so an input gives way in a collision."""
        given = self.schema.names
        names = distinct(given[self.n_inputs :] + given[: self.n_inputs], legal)
        return names[-self.n_inputs :] + names[: -self.n_inputs]

    def groups(self) -> Iterator[pa.Table]:
        """The rows in tables of ``group_rows`` each, but for the last."""
        waiting: list[pa.RecordBatch] = []
        n_waiting = 0
        for batch in self.batches:
            waiting.append(batch)
            n_waiting += len(batch)
            while n_waiting >= self.group_rows:
                table = pa.Table.from_batches(waiting).cast(self.schema)
                yield table.slice(0, self.group_rows)
                waiting = pa.Table.from_batches(waiting).slice(self.group_rows).to_batches()
                n_waiting -= self.group_rows
        if n_waiting:
            yield pa.Table.from_batches(waiting).cast(self.schema)


def write_parquet(rows: Rows, path: Path) -> None:
    names = rows.names()
    schema = rows.schema.empty_table().rename_columns(names).schema
    # A prediction takes one value per class, which a dictionary stores in a few bits.
    ours = names[rows.n_inputs :]
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=ours) as writer:
        for group in rows.groups():
            writer.write_table(group.rename_columns(names))


def write_csv(rows: Rows, path: Path) -> None:
    header = rows.schema.empty_table().rename_columns(rows.names(spreadsheet_text))
    with path.open("wb") as file, ThreadPoolExecutor(local_threads()) as pool:
        file.write(_csv_text(header, include_header=True))
        for group in rows.groups():
            # Printing floats is the slow step, and Arrow does it without the GIL.
            file.writelines(pool.map(_csv_text, group.to_batches(_CSV_SLICE_ROWS)))


def _csv_text(table: pa.Table | pa.RecordBatch, include_header: bool = False) -> pa.Buffer:
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=include_header))
    return text.getvalue()


def write_zarr(rows: Rows, path: Path) -> None:
    """One array per column along the dimension ``row``, as xarray lays them out."""
    root = zarr.create_group(path, zarr_format=ZARR_FORMAT, attributes={KIND_ATTRIBUTE: KIND})
    names = rows.names(array_name)
    dimension = distinct([*names, "row"])[-1]
    arrays = []
    for name, field in zip(names, rows.schema, strict=True):
        attributes = {"_ARRAY_DIMENSIONS": [dimension], "long_name": field.name}
        is_date = pa.types.is_timestamp(field.type)
        if is_date:
            unit = "seconds" if field.type.unit == "s" else "microseconds"
            attributes |= {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
        arrays.append(
            root.create_array(
                name,
                shape=(rows.n_rows,),
                chunks=(max(1, min(rows.group_rows, rows.n_rows)),),
                dtype="int64" if is_date else "float64",
                fill_value=np.iinfo(np.int64).min if is_date else np.nan,
                attributes=attributes,
                # An absent chunk could as well be a lost one.
                config={"write_empty_chunks": True},
            )
        )
    start = 0
    for group in rows.groups():
        for array, column in zip(arrays, group.columns, strict=True):
            array[start : start + len(group)] = column.to_numpy().view(array.dtype)
        start += len(group)
    zarr.consolidate_metadata(path)


WRITERS = {".parquet": write_parquet, ".csv": write_csv, ".zarr": write_zarr}
