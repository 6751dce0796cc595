"""The map that is asked for: its coordinate system, and which of its cells get a value."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dask_uat.maps.covariates import CovariateMap, covariate_maps, with_covariates
from dask_uat.maps.projection import MapProjection, spelled_box
from dask_uat.maps.regions import Region, hull_of, is_hull, read_region
from dask_uat.maps.template import Template, read_template
from dask_uat.models.map_axes import map_axes
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Schema
from dask_uat.samples.axes import is_longitude
from dask_uat.samples.crs import (
    axis_units,
    crs_name,
    crs_text,
    geographic_base,
    horizontal,
    is_geographic,
    same_heights,
    same_positions,
    vertical,
    with_heights_of,
)

_TURN = 360.0
_GIVE_CRS = "Give the system that they are in with --crs (crs= in Python)."


@dataclass(frozen=True, eq=False)
class Sheet:
    """It has the model's axes in the model's order. It pickles."""

    #: The model's, and the sheet's own.
    source: Schema
    schema: Schema
    #: From the sheet's system to the model's, if they differ.
    projection: MapProjection | None = None
    template: Template | None = None
    region: Region | None = None
    is_inverted: bool = False
    covariates: dict[str, CovariateMap] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Schema, like: Any = None, to_crs: Any = None) -> "Sheet":
        if like is None and to_crs is None:
            return cls(source, source)
        axes = map_axes(source, "like" if to_crs is None else "to_crs")
        template = None if like is None else read_template(like)
        crs = _system(source, template, None if to_crs is None else crs_text(to_crs))
        projection = MapProjection.between(crs, source.crs) if crs and source.crs else None
        names, units = list(source.input_labels), [*map(source.input_unit, range(source.n_inputs))]
        periods = [*map(source.period, range(source.n_inputs))]
        for axis, role, name in zip(axes, "xy", template.names if template else "xy", strict=True):
            names[axis], units[axis] = name, axis_units(crs).get(role, units[axis])
            periods[axis] = None if projection else periods[axis]
        schema = replace(
            source,
            crs=crs and _keeping_heights(crs, source.crs),
            input_names=tuple(names),
            input_units=tuple(units),
            periods=tuple(periods),
            map_axes=axes,
        )
        return cls(source, schema, projection, template)

    @property
    def axes(self) -> list[int]:
        """X and Y."""
        return list(map_axes(self.schema, "A mask"))

    def extent(self, bounds: np.ndarray) -> np.ndarray:
        """The d × 2 bounds of the sheet for a model with these: the template's, or round them."""
        extent = np.array(bounds, float)
        if self.projection is not None:
            extent[self.axes] = self.projection.reversed().box(extent[self.axes])
            if not np.isfinite(extent).all():
                raise ValueError(
                    f"The samples, which cover {self._spelled(bounds, self.source)}, have no place "
                    f"in {crs_name(self.projection.source)}. Choose another system."
                )
        if self.template is not None:
            extent[self.axes] = self.template.bounds
        return extent

    def with_covariates(self, given: Any, storage_options: dict[str, Any] | None = None) -> "Sheet":
        return replace(self, covariates=covariate_maps(given, self.source, storage_options))

    def check_cells(self, spacing: Any, bounds: Any) -> None:
        """With more inputs than a template has axes, these are for the others."""
        for name, value in (("spacing", spacing), ("bounds", bounds)):
            if value is not None and self.template is not None and self.schema.n_inputs == 2:
                raise ValueError(
                    f"Both like and {name} are given, but like fixes the cells. Give one of them."
                )

    def checked(self, bounds: np.ndarray) -> "Sheet":
        """Refuse a template that lies away from a model with these d × 2 bounds."""
        if self.template is None:
            return self
        ours, theirs = bounds[self.axes], self.template.bounds
        theirs = self.projection.box(theirs) if self.projection else theirs
        is_angle = is_longitude(self.source, self.axes[0])
        shifts = [[[turn], [0]] for turn in ((0, -_TURN, _TURN) if is_angle else (0,))]
        if not any(_overlap(ours, theirs + shift) for shift in shifts):
            raise ValueError(
                f"like misses the map: {self.template.label} covers "
                f"{spelled_box(self.template.bounds, self.template.crs)}, and the samples "
                f"{self._spelled(bounds, self.source)}. {self._remedy(self.template.crs)}"
            )
        self._warn_of_no_system(self.template.label, self.template.crs)
        return self

    def masked(self, mask: Any, invert_mask: bool, extent: np.ndarray, subject: Any) -> "Sheet":
        """With a mask that leaves something of the sheet's d × 2 ``extent``.

        ``subject`` is the model or table, which only a hull needs.
        """
        if not has_mask(mask, invert_mask):
            return self
        box = extent[self.axes]
        given = (
            replace(hull_of(subject), crs=self.source.crs) if is_hull(mask) else read_region(mask)
        )
        region = given.seen_from(self.schema)
        if given.crs is None and self.projection is not None and not region.meets(box):
            # Polygons with no system that are nowhere on the sheet may be in the samples' own.
            other = replace(given, crs=self.source.crs).seen_from(self.schema)
            region = other if other.meets(box) else region
        where = f"{region.describe()}, and the map {self._spelled(extent, self.schema)}."
        if not region.meets(box):
            problem = f"The mask misses the map: {where} {self._remedy(region.crs)}"
            if not invert_mask:
                raise ValueError(problem)
            # One coastline serves many sheets, and some of those are all sea.
            warn(problem)
        elif invert_mask and region.covers(box):
            raise ValueError(f"The inverted mask hides the whole map: {where} Do not invert it.")
        else:
            self._warn_of_no_system(region.label, region.crs)
        return replace(self, region=region, is_inverted=bool(invert_mask))

    def queries(self, centers: Sequence[np.ndarray]) -> Block:
        """The model's inputs and covariates at each cell, in C order, from each axis's centres.

        X is NaN for a cell that is to have no value.
        """
        columns = list(np.meshgrid(*centers, indexing="ij", sparse=True))
        if self.projection is not None or self.region is not None:
            x, y = self._places(self.projection, centers)
            if self.region is not None:
                is_shared = self.region.projection == self.projection
                x[~self.shown(centers, (x, y) if is_shared else None)] = np.nan
            columns[self.axes[0]], columns[self.axes[1]] = x, y
        shape = tuple(map(len, centers))
        inputs = tuple(np.broadcast_to(column, shape).ravel() for column in columns)
        return with_covariates(Block(inputs), self.covariates)

    def shown(self, centers: Sequence[np.ndarray], places: Any = None) -> np.ndarray:
        """Which cells the mask keeps. Axes other than X and Y have the length 1."""
        assert self.region is not None
        x, y = places or self._places(self.region.projection, centers)
        return self.region.contains_own(x, y) != self.is_inverted

    def _places(
        self, projection: MapProjection | None, centers: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        across, up = self.axes
        xs, ys = centers[across], centers[up]
        x, y = projection.lattice(xs, ys) if projection else np.meshgrid(xs, ys, indexing="ij")
        shape = [len(each) if axis in (across, up) else 1 for axis, each in enumerate(centers)]
        return (
            (x.reshape(shape), y.reshape(shape))
            if across < up
            else (x.T.reshape(shape), y.T.reshape(shape))
        )

    def _spelled(self, bounds: np.ndarray, schema: Schema) -> str:
        return spelled_box(bounds[self.axes], schema.crs)

    def _remedy(self, crs: str | None) -> str:
        if crs is not None and self.source.crs is None:
            return f"The samples have no coordinate system to project from. {_GIVE_CRS}"
        return "Check the coordinate system of each."

    def _warn_of_no_system(self, label: str, crs: str | None) -> None:
        if crs is None or self.source.crs is not None:
            return
        if not (is_geographic(crs) and is_longitude(self.source, self.axes[0])):
            warn(
                f"The samples have no coordinate system, so {label} is used as it is, and not "
                f"projected from {crs_name(crs)}."
            )


def has_mask(mask: Any, invert_mask: bool) -> bool:
    if mask is None and invert_mask:
        raise ValueError("invert_mask is given, but no mask to invert. Give a mask too.")
    return mask is not None


def _system(source: Schema, template: Template | None, to_crs: str | None) -> str | None:
    if to_crs is not None and source.crs is None:
        raise ValueError(
            f"to_crs is {crs_name(to_crs)}, but the samples have no coordinate system to project "
            f"from. {_GIVE_CRS}"
        )
    if template is None or template.crs is None:
        is_in_degrees = template is not None and template.is_in_degrees
        return (
            to_crs or (source.crs and is_in_degrees and geographic_base(source.crs)) or source.crs
        )
    if to_crs is not None and not same_positions(to_crs, template.crs):
        raise ValueError(
            f"to_crs is {crs_name(to_crs)}, but {template.label}, given as like, is in "
            f"{crs_name(template.crs)}. Give one of the two."
        )
    # A template lends its cells. What its own values measure says nothing of these.
    return with_heights_of(horizontal(template.crs), to_crs)


def _keeping_heights(crs: str, source: str | None) -> str:
    """Only positions are projected, so the values stay in the samples' vertical system."""
    if not same_heights(crs, source):
        ours, asked = (crs_name(str(vertical(each))) for each in (source, crs))
        warn(
            f"The grid is asked for with heights in {asked}, but values are never converted. "
            f"They stay in the samples' {ours}, and are labelled so."
        )
    return with_heights_of(crs, source)


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.all((first[:, 0] <= second[:, 1]) & (second[:, 0] <= first[:, 1])))
