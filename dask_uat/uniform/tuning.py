"""Fine-tuning: a new readout for the same keys, classes and design."""

import warnings
from dataclasses import replace

import numpy as np

from dask_uat.cubes import CubeTable, Passes, PointTable
from dask_uat.cubes.request import GridRequest
from dask_uat.network.readout import solve_readout
from dask_uat.samples import Samples
from dask_uat.uniform.fitted import Fitted, keys_at
from dask_uat.uniform.fitting import diagnostics
from dask_uat.uniform.membership import Membership
from dask_uat.uniform.smoothing.smoothed import plain_surface

UNSEEN = ("raise", "nan")


def fine_tune(fitted: Fitted, source: Samples | CubeTable, unseen: str) -> Fitted:
    table = table_like(fitted, source)
    labels, n_classes = classes_of(fitted, table), len(fitted.design)
    pooled = table.moments.pool(labels, n_classes)
    is_unseen = pooled.count == 0
    if is_unseen.any() and unseen == "raise":
        raise ValueError(
            f"{is_unseen.sum():,} of the {n_classes:,} classes have no new sample. Add samples at "
            "their representatives_, or predict NaN for them with unseen='nan' (--unseen nan)."
        )
    membership = Membership.of(table.moments, labels, n_classes)
    if not membership.is_shared:
        warnings.warn(
            "The model's classes explain the new task badly: "
            f"{membership.unexplained:.0%} of its variation lies inside them. "
            "Fit a new model instead of fine-tuning this one.",
            stacklevel=3,
        )
    readout = solve_readout(fitted.design, pooled.mean)
    by_class = plain_surface(np.arange(n_classes), pooled)
    mask = np.where(is_unseen, np.nan, 0.0)[:, None]
    return replace(
        fitted,
        table=table,
        denoised=(by_class.values + mask)[fitted.classes.labels],
        errors=by_class.errors[fitted.classes.labels],
        coefficients=readout.coefficients,
        class_values=readout.fitted + mask,
        log_candidates=0.0,
        is_fine_tuned=True,
        diagnostics=diagnostics(readout, None, []) | {"unseen_classes": int(is_unseen.sum())},
    )


def table_like(fitted: Fitted, source: Samples | CubeTable) -> CubeTable | PointTable:
    """The table of new samples, on the model's grid if it has one."""
    old = fitted.table
    table: CubeTable | PointTable
    if not isinstance(source, CubeTable):
        passes = Passes(source, GridRequest(None, None, None))
        table = passes.table(old.grid) if isinstance(old, CubeTable) else passes.points()
    elif isinstance(old, CubeTable) and np.array_equal(source.bounds, old.bounds):
        table = source.coarsened(old.grid.q)
    else:
        raise ValueError(
            f"The table has {source.grid.describe()}, which is not the model's grid. "
            "Pass the samples themselves."
        )
    names, times = old.schema.input_names, old.schema.time_inputs
    return replace(table, schema=replace(table.schema, input_names=names, time_inputs=times))


def classes_of(fitted: Fitted, table: CubeTable | PointTable) -> np.ndarray:
    """The class that attention gives to each cube or point of a table."""
    centers = keys_at(table, table.totals.keys).centers()
    return fitted.classes.labels[fitted.keys.nearest(tuple(centers.T))].astype(np.int64)
