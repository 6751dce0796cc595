"""Regions of a map: the samples' outline, or polygons in any coordinate system."""

import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, NamedTuple, cast

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.maps.footprint import outline
from dask_uat.maps.globe import with_poles
from dask_uat.maps.projection import MapProjection, spelled_box
from dask_uat.models.map_axes import is_in_degrees, map_axes, map_scales
from dask_uat.models.protocol import Subject, Surface, bounds_of, schema_of
from dask_uat.runtime.scheduling import compute
from dask_uat.runtime.warning import warn
from dask_uat.samples import Schema
from dask_uat.samples.axes import is_longitude
from dask_uat.samples.crs import crs_text, is_geographic
from dask_uat.samples.errors import UnreadableError, reading
from dask_uat.samples.formats.files import without_secrets
from dask_uat.samples.formats.recognising import one_file
from dask_uat.samples.selection import fold, listed

HULL = "hull"
#: So few points are tested one by one, and more are first tested by their box.
_FEW_POINTS = 2**10
_TURN = 360.0
_MOST_DEGREES = (720, 91, 720, 91)
#: An edge that is straight in one system is bent in another, so it is cut in pieces first.
PIECES_ACROSS = 1024
#: In turns: how far past its seam an outline that goes all round is traced.
_PAST_SEAM = 0.25


@dataclass(frozen=True, eq=False)
class Region:
    """Polygons in their own system. Points and boxes are given in the map's, with X first."""

    geometry: Any
    #: For messages.
    label: str
    crs: str | None = None
    #: From the map's system to the polygons', if the two differ.
    projection: MapProjection | None = None
    #: The polygons' X is a longitude, which a map may give in another turn.
    wraps: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def seen_from(self, schema: Schema) -> "Region":
        """On a map with these axes. If either has no system, the two are taken to share one."""
        crs, across = self.crs or schema.crs, map_axes(schema, "A mask")[0]
        if crs is None or schema.crs is None:
            projection, wraps = None, is_longitude(schema, across, self.geometry.bounds[::2])
        else:
            projection, wraps = MapProjection.between(schema.crs, crs), is_geographic(crs)
        return replace(self, projection=projection, wraps=wraps)

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which points lie inside or on an edge. Arrays of any shape have neighbours together."""
        return self.contains_own(*(self.projection(x, y) if self.projection else (x, y)))

    def contains_own(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """As ``contains``, for points that are in the polygons' system."""
        if not x.size:
            return np.zeros(x.shape, bool)
        west = self.geometry.bounds[0]
        if self.wraps and not west <= x.min() <= x.max() < west + _TURN:
            with np.errstate(invalid="ignore"):
                x = x - _TURN * np.floor((x - west) / _TURN)
        return self._contains(x, y)

    def meets(self, box: np.ndarray) -> bool:
        """Whether any of it may lie in the 2 × 2 bounds."""
        return any(self.geometry.intersects(each) for each in self.own_boxes(box))

    def covers(self, box: np.ndarray) -> bool:
        return any(self.geometry.covers(each) for each in self.own_boxes(box))

    def share_within(self, box: np.ndarray) -> float:
        """Of its area in its own system, roughly if that is not the map's."""
        areas = (self.geometry.intersection(own).area for own in self.own_boxes(box))
        return min(sum(areas) / self.geometry.area, 1.0)

    def within(self, box: np.ndarray) -> Any:
        """The part that lies in the 2 × 2 bounds, as a shapely geometry in the map's system."""
        import shapely

        pieces = []
        for own in self.own_boxes(box):
            piece = self.geometry.intersection(own)
            if self.projection is None:
                shift = [box[0, 0] - own.bounds[0], 0]
                pieces.append(shapely.transform(piece, partial(np.add, shift)))
            else:
                piece = shapely.segmentize(piece, own.length / 4 / PIECES_ACROSS)
                pieces.append(self.projection.reversed().polygons(piece, box[0, 0]))
        return shapely.union_all(pieces).intersection(shapely.box(*box.T.ravel()))

    def describe(self) -> str:
        box = np.reshape(self.geometry.bounds, (2, 2)).T
        return f"{self.label} covers {spelled_box(box, self.crs)}"

    def own_boxes(self, box: np.ndarray) -> Iterator[Any]:
        import shapely

        own = self.projection.box(box) if self.projection else box
        if np.isfinite(own).all():
            for turn in (0, -_TURN, _TURN) if self.wraps else (0,):
                yield shapely.box(*(own.T + np.array([turn, 0])).ravel())

    def _contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        import shapely

        geometry = self._prepared()
        if x.size <= _FEW_POINTS:
            return shapely.intersects_xy(geometry, x, y)
        ends = [x.min(), y.min(), x.max(), y.max()]
        if np.isfinite(ends).all() and ends[0] < ends[2] and ends[1] < ends[3]:
            box = shapely.box(*ends)
            if not geometry.intersects(box):
                return np.zeros(x.shape, bool)
            if geometry.contains_properly(box):
                return np.ones(x.shape, bool)
        axis = int(np.argmax(x.shape))
        halves = zip(np.array_split(x, 2, axis), np.array_split(y, 2, axis), strict=True)
        return np.concatenate([self._contains(*half) for half in halves], axis)

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()

    def _prepared(self) -> Any:
        """GEOS builds a geometry's index as it is used, so each thread has a copy."""
        import shapely

        own = self._threads
        if not hasattr(own, "geometry"):
            own.geometry = shapely.from_wkb(self.geometry.wkb)
            shapely.prepare(own.geometry)
        return own.geometry


