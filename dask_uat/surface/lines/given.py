"""The arguments ``faults``, ``breaklines`` and ``flatten``: read, checked and projected."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from dask_uat.maps.projection import MapProjection, spelled_box
from dask_uat.maps.regions import Purpose, read_shapes, system_of
from dask_uat.models.map_axes import is_in_degrees, map_axes
from dask_uat.runtime.warning import warn
from dask_uat.samples import Schema
from dask_uat.samples.crs import crs_name, geographic_base, is_geographic
from dask_uat.surface.lines.paths import Paths, simple_parts
from dask_uat.surface.lines.plane import Plane

ROLES = ("faults", "breaklines", "flatten")
#: On the map and its rim.
MOST_LINES, MOST_POLYGONS, MOST_VERTICES = 2_000, 20_000, 200_000
_TURN = 360.0
#: A line that is straight in one system is bent in another, so it is cut in so many pieces first.
_PIECES = 64


@dataclass(frozen=True, eq=False)
class Drawing:
    """What one file or list holds."""

    role: str
    label: str
    #: Lines, which may have heights at their vertices; or for ``flatten``, plain polygons.
    geometries: np.ndarray
    #: Each polygon's height, or NaN.
    heights: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.role} ({self.label})"

    @property
    def all_heights(self) -> np.ndarray:
        heights = np.append(self.heights, Paths.of(self.geometries).vertices[:, 2])
        return heights[~np.isnan(heights)]

    def on_plane(self, plane: Plane, crs: str | None) -> "Drawing":
        """Cut to the map and its rim. A polygon that the rim parts is still one geometry."""
        import shapely

        rim = shapely.box(*-plane.reach, *plane.reach)
        found, owners = list[np.ndarray](), list[np.ndarray]()
        for shift in plane.shifts(np.ones(2)):
            moved = _moved(self.geometries, partial(_placed, plane, shift))
            rows = np.flatnonzero(shapely.intersects(rim, shapely.envelope(moved)))
            own, is_cut = moved[rows], ~shapely.covers(rim, shapely.envelope(moved[rows]))
            own[is_cut] = shapely.intersection(own[is_cut], rim)
            parts, inner = simple_parts(own, 2 if self.role == "flatten" else 1)
            found, owners = [*found, parts], [*owners, rows[inner]]
        numbers, parts = np.concatenate(owners), np.concatenate(found)
        # A shore lies beyond the soundings that it bounds.
        is_shore = self.role == "breaklines" and len(self.all_heights)
        target = rim if is_shore else shapely.box(*-plane.halves, *plane.halves)
        if not shapely.intersects(target, parts).any():
            theirs = shapely.total_bounds(self.geometries).reshape(2, 2).T
            ours = plane.unplaced(np.outer([-1, 1], plane.halves)).T
            raise ValueError(
                f"{self.name} misses the map: it covers {spelled_box(theirs, None)}, and the map "
                f"{spelled_box(ours, crs)}. Check the coordinate system of each."
            )
        if self.role != "flatten":
            return replace(self, geometries=parts)
        order = np.argsort(numbers, kind="stable")
        kept, numbers = np.unique(numbers[order], return_inverse=True)
        polygons = shapely.multipolygons(parts[order], indices=numbers)
        return replace(self, geometries=polygons, heights=self.heights[kept])


@dataclass(frozen=True)
class KeptShapes:
    """A stored model's lines or polygons, in its own system. They serve as its argument."""

    wkb: bytes

    @classmethod
    def of(cls, drawings: Sequence[Drawing], plane: Plane) -> "KeptShapes":
        import shapely

        shapes = _moved(np.concatenate([each.geometries for each in drawings]), plane.unplaced)
        heights = np.concatenate([each.heights for each in drawings])
        rows = np.flatnonzero(np.isfinite(heights))
        shapes[rows] = shapely.force_3d(shapes[rows], heights[rows])
        # One collection would give all its members heights, or none.
        each = shapely.to_wkb(shapes, output_dimension=3, byte_order=1)
        return cls(b"".join(len(own).to_bytes(8, "little") + own for own in each))

    @property
    def geometry(self) -> np.ndarray:
        import shapely

        each, start = [], 0
        while start < len(self.wkb):
            size = int.from_bytes(self.wkb[start : start + 8], "little")
            each.append(self.wkb[start + 8 : start + 8 + size])
            start += 8 + size
        return shapely.from_wkb(each)

    def __repr__(self) -> str:
        return "<the model's own shapes>"


