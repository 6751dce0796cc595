"""Which table a surface is fitted to: the one given, that of a spacing, or as fine as is useful."""

import math
from dataclasses import replace
from functools import partial

import dask
import numpy as np
from dask.delayed import Delayed

from dask_uat.cubes import CubeTable, Passes, ShardedTable
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.glimpses import glimpse
from dask_uat.models.map_axes import lengths_in_one_unit
from dask_uat.models.strays import warn_of_strays
from dask_uat.models.wild import Screened, TamePasses, screened, tamed
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import compute
from dask_uat.runtime.warning import warn
from dask_uat.samples import Part, Samples
from dask_uat.samples.axes import is_longitude
from dask_uat.surface import tuning
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import KEY_BITS
from dask_uat.surface.table.detail import binned_again, halvings, restless_cubes
from dask_uat.surface.table.frame import SPARE_BITS, Frame
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.memory import check_tiles_fit

Table = CubeTable | ShardedTable

#: Up to this many values, each sample can have a cube of its own, and the client fits the table.
_FEW_VALUES = 2**22
#: An automatic table has no more values than this, unless ``uat.max-cubes`` is higher.
_MANY_VALUES = 2**26
#: log₂ of the cubes along an axis, at most; and the fewest steps of float64 across one.
_MOST_BITS, _LEAST_ULPS = 24, 64
#: log₂ of the cubes of the first table of many samples, which then stays in the cache.
_FIRST_BITS, _FIRST_VALUE_BITS = 18, 21
_MOST_REFINEMENTS = 3
#: Strays are left out if they leave the others fewer than this share of the finest cubes a side.
_LEAST_SHARE_LEFT = 2**-14
#: Samples that given bounds leave fewer cubes than this along an axis draw a warning.
_FEW_ACROSS = 16
#: Values past this are not degrees, whatever their column is called.
_MOST_DEGREES = 720


def longitudes_of(source: Samples | Table) -> list[int]:
    schema = source.schema
    axes = [a for a in range(schema.n_inputs) if is_longitude(schema, a) and not schema.period(a)]
    if not axes:
        return axes
    if not isinstance(source, Samples):
        # A table is binned already, so it can only go round if it spans one turn.
        return [
            axis for axis in axes if np.ptp(source.bounds[axis]) <= 360 + source.grid.sides[axis]
        ]
    part = source.part(range(min(1, source.n_pieces)))
    if isinstance(part, Delayed):
        (sizes,) = compute(dask.delayed(_usual_sizes)(part, axes), label="Checking")
    else:
        sizes = _usual_sizes(part, axes)
    return [axis for axis, size in zip(axes, sizes, strict=True) if size <= _MOST_DEGREES]


def _usual_sizes(part: Part, axes: list[int]) -> list[float]:
    for block in part.blocks():
        columns = [np.abs(block.inputs[axis]) for axis in axes]
        if all(np.isfinite(column).any() for column in columns):
            return [float(np.quantile(c[np.isfinite(c)], 0.9)) for c in columns]
    return [0.0] * len(axes)


def screened_as_given(samples: Samples, options: Options) -> Screened:
    """Without the markers and wild values that a plain fit's first table would show."""
    options = replace(options, statistic="mean")
    return screened(samples, options.request, partial(_first_table, options))


