"""A fit, stage by stage: denoise, smooth, cluster, encode, read out."""

import math
import warnings
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable, Passes, PointTable
from dask_uat.network.readout import Readout, solve_readout
from dask_uat.runtime import settings
from dask_uat.samples import Samples
from dask_uat.uniform.clustering import Classes, automatic_eps, cluster
from dask_uat.uniform.fitted import Fitted, keys_at
from dask_uat.uniform.options import Options
from dask_uat.uniform.smoothing.choosing import Choice, choose_from, choose_on
from dask_uat.uniform.smoothing.smoothed import Surface, plain_surface, smooth


def fit(source: Samples | CubeTable, options: Options) -> Fitted:
    table: CubeTable | PointTable
    if options.memorise:
        table, choice = _points(source, options), None
        surface = plain_surface(np.arange(len(table)), table.moments)
        keys = keys_at(table, table.totals.keys)
    else:
        choice = _choose(source, options)
        table, surface = choice.table, smooth(choice.table, choice.smoothing, choice.error)
        keys = keys_at(table, surface.ids)
    error = choice.error if choice else None
    classes = _classes(surface, error, options)
    n_classes = len(classes.leaders)
    network = options.network(n_classes)
    design = options.encoder(n_classes).design(network.class_codes(keys, classes.leaders))
    readout = solve_readout(design, classes.means(surface.values, surface.weights))
    return Fitted(
        table=table,
        keys=keys,
        classes=classes,
        network=network,
        denoised=surface.values,
        errors=surface.errors,
        design=design,
        coefficients=readout.coefficients,
        class_values=readout.fitted,
        smoothing=list(choice.smoothing) if choice else [0.0] * table.schema.n_inputs,
        log_candidates=choice.log_candidates if choice else 0.0,
        is_fine_tuned=False,
        diagnostics=diagnostics(readout, error, options.automatic),
    )


def diagnostics(
    readout: Readout, error: list[float] | None, automatic: list[str]
) -> dict[str, Any]:
    return {
        "condition": min(readout.condition, np.finfo(float).max.item()),
        "residual": readout.residual,
        "rank": readout.rank,
        "estimated_error": error if error and all(map(math.isfinite, error)) else None,
        "automatic": automatic,
    }


def _points(source: Samples | CubeTable, options: Options) -> PointTable:
    if isinstance(source, CubeTable):
        raise ValueError("q=None memorises samples, but X is a CubeTable. Leave q automatic.")
    return Passes(source, options.request, options.checkpoint).points()


def _choose(source: Samples | CubeTable, options: Options) -> Choice:
    request = options.request
    if isinstance(source, CubeTable):
        table = _on_requested_grid(source, options)
        return choose_on(table, options.smoothing, regrid=not request.fixes_cubes)
    passes = Passes(source, request, options.checkpoint)
    if not request.fixes_cubes:
        return choose_from(passes, options.smoothing)
    return choose_on(passes.table(request.grid(passes.bounds())), options.smoothing, regrid=False)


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
    return table if grid is None else table.coarsened(grid.q)


def _classes(surface: Surface, error: list[float] | None, options: Options) -> Classes:
    eps = options.eps
    if eps is None:
        noise = np.zeros(surface.values.shape[1])
        if not options.memorise:
            # The few cubes with two samples, such as where survey lines cross, may overstate the
            # noise. The leave-one-out error cannot.
            some = surface.errors[:: len(surface.ids) // 2**16 + 1]
            noise = np.minimum(np.median(some, axis=0), error or np.inf)
        eps = automatic_eps(surface.values, noise)
    is_given = options.eps is not None
    # Past this the design alone outgrows a task, so there is no point in finding more classes.
    limit = min(options.max_clusters, max(2048, math.isqrt(settings.task_memory() // 8)))
    classes = cluster(
        surface.ids,
        surface.values,
        eps,
        max_clusters=limit,
        seed=options.seed,
        keep_ratios=is_given,
    )
    if np.array_equal(classes.eps, eps):
        return classes
    if limit < options.max_clusters:
        options.encoder(limit + 1).check(limit + 1, 1)
    if is_given:
        raise ValueError(
            f"eps={_spelled(eps)} gives more than max_clusters={limit} classes. "
            f"Use eps={_spelled(classes.eps)}, which fits, or raise max_clusters."
        )
    if options.memorise:
        warnings.warn(
            f"The points have more than max_clusters={limit} distinct values, so they are "
            f"memorised only to within {_spelled(classes.eps / 4)}. Raise max_clusters for more.",
            stacklevel=4,
        )
    return classes


def _spelled(values: np.ndarray) -> str:
    return repr(values[0].item() if np.all(values == values[0]) else values.tolist())
