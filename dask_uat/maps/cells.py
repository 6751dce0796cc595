"""The cells of a surface's grid: those that are asked for, or round ones that suit the samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.maps.footprint import usual_gap
from dask_uat.maps.periods import Period, parse_mean_over, periods_of
from dask_uat.maps.projection import MapProjection, nearest_turn
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.slices import in_months, month_starts, sampled_dates
from dask_uat.models.map_axes import axes_in_one_unit, map_scales
from dask_uat.models.protocol import Surface
from dask_uat.runtime.arguments import one_or_each
from dask_uat.samples import Schema

#: An automatic grid has at most so many cells for each sample, and between these many in all; the
#: upper limit is for more than two inputs.
_CELLS_PER_SAMPLE, _AUTOMATIC_CELLS = 16, (2**20, 2**24)
#: A small automatic grid is refined up to this many times toward these sizes, to look smooth.
_MOST_REFINEMENT = 2
_FEWEST_CELLS_PER_AXIS = (1024, 256, 32)
_ROUND_NUMBERS = (1, 2, 2.5, 5, 10)
_ROUND_SECONDS = (1, 10, 60, 600, 3600, 6 * 3600, 86400)
#: Cells across the gap between survey lines, as is usual for airborne surveys.
_CELLS_PER_GAP = 4
#: The gap is judged on at most so many of a large model's regions.
_MOST_REGIONS = 3
#: Along each side, the places at which a projection's scale is measured.
_PROBES = 9
_SLICES_PER_MEAN = 8


@dataclass(frozen=True, eq=False)
class PeriodRaster(Raster):
    """Along one axis, its cells are means over periods."""

    periods: Sequence[Period] = ()


def cells_of(
    model: Surface, sheet: Sheet, spacing: Any, bounds: Any, align: str, mean_over: Any = None
) -> Raster:
    """A raster with no variables yet. ``spacing`` and ``bounds`` are in the sheet's system."""
    schema, template = sheet.schema, sheet.template
    sheet.check_cells(spacing, bounds)
    given = GridRequest.parse(schema, None, None, bounds).bounds
    extent = sheet.extent(model.bounds_) if given is None else np.array(given)
    periods = [] if mean_over is None else periods_of(model, mean_over, extent)
    labels = {periods[0].axis: np.array([each.label for each in periods])} if periods else {}
    if spacing is None:
        dates = _sampled_dates(model, extent) | labels
        # A mean costs as much as several slices, so it gets as few cells as they would.
        costs = {axis: each.repeat(_SLICES_PER_MEAN) for axis, each in labels.items()}
        sides = _default_spacing(model, sheet, extent, dates | costs)
    else:
        sides, months = in_months(without_periods(spacing, schema, mean_over), schema)
        dates = {axis: month_starts(extent[axis], n) for axis, n in months.items()} | labels
    for axis in labels:
        sides[axis] = float(np.mean([np.ptp(each.ends) for each in periods]))
    request = GridRequest.parse(schema, None, sides, bounds, align=align)
    grid = request.grid(extent if request.bounds is None else np.array(request.bounds))
    is_flat = np.ptp(extent, axis=1) == 0
    ends, q = grid.bounds, np.array(grid.q)
    if spacing is None:
        # The one cell of an axis with no spread is centred on its one value.
        ends[is_flat] = (extent + np.outer(sides, [-0.5, 0.5]))[is_flat]
    exact, centers = dict(enumerate(request.spacing or ())), dict(dates)
    for axis, each in dates.items():
        ends[axis], q[axis] = each[[0, -1]] + np.array([-0.5, 0.5]) * exact[axis], len(each)
    if template is not None:
        ends[sheet.axes], q[sheet.axes] = template.bounds, [len(each) for each in template.centers]
        exact |= dict(zip(sheet.axes, template.sides, strict=True))
        centers |= dict(zip(sheet.axes, template.centers, strict=True))
    grid = Grid.over(ends, q.tolist())
    if periods:
        return PeriodRaster(grid, schema, {}, sides=exact, centers=centers, periods=periods)
    return Raster(grid, schema, {}, sides=exact, centers=centers)


def without_periods(spacing: Any, schema: Schema, mean_over: Any) -> Any:
    """A spacing for each axis, which is as wide as can be along that of ``mean_over``.

    The one that is given may leave that axis out.
    """
    if mean_over is None or spacing is None:
        return spacing
    axis = parse_mean_over(mean_over, schema)[0]
    sides = list(spacing) if isinstance(spacing, list | tuple | np.ndarray) else [spacing]
    if len(sides) == schema.n_inputs - 1:
        sides.insert(axis, None)
    sides = one_or_each(sides, schema.n_inputs, "spacing")
    sides[axis] = float(np.finfo(np.float32).max)
    return sides


