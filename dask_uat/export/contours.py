"""Write a surface's contours as the lines of a GIS file."""

import math
import os
from numbers import Real
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from dask_uat.export.crs import check_range, sheet_for
from dask_uat.export.destination import Destination
from dask_uat.maps.cells import cells_of
from dask_uat.maps.contours import Contours, Tracer
from dask_uat.maps.covariates import check_classes, check_maps
from dask_uat.maps.regions import opened_mask, require_geo
from dask_uat.models.map_axes import map_axes
from dask_uat.samples import Schema
from dask_uat.samples.crs import horizontal
from dask_uat.store.atomic import put

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile"}
SUFFIXES = tuple(_DRIVERS)
#: What lies beside a shapefile, and the indexes that would no longer fit it.
_SIDE_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")
_VARIABLES = ("prediction", "std")
_MOST_CELLS = 2**32


def write_contours(
    model: Any,
    path: str | os.PathLike[str],
    *,
    interval: float,
    base: float = 0.0,
    spacing: Any = None,
    bounds: Any = None,
    align: str = "edges",
    like: Any = None,
    to_crs: Any = None,
    mask: Any = None,
    invert_mask: bool = False,
    max_distance: Any = None,
    crs: Any = None,
    covariates: Any = None,
    variable: str | None = None,
    minus: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write lines with the field ``level`` to .gpkg, .geojson, .fgb or .shp.

    The levels are ``base`` plus the multiples of ``interval``. Lines have higher ground on their
    left, and stop at masks and faults. ``variable`` may be ``"std"``. The other arguments are those
    of ``write_grid``, whose cells set the smallest ring that is found.

    >>> import pyogrio.raw
    >>> from dask_uat import SurfaceRegressor
    >>> from dask_uat.export import write_contours
    >>> X = np.random.default_rng(0).random((50, 2))
    >>> ramp = SurfaceRegressor().fit(X, 0.5 + 3 * X[:, 0])
    >>> write_contours(ramp, "ramp.gpkg", interval=1, crs=32610)
    >>> pyogrio.raw.read("ramp.gpkg")[3]
    [array([1., 2., 3.])]
    """
    destination = contour_destination(path, overwrite, storage_options)
    if (kind := model.summary()["kind"]) != "surface":
        raise ValueError(f"Only a surface has contours, and this is a {kind}. Fit a surface.")
    check_contours(model.schema_, interval, base, variable, model.summary().get("transform"))
    model = model.less(minus)
    sheet = sheet_for(model, crs, like, to_crs, storage_options)
    sheet = sheet.with_covariates(covariates, storage_options)
    check_maps(sheet.covariates, model.bounds_, [variable or "prediction"])
    check_classes(sheet.covariates, model)
    blank = cells_of(model, sheet, spacing, bounds, align)
    if blank.grid.n_cells > _MOST_CELLS:
        raise ValueError(
            f"Contours are traced on at most {_MOST_CELLS:,} cells, and this spacing gives "
            f"{blank.grid.n_cells:,}. Give a larger one, or smaller bounds."
        )
    check_range(sheet.schema, blank.grid.bounds, blank.grid.sides)
    mask, width = opened_mask(mask, storage_options), sheet.schema.n_outputs
    first = width * (variable == "std")
    tracer = Tracer.on(
        blank,
        sheet.masked(mask, invert_mask, blank.grid.bounds, model),
        predict=model.predictor(variable == "std", max_distance),
        columns=range(first, first + width),
        interval=float(interval),
        base=float(base),
        faults=model.fault_lines(),
    )
    _write(tracer.contours(), sheet.schema, destination)


def are_contours(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in SUFFIXES


def contour_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    require_geo("Contours")
    destination = Destination.checked(
        path,
        kind="contour",
        suffixes=SUFFIXES,
        overwrite=overwrite,
        storage_options=storage_options,
    )
    for side in () if overwrite else _side_files(destination).values():
        if side.exists():
            raise FileExistsError(
                f"{side.name} already exists, and would be part of the new shapefile. Choose "
                "another path, or replace it with --overwrite (overwrite=True in Python)."
            )
    return destination


def check_contours(
    schema: Schema, interval: Any, base: Any, variable: str | None, transform: str | None
) -> None:
    """It needs no fitted model."""
    if not isinstance(interval, Real) or not 0 < float(interval) < math.inf:
        raise ValueError(
            f"interval is {interval!r}. Give the step between contours, which is above 0 "
            "(--interval in a command)."
        )
    if not isinstance(base, Real) or not math.isfinite(base):
        raise ValueError(f"base is {base!r}. Give the level of one contour.")
    map_axes(schema, "A contour")
    if schema.n_inputs > 2:
        raise ValueError(
            f"Contours are of a map of two inputs, not of {', '.join(schema.input_labels)}. Write "
            "a grid, and contour its slices."
        )
    if variable not in (None, *_VARIABLES):
        raise ValueError(f"Contours are of {' or '.join(_VARIABLES)}, not of {variable!r}.")
    if transform == "angle":
        raise ValueError("Contours do not go with transform='angle'. Write a grid.")


def _side_files(destination: Destination) -> dict[str, Any]:
    stem = PurePosixPath(destination.path).stem
    suffixes = _SIDE_SUFFIXES if destination.suffix == ".shp" else ()
    return {suffix: destination.parent / f"{stem}{suffix}" for suffix in suffixes}


def _write(contours: Contours, schema: Schema, destination: Destination) -> None:
    import pyogrio.raw
    import shapely

    fields = {"level": contours.levels}
    if schema.n_outputs > 1:
        fields["output"] = np.array(schema.output_labels, object)[contours.outputs]
    with destination.draft() as draft:
        pyogrio.raw.write(
            str(draft),
            shapely.to_wkb(contours.lines),
            list(fields.values()),
            list(fields),
            layer=None if destination.suffix == ".shp" else "contours",
            driver=_DRIVERS[destination.suffix],
            geometry_type="LineString",
            crs=schema.crs and horizontal(schema.crs),
        )
        for suffix, side in _side_files(destination).items():
            if (own := draft.with_suffix(suffix)).exists():
                put(side, own.read_bytes())
            elif side.is_file():
                side.remove()
