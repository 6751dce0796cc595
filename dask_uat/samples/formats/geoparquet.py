"""Points in a Parquet file's geometry column, as WKB or in GeoArrow's layout."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_uat.samples.errors import library

#: GeoParquet and Parquet both take this where a file names no system.
_DEFAULT_CRS = "OGC:CRS84"
#: Too few to set off Python's garbage collector, which would take most of the time.
_SHAPES_AT_ONCE = 512
_REMEDY = "Only points can be samples: take the shapes' centroids or vertices first"


@dataclass(frozen=True)
class Geometry:
    column: str
    #: In any form that pyproj reads.
    crs: Any
    #: As GeoParquet names them; empty if unknown.
    types: tuple[str, ...] = ()
    #: For each axis, the stored columns that bound it from below and above.
    covering: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def axes(self) -> str:
        return "xyz" if not self.types or any(" Z" in each for each in self.types) else "xy"

    def require_points(self, label: str) -> None:
        if others := [each for each in self.types if each.split()[0] != "Point"]:
            raise ValueError(f"{self.column!r} in {label} holds {others[0]} shapes. {_REMEDY}.")


def find_geometry(parquet: pq.ParquetFile) -> Geometry | None:
    """The primary geometry, by GeoParquet's metadata or else by a column's own type."""
    schema, metadata = parquet.schema_arrow, parquet.metadata.metadata or {}
    # Another program may mean something else by "geo"; the file's plain columns are still good.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        geo = json.loads(metadata[b"geo"])
        name = geo["primary_column"]
        about = geo["columns"][name]
        types = about.get("geometry_types") or ()
        if about.get("encoding", "WKB").lower() not in ("wkb", "point"):
            types = types or (about["encoding"],)
        covering = _covering(schema.field(name), about.get("covering", {}).get("bbox", {}))
        return Geometry(name, about.get("crs", _DEFAULT_CRS), tuple(types), covering)
    for column in schema:
        kind, about = _extension(column)
        if kind in ("geoarrow.wkb", "geoarrow.point"):
            return Geometry(column.name, about.get("crs"), covering=_covering(column, {}))
        if "binary" in str(column.type) and (about := _logical_type(parquet, column.name)):
            crs = about.get("crs", _DEFAULT_CRS)
            if isinstance(crs, str):
                # Parquet's own type may give a number, or the key of the file's metadata.
                kept = metadata.get(crs.removeprefix("projjson:").encode())
                crs = kept.decode() if kept else crs.replace("srid:", "EPSG:")
            return Geometry(column.name, crs)
    return None


def _extension(column: pa.Field) -> tuple[str, dict[str, Any]]:
    if isinstance(column.type, pa.ExtensionType):
        kind, about = column.type.extension_name, column.type.__arrow_ext_serialize__()
    else:
        metadata = column.metadata or {}
        kind = metadata.get(b"ARROW:extension:name", b"").decode()
        about = metadata.get(b"ARROW:extension:metadata")
    return kind, json.loads(about) if about and kind.startswith("geoarrow.") else {}


def _logical_type(parquet: pq.ParquetFile, name: str) -> dict[str, Any] | None:
    leaf = next((each for each in parquet.schema if each.path == name), None)
    about = json.loads(leaf.logical_type.to_json()) if leaf else {}
    return about if about.get("Type") in ("Geometry", "Geography") else None


def _covering(column: pa.Field, bbox: dict[str, list[str]]) -> dict[str, tuple[str, str]]:
    if pa.types.is_struct(getattr(column.type, "storage_type", column.type)):
        return {axis: (f"{column.name}.{axis}",) * 2 for axis in "xyz"}
    return {
        axis: (".".join(bbox[f"{axis}min"]), ".".join(bbox[f"{axis}max"]))
        for axis in "xyz"
        if f"{axis}min" in bbox and f"{axis}max" in bbox
    }


def coordinates(points: pa.Array) -> dict[str, np.ndarray]:
    """x, y and z, with NaN for a point that is null or empty, or has no such axis."""
    points = getattr(points, "storage", points)
    absent = dict.fromkeys("xyz", np.full(len(points), np.nan))
    if pa.types.is_struct(points.type):
        fields = zip(points.type, points.flatten(), strict=True)
        return absent | {each.name: own.to_numpy(zero_copy_only=False) for each, own in fields}
    if points.null_count == len(points):
        return absent
    return absent | (_from_interleaved if pa.types.is_nested(points.type) else _from_wkb)(points)


def _from_interleaved(points: pa.Array) -> dict[str, np.ndarray]:
    if not (
        pa.types.is_fixed_size_list(points.type) and pa.types.is_floating(points.type.value_type)
    ):
        raise ValueError(f"its geometry has the type {points.type}. {_REMEDY}")
    axes = "xym" if points.type.value_field.name == "xym" else "xyzm"[: points.type.list_size]
    values = np.full((len(points), len(axes)), np.nan)
    # Null points have no place among the flattened numbers.
    values[points.is_valid().to_numpy(zero_copy_only=False)] = (
        points.flatten().to_numpy(zero_copy_only=False).reshape(-1, len(axes))
    )
    return dict(zip(axes, values.T, strict=True))


def _from_wkb(points: pa.Array) -> dict[str, np.ndarray]:
    shapely = library("shapely", "points that are stored as WKB")
    stored, values = points.to_numpy(zero_copy_only=False), np.full((len(points), 3), np.nan)
    for start in range(0, len(points), _SHAPES_AT_ONCE):
        shapes = shapely.from_wkb(stored[start : start + _SHAPES_AT_ONCE])
        if (others := shapely.get_type_id(shapes) > shapely.GeometryType.POINT).any():
            raise ValueError(f"it holds a {shapes[others][0].geom_type}. {_REMEDY}")
        found, owners = shapely.get_coordinates(shapes, include_z=True, return_index=True)
        values[start + owners] = found
        del shapes
    return dict(zip("xyz", values.T, strict=True))