def _sampled_dates(model: Surface, extent: np.ndarray) -> dict[int, np.ndarray]:
    """By axis, those of regular samples. A slice between two would be a blend of both."""
    dates = {}
    for axis in model.schema_.time_inputs if "spacing" in model.summary()["automatic"] else ():
        if (each := sampled_dates(model, axis)) is not None:
            dates[axis] = each[(extent[axis, 0] <= each) & (each <= extent[axis, 1])]
    return {axis: each for axis, each in dates.items() if len(each) > 1}


def _default_spacing(
    model: Surface, sheet: Sheet, extent: np.ndarray, dates: dict[int, np.ndarray]
) -> list[float]:
    schema, facts = model.schema_, model.summary()
    sides, is_rounded = np.array(facts["sample_spacing"], float), np.zeros(schema.n_inputs, bool)
    if "spacing" in facts["automatic"]:
        is_native = sheet.projection is None and sheet.template is None
        sides, is_rounded = (
            _suited(model, extent if is_native else model.bounds_, dates),
            ~is_rounded,
        )
    if sheet.projection is not None:
        axes = sheet.axes
        sides[axes] = _projected(sheet.projection.reversed(), model.bounds_[axes], sides[axes])
        is_rounded[axes] = True
    for axis, each in dates.items():
        sides[axis], is_rounded[axis] = each[1] - each[0] or 1.0, False
    return [
        _round(side, axis in schema.time_inputs) if is_rounded[axis] else side
        for axis, side in enumerate(sides.tolist())
    ]


def _suited(model: Surface, bounds: np.ndarray, dates: dict[int, np.ndarray]) -> np.ndarray:
    """Near the samples' spacing, but no finer than the gaps between their lines can show."""
    schema, facts, ranges = model.schema_, model.summary(), np.ptp(bounds, axis=1)
    sides, is_free = np.array(facts["sample_spacing"], float), ranges > 0
    is_free[[*schema.date_parts, *dates]] = False
    n_free = max(int(is_free.sum()), 1)
    sides = np.where(is_free & (sides > 0), sides, np.where(is_free, ranges, 1.0))
    pair = axes_in_one_unit(model.bounds_, schema)
    if is_free[pair].all() and pair:
        sides[pair] = np.sqrt(sides[pair]).prod()
    n_cells = np.prod(np.maximum(ranges / sides, 1)[is_free])
    most = max(_CELLS_PER_SAMPLE * facts["n_samples"], _AUTOMATIC_CELLS[0])
    most = min(most, _AUTOMATIC_CELLS[1]) if schema.n_inputs > 2 else most
    fewest = _FEWEST_CELLS_PER_AXIS[n_free - 1] ** n_free if n_free <= 3 else 4**n_free
    fewest = min(fewest, n_cells * _MOST_REFINEMENT**n_free)
    wanted = np.clip(n_cells, fewest, most / math.prod(map(len, dates.values())))
    if n_free == len(pair) == 2 and is_free[pair].all() and wanted > _FEWEST_CELLS_PER_AXIS[1] ** 2:
        scales = map_scales(model.bounds_, schema)
        if gap := _gap(model, pair, scales):
            by_gap = np.prod(ranges[pair] * scales / (gap / _CELLS_PER_GAP))
            wanted = min(wanted, max(by_gap, _FEWEST_CELLS_PER_AXIS[1] ** 2))
    sides[is_free] *= (n_cells / wanted) ** (1 / n_free)
    return sides


def _gap(model: Surface, axes: list[int], scales: np.ndarray) -> float:
    reads = model.occupied()
    some = (read() for read in reads[:: -(-len(reads) // _MOST_REGIONS)])
    gaps = [
        usual_gap(cubes.centers()[:, axes] * scales, (cubes.sides[axes] * scales).max())
        for cubes in some
    ]
    return float(np.median(gaps))


def _projected(projection: MapProjection, box: np.ndarray, sides: np.ndarray) -> float:
    """The side of a square with the usual area of these cells, once they are projected."""
    x, y = np.meshgrid(*np.linspace(box[:, 0], box[:, 1], _PROBES).T)
    start = projection(x, y)
    ends = projection(x + sides[0], y), projection(x, y + sides[1])
    (a, b), (c, d) = (
        (nearest_turn(end[0], start[0], projection.target) - start[0], end[1] - start[1])
        for end in ends
    )
    return math.sqrt(np.nanmedian(np.abs(a * d - b * c)))


def _round(length: float, is_time: bool) -> float:
    if is_time and 1 < length < _ROUND_SECONDS[-1]:
        return float(min(_ROUND_SECONDS, key=lambda each: abs(math.log(each / length))))
    unit = _ROUND_SECONDS[-1] if is_time and length > 1 else 1
    power = math.floor(math.log10(length / unit))
    choices = (float(f"{number}e{power}") * unit for number in _ROUND_NUMBERS)
    return min(choices, key=lambda each: abs(math.log(each / length)))
