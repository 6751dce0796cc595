"""One layer of a vector file, as batches of fields and shapes: for samples and masks alike."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dask_uat.samples.crs import crs_text, is_geographic
from dask_uat.samples.errors import library
from dask_uat.samples.formats.gis.datasets import Dataset

#: A line may have thousands of vertices, so few features are held at a time.
_BATCH_FEATURES = 2**14
#: In degrees of longitude and latitude. Beyond these, positions are projected.
_FARTHEST_DEGREES = (720, 91)
#: How much of a shapefile's table shows its encoding.
_TABLE_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Features:
    fields: pa.RecordBatch
    #: None if the layer has no shapes.
    wkb: pa.Array | None
    decode: Callable[[pa.Array], np.ndarray]

    def __len__(self) -> int:
        return len(self.fields if self.wkb is None else self.wkb)

    def head(self, n: int) -> "Features":
        return Features(self.fields[:n], None if self.wkb is None else self.wkb[:n], self.decode)

    def shapes(self) -> np.ndarray:
        """As shapely's geometries."""
        return np.empty(0, object) if self.wkb is None else self.decode(self.wkb)


@dataclass(frozen=True, eq=False, repr=False)
class VectorLayer:
    dataset: Dataset
    name: str
    #: As ``pyogrio.read_info`` gives it.
    info: dict[str, Any]
    #: Of its text, if the file does not say.
    encoding: str | None = None

    def __repr__(self) -> str:
        return repr(self.name)

    def crs(self, shapes: np.ndarray) -> str | None:
        """``shapes`` are some of its own. GeoJSON counts as degrees, but often is not."""
        declared = self.info["crs"]
        if not declared or '["Undefined' in declared[:24]:
            return None
        crs = crs_text(declared)
        is_assumed = self.info["driver"].startswith("GeoJSON")
        return None if is_assumed and _is_beyond_degrees(crs, shapes) else crs

    @contextmanager
    def batches(self, fields: Sequence[str], has_shapes: bool) -> Iterator[Iterator[Features]]:
        """At least one, which is empty if the layer is. Their shapes last while it is open."""
        raw = library("pyogrio.raw", self.dataset.label)
        # GDAL's own timestamps drop each value's offset from UTC.
        options: dict[str, Any] = {"use_pyarrow": True, "datetime_as_string": True}
        options |= {"columns": list(fields), "read_geometry": has_shapes, "encoding": self.encoding}
        with (
            self.dataset.on_disk(is_vector=True) as path,
            raw.open_arrow(path, self.name, batch_size=_BATCH_FEATURES, **options) as (_, stream),
        ):
            yield self._features(path, stream, fields, has_shapes)

    def _features(
        self, path: str, stream: Any, fields: Sequence[str], has_shapes: bool
    ) -> Iterator[Features]:
        types, start = dict(zip(self.info["fields"], self.info["dtypes"], strict=True)), 0
        for batch in _at_least_one(stream):
            columns = {name: _plain(batch[name], str(types[name])) for name in fields}
            wkb = getattr(batch.columns[-1], "storage", batch.columns[-1]) if has_shapes else None
            decode = partial(self._shapes, path, start)
            yield Features(pa.RecordBatch.from_pydict(columns), wkb, decode)
            start += len(batch)

    def _shapes(self, path: str, start: int, wkb: pa.Array) -> np.ndarray:
        label = self.dataset.label
        shapely = library("shapely", label)
        try:
            return shapely.from_wkb(wkb.to_numpy(zero_copy_only=False))
        except (NotImplementedError, shapely.errors.GEOSException):
            # shapely has no curves, and only GDAL's slower reader turns them into lines.
            options = {"columns": [], "skip_features": start, "max_features": len(wkb)}
            lines = library("pyogrio.raw", label).read(path, self.name, **options)[2]
            return shapely.from_wkb(lines)


def layers_of(dataset: Dataset) -> list[VectorLayer]:
    pyogrio = library("pyogrio", dataset.label)
    library("shapely", dataset.label)
    with dataset.on_disk(is_vector=True) as path:
        is_shapefile = (dataset.member or dataset.file.path).lower().endswith(".shp")
        if is_shapefile:
            _require_whole(dataset)
        names = [str(name) for name, _ in pyogrio.list_layers(path)]
        layers = []
        for name in names:
            info = pyogrio.read_info(path, name, force_feature_count=len(names) > 1)
            is_latin = is_shapefile and info["encoding"] != "UTF-8" and not _is_utf8(dataset)
            layers.append(VectorLayer(dataset, name, info, "CP1252" if is_latin else None))
        return layers


def _is_beyond_degrees(crs: str, shapes: Any) -> bool:
    """Whether most shapes lie where no longitude and latitude can."""
    import shapely

    box = np.reshape(shapely.bounds(shapes), (-1, 2))
    n_beyond = (np.abs(box) > _FARTHEST_DEGREES).any(axis=1).sum()
    return is_geographic(crs) and bool(2 * n_beyond >= len(box) > 0)


def _at_least_one(stream: Any) -> Iterator[pa.RecordBatch]:
    batches = filter(len, stream)
    yield next(batches, None) or pa.RecordBatch.from_pylist([], stream.schema)
    yield from batches


def _plain(values: pa.Array, dtype: str) -> pa.Array:
    """A field of mixed types as its text, and times as instants."""
    values = getattr(values, "storage", values)
    if not (dtype.startswith("datetime64") and pa.types.is_string(values.type)):
        return values
    import pyarrow.compute as pc

    for zone in (None, "UTC"):
        # Arrow fails slowly, so one value shows which to try.
        with suppress(pa.ArrowInvalid):
            values.drop_null()[:1].cast(pa.timestamp("ms", zone))
            return values.cast(pa.timestamp("ms", zone))
    is_zoned = pc.match_substring_regex(values, r"T.*[-+Z]")
    zoned = pc.if_else(is_zoned, values, pc.binary_join_element_wise(values, "Z", ""))
    return zoned.cast(pa.timestamp("ms", "UTC"))


def _is_utf8(shapefile: Dataset) -> bool:
    """Text in another encoding is hardly ever valid UTF-8, so a table with no .cpg shows which."""
    for _, _, start in shapefile.starts((".dbf",), _TABLE_BYTES):
        text = start[int.from_bytes(start[8:10], "little") :].decode(errors="replace")
        return not text.isascii() and "\ufffd" not in text[:-1]
    return True


def _require_whole(shapefile: Dataset) -> None:
    """GDAL passes over what a truncated shapefile lacks, but its headers give its lengths."""
    for name, size, start in shapefile.starts((".shp", ".dbf"), 28):
        n_records, n_head_bytes, n_record_bytes = struct.unpack_from("<4xIHH", start)
        length = n_head_bytes + n_records * n_record_bytes
        if name.lower().endswith(".shp"):
            length = 2 * int.from_bytes(start[24:], "big")
        if size < length:
            raise ValueError(f"its {name[-4:]} has {size:,} of its {length:,} bytes")