def _first_table(options: Options, passes: Passes) -> Table:
    bounds, is_few = passes.bounds(), (passes.n_rows or math.inf) <= _FEW_VALUES
    if options.request.spacing is not None:
        return _binned(passes, options.request.grid(bounds), options)
    bits = _MOST_BITS if is_few else max(1, _FIRST_BITS // len(bounds))
    return _binned(passes, _grid(passes, bounds, np.full(len(bounds), bits)), options)


def inspected(source: Samples | Table, options: Options) -> Inspection:
    request = options.request
    if not isinstance(source, Samples):
        return Inspection.of(_as_given(source, options), options)
    if request.spacing is None and options.statistic != "mean":
        raise ValueError(
            f"statistic={options.statistic!r} is a figure of each cube, so it needs a spacing "
            "(--spacing in a command). Give one at which most cubes hold several samples."
        )
    passes = TamePasses(source, request, options.checkpoint)
    if request.spacing is None:
        return _automatic(passes, options)
    grid = request.grid(passes.bounds())
    Frame.of(grid, passes.schema, request.spacing)
    check_tiles_fit(grid, passes.n_rows, passes.schema.n_outputs)
    table = _binned(passes, grid, options)
    _warn_of_strays(table, options)
    return Inspection.of(table, options)


def _as_given(table: Table, options: Options) -> Table:
    request, grid = options.request, table.grid
    if options.statistic not in ("mean", *table.statistics):
        raise ValueError(
            f"statistic is {options.statistic!r}, but the table does not hold it. Denoise the "
            f"samples again with statistics=[{options.statistic!r}] (--statistics in a command)."
        )
    has_other_bounds = request.bounds is not None and np.any(
        np.abs(request.bounds - grid.bounds) > grid.sides[:, None] * (1 - 1e-9)
    )
    if has_other_bounds or (request.spacing and np.any(request.spacing < grid.sides * (1 - 1e-9))):
        raise ValueError(
            f"The table has {grid.describe()}, which cannot give other bounds or a finer spacing. "
            "Leave those out, or denoise the samples again."
        )
    for axis, period in enumerate(request.periods):
        if period and np.ptp(grid.bounds[axis]) > period + grid.sides[axis]:
            raise ValueError(
                f"The table has {grid.describe()}, which spans more than the period {period:g}. "
                "Denoise the samples again with that period."
            )
    table = _collected(tamed(table, options.statistic))
    _warn_of_strays(table, options)
    return replace(table, schema=request.resolve(table.schema))


def _most_local_cubes(table: Table | Passes) -> int:
    return min(settings.max_cubes(), max(_FEW_VALUES // table.schema.n_outputs, 2**_FIRST_BITS))


def _collected(table: Table) -> Table:
    is_small = len(table) <= _most_local_cubes(table)
    return table.collect() if isinstance(table, ShardedTable) and is_small else table


def _binned(passes: Passes, grid: Grid, options: Options, n_rows: int | None = None) -> Table:
    n_rows = n_rows or passes.n_rows or grid.n_cells
    if min(grid.n_cells, n_rows) <= _most_local_cubes(passes):
        return passes.table(grid, options.statistics)
    return _collected(passes.sharded(grid, options.statistics))


def _warn_of_strays(table: Table, options: Options) -> np.ndarray | None:
    return warn_of_strays(glimpse(table)) if options.request.bounds is None else None


def _automatic(passes: Passes, options: Options) -> Inspection:
    """Few samples each get a cube. Many are binned coarsely, and again while detail shows."""
    schema, bounds = passes.schema, passes.bounds()
    n_axes, n_rows = max(1, int(np.sum(bounds[:, 1] > bounds[:, 0]))), passes.n_rows
    if n_rows is None or n_rows * schema.n_outputs > _FEW_VALUES:
        first = min(_FIRST_BITS, _FIRST_VALUE_BITS - math.ceil(math.log2(schema.n_outputs)))
        bits = np.full(schema.n_inputs, max(1, first // n_axes))
        table = _binned(passes, _grid(passes, bounds, bits), options)
        n_rows = table.n_samples
        if n_rows * schema.n_outputs > _FEW_VALUES:
            _warn_of_strays(table, options)
            return _refined(passes, Inspection.of(table, options), bits, options)
    finest = np.full(schema.n_inputs, _MOST_BITS)
    table = _binned(passes, _grid(passes, bounds, finest), options, n_rows)
    body = _warn_of_strays(table, options)
    if body is not None and np.any(
        np.ptp(body, axis=1) < _LEAST_SHARE_LEFT * np.ptp(bounds, axis=1)
    ):
        warn("The strays leave the others too few cubes, so they are dropped.")
        table = _without_strays(passes, table, body, options)
    _warn_of_wide_bounds(table, options)
    return Inspection.of(table, options)


def _warn_of_wide_bounds(table: Table, options: Options) -> None:
    """For a table that is as fine as its bounds allow."""
    if options.request.bounds is None:
        return
    table = glimpse(table)
    spans = np.ptp(table.grid.index(table.ids), axis=0) + 1
    is_cramped = (spans < _FEW_ACROSS) & (spans * _FEW_ACROSS < table.grid.q)
    # Samples at one value of an input lose nothing, but a single cube cannot show that they are.
    is_cramped &= (np.ptp(table["centroid"], axis=0) > table.grid.sides * 1e-9) | (
        len(table) == 1 < table.n_samples
    )
    if is_cramped.any():
        axis = int(np.argmax(is_cramped))
        warn(
            f"The bounds are so much wider than the samples that these span only {spans[axis]} of "
            f"the {table.grid.q[axis]:,} finest cubes along {table.schema.input_labels[axis]!r}, "
            "and finer detail is lost. Give tighter bounds, or none."
        )


def _without_strays(passes: Passes, table: Table, body: np.ndarray, options: Options) -> Table:
    """Close in on the other samples, which are placed only to within a cube each time."""
    finest, n_rows = np.full(len(body), _MOST_BITS), table.n_samples
    while True:
        grown = body + np.outer(table.grid.sides, [-1, 1])
        table = _binned(passes, _grid(passes, grown, finest), options, n_rows)
        centers = glimpse(table).centers
        body = np.column_stack([centers.min(axis=0), centers.max(axis=0)])
        filled = np.ptp(body, axis=1) + table.grid.sides
        if np.all(filled >= np.ptp(grown, axis=1) / 2):
            return table


def _grid(passes: Passes, bounds: np.ndarray, bits: np.ndarray) -> Grid:
    """2^bits cubes along each axis, and fewer along the shorter of two that share a unit."""
    ranges, sizes = np.ptp(bounds, axis=1), np.abs(bounds).max(axis=1)
    lengths = lengths_in_one_unit(bounds, passes.schema)
    with np.errstate(divide="ignore", invalid="ignore"):
        resolvable = np.floor(np.log2(ranges / lengths / np.spacing(sizes) / _LEAST_ULPS))
    most = min(_MOST_BITS, (KEY_BITS - 1) // len(bits) - SPARE_BITS)
    bits = np.minimum(bits, np.clip(resolvable[ranges > 0].min(initial=most), 0, most))
    return Grid.over(bounds, np.maximum(np.rint(lengths * 2.0**bits), 1).astype(int).tolist())


def _refined(
    passes: Passes, inspection: Inspection, bits: np.ndarray, options: Options
) -> Inspection:
    may_be_blind = True
    for _ in range(_MOST_REFINEMENTS):
        coarse, bits = inspection.table, bits + _more_bits(inspection, may_be_blind)
        grid = _grid(passes, coarse.bounds, bits)
        if grid == coarse.grid:
            break
        inspection = Inspection.of(_binned(passes, grid, options, coarse.n_samples), options)
        # If finer cubes parted no samples, these lie on a few points.
        may_be_blind = len(coarse) < len(inspection.table) < 2**_FIRST_BITS
    return _with_detail(passes, inspection, options)


def _with_detail(passes: Passes, inspection: Inspection, options: Options) -> Inspection:
    table = inspection.table
    # A sharded table is nearly as fine as its samples are dense.
    if not isinstance(table, CubeTable) or not len(rows := restless_cubes(inspection, table)):
        return inspection
    finest = _grid(passes, table.bounds, np.full(table.grid.n_axes, _MOST_BITS))
    room = np.log2(np.maximum(np.divide(finest.q, table.grid.q), 1)).astype(int)
    q = np.left_shift(table.grid.q, np.minimum(halvings(table, rows), room))
    grid = replace(table.grid, q=tuple(q.tolist()))
    return Inspection.of(table, options, binned_again(passes, table, rows, grid, options))


def _more_bits(inspection: Inspection, may_be_blind: bool) -> np.ndarray:
    """How many more times to halve the cubes along each axis."""
    table, scales = inspection.table, inspection.scales
    ratios, is_spread = scales.finest_ratios(inspection.sums), table.grid.sides > 0
    ratio = ratios.max()
    wanting = is_spread & (ratios - 1 > (ratio - 1) / tuning.LAGGING)
    # The signal in a split falls with its size, and the samples in it with its volume.
    more = math.ceil(math.log2(max(ratio - 1, 2)) / (wanting.sum() + 2))
    more *= ratio > tuning.WORTH_REFINING
    if may_be_blind and isinstance(table, CubeTable) and inspection.sums.n_repeats:
        shares = table.count / table.n_samples
        if shares @ shares > 1 / tuning.FEW_CUBES or scales.signal_bits(inspection.sums) == 0:
            # The field may hide inside the cubes: a stray has stretched them, or it is too fine.
            wanting = is_spread
            more = max(1, int(_FIRST_BITS + math.log2(shares @ shares)) // max(wanting.sum(), 1))
    most_values = min(
        2 * max(_FEW_VALUES, table.n_samples), max(settings.max_cubes(), _MANY_VALUES)
    )
    most_cubes = most_values / table.schema.n_outputs
    if wanting.any() and table.n_samples > most_cubes / 4:
        room = int(math.log2(max(most_cubes / len(table), 1)) / wanting.sum())
        more = min(more, room if len(table) > tuning.FEW_CUBES else more)
    return more * wanting