def read_drawings(
    params: Mapping[str, Any], schema: Schema, storage_options: dict[str, Any] | None
) -> list[Drawing]:
    """In the model's system, with X first."""
    found = []
    for role in (role for role in ROLES if params[role] is not None):
        map_axes(schema, role)
        for source, height in _sources(params[role], role):
            found.append(_read(source, height, role, schema, storage_options))
    return found


def check_sizes(drawings: Sequence[Drawing]) -> None:
    """Of those that are on the plane."""
    import shapely

    def total(roles: Sequence[str], size: Any) -> int:
        return sum(int(np.sum(size(each.geometries))) for each in drawings if each.role in roles)

    for roles, what, size, most in (
        (ROLES, "vertices", shapely.get_num_coordinates, MOST_VERTICES),
        (ROLES[:2], "lines", len, MOST_LINES),
        (ROLES[2:], "polygons", len, MOST_POLYGONS),
    ):
        if (count := total(roles, size)) > most:
            names = " and ".join(each.name for each in drawings if each.role in roles)
            raise ValueError(
                f"There are {count:,} {what} on the map in {names}, but the limit is {most:,}. "
                "Simplify them, keep those that matter, or fit the map in sheets with bounds."
            )


def _sources(given: Any, role: str) -> Iterator[tuple[Any, Any]]:
    """Each file or set of geometries, with any height or field of heights that is given for it."""
    if isinstance(given, Mapping):
        if role == "faults":
            raise ValueError("faults take no heights. Give the lines alone, or as breaklines.")
        yield from given.items()
    elif isinstance(given, list | tuple) and any(map(_is_whole_source, given)):
        for each in given:
            yield from _sources(each, role)
    else:
        yield given, None


def _is_whole_source(given: Any) -> bool:
    return isinstance(given, str | PathLike | Mapping | KeptShapes) or hasattr(given, "crs")


def _read(
    source: Any, height: Any, role: str, schema: Schema, storage_options: dict[str, Any] | None
) -> Drawing:
    field, are_areas = height if isinstance(height, str) else None, role == "flatten"
    purpose = Purpose(role, "polygons" if are_areas else "lines", "The field of heights")
    shapes = read_shapes(source, storage_options, field, purpose)
    import shapely

    name = f"{role} ({shapes.label})"
    parts, owners = _usable_parts(shapes.geometries, are_areas, name)
    paths = Paths.of(parts)
    if not np.isfinite(paths.vertices[:, :2]).all() or np.isinf(paths.vertices).any():
        raise ValueError(f"{name} has a vertex that is not a finite number. Mend or remove it.")
    if role == "faults":
        paths.vertices[:, 2] = np.nan
    elif height is not None:
        each = shapes.values if field else [height] * len(shapes.geometries)
        paths.vertices[:, 2] = _heights(each, height, name)[owners][paths.owners]
    crs = system_of(shapely.total_bounds(parts), shapes.crs)
    projection = _projection(crs, schema, name)
    heights, longest = np.empty(0), np.maximum(shapely.length(parts) / _PIECES, 1e-300)
    if are_areas:
        heights, parts = _levels(paths, name), shapely.force_2d(parts)
        parts = shapely.segmentize(parts, longest) if projection else parts
    else:
        parts = (paths.densified(longest[paths.owners]) if projection else paths).geometries()
    parts, kept = _in_system(parts, projection, schema, name)
    if are_areas:
        parts, inner = simple_parts(shapely.make_valid(parts), 2)
        heights = heights[kept][inner]
    if not len(parts):
        raise ValueError(
            f"{name} misses the map: nothing of it has a place in the samples' system. Check the "
            "coordinate system of each."
        )
    return Drawing(role, shapes.label, parts, heights)


