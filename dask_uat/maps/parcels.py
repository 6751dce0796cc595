"""Polygons that are kept apart, each with its value of one field."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.maps.regions import PIECES_ACROSS, Region, is_hull, read_shapes, region_in
from dask_uat.samples.crs import is_geographic

_TURN = 360.0


@dataclass(frozen=True, eq=False)
class Parcels:
    #: Valid ones in their own system, or empty ones for features that have no area.
    polygons: np.ndarray
    values: Any
    #: The box round them all, which has their label and their system.
    region: Region

    @classmethod
    def read(cls, source: Any, field: Any, storage_options: dict[str, Any] | None) -> "Parcels":
        if source is None or is_hull(source) or not isinstance(field, str):
            raise ValueError(
                f"by is {field!r}, and must name a field of a GIS file of polygons. Give that file "
                "as the region (--within in a command)."
            )
        geometries, values, label, crs = read_shapes(source, storage_options, field)
        import shapely

        polygons = areas_of(shapely.make_valid(shapely.force_2d(geometries)))
        if not shapely.area(polygons).any():
            raise ValueError(f"by needs polygons, but {label} holds none.")
        box = shapely.box(*shapely.total_bounds(polygons))
        return cls(polygons, values, region_in(box, label, crs))

    def on_map(
        self, region: Region, box: np.ndarray, wider: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each in the map's system, and whether it is whole. One that leaves ``wider`` is cut.

        ``region`` is their own, as the map sees it. The boxes are the map's, and 2 × 2.
        """
        import shapely

        found = np.full(len(self.polygons), shapely.MultiPolygon())
        is_whole, is_near = np.zeros((2, len(found)), bool)
        for own in region.own_boxes(wider):
            is_near |= shapely.intersects(own, self.polygons)
            rows = np.flatnonzero(shapely.covers(own, self.polygons))
            moved = _moved(self.polygons[rows], region, own, wider)
            west, south, east, north = shapely.bounds(moved).T
            is_within = (west >= wider[0, 0]) & (east <= wider[0, 1])
            is_within &= (south >= wider[1, 0]) & (north <= wider[1, 1])
            if region.projection is not None and is_geographic(region.projection.source):
                # One that crosses the seam or holds a pole is left to the slow way.
                is_within &= east - west < _TURN / 2
            found[rows[is_within]], is_whole[rows[is_within]] = moved[is_within], True
        for row in np.flatnonzero(is_near & ~is_whole):
            alone = replace(region, geometry=self.polygons[row])
            is_whole[row] = alone.share_within(wider) > 1 - 1e-9
            found[row] = alone.within(wider if is_whole[row] else box)
        return areas_of(found), is_whole


def _moved(polygons: np.ndarray, region: Region, own: Any, box: np.ndarray) -> np.ndarray:
    """From their own box to the map's."""
    import shapely

    if region.projection is None:
        return shapely.transform(
            polygons, lambda points: points + np.array([box[0, 0] - own.bounds[0], 0])
        )
    projection = region.projection.reversed()

    def move(points: np.ndarray) -> np.ndarray:
        x, y = projection(*points.T)
        x = box[0, 0] + (x - box[0, 0]) % _TURN if is_geographic(projection.target) else x
        return np.nan_to_num(np.column_stack([x, y]), nan=np.finfo(float).max)

    return shapely.transform(shapely.segmentize(polygons, own.length / 4 / PIECES_ACROSS), move)


def areal(geometry: Any) -> Any:
    return areas_of(np.array([geometry]))[0]


def areas_of(geometries: np.ndarray) -> np.ndarray:
    """The polygons of each, which may have lines and points too, or be missing."""
    import shapely

    parts, owners = shapely.get_parts(geometries, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    is_area, found = shapely.area(parts) > 0, np.full(len(geometries), shapely.MultiPolygon())
    if is_area.any():
        shapely.multipolygons(parts[is_area], indices=owners[inner[is_area]], out=found)
    return found
