"""``denoise``: from samples and a user's arguments to a table."""

import os
from collections.abc import Iterable
from typing import Any

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.passes.passes import Passes
from dask_uat.cubes.statistics import parse_statistics
from dask_uat.cubes.tables.sharded import ShardedTable
from dask_uat.cubes.tables.table import CubeTable
from dask_uat.samples import Samples, as_samples


def denoise(
    X: Any,
    y: Any = None,
    *,
    q: Any = None,
    spacing: Any = None,
    bounds: Any = None,
    period: Any = None,
    align: str = "edges",
    statistics: str | Iterable[str] = (),
    sample_weight: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> CubeTable:
    """Reduce samples to the count, mean and variance of each occupied cube of a grid.

    Give ``q``, the cubes per axis, or ``spacing``, a cube's side: one number, or one per axis.
    ``bounds`` is one ``(lo, hi)`` per axis; without it, a first pass finds the samples' range.
    ``period`` is one per axis, None for an ordinary one. ``align`` says whether the cubes'
    "edges" or "centers" lie on the multiples of a spacing. ``statistics`` names more figures:
    "min", "max", "centroid", "median", or a percentile such as "p95".
    ``checkpoint`` is a folder from which an interrupted call resumes.

    >>> table = denoise([0.1, 0.2, 0.3, 1.5], [1, 2, 9, 5], spacing=1, statistics=["median"])
    >>> table.count, table.mean, table["median"]
    (array([3, 1]), array([4., 5.]), array([2., 5.]))
    """
    samples = as_samples(X, y, sample_weight)
    samples.schema.refuse_effects("denoise")
    passes, grid, names = _prepare(
        samples, q, spacing, bounds, period, align, statistics, checkpoint
    )
    return passes.table(grid, names)


def denoise_any(samples: Samples, **settings: Any) -> CubeTable | ShardedTable:
    """As ``denoise``, but a table past ``uat.max-cubes`` is not refused: it stays in shards."""
    passes, grid, names = _prepare(samples, **settings)
    return passes.table_or_shards(grid, names)


def _prepare(
    samples: Samples,
    q: Any = None,
    spacing: Any = None,
    bounds: Any = None,
    period: Any = None,
    align: str = "edges",
    statistics: str | Iterable[str] | None = (),
    checkpoint: str | os.PathLike[str] | None = None,
) -> tuple[Passes, Grid, list[str]]:
    if q is None and spacing is None:
        raise ValueError("Give q, the number of cubes per axis, or spacing, the side of a cube.")
    request = GridRequest.parse(samples.schema, q, spacing, bounds, period, align)
    names = [statistic.name for statistic in parse_statistics(statistics)]
    passes = Passes(samples, request, checkpoint)
    return passes, passes.grid(), names
