"""Apply a function to every row of some samples: at once in memory, or else lazily."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Task

from dask_uat.models.carrying import carried
from dask_uat.models.protocol import RowFunction
from dask_uat.runtime import layers, settings
from dask_uat.runtime.scheduling import in_threads, local_threads, parallelism
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.base import short_blocks

if TYPE_CHECKING:
    import dask.array as da

#: Few enough rows that a function's temporaries stay in the cache.
_BLOCK_ROWS = 2**16


def map_rows(
    samples: Samples, function: RowFunction, n_columns: int, dtype: Any = np.float64
) -> "np.ndarray | da.Array":
    """N × ``n_columns`` results, row for row, from a function of a block."""
    if samples.in_memory:
        return _map_now(samples, function, n_columns, dtype)
    import dask.array as da

    if samples.is_shuffled:
        warn(
            "X may have been shuffled, as by a merge or a sort, and dask may give its rows in "
            "another order each time that it is computed. So that the results line up with them, "
            "call X = X.persist() first, or use write_predictions, which keeps the two together."
        )
    rows_per_run = max(1, settings.task_memory() // (32 * n_columns))
    n_rows = samples.n_rows
    n_runs = samples.n_pieces if n_rows is None else -(-n_rows // rows_per_run)
    runs = samples.runs(max(n_runs, 2 * parallelism()))

    name, model, layer = layers.unique_name("predict"), carried(function), {}
    parts = [samples.part(run) for run in runs]
    for number, part in enumerate(parts):
        key = (name, number, 0)
        layer[key] = Task(key, _map_part, *map(layers.argument, (model, part)), n_columns, dtype)
    lengths = [samples.count_rows(run) for run in runs]
    chunks = (tuple(np.nan if n is None else n for n in lengths), (n_columns,))
    graph = layers.graph(name, layer, [model, *parts])
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def block_rows(function: RowFunction) -> int:
    """The rows to give a function at once. One with a cost for each call may ask for more."""
    return getattr(getattr(function, "function", function), "block_rows", None) or _BLOCK_ROWS


def apply(function: RowFunction, block: Block, n_columns: int, dtype: Any = float) -> np.ndarray:
    """A function's results for a block. A row that ``where`` leaves out has NaN, or else −1."""
    if block.excluded is None and len(block):
        return function(block)
    results = np.full((len(block), n_columns), np.nan if np.dtype(dtype).kind == "f" else -1, dtype)
    if block.excluded is not None and not block.excluded.all():
        kept = np.flatnonzero(~block.excluded)
        results[kept] = function(replace(block, excluded=None, kept=None).take(kept))
    return results


def _map_part(function: RowFunction, part: Part, n_columns: int, dtype: Any) -> np.ndarray:
    results = [
        apply(function, rows, n_columns, dtype) for rows in short_blocks(part, block_rows(function))
    ]
    return np.concatenate([np.empty((0, n_columns), dtype), *results])


def _map_now(samples: Samples, function: RowFunction, n_columns: int, dtype: Any) -> np.ndarray:
    runs = samples.runs(4 * local_threads())
    starts = np.cumsum([0, *(samples.count_rows(run) or 0 for run in runs)])
    results = np.empty((starts[-1], n_columns), dtype)

    def fill(number: int) -> None:
        start = starts[number]
        for rows in short_blocks(samples.part(runs[number]), block_rows(function)):
            results[start : start + len(rows)] = apply(function, rows, n_columns, dtype)
            start += len(rows)

    in_threads(fill, range(len(runs)))
    return results
