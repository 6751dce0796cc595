"""Parquet and GeoParquet files through pyarrow, a row group to a piece."""

from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dask_uat.samples.columns import text_error
from dask_uat.samples.crs import axis_units, crs_text
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.geoparquet import Geometry, find_geometry
from dask_uat.samples.formats.parquet_reader import (
    Coordinate,
    ParquetReader,
    Verbatim,
    Wanted,
    Word,
    is_text,
    open_parquet,
)
from dask_uat.samples.formats.table import IndexedSamples
from dask_uat.samples.layout import Column, Packing
from dask_uat.samples.selection import Selection, Source, fold, matches
from dask_uat.samples.stored import StoredSamples
from dask_uat.samples.times import to_seconds


@dataclass(frozen=True)
class _Footer:
    schema: pa.Schema
    group_rows: list[int]
    int96_columns: set[str]
    geometry: Geometry | None


class ParquetSource(Source):
    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _footer(self) -> _Footer:
        with reading(self.label), open_parquet(self._file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            return _Footer(
                parquet.schema_arrow,
                [group.num_rows for group in groups],
                {leaf.path for leaf in parquet.schema if leaf.physical_type == "INT96"},
                find_geometry(parquet),
            )

    @cached_property
    def _partition(self) -> dict[str, str]:
        """The columns that folders such as year=2024 stand for."""
        folders = (name.partition("=") for name in self._file.path.split("/")[:-1])
        stored = self._footer.schema.names
        return {key: unquote(value) for key, sign, value in folders if sign and key not in stored}

    @cached_property
    def _coordinates(self) -> dict[str, Coordinate]:
        """The points' x, y and z; or geometry.x and so on, where a real column has the name."""
        geometry = self._footer.geometry
        if geometry is None:
            return {}
        taken = set(map(fold, [*self._footer.schema.names, *self._partition]))
        return {
            name: Coordinate(geometry.column, axis, geometry.covering.get(axis))
            for axis in geometry.axes
            for name in [f"{geometry.column}.{axis}" if axis in taken else axis]
        }

    @cached_property
    def _crs(self) -> str | None:
        geometry = self._footer.geometry
        with self.reading_crs():
            return crs_text(geometry.crs) if geometry and geometry.crs else None
        return None

    def columns(self) -> list[str]:
        return [*self._footer.schema.names, *self._partition, *self._coordinates]

    def select(self, selection: Selection) -> StoredSamples:
        names = self.columns()
        chosen = [names[at] for at in matches(selection.all, names, self.label)]
        quoted = [False] * len(selection.used) + [n in selection.quoted for n in selection.tested]
        n_read = len(chosen) - selection.n_kept
        pairs = [*map(self._describe, chosen[:n_read], quoted), *map(self._kept, chosen[n_read:])]
        described, wanted = zip(*pairs, strict=True)
        columns = selection.like(described)
        for column in columns.used:
            if column.is_text:
                example = self._partition.get(str(column.name))
                raise text_error(f"Column {column.name!r} of {self.label}", example)
        axes = {each.axis for each in selection.like(wanted).inputs if isinstance(each, Coordinate)}
        reader = ParquetReader(self._file, wanted, bool(self._footer.int96_columns & set(chosen)))
        crs = self._crs if {"x", "y"} <= axes else None
        return IndexedSamples(reader, columns, self._footer.group_rows, crs)

    def row_columns(self, selection: Selection) -> list[str]:
        return [*self._footer.schema.names, *self._partition]

    def _kept(self, name: str) -> tuple[Column, Wanted]:
        if name in self._coordinates:
            return self._describe(name, is_quoted=False)
        if name in self._partition:
            column, wanted = self._describe(name, is_quoted=True)
            return replace(column, is_untyped=True), wanted
        return Column(name, unit=_unit(self._footer.schema.field(name))), Verbatim(name)

    def _describe(self, name: str, is_quoted: bool) -> tuple[Column, Wanted]:
        geometry = self._footer.geometry
        if name in self._partition:
            return _from_folder(name, self._partition[name], is_quoted)
        if geometry and name in self._coordinates:
            geometry.require_points(self.label)
            coordinate = self._coordinates[name]
            return Column(name, unit=axis_units(self._crs).get(coordinate.axis)), coordinate
        field = self._footer.schema.field(name)
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        is_number = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        if not (is_number or is_text(kind) or kind == pa.null()):
            is_geometry = geometry and geometry.column == name
            raise ValueError(
                f"Column {name!r} of {self.label} has type {kind}, but only numbers and dates "
                "can be used." + f" Its points are {list(self._coordinates)}." * bool(is_geometry)
            )
        column = Column(
            name,
            is_time=pa.types.is_timestamp(kind) or pa.types.is_date(kind),
            unit=_unit(field),
            is_text=is_text(kind),
            is_blank=kind == pa.null(),
            packing=Packing(np.dtype("f2")) if kind == pa.float16() else None,
        )
        return column, name


def _unit(field: pa.Field) -> str | None:
    metadata = field.metadata or {}
    unit = metadata.get(b"units") or metadata.get(b"unit")
    return unit and unit.decode(errors="replace")


def _from_folder(name: str, text: str, is_quoted: bool) -> tuple[Column, Wanted]:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return Column(name, is_blank=True), np.nan
    try:
        number = float(text)
        # As floats, two long identifiers could compare equal.
        number = int(text) if text.isdecimal() and 2**53 <= int(text) < 2**64 else number
    except ValueError:
        try:
            return Column(name, is_time=True), float(to_seconds([text])[0])
        except ValueError:
            return Column(name, is_text=True), Word(text)
    # A folder's name has no type: site=007 is text to one who compares it with '007'.
    return (Column(name, is_text=True), Word(text)) if is_quoted else (Column(name), number)