def _usable_parts(
    geometries: np.ndarray, are_areas: bool, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Where lines are wanted, a polygon gives its rings."""
    import shapely

    points, (lines, of_lines), (areas, of_areas) = (simple_parts(geometries, n) for n in range(3))
    parts, owners = areas, of_areas
    if not are_areas:
        rings, inner = shapely.get_rings(areas, return_index=True)
        parts, owners = np.append(lines, rings), np.append(of_lines, of_areas[inner])
    is_kept = shapely.length(parts) != 0
    unused = {"points": len(points[0]), "lines": are_areas and len(lines)}
    others = " and ".join(kind for kind, count in unused.items() if count)
    wanted = "polygons" if are_areas else "lines"
    if not is_kept.any():
        raise ValueError(
            f"{name} must hold {wanted}, but holds {f'only {others}' if others else 'none'}. "
            + ("Close each outline into a polygon." if are_areas else "Join points into lines.")
        )
    if others:
        warn(f"Of {name}, the {wanted} are used and not the {others}.")
    return parts[is_kept], owners[is_kept]


def _heights(values: Any, given: Any, name: str) -> np.ndarray:
    each = [math.nan if value is None else value for value in values]
    if not all(isinstance(value, Real) and not math.isinf(value) for value in each):
        raise ValueError(
            f"The height of {name} is {given!r:.60}. Give a number, or a field of numbers."
        )
    return np.array(each, float)


def _levels(paths: Paths, name: str) -> np.ndarray:
    import pandas as pd

    heights = pd.Series(paths.vertices[:, 2]).groupby(paths.owners)
    if n_sloping := int((heights.max() > heights.min()).sum()):
        warn(f"In {name}, {n_sloping:,} polygon(s) have several heights. Each takes their median.")
    return heights.median().to_numpy()


def _projection(crs: str | None, schema: Schema, name: str) -> MapProjection | None:
    if crs is None:
        return None
    if target := schema.crs or (is_in_degrees(schema) and geographic_base(crs)):
        return MapProjection.between(crs, target)
    warn(
        f"The samples have no coordinate system, so {name} is used as it is, and not projected "
        f"from {crs_name(crs)}."
    )
    return None


def _in_system(
    parts: np.ndarray, projection: MapProjection | None, schema: Schema, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Those that have a place there, and their positions. Longitudes run on past the date line."""
    import shapely

    paths = Paths.of(parts)
    vertices, owners = paths.vertices, paths.owners
    if projection:
        vertices[:, :2] = np.transpose(projection(*vertices[:, :2].T))
    kept = np.flatnonzero(np.bincount(owners, np.isnan(vertices[:, :2]).any(axis=1)) == 0)
    is_kept = np.isin(owners, kept)
    vertices, owners = vertices[is_kept], owners[is_kept]
    if is_in_degrees(schema) or (projection and is_geographic(projection.target)):
        steps = np.diff(vertices[:, 0], prepend=0.0)
        # In degrees as they were drawn, an edge may be long, or go right round.
        sizes = np.abs(steps) / _TURN
        is_across = sizes > 0.5 if projection else (sizes > 0.75) & (sizes < 1 - 1e-9)
        turns = np.cumsum(np.sign(steps) * is_across)
        turns -= turns[np.searchsorted(owners, owners)]
        lasts = np.searchsorted(owners, kept, side="right") - 1
        if np.any(turns[lasts] * shapely.area(parts[kept])):
            raise ValueError(f"{name} holds a pole. Project the samples with to_crs.")
        vertices[:, 0] -= _TURN * turns
    if shapely.get_dimensions(parts[0]) == 1:
        return Paths(vertices, owners).geometries(), kept
    return shapely.set_coordinates(parts[kept], vertices[:, :2]), kept


def _placed(plane: Plane, shift: np.ndarray, places: np.ndarray) -> np.ndarray:
    return plane.placed(places) + shift


def _moved(geometries: np.ndarray, move: Any) -> np.ndarray:
    """With any heights kept."""
    import shapely

    if (shapely.get_dimensions(geometries) == 2).any():
        return shapely.transform(geometries, move)
    paths = Paths.of(geometries)
    paths.vertices[:, :2] = move(paths.vertices[:, :2])
    return paths.geometries()
