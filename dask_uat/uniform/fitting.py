"""A fit, stage by stage: denoise, smooth, cluster, encode, read out."""

import math
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.models.wild import without
from dask_uat.network.readout import Readout, solve_readout
from dask_uat.runtime.progress import stage
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples
from dask_uat.uniform.clustering import Classes, automatic_eps, cluster
from dask_uat.uniform.error_parts import error_parts
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.limits import check_job, most_classes
from dask_uat.uniform.network import Network
from dask_uat.uniform.options import Options
from dask_uat.uniform.prediction import Lookup, keys_at
from dask_uat.uniform.smoothing.convolving import smoothed
from dask_uat.uniform.support import Denoised, Support
from dask_uat.uniform.tabulating import Tabulated, tabulate


def fit(source: Samples | CubeTable, options: Options) -> Fitted:
    check_job(source, options)
    found = tabulate(source, options)
    table, tame = found.table, without(found.table, found.wild)
    variance = smoothed.lone_variance(tame.moments, found.error)
    if isinstance(table, CubeTable):
        with stage("smoothing"):
            surface = smoothed.smooth(table, found.smoothing, variance)
        keys = keys_at(table, surface.ids)
    else:
        surface = smoothed.plain_surface(np.arange(len(table)), table.moments, variance)
        keys = keys_at(table, table.totals.keys)
    with stage("clustering"):
        classes = _classes(surface, found, options)
    # Predictions are the values that the readout interpolates. Its own rounding follows the largest
    # of them, so one wild value would blur all the rest.
    lookup = Lookup(keys, classes.labels, classes.means(surface.values, surface.weights))
    layers = options.layers(len(classes.leaders))
    design = layers.encoder(options.device).design(layers.class_codes(keys, classes.leaders))
    readout = solve_readout(design, lookup.class_values)
    network = Network(layers, keys, classes.leaders, readout.coefficients, design)
    support = Support(
        table,
        lookup,
        smoothing=list(found.smoothing),
        lone_variance=variance,
        log_candidates=found.log_candidates,
        is_fine_tuned=False,
        known=Denoised(surface.values, surface.errors),
    )
    error = found.error if found.error and all(map(math.isfinite, found.error)) else None
    facts = {"estimated_error": error, **error_parts(support, tame, error)}
    return Fitted(
        lookup, support, network, classes.eps, diagnostics(readout, options.automatic) | facts
    )


def diagnostics(readout: Readout, automatic: list[str]) -> dict[str, Any]:
    return {
        "condition": min(readout.condition, np.finfo(float).max.item()),
        "residual": readout.residual,
        "rank": readout.rank,
        **dict.fromkeys(("estimated_error", "noise", "model_error")),
        "automatic": automatic,
    }


def _classes(surface: smoothed.Surface, found: Tabulated, options: Options) -> Classes:
    eps, is_given = options.eps, options.eps is not None
    tame = np.delete(surface.values, found.wild, axis=0) if len(found.wild) else surface.values
    if eps is None:
        noise = np.zeros(tame.shape[1])
        if not options.memorise:
            # The few cubes with two samples, such as where survey lines cross, may overstate the
            # noise. The leave-one-out error cannot.
            some = surface.errors[:: len(surface.ids) // 2**16 + 1]
            noise = np.minimum(np.median(some, axis=0), found.error or np.inf)
        eps = automatic_eps(tame, noise)
    limit = most_classes(options)
    classes = cluster(
        surface.ids,
        surface.values,
        eps,
        max_clusters=limit,
        seed=options.seed,
        keep_ratios=is_given,
        spread=np.ptp(tame, axis=0),
    )
    if np.array_equal(classes.eps, eps):
        return classes
    if limit < options.max_clusters and (is_given or options.memorise):
        options.check_classes(limit + 1)
    if is_given:
        raise ValueError(
            f"eps={_spelled(eps)} gives more than max_clusters={limit} classes. "
            f"Use eps={_spelled(classes.eps)}, which fits, or raise max_clusters."
        )
    if options.memorise:
        warn(
            f"The points have more than max_clusters={limit} distinct values, so they are "
            f"memorised only to within {_spelled(classes.eps / 4)}. Raise max_clusters for more."
        )
    return classes


def _spelled(values: np.ndarray) -> str:
    return repr(values[0].item() if np.all(values == values[0]) else values.tolist())