def region_of(mask: Any, subject: Subject, storage_options: dict[str, Any] | None = None) -> Region:
    """``"hull"``, a GIS file or a geometry, on the map of a model or a table."""
    region = hull_of(subject) if is_hull(mask) else read_region(mask, storage_options)
    return region.seen_from(schema_of(subject))


def opened_mask(mask: Any, storage_options: dict[str, Any] | None) -> Any:
    """The mask with its file read, if it names one."""
    if is_hull(mask):
        require_geo()
    return mask if mask is None or is_hull(mask) else read_region(mask, storage_options)


def is_hull(mask: Any) -> bool:
    return isinstance(mask, str) and mask.strip().casefold() == HULL


def hull_of(subject: Subject) -> Region:
    """The outline of the samples of a model or a table, with its bays and with no holes."""
    require_geo()
    import shapely

    schema, axes = schema_of(subject), list(map_axes(schema_of(subject), "A mask"))
    bounds = bounds_of(subject)
    if not np.ptp(bounds[axes], axis=1).all():
        raise ValueError("The samples lie on one line, so they have no hull. Leave out the mask.")
    box, scales = bounds[axes], map_scales(bounds, schema)
    sides, parts = _occupied(subject)
    # Samples that go all round are repeated past each end, so that the outline has no seam.
    turn = float(np.ptp(box[0]))
    is_round = turn >= (schema.period(axes[0]) or np.inf) * (1 - 1e-9)
    wider = box + np.outer([is_round * _PAST_SEAM * turn, 0], [-1, 1])
    origin, shifts = wider[:, 0], [[way * turn, 0] for way in ((-1, 0, 1) if is_round else (0,))]
    moved = (centers[:, axes] + shift for centers in parts for shift in shifts)
    kept = (each[_is_within(each[:, 0], wider[0]) | (not is_round)] for each in moved)
    traced = outline(
        ((each - origin) * scales for each in kept),
        np.ptp(wider, axis=1) * scales,
        float((sides[axes] * scales).max()),
    )
    geometry = shapely.transform(traced, lambda points: points / scales + origin)
    if is_round:
        _, south, _, north = geometry.bounds
        geometry = geometry.intersection(shapely.box(box[0, 0], south, box[0, 1], north))
        geometry = with_poles(geometry, box) if is_in_degrees(schema, bounds) else geometry
    return Region(geometry, "the samples' hull", schema.crs)


