"""Fine-tuning: a new readout for the same keys, classes and design."""

from dataclasses import replace

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.models.sources import on_inputs_of
from dask_uat.models.wild import UnmarkedPasses, find_wild, warn_of_wild, without
from dask_uat.network.readout import solve_readout
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.fitting import diagnostics
from dask_uat.uniform.membership import Membership
from dask_uat.uniform.prediction import Lookup
from dask_uat.uniform.support import Support

UNSEEN = ("raise", "nan")


def fine_tune(fitted: Fitted, source: Samples | CubeTable, unseen: str) -> Fitted:
    table, labels = new_task(fitted, source)
    n_classes = len(fitted.lookup.class_values)
    pooled = table.moments.pool(labels, n_classes)
    is_unseen = pooled.count == 0
    if is_unseen.any() and unseen == "raise":
        raise ValueError(
            f"{is_unseen.sum():,} of the {n_classes:,} classes have no new sample. Add samples at "
            "their representatives_, or predict NaN for them with unseen='nan' (--unseen nan)."
        )
    membership = Membership.of(table.moments, labels, n_classes)
    if not membership.is_shared:
        warn(
            "The model's classes explain the new task badly: "
            f"{membership.unexplained:.0%} of its variation lies inside them. "
            "Fit a new model instead of fine-tuning this one."
        )
    readout = solve_readout(fitted.network.design, pooled.mean)
    values = np.where(is_unseen[:, None], np.nan, pooled.mean)
    lookup = Lookup(fitted.lookup.keys, fitted.lookup.labels, values)
    smoothing, variance = fitted.support.smoothing, pooled.pooled_variance
    return replace(
        fitted,
        lookup=lookup,
        support=Support(table, lookup, smoothing, variance, log_candidates=0.0, is_fine_tuned=True),
        network=replace(fitted.network, coefficients=readout.coefficients),
        diagnostics=diagnostics(readout, []) | {"unseen_classes": int(is_unseen.sum())},
    )


def new_task(
    fitted: Fitted, source: Samples | CubeTable
) -> tuple[CubeTable | PointTable, np.ndarray]:
    """The table of new samples, and the class of each of its cubes."""
    table = _table_like(fitted.support.table, source)
    labels, found = fitted.lookup.classes_of(table), find_wild(table)
    wild = found.rows(table) if found else np.empty(0, np.int64)
    # A class with no other samples may really have such a value.
    wild = wild[np.isin(labels[wild], np.delete(labels, wild))] if len(wild) else wild
    warn_of_wild(table, wild)
    return without(table, wild), np.delete(labels, wild)


def _table_like(old: CubeTable | PointTable, source: Samples | CubeTable) -> CubeTable | PointTable:
    """On the model's grid if it has one, and with the model's inputs."""
    table: CubeTable | PointTable
    schema = on_inputs_of(source.schema, old.schema)
    if not isinstance(source, CubeTable):
        passes = UnmarkedPasses(source, GridRequest(None, None, None, old.schema.periods))
        table = passes.table(old.grid) if isinstance(old, CubeTable) else passes.points()
    elif isinstance(old, CubeTable) and np.array_equal(source.bounds, old.bounds):
        table = source.keeping(()).coarsened(old.grid.q)
    else:
        raise ValueError(
            f"The table has {source.grid.describe()}, which is not the model's grid. "
            "Pass the samples themselves."
        )
    return replace(table, schema=schema)
