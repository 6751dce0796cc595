"""What a volume is measured over: the surfaces' bounds, or polygons that lie mostly within them."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.maps.projection import spelled_box
from dask_uat.maps.regions import opened_mask
from dask_uat.maps.sheet import Sheet
from dask_uat.models.map_axes import is_in_degrees, map_axes
from dask_uat.models.protocol import Surface
from dask_uat.samples import Schema
from dask_uat.samples.agreement import agreed
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.crs import axis_units, metres_in
from dask_uat.surface.simulation.quadrature import Window, areal

#: A lake's shore lies beyond its soundings. A region may pass the bounds by this share of their
#: width, and draws a warning if more than the second share of its area does.
_OVERHANG, _QUIET_SHARE = 0.25, 0.1
_TURN, _POLE = 360.0, 90.0


def has_map(schema: Schema) -> bool:
    return {"X", "Y"} <= set(axis_roles(schema))


def plane_axes(schema: Schema) -> list[int]:
    """X and Y, or any two inputs as they come."""
    return list(map_axes(schema, "")) if has_map(schema) else [0, 1]


@dataclass(frozen=True, eq=False)
class Extent:
    """In the first surface's system, with X first."""

    #: 2 × 2 bounds, and the polygons in them unless they are full.
    box: np.ndarray
    polygons: Any

    @classmethod
    def of(
        cls, models: Sequence[Surface], mask: Any, storage_options: dict[str, Any] | None
    ) -> "Extent":
        model, box = models[0], _common_bounds(models)
        if mask is None:
            return cls(box, None)
        bounds = box[np.argsort(plane_axes(model.schema_))]
        mask = opened_mask(mask, storage_options)
        region = Sheet.of(model.schema_).masked(mask, False, bounds, model).region
        assert region is not None
        wider, outside = _widened(box, model), 1 - region.share_within(box)
        is_whole = region.share_within(wider) > 1 - 1e-9
        polygons = areal(region.within(wider if is_whole else box))
        where = f"{region.describe()}, and the map {spelled_box(box, model.schema_.crs)}."
        if polygons.is_empty:
            raise ValueError(f"The region only touches the map: {where}")
        if outside > _QUIET_SHARE or not is_whole:
            fate = "extrapolated, with a larger std" if is_whole else "left out of the area too"
            warnings.warn(
                f"{100 * outside:.2g}% of the region lies beyond the map, and is {fate}: {where}",
                stacklevel=4,
            )
        box = np.reshape(polygons.bounds, (2, 2)).T
        return cls(box, None if polygons.equals(polygons.envelope) else polygons)

    @property
    def area(self) -> float:
        return float(
            np.ptp(self.box, axis=1).prod() if self.polygons is None else self.polygons.area
        )

    def sides_for(self, n_cells: int) -> np.ndarray:
        """Those of about this many cells, each the shape of the box."""
        ranges = np.ptp(self.box, axis=1)
        return ranges * math.sqrt(self.area / ranges.prod() / n_cells)

    def cells(self, sides: np.ndarray) -> Window:
        return Window.over(self.box, self.polygons, sides)


def _common_bounds(models: Sequence[Surface]) -> np.ndarray:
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
    return replace(schema, input_units=tuple(map(schema.input_unit, plane_axes(schema))))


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
