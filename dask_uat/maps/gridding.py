"""A model or a table on a grid: which cells, and their values, a chunk at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dask_uat.cubes.geometry.chunks import Window, chunk_sides, lazy_grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.maps.cells import cells_of
from dask_uat.maps.periods import Period
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.variables import OF_GRADIENT, Painter, PeriodPainter, Question, painter_of
from dask_uat.models.carrying import carried
from dask_uat.models.map_axes import ground_unit
from dask_uat.models.protocol import RowFunction, Subject, Surface
from dask_uat.models.streaming import block_rows
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples.crs import GRID_MAPPING, grid_mapping
from dask_uat.samples.times import to_dates

if TYPE_CHECKING:
    import xarray

#: ``to_xarray`` stays lazy from this many values on.
_LAZY_VALUES = 2**24
#: Values of a grid that is worked out at once: those of one chunk.
_FEW_VALUES = 2**20
#: The tolerance of what is in no unit of the target: any rounding to float32, but no overflow.
_ANY_ROUNDING = float(np.finfo(np.float32).max)


class Gridded:
    """The grids of a surface."""

    def to_xarray(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
        like: Any = None,
        to_crs: Any = None,
        mask: Any = None,
        invert_mask: bool = False,
        variable: str | Sequence[str] | None = None,
        covariates: Any = None,
        above: Any = None,
        below: Any = None,
        mean_over: Any = None,
        minus: Any = None,
        draws: int | None = None,
        random_state: Any = 0,
    ) -> "xarray.Dataset":
        """``prediction`` and ``std`` at the centres of a grid's cells; lazy when it is large.

        Cell edges lie on the multiples of ``spacing``, or start at the given ``bounds``. Without a
        spacing, it is a round number that suits the samples. ``draws`` adds so many fields, always
        lazily. The other arguments are those of ``dask_uat.export.write_grid``.
        """
        model = cast(Surface, self).less(minus)
        question = Question(above, below, mean_over)
        names = question.variables(variable, model.schema_)
        if draws is not None and mean_over is not None:
            raise ValueError("draws does not go with mean_over. Average the draws of the slices.")
        drawer = None if draws is None else model.drawer(draws, random_state, max_distance)
        sheet = Sheet.of(model.schema_, like, to_crs).checked(model.bounds_)
        sheet = sheet.with_covariates(covariates)
        blank = cells_of(model, sheet, spacing, bounds, align, mean_over)
        sheet = sheet.masked(mask, invert_mask, blank.grid.bounds, model)
        is_large = blank.grid.n_cells * _values_per_cell(blank) >= _LAZY_VALUES
        variables: dict[str, Any] = {}
        periods = getattr(blank, "periods", None)
        # Lazy ones are kept apart, so that using one does not compute the others.
        for group in [[name] for name in names] if is_large else [names]:
            painter = painter_of(model, sheet, group, max_distance, question, periods)
            variables |= painted(blank, painter).variables
        dataset = replace(blank, variables=variables).to_xarray()
        if sheet.schema.crs and (like is not None or to_crs is not None):
            dataset.coords[GRID_MAPPING] = ((), 0, grid_mapping(sheet.schema.crs))
        if periods:
            _describe_periods(dataset, periods, periods[0].axis in sheet.schema.time_inputs)
        dataset = dataset if is_large else dataset.compute()
        if drawer is not None and draws is not None:
            dims = dataset[names[0]].dims
            fields = _drawn(blank, sheet, drawer, int(draws))
            dataset["draws"] = (*dims, "draw_" if "draw" in dims else "draw"), fields
        return dataset

    def raster(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
        sheet: Sheet | None = None,
        mask: Any = None,
        invert_mask: bool = False,
        variable: str | Sequence[str] | None = None,
        above: Any = None,
        below: Any = None,
        mean_over: Any = None,
    ) -> Raster:
        """What ``to_xarray`` labels. For the package's own writers."""
        model = cast(Surface, self)
        question, sheet = Question(above, below, mean_over), sheet or Sheet.of(model.schema_)
        names = question.variables(variable, model.schema_)
        blank = cells_of(model, sheet, spacing, bounds, align, mean_over)
        sheet = sheet.masked(mask, invert_mask, blank.grid.bounds, model)
        periods = getattr(blank, "periods", None)
        raster = painted(blank, painter_of(model, sheet, names, max_distance, question, periods))
        tolerance = np.array(model.summary()["tolerance"], float)
        if set(names) <= {*OF_GRADIENT, "probability"}:
            tolerance = np.full_like(tolerance, _ANY_ROUNDING)
        unit = ground_unit(sheet.source, model.bounds_) if "slope" in names else None
        return replace(raster, tolerance=tolerance, ground_unit=unit)


