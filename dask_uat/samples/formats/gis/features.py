"""Shapefiles, GeoPackages and the like: a row for each point, or for each vertex of a line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_uat.samples.crs import axis_units
from dask_uat.samples.errors import UnreadableError, library, reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.geoparquet import coordinates
from dask_uat.samples.formats.gis.datasets import Dataset
from dask_uat.samples.formats.gis.layers import LayeredSource
from dask_uat.samples.formats.gis.vectors import Features, VectorLayer, layers_of
from dask_uat.samples.formats.parquet_reader import Verbatim, from_arrow, is_text
from dask_uat.samples.formats.table import Batch, TableSamples
from dask_uat.samples.formats.text.reader import CsvColumn
from dask_uat.samples.formats.text.values import MISSING, BadValue, Numbers, guess_dates
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, fold, matches
from dask_uat.samples.stored import StoredSamples

_AXES = ("x", "y", "z")
#: In WKB, without a height and with one.
_POINT_BYTES = {21, 29}
#: So many are looked at when a layer is opened.
_FIRST_FEATURES = 100

#: A field, one that is only copied, one of text that spells values, or an axis of the shapes.
Wanted = str | Verbatim | CsvColumn | int


@dataclass(frozen=True)
class FeatureReader:
    """One piece, since most of these formats can reach a feature only by passing the others."""

    dataset: Dataset
    layer: VectorLayer
    fields: tuple[str, ...]
    columns: tuple[Wanted, ...]
    has_shapes: bool
    side_stamps: tuple[str, ...]

    @property
    def file(self) -> File:
        return self.dataset.file

    def read(self, run: range, max_rows: int) -> Iterator[Batch]:
        with self.layer.batches(self.fields, self.has_shapes) as batches:
            for batch in batches:
                yield from self.rows(batch, max_rows)

    def rows(self, batch: Features, max_rows: int) -> Iterator[Batch]:
        places, owners = np.empty((len(batch), 0)), np.arange(len(batch))
        if batch.wkb is not None:
            places, owners = _vertices(batch, self.dataset.label)
        for start in range(0, len(owners), max_rows):
            some = slice(start, start + max_rows)
            yield [
                places[some, each]
                if isinstance(each, int)
                else self._field(each, batch.fields, owners[some])
                for each in self.columns
            ]

    def _field(self, wanted: Any, batch: pa.RecordBatch, rows: np.ndarray) -> Any:
        if isinstance(wanted, str):
            return from_arrow(batch[wanted].take(rows))
        if isinstance(wanted, Verbatim):
            return batch[wanted.column].take(rows)
        try:
            return wanted.convert(batch[wanted.name].take(rows).cast(pa.string()).fill_null(""))
        except BadValue as bad:
            raise UnreadableError(
                f"In the field {wanted.name!r} of {self.dataset.label}, {bad.args[0][:80]!r} "
                f"{bad.args[1]}. Write numbers as 1234.5 and dates as 2024-01-31."
            ) from None


def _vertices(batch: Features, label: str) -> tuple[np.ndarray, np.ndarray]:
    """N × 3 places, and the feature of each. One with no shape is a row of NaN."""
    if set(pc.binary_length(batch.wkb).unique().drop_null().to_pylist()) <= _POINT_BYTES:
        return np.column_stack(list(coordinates(batch.wkb).values())), np.arange(len(batch))
    shapely, shapes = library("shapely", label), batch.shapes()
    if (shapely.get_dimensions(shapes) > 1).any():
        raise UnreadableError(
            f"{label} holds polygons, but only points and lines can be samples. Save their "
            "centroids, or their outlines as lines."
        )
    counts = shapely.get_num_coordinates(shapes)
    owners = np.repeat(np.arange(len(shapes)), np.maximum(counts, 1))
    places = np.full((len(owners), 3), np.nan)
    places[counts[owners] > 0] = shapely.get_coordinates(shapes, include_z=True)
    return places, owners


class FeatureSource(Source):
    def __init__(self, layer: VectorLayer, label: str) -> None:
        self._dataset, self._layer, self._info, self.label = layer.dataset, layer, layer.info, label
        fields, shape = list(map(str, self._info["fields"])), self._info["geometry_type"]
        axes = () if shape is None else _AXES if "Z" in shape or "Unknown" in shape else _AXES[:2]
        self._wanted: dict[str, str | int] = {
            f"fields.{n}" if n in axes[:2] else n: n for n in fields
        }
        for number, axis in enumerate(axes):
            # Fields x and y are copies that go stale, but beside a field z the shapes' is often 0.
            is_taken = axis == "z" and "z" in map(fold, fields)
            self._wanted["geometry.z" if is_taken else axis] = number

    def columns(self) -> list[str]:
        return list(self._wanted)

    def complete(self, selection: Selection) -> Selection:
        has_shapes = self._info["geometry_type"] is not None
        return replace(selection, inputs=selection.inputs or _AXES[:2] * has_shapes)

    def select(self, selection: Selection) -> StoredSamples:
        names = self.columns()
        chosen = [names[at] for at in matches(selection.all, names, self.label)]
        stored = [self._wanted[name] for name in chosen]
        fields = tuple(dict.fromkeys(each for each in stored if isinstance(each, str)))
        has_shapes = self._info["geometry_type"] is not None
        with reading(self.label), self._layer.batches(fields, has_shapes) as batches:
            first, stamps, crs = next(batches), self._dataset.side_stamps(), None
            shapes = first.head(_FIRST_FEATURES).shapes()
        with self.reading_crs():
            crs = self._layer.crs(shapes)
        pairs: list[tuple[Column, Wanted]] = []
        for number, (name, each) in enumerate(zip(chosen, stored, strict=True)):
            if isinstance(each, int):
                pairs.append((Column(name, unit=axis_units(crs).get(_AXES[each])), each))
            elif number >= len(chosen) - selection.n_kept:
                pairs.append((Column(name), Verbatim(each)))
            else:
                is_used = number < len(selection.used)
                pairs.append(self._describe(name, each, first.fields[each], is_used))
        described, wanted = zip(*pairs, strict=True)
        reader = FeatureReader(self._dataset, self._layer, fields, wanted, has_shapes, stamps)
        with reading(self.label):  # Polygons and words are refused now, and not in a run.
            next(
                reader.rows(replace(first.head(_FIRST_FEATURES), decode=lambda _: shapes), 100),
                None,
            )
        is_placed = {0, 1} <= set(stored[: len(selection.inputs)])
        pieces = 1 if len(first) else [0]
        return TableSamples(reader, selection.like(described), pieces, crs if is_placed else None)

    def _describe(
        self, name: str, field: str, first: pa.Array, is_used: bool
    ) -> tuple[Column, Wanted]:
        if is_text(first.type):
            dates = guess_dates([c for c in first.drop_null().to_pylist() if c not in MISSING])
            if dates:
                return Column(name, is_time=True), CsvColumn(field, 0, dates, pa.timestamp("us"))
            if is_used:
                return Column(name), CsvColumn(field, 0, Numbers(), pa.float64())
        elif not pa.types.is_primitive(first.type):
            raise ValueError(
                f"The field {field!r} of {self.label} has type {first.type}, but only numbers, "
                "dates and text can be used."
            )
        is_time = pa.types.is_timestamp(first.type) or pa.types.is_date(first.type)
        zone = getattr(first.type, "tz", None) and "UTC"
        return Column(name, is_time, is_text=is_text(first.type), time_zone=zone), field


def open_features(label: str, datasets: Sequence[Dataset]) -> Source:
    """The layers of a file, or of the members of a zip."""
    layers = {}
    for dataset in datasets:
        with reading(dataset.label):
            found = layers_of(dataset)
        for layer in found:
            name = layer.name
            own = f"the layer {name!r} of {dataset.label}" if len(found) > 1 else dataset.label
            key = str(dataset.member) if name in layers else name
            layers[key] = FeatureSource(layer, own), layer.info["features"]
    filled = {name: source for name, (source, n_features) in layers.items() if n_features}
    return LayeredSource(label, filled or {name: source for name, (source, _) in layers.items()})
