"""From a fit's source to its table and bandwidths, with what the samples give cause to warn of."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.models.strays import warn_of_strays
from dask_uat.models.wild import TamePasses, UnmarkedPasses, find_wild, tamed, without
from dask_uat.runtime.progress import stage
from dask_uat.samples import Samples
from dask_uat.uniform.doubts import warn_of_repeats
from dask_uat.uniform.options import Options
from dask_uat.uniform.smoothing.choosing.choice import Choice, choose_on
from dask_uat.uniform.smoothing.choosing.fine_table import choose_from

_IF_REAL = "If they are real, give q or spacing, and smoothing=0."


@dataclass(frozen=True, eq=False)
class Tabulated:
    table: CubeTable | PointTable
    smoothing: tuple[float, ...]
    #: The leave-one-out RMSE of each output, and ln C; see ``Choice``.
    error: list[float] | None
    log_candidates: float
    #: The table's cubes that hold a wild value. It keeps them only if it is not smoothed.
    wild: np.ndarray


def tabulate(source: Samples | CubeTable, options: Options) -> Tabulated:
    if options.memorise:
        assert not isinstance(source, CubeTable)
        points = UnmarkedPasses(source, options.request, options.checkpoint).points()
        flat = (0.0,) * points.schema.n_inputs
        return Tabulated(points, flat, None, 0.0, _wild_rows(points))
    regrid = not options.request.fixes_cubes
    # A wild value harms only its own cube if no values are shared between cubes.
    is_shared = regrid or options.smoothing is None or any(options.smoothing)
    fine: CubeTable
    wild = np.empty(0, np.int64)

    def choose(table: CubeTable) -> Choice:
        nonlocal fine, wild
        fine, wild = table, wild if is_shared else _wild_rows(table)
        with stage("choosing"):
            return choose_on(without(fine, wild), options.smoothing, regrid=regrid)

    if isinstance(source, CubeTable):
        source = tamed(source, advice=_IF_REAL) if is_shared else source
        choice = choose(_on_requested_grid(source, options))
    else:
        kind = partial(TamePasses, advice=_IF_REAL) if is_shared else UnmarkedPasses
        passes = kind(source, options.request, options.checkpoint)
        if regrid:
            choice = choose_from(passes, choose, chooses_smoothing=options.smoothing is None)
        else:
            choice = choose(passes.table(passes.grid()))
    if options.request.bounds is None:
        warn_of_strays(fine)
    if regrid or options.smoothing is None:
        warn_of_repeats(fine)
    table = choice.table if is_shared else fine
    return Tabulated(table, choice.smoothing, choice.error, choice.log_candidates, wild)


def _wild_rows(table: CubeTable | PointTable) -> np.ndarray:
    """The cubes to keep, but to judge nothing else by."""
    wild = find_wild(table, scattered=False)
    rows = wild.rows(table) if wild else np.empty(0, np.int64)
    return rows if len(rows) < len(table) else rows[:0]


def _on_requested_grid(table: CubeTable, options: Options) -> CubeTable:
    request = options.request
    bounds = table.bounds if request.bounds is None else np.array(request.bounds)
    grid = request.grid(bounds) if request.fixes_cubes else None
    if grid is not None:
        bounds = grid.bounds
    if np.any(np.abs(bounds - table.bounds) > 1e-9 * table.grid.sides[:, None]):
        raise ValueError(
            f"The settings ask for the bounds {bounds.tolist()}, but the table has "
            f"{table.grid.describe()}. Leave them out, or denoise the samples again."
        )
    for axis, period in enumerate(request.periods):
        own, span = table.schema.period(axis), np.ptp(table.bounds[axis])
        if period and period != own and (own or span > period * (1 + 1e-9)):
            raise ValueError(
                f"period is {period:g} for {table.schema.input_labels[axis]!r}, but the table was "
                "not wrapped to that. Leave period out, or denoise the samples again with it."
            )
    table = replace(table.keeping(()), schema=request.resolve(table.schema))
    return table if grid is None else table.coarsened(grid.q)
