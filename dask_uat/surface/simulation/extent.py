"""What a volume is measured over: the surfaces' bounds, or polygons that lie mostly within them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.maps.parcels import Parcels, areal
from dask_uat.maps.projection import spelled_box
from dask_uat.maps.regions import Region, opened_mask
from dask_uat.maps.sheet import Sheet
from dask_uat.models.map_axes import is_in_degrees, map_axes
from dask_uat.models.protocol import Surface
from dask_uat.runtime.warning import warn
from dask_uat.samples import Schema
from dask_uat.samples.agreement import agreed
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.crs import axis_units, metres_in
from dask_uat.surface.simulation.quadrature import Window

#: A lake's shore lies beyond its soundings. A region may pass the bounds by this share of their
#: width, and draws a warning if more than the second share of its area does.
_OVERHANG, _QUIET_SHARE = 0.25, 0.1
_TURN, _POLE = 360.0, 90.0


def has_map(schema: Schema) -> bool:
    return {"X", "Y"} <= set(axis_roles(schema))


def plane_axes(schema: Schema) -> list[int]:
    """X and Y, or any two inputs as they come."""
    return list(map_axes(schema, "")) if has_map(schema) else [0, 1]


def input_order(schema: Schema) -> list[int]:
    """X, Y and any third."""
    return list(dict.fromkeys([*plane_axes(schema), *range(schema.n_inputs)]))


@dataclass(frozen=True, eq=False)
class Extent:
    """In the first surface's system, with X first."""

    #: 2 × 2 bounds, and the polygons in them unless they are full.
    box: np.ndarray
    polygons: Any
    area: float

    @classmethod
    def of_polygons(cls, polygons: np.ndarray) -> list["Extent"]:
        import shapely

        boxes, areas = shapely.bounds(polygons).reshape(-1, 2, 2), shapely.area(polygons)
        is_full = areas >= np.ptp(boxes, axis=1).prod(axis=1) * (1 - 1e-12)
        each = zip(boxes, np.where(is_full, np.array(None), polygons), areas.tolist(), strict=True)
        return [cls(box.T, own, area) for box, own, area in each]

    @classmethod
    def of_parcels(cls, models: Sequence[Surface], parcels: Parcels) -> list["Extent | None"]:
        """Each as it would be alone, or None if it misses the map."""
        import shapely

        model, box = models[0], common_bounds(models)
        region = _on_map(model, parcels.region, box)
        polygons, is_whole = parcels.on_map(region, box, _widened(box, model))
        areas, inside = (
            shapely.area(polygons),
            shapely.area(shapely.clip_by_rect(polygons, *box.T.ravel())),
        )
        is_met = inside > 0
        if n_beyond := np.sum(~is_met | ~is_whole | (inside < (1 - _QUIET_SHARE) * areas)):
            warn(
                f"{n_beyond:,} of the {len(polygons):,} polygons reach beyond the map, "
                f"{spelled_box(box, model.schema_.crs)}. {np.sum(~is_met):,} miss it and have no "
                f"figures, {np.sum(is_met & ~is_whole):,} are cut to it, and the others are "
                "extrapolated, with a larger std."
            )
        extents = iter(cls.of_polygons(polygons[is_met]))
        return [next(extents) if each else None for each in is_met]

    @classmethod
    def of(
        cls, models: Sequence[Surface], mask: Any, storage_options: dict[str, Any] | None
    ) -> "Extent":
        model, box = models[0], common_bounds(models)
        if mask is None:
            return cls(box, None, float(np.ptp(box, axis=1).prod()))
        region = _on_map(model, opened_mask(mask, storage_options), box)
        wider, outside = _widened(box, model), 1 - region.share_within(box)
        is_whole = region.share_within(wider) > 1 - 1e-9
        polygons = areal(region.within(wider if is_whole else box))
        where = f"{region.describe()}, and the map {spelled_box(box, model.schema_.crs)}."
        if polygons.is_empty:
            raise ValueError(f"The region only touches the map: {where}")
        if outside > _QUIET_SHARE or not is_whole:
            fate = "extrapolated, with a larger std" if is_whole else "left out of the area too"
            warn(
                f"{100 * outside:.2g}% of the region lies beyond the map, and is {fate}: {where}",
            )
        return cls.of_polygons(np.array([polygons]))[0]

    def sides_for(self, n_cells: int) -> np.ndarray:
        """Those of about this many cells, each the shape of the box."""
        ranges = np.ptp(self.box, axis=1)
        return ranges * math.sqrt(self.area / ranges.prod() / n_cells)

    def cells(self, sides: np.ndarray) -> Window:
        return Window.over(self.box, self.polygons, sides)


def _on_map(model: Surface, mask: Any, box: np.ndarray) -> Region:
    bounds = model.bounds_.copy()
    bounds[plane_axes(model.schema_)] = box
    region = Sheet.of(model.schema_).masked(mask, False, bounds, model).region
    assert region is not None
    return region


def common_bounds(models: Sequence[Surface]) -> np.ndarray:
    schemas = [_with_x_first(model.schema_) for model in models]
    boxes = [model.bounds_[plane_axes(model.schema_)] for model in models]
    if not np.ptp(boxes, axis=2).all():
        raise ValueError("The samples lie on one line, so the map has no area. Fit it with bounds.")
    if len(models) == 1:
        return boxes[0]
    ours, theirs = map(_with_height_unit, schemas, schemas[::-1])
    agreed(ours, theirs, "the surface", "the one in minus")
    first, second = boxes
    if is_in_degrees(models[0].schema_, models[0].bounds_):
        if (widths := np.ptp(boxes, axis=2)[:, 0]).max() >= _TURN:
            first[0] = second[0] = boxes[widths.argmin()][0]
        second[0] -= _TURN * np.rint((second[0] - first[0]).mean() / _TURN)
    box = np.column_stack([np.maximum(first, second)[:, 0], np.minimum(first, second)[:, 1]])
    if not (box[:, 0] < box[:, 1]).all():
        raise ValueError(
            f"The two surfaces do not overlap: one covers {spelled_box(first, schemas[0].crs)}, "
            f"and the other {spelled_box(second, schemas[1].crs)}. Fit both in one system."
        )
    return box


def _with_x_first(schema: Schema) -> Schema:
    return replace(schema, input_units=tuple(map(schema.input_unit, input_order(schema))))


def _with_height_unit(schema: Schema, other: Schema) -> Schema:
    """A target of no stated unit is in that of its system's heights, if the other is a length."""
    with suppress(ValueError):
        metres_in(other.output_unit(0) or "")
        if schema.n_outputs == 1 and not schema.output_unit(0):
            return replace(schema, output_units=(axis_units(schema.crs).get("z"),))
    return schema


def _widened(box: np.ndarray, model: Surface) -> np.ndarray:
    """No farther than a whole period, or a pole."""
    schema, ranges = model.schema_, np.ptp(box, axis=1)
    periods = [schema.period(axis) or math.inf for axis in plane_axes(schema)]
    if in_degrees := is_in_degrees(schema, model.bounds_):
        periods[0] = _TURN
    wider = box + np.outer(np.clip((periods - ranges) / 2, 0, _OVERHANG * ranges), [-1, 1])
    return np.array([wider[0], wider[1].clip(-_POLE, _POLE)]) if in_degrees else wider