def _values_per_cell(blank: Raster) -> int:
    """Those that are worked out for it."""
    instants = (len(each.instants) for each in getattr(blank, "periods", ()))
    return blank.schema.n_outputs * max(instants, default=1)


def _describe_periods(dataset: "xarray.Dataset", periods: Sequence[Period], is_date: bool) -> None:
    """With CF's ``cell_methods`` and bounds."""
    dim = next(iter(dataset.values())).dims[periods[0].axis]
    for variable in dataset.values():
        variable.attrs["cell_methods"] = f"{dim}: mean"
    ends = np.array([each.ends for each in periods])
    dataset.coords[f"{dim}_bnds"] = (dim, "bnds"), to_dates(ends) if is_date else ends
    dataset[dim].attrs["bounds"] = f"{dim}_bnds"
    if is_date:
        # xarray writes the two in one unit only if it is given one.
        dataset[dim].encoding["units"] = "seconds since 1970-01-01"


def painted(blank: Raster, painter: Painter | PeriodPainter) -> Raster:
    grid, width = blank.grid, blank.schema.n_outputs
    paint = partial(_on_window, painter, blank)
    if grid.n_cells * _values_per_cell(blank) <= _FEW_VALUES and active_client() is None:
        values = paint(tuple(map(range, grid.q)))
    else:
        # Means get smaller chunks, so that threads share a small grid.
        sides = chunk_sides(grid, min(_values_per_cell(blank), 32 * width))
        values = lazy_grid("grid", grid, sides, carried(paint), np.empty(painter.n_columns))
    names = enumerate(painter.variables)
    return replace(blank, variables={v: values[..., n * width : (n + 1) * width] for n, v in names})


def _drawn(blank: Raster, sheet: Sheet, drawer: RowFunction, n_draws: int) -> Any:
    """Lazy, with the outputs after the grid's axes if there are several, and the draws last."""
    schema = blank.schema
    cell = np.empty((n_draws,) if schema.flat_output else (schema.n_outputs, n_draws))
    draw = partial(_on_window, partial(_draw, sheet, drawer, cell.shape), blank)
    return lazy_grid("draws", blank.grid, chunk_sides(blank.grid, cell.size), carried(draw), cell)


def _draw(
    sheet: Sheet, drawer: RowFunction, shape: tuple[int, ...], centers: Sequence[np.ndarray]
) -> np.ndarray:
    values = [drawer(block) for block in sheet.queries(centers).slices(block_rows(drawer))]
    return np.concatenate(values).reshape(*map(len, centers), *shape)


def masked(raster: Raster, sheet: Sheet, subject: Subject, mask: Any, invert_mask: bool) -> Raster:
    """A raster of cubes, with no value and no samples in those whose centres a mask hides."""
    grid = raster.grid
    sheet = sheet.masked(mask, invert_mask, grid.bounds, subject)
    if sheet.region is None:
        return raster
    show = partial(_on_window, partial(_shown, sheet), replace(raster, variables={}))
    if all(isinstance(values, np.ndarray) for values in raster.variables.values()):
        is_shown = show(tuple(map(range, grid.q)))
    else:
        sides = chunk_sides(grid, raster.schema.n_outputs)
        is_shown = lazy_grid("mask", grid, sides, show, np.empty((), bool))
    variables = {
        name: np.where(
            is_shown[..., None] if values.ndim > grid.n_axes else is_shown,
            values,
            np.nan if values.dtype.kind == "f" else 0,
        )
        for name, values in raster.variables.items()
    }
    return replace(raster, variables=variables)


def _shown(sheet: Sheet, centers: Sequence[np.ndarray]) -> np.ndarray:
    return np.broadcast_to(sheet.shown(centers), tuple(map(len, centers)))


def _on_window(function: Any, blank: Raster, window: Window) -> np.ndarray:
    return function([blank.axis_centers(axis, cells) for axis, cells in enumerate(window)])