def _is_within(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return (ends[0] <= values) & (values <= ends[1])


def _occupied(subject: Subject) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """The sides of the cubes that held samples, and their centres, a region at a time."""
    if isinstance(subject, ShardedTable):
        shards = (compute(shard.table, label="outline")[0] for shard in subject.shards)
        return subject.grid.sides, (shard.centers for shard in shards)
    if isinstance(subject, CubeTable):
        return subject.grid.sides, iter([subject.centers])
    if (coverage := subject.coverage()).is_smooth:
        reads = cast(Surface, subject).occupied()
        return reads[0]().sides, (read().centers() for read in reads)
    sides = coverage.grid.sides if coverage.grid else np.zeros(subject.schema_.n_inputs)
    return sides, iter([coverage.places])


def read_region(mask: Any, storage_options: dict[str, Any] | None = None) -> Region:
    """The polygons of a GIS file, a shapely geometry, a list of those or a GeoPandas object."""
    if isinstance(mask, Region):
        return mask
    geometries, _, label, crs = read_shapes(mask, storage_options)
    return region_in(_polygons(geometries, label), label, crs)


def region_in(polygons: Any, label: str, crs: Any) -> Region:
    return Region(polygons, label, system_of(polygons.bounds, crs))


def system_of(bounds: Any, crs: Any) -> str | None:
    """GeoJSON counts as degrees unless it says otherwise, and is often in a map's own units."""
    crs = None if crs is None else crs_text(crs)
    return None if crs and is_geographic(crs) and (np.abs(bounds) > _MOST_DEGREES).any() else crs


@dataclass(frozen=True)
class Purpose:
    """What shapes are read for, in the words of an error."""

    argument: str = "mask"
    #: "polygons" or "lines"; and what names a field.
    kind: str = "polygons"
    field: str = "by"

    def file(self, label: str) -> str:
        return f"The mask {label}" if self.argument == "mask" else f"{self.argument} ({label})"

    @property
    def other(self) -> str:
        return f"{HULL!r}, " if self.argument == "mask" else ""


class Shapes(NamedTuple):
    geometries: np.ndarray
    #: Each one's value of a field, if one was asked for.
    values: Any
    label: str
    crs: Any


def read_shapes(
    mask: Any,
    storage_options: dict[str, Any] | None,
    field: str | None = None,
    purpose: Purpose | None = None,
) -> Shapes:
    purpose = purpose or Purpose()
    require_geo("Masks" if purpose.argument == "mask" else f"The {purpose.kind} of a surface")
    import shapely

    if isinstance(mask, str | os.PathLike):
        return _read_file(os.fspath(mask), storage_options or {}, field, purpose)
    geometries = np.ravel(np.array(getattr(mask, "geometry", mask), object))
    if not shapely.is_valid_input(geometries).all():
        raise TypeError(
            f"{purpose.argument} is a {type(mask).__name__}. Give {purpose.other}the path of a GIS "
            f"file, or a shapely {purpose.kind[:-1]}."
        )
    names = list(getattr(mask, "columns", ()))
    name = None if field is None else _field(field, names, "the geometry", purpose)
    values = None if name is None else mask[name].to_numpy()
    return Shapes(geometries, values, "the geometry", getattr(mask, "crs", None))


def _field(field: str, names: list[str], label: str, purpose: Purpose) -> str:
    for name in [field] * (field in names) + [
        each for each in names if fold(str(each)) == fold(field)
    ]:
        return name
    has = f"the fields {listed(names)}" if names else "no fields. Give a GIS file that has some"
    raise ValueError(f"{purpose.field} is {field!r}, but {label} has {has}.")


def _read_file(url: str, options: dict[str, Any], field: str | None, purpose: Purpose) -> Shapes:
    from dask_uat.samples.formats.gis.vectors import layers_of

    label, kind = without_secrets(url), purpose.kind
    file = purpose.file(label)
    try:
        datasets = one_file(url, options)[2]
        with reading(label):
            layers = [each for one in datasets for each in layers_of(one)]
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{file} does not exist. Give {purpose.other and f'{purpose.other}or '}a GIS file of "
            f"{kind}."
        ) from None
    except UnreadableError as error:
        raise ValueError(
            f"{file} cannot be read as a GIS file of {kind}, such as a shapefile, "
            f"GeoPackage or GeoJSON: {error.__cause__ or error}"
        ) from None
    layers = [each for each in layers if each.info["geometry_type"]]

    def without(kinds: str) -> list[Any]:
        return [each for each in layers if not re.search(kinds, each.info["geometry_type"])]

    areas = (
        without("Point|Line") if kind == "polygons" else without("Point|Poly") or without("Point")
    )
    if len(areas) > 1:
        raise ValueError(
            f"{file} has several layers of {kind}: "
            f"{', '.join(each.name for each in areas)}. Save the one that is meant to a file of "
            "its own."
        )
    if not layers:
        return Shapes(np.array([], object), [], url, None)
    layer, shapes, values = [*areas, *layers][0], [], list[Any]()
    fields = [] if field is None else [_field(field, list(layer.info["fields"]), label, purpose)]
    with reading(label), layer.batches(fields, has_shapes=True) as batches:
        for batch in batches:
            shapes.append(batch.shapes())
            values += batch.fields[0].to_pylist() if fields else []
    return Shapes(np.concatenate(shapes), values, url, layer.crs(np.concatenate(shapes)))


def _polygons(geometries: np.ndarray, label: str) -> Any:
    """One valid geometry, though the polygons may overlap or cross themselves."""
    import shapely

    def simple(geometries: np.ndarray) -> np.ndarray:
        # A collection may hold multipolygons.
        parts = shapely.get_parts(shapely.get_parts(geometries))
        return parts[~shapely.is_empty(parts)]

    parts = simple(geometries)
    valid = simple(shapely.make_valid(parts[shapely.get_dimensions(parts) == 2]))
    areas = valid[shapely.get_dimensions(valid) == 2]
    others = " and ".join(
        name for n, name in enumerate(("points", "lines")) if n in shapely.get_dimensions(parts)
    )
    if not len(areas):
        raise ValueError(
            f"A mask needs polygons, but {label} holds {f'only {others}' if others else 'none'}. "
            "Close an outline into a polygon, or buffer it."
        )
    if others:
        warn(f"Of {label}, the mask uses the polygons and not the {others}.")
    return shapely.union_all(shapely.force_2d(areas))


def require_geo(subject: str = "Masks") -> None:
    for module in ("pyogrio", "rasterio", "shapely"):
        if find_spec(module) is None:
            raise ImportError(
                f'{subject} need {module}. Install it with: pip install "dask-uat[geo]"'
            )
