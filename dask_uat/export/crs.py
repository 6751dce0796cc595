"""The coordinate system that a grid is labelled with, and whether it can be right."""

from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.maps.sheet import Sheet
from dask_uat.maps.template import read_template
from dask_uat.models.protocol import Subject, bounds_of, schema_of
from dask_uat.runtime.warning import warn
from dask_uat.samples.axes import axis_roles, degree_axes
from dask_uat.samples.crs import crs_name, crs_text, same_crs, with_heights_of
from dask_uat.samples.schema import Schema

#: In degrees. A grid that is cut away from the date line may run on for another turn.
_LONGITUDES, _LATITUDES = 720, 90
#: No map of the Earth has coordinates of this many metres.
_FARTHEST_METRES = 1e8
_REMEDY = (
    "Give the system that they are in with --crs (crs= in Python). If a file declares the wrong "
    "one, save a model and give it to `dask-uat grid`."
)


def sheet_for(
    subject: Subject, crs: Any, like: Any, to_crs: Any, storage_options: dict[str, Any] | None
) -> Sheet:
    """The map of a model or a table whose samples are in ``crs``, if that is given."""
    schema = labelled(schema_of(subject), crs)
    if like is None and to_crs is None:
        return Sheet.of(schema)
    if subject.summary()["kind"] != "surface":
        raise ValueError(
            f"{'to_crs' if like is None else 'like'} is given, but a table or a UniformRegressor "
            "has only the cubes that it was made with. Fit a surface, or project the samples as "
            "they are read."
        )
    bounds = bounds_of(subject)
    check_range(schema, bounds, subject.summary()["spacing"])
    template = None if like is None else read_template(like, storage_options)
    return Sheet.of(schema, template, to_crs).checked(bounds)


def labelled(schema: Schema, given: Any) -> Schema:
    """With the system to write, if any: the one ``given``, or else the samples' own."""
    if not {"X", "Y"} <= set(axis_roles(schema)):
        if given is not None:
            raise ValueError(
                "A coordinate reference system needs two inputs that are not dates, and the inputs "
                f"are {', '.join(schema.input_labels)}. Leave it out."
            )
        return replace(schema, crs=None)
    if given is None:
        return schema
    text = crs_text(given)
    if schema.crs is None or same_crs(schema.crs, text):
        return replace(schema, crs=with_heights_of(text, schema.crs))
    warn(
        f"The samples are in {crs_name(schema.crs)}, but are taken to be in "
        f"{crs_name(text)}, as asked. That projects nothing, which is for to_crs (--to-crs)."
    )
    return replace(schema, crs=text)


def check_range(schema: Schema, bounds: np.ndarray, sides: Any = 0) -> None:
    """Refuse a system in which positions between the d × 2 ``bounds`` cannot lie.

    A grid with cells of these ``sides`` may reach one cell too far, as it does around a pole.
    """
    if schema.crs is None:
        return
    from pyproj import CRS

    roles, crs = axis_roles(schema), CRS(schema.crs)
    x, y = roles["X"], roles["Y"]
    ranges = " and ".join(
        f"{schema.input_labels[axis]} runs from {bounds[axis][0]:.10g} to {bounds[axis][1]:.10g}"
        for axis in (x, y)
    )
    farthest = (np.abs(bounds).max(axis=1) - sides)[[x, y]]
    name = crs_name(crs.srs)
    # Radians or metres in one of the system's units.
    unit = crs.axis_info[0].unit_conversion_factor if crs.axis_info else 1.0
    if crs.is_geographic:
        if (np.degrees(farthest * unit) > np.array([_LONGITUDES, _LATITUDES]) + 1e-6).any():
            raise ValueError(
                f"{name} is in degrees, with longitudes from -180 to 360 and latitudes from "
                f"-90 to 90, but {ranges}. {_REMEDY}"
            )
    elif crs.is_projected:
        if degree_axes(schema) and (farthest <= [_LONGITUDES, _LATITUDES]).all():
            cause = "which are longitudes and latitudes"
        elif farthest.max() * unit > _FARTHEST_METRES:
            cause = "which is off the Earth"
        else:
            return
        raise ValueError(
            f"{name} is a map projection, whose unit is the {crs.axis_info[0].unit_name}, "
            f"but {ranges}, {cause}. {_REMEDY}"
        )
