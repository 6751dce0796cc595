"""Write the grid of a model or a table as NetCDF, Zarr or GeoTIFF."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.geometry.request import lengths, parse_bounds
from dask_uat.export import cf, geotiff
from dask_uat.export.array_formats import WRITERS
from dask_uat.export.capacity import GEOTIFF_SUFFIXES, Demand, require_room
from dask_uat.export.crs import check_range, crs_for
from dask_uat.export.destination import Destination
from dask_uat.export.meanings import choose_variable
from dask_uat.export.tiles import Tiles
from dask_uat.models.protocol import Model
from dask_uat.samples.schema import Schema

SUFFIXES = (*WRITERS, *GEOTIFF_SUFFIXES)
SURFACE_VARIABLES = ("prediction", "std")
_TABLES = (CubeTable, ShardedTable)


def write_grid(
    model: Model | CubeTable | ShardedTable,
    path: str | os.PathLike[str],
    *,
    spacing: Any = None,
    bounds: Any = None,
    align: str = "edges",
    max_distance: Any = None,
    crs: Any = None,
    variable: str | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write ``to_xarray()`` to .nc, .zarr or .tif, a tile at a time, with the axes reversed.

    ``spacing``, ``bounds`` and ``align`` choose a surface's cells. ``variable`` keeps one variable
    alone. A GeoTIFF always holds one, with a band per output: by default a model's ``prediction``
    or a table's ``mean``. ``crs`` replaces the samples' own coordinate system.
    """
    destination = grid_destination(path, overwrite, storage_options)
    is_geotiff = destination.suffix in GEOTIFF_SUFFIXES
    schema = model.schema if isinstance(model, _TABLES) else model.schema_
    summary = model.summary()
    is_surface = summary["kind"] == "surface"
    if is_geotiff:
        geotiff.check_possible(schema)
    crs = crs_for(schema, crs)
    if spacing is not None and is_surface and not isinstance(model, _TABLES):
        # Even the graph of a grid that is far too fine would take long to build.
        extent = model.bounds_ if bounds is None else parse_bounds(bounds, schema)
        check_surface_grids([(destination, variable)], schema, extent, spacing)
    raster = model.raster(spacing=spacing, bounds=bounds, align=align, max_distance=max_distance)
    names = list(raster.variables)
    if variable is not None or is_geotiff:
        names = [choose_variable(variable, names)]
    grid = raster.grid
    if crs is not None:
        check_range(crs, schema, grid.bounds, grid.sides)
    n_filled = summary["n_cubes"] if summary["kind"] == "table" else None
    require_room([_demand(destination, raster, names)], np.array(grid.q), grid.sides, n_filled)
    with destination.draft() as draft:
        if is_geotiff:
            geotiff.write_geotiff(raster, names[0], crs, is_surface, draft)
        else:
            dataset = cf.describe(raster, names, crs, is_surface)
            WRITERS[destination.suffix](dataset, Tiles.of(raster, names), draft)


def grid_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    return Destination.checked(
        path, kind=cf.KIND, suffixes=SUFFIXES, overwrite=overwrite, storage_options=storage_options
    )


def check_surface_grids(
    files: Sequence[tuple[Destination, str | None]],
    schema: Schema,
    extent: np.ndarray | None,
    spacing: Any,
) -> None:
    """Refuse, before there is a surface, files of its variables that could not be written."""
    demands = []
    for destination, variable in files:
        choose_variable(variable, SURFACE_VARIABLES)
        if destination.suffix in GEOTIFF_SUFFIXES:
            geotiff.check_possible(schema)
            demands.append(Demand(destination, schema.n_outputs, value_bytes=4))
        else:
            n_variables = len(SURFACE_VARIABLES) if variable is None else 1
            demands.append(Demand(destination, n_variables * schema.n_outputs))
    if extent is not None and spacing is not None:
        sides = lengths(spacing, schema, "spacing")
        with np.errstate(over="ignore"):
            q = np.clip(np.ceil(np.ptp(extent, axis=1) / sides), 1, 1e30)
        require_room(demands, q, sides)


def _demand(destination: Destination, raster: Raster, names: list[str]) -> Demand:
    n_layers = sum(raster.variables[name].size for name in names) // raster.grid.n_cells
    is_single = destination.suffix in GEOTIFF_SUFFIXES and raster.tolerance is not None
    return Demand(destination, n_layers, 4 if is_single else 8)
