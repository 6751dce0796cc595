"""Write the grid of a model or a table as NetCDF, Zarr or GeoTIFF."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.geometry.request import lengths, parse_bounds
from dask_uat.export import cf, geotiff
from dask_uat.export.array_formats import WRITERS
from dask_uat.export.capacity import GEOTIFF_SUFFIXES, Demand, require_room
from dask_uat.export.crs import check_range, sheet_for
from dask_uat.export.destination import GRID_KIND, Destination
from dask_uat.export.meanings import choose_variable
from dask_uat.export.tiles import Tiles
from dask_uat.maps.cells import without_periods
from dask_uat.maps.gridding import masked
from dask_uat.maps.regions import opened_mask
from dask_uat.maps.slices import in_months
from dask_uat.maps.variables import USUAL, Question, chosen_variables
from dask_uat.models.protocol import Subject, Surface, less, schema_of
from dask_uat.samples.schema import Schema

SUFFIXES = (*WRITERS, *GEOTIFF_SUFFIXES)


def write_grid(
    model: Subject,
    path: str | os.PathLike[str],
    *,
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
    variable: str | Sequence[str] | None = None,
    above: Any = None,
    below: Any = None,
    mean_over: Any = None,
    minus: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write the grid of a model or a table to .nc, .zarr or .tif, a tile at a time.

    Parameters
    ----------
    spacing, bounds, align
        A surface's cells, in the grid's system.
    like
        A raster, as a path or a DataArray, whose system and cells the grid takes exactly.
    to_crs
        The grid's system. A surface is evaluated at each cell's true place.
    mask, invert_mask
        ``"hull"``, a GIS file or a shapely polygon. Cells outside it, or inside, get no value.
    crs
        The system that the samples are in, in place of their own. It projects nothing.
    covariates
        By name, each covariate of a surface: a raster's path, a DataArray, or one value.
    variable
        One name or several; of a surface, also ``noise``, ``slope`` and ``hillshade``. A GeoTIFF
        holds one, with a band per output: by default ``prediction``, or a table's ``mean``.
    above, below
        The thresholds of a surface's variable ``probability``, which is then the default.
    mean_over
        An input and its periods, as in ``{"time": "MS"}``. A surface's cells are means over them.
    minus
        Another surface, or a level, to take from a surface. ``std`` is that of the difference.

    Examples
    --------
    >>> import xarray as xr
    >>> from dask_uat.export import write_grid
    >>> wells = pd.DataFrame({"x": [5, 15, 15], "y": [5, 5, 15], "depth": [3, 4, 6]})
    >>> write_grid(denoise(wells[["x", "y"]], wells["depth"], spacing=10), "depth.nc")
    >>> xr.load_dataset("depth.nc")["mean"].values
    array([[ 3.,  4.],
           [nan,  6.]])
    """
    destination = grid_destination(path, overwrite, storage_options)
    is_geotiff = destination.suffix in GEOTIFF_SUFFIXES
    model = less(model, minus)
    summary, asked = model.summary(), _names(variable, is_geotiff)
    if summary["kind"] == "network":
        raise ValueError(
            "A network has no grid. Predict at the points that you need, or fit a surface."
        )
    is_surface, question = summary["kind"] == "surface", Question(above, below, mean_over)
    if is_geotiff:
        geotiff.check_possible(schema_of(model))
    sheet = sheet_for(model, crs, like, to_crs, storage_options)
    sheet = sheet.with_covariates(covariates, storage_options)
    mask = opened_mask(mask, storage_options)
    cells = {"spacing": spacing, "bounds": bounds, "align": align, "max_distance": max_distance}
    if is_surface:
        sheet.check_cells(spacing, bounds)
        surface = cast(Surface, model)
        if spacing is not None:
            # Even the graph of a grid that is far too fine would take long to build.
            extent = surface.bounds_ if bounds is None else parse_bounds(bounds, sheet.schema)
            extent = sheet.extent(extent) if bounds is None else extent
            check_surface_grids([(destination, variable)], sheet.schema, extent, spacing, mean_over)
        wanted = question.variables(asked, sheet.source, USUAL[: 1 if is_geotiff else None])
        raster = surface.raster(
            **cells,
            sheet=sheet,
            mask=mask,
            invert_mask=invert_mask,
            variable=wanted,
            **vars(question),
        )
    else:
        question.refuse(f"a {summary['kind']}")
        raster = masked(model.raster(**cells), sheet, model, mask, invert_mask)
    raster, grid = replace(raster, schema=sheet.schema), raster.grid
    if minus is not None and sheet.schema.n_outputs == 1:
        name = f"difference in {sheet.schema.output_labels[0]}"
        raster = replace(raster, schema=replace(sheet.schema, output_names=(name,)))
    names = list(raster.variables)
    if asked:
        names = [choose_variable(name, names) for name in asked]
    elif is_geotiff:
        names = [choose_variable(None, names)]
    check_range(sheet.schema, grid.bounds, grid.sides)
    n_filled = summary["n_cubes"] if summary["kind"] == "table" else None
    require_room([_demand(destination, raster, names)], np.array(grid.q), grid.sides, n_filled)
    side_file = None
    with destination.draft() as draft:
        if is_geotiff:
            is_angle = summary.get("transform") == "angle" and names == ["prediction"]
            side_file = geotiff.write_geotiff(raster, names[0], is_surface, is_angle, draft)
        else:
            dataset = cf.describe(raster, names, is_surface, summary.get("n_samples", 0), question)
            WRITERS[destination.suffix](dataset, Tiles.of(raster, names), draft)
    destination.replace_side_files(side_file)


def _names(variable: str | Sequence[str] | None, is_geotiff: bool) -> list[str]:
    names = list(dict.fromkeys([variable] if isinstance(variable, str) else variable or []))
    if is_geotiff and len(names) > 1:
        raise ValueError(
            f"A GeoTIFF holds one variable, but {', '.join(names)} are asked for. Write one file "
            "for each, or .nc or .zarr."
        )
    return names


def grid_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    return Destination.checked(
        path,
        kind=GRID_KIND,
        suffixes=SUFFIXES,
        overwrite=overwrite,
        storage_options=storage_options,
    )


def check_surface_grids(
    files: Sequence[tuple[Destination, str | Sequence[str] | None]],
    schema: Schema,
    extent: np.ndarray | None,
    spacing: Any,
    mean_over: Any = None,
) -> None:
    """Refuse, before there is a surface, files of its variables that could not be written."""
    demands = []
    for destination, variable in files:
        is_geotiff = destination.suffix in GEOTIFF_SUFFIXES
        names = chosen_variables(_names(variable, is_geotiff) or None, schema)
        if is_geotiff:
            geotiff.check_possible(schema)
            demands.append(Demand(destination, schema.n_outputs, value_bytes=4))
        else:
            demands.append(Demand(destination, len(names) * schema.n_outputs))
    if extent is not None and spacing is not None:
        sides = lengths(
            in_months(without_periods(spacing, schema, mean_over), schema)[0], schema, "spacing"
        )
        with np.errstate(over="ignore"):
            q = np.clip(np.ceil(np.ptp(extent, axis=1) / sides), 1, 1e30)
        require_room(demands, q, sides)


def _demand(destination: Destination, raster: Raster, names: list[str]) -> Demand:
    n_layers = sum(raster.variables[name].size for name in names) // raster.grid.n_cells
    is_single = destination.suffix in GEOTIFF_SUFFIXES and raster.tolerance is not None
    return Demand(destination, n_layers, 4 if is_single else 8)
