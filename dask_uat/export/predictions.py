"""Predict for every row of a source, and stream the answers to a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import pyarrow as pa

from dask_uat.export.destination import Destination
from dask_uat.export.names import per_output
from dask_uat.export.row_formats import KIND, WRITERS, Rows
from dask_uat.export.spool import DATE, MARKER, Spool
from dask_uat.models.protocol import Model
from dask_uat.runtime.scheduling import active_client, compute, parallelism
from dask_uat.runtime.settings import task_memory
from dask_uat.samples import as_queries
from dask_uat.samples.schema import Schema
from dask_uat.store.atomic import put, scratch_beside
from dask_uat.store.location import Location

_RUNS_PER_THREAD = 8
_FEWEST_RUNS = 64
_LARGEST_GROUP = 2**20


@dataclass(frozen=True)
class Written:
    """How many rows were written, and how many of them have no prediction."""

    n_rows: int
    n_unanswered: int
    #: Those of the unanswered rows that ``where`` left out.
    n_filtered: int = 0


def write_predictions(
    model: Model,
    X: Any,
    path: str | os.PathLike[str],
    *,
    return_std: bool = False,
    gradient: bool = False,
    max_distance: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Written:
    """Write the inputs and the prediction of each row of X to .parquet, .csv or .zarr.

    X is anything that ``model.predict`` takes. It is streamed, on the active client or on
    threads, and the rows keep their order. ``gradient`` adds a surface's slope along each input.
    """
    destination = Destination.checked(
        path, kind=KIND, suffixes=WRITERS, overwrite=overwrite, storage_options=storage_options
    )
    predictor = model.predictor(return_std, max_distance, gradient=gradient)
    queries = as_queries(X, model.schema_, owner=type(model).__name__)
    # The columns keep the source's names, where it has any.
    labels = queries.schema.input_names or model.schema_.input_labels
    columns = _columns(labels, model.schema_, return_std, gradient)
    with destination.draft() as draft, _spool(destination, draft, columns) as spool:
        shared = _opaque(predictor)
        write = dask.delayed(Spool.write)
        runs = queries.runs(max(_FEWEST_RUNS, _RUNS_PER_THREAD * parallelism()))
        tasks = [write(_opaque(spool), _opaque(queries.part(run)), shared) for run in runs]
        files = compute(*tasks, label="predict", total=queries.n_rows)
        if all(file.whole_seconds for file in files):
            columns = _in_seconds(columns)
        rows = Rows(
            schema=columns,
            n_inputs=len(labels),
            n_rows=sum(file.n_rows for file in files),
            group_rows=spool.batch_rows,
            batches=spool.drain(files),
        )
        WRITERS[destination.suffix](rows, draft)
    n_unanswered = sum(file.n_unanswered for file in files)
    return Written(rows.n_rows, n_unanswered, sum(file.n_filtered for file in files))


def _opaque(value: Any) -> Any:
    """Keep dask from taking a record apart in search of collections."""
    return dask.delayed(value, traverse=False)


def _columns(
    labels: tuple[str, ...], schema: Schema, return_std: bool, gradient: bool
) -> pa.Schema:
    inputs = [
        (label, DATE if axis in schema.time_inputs else pa.float64())
        for axis, label in enumerate(labels)
    ]
    answers = per_output("prediction", schema) + (per_output("std", schema) if return_std else [])
    if gradient:
        slopes = [per_output(f"slope_{label}", schema) for label in labels]
        answers += [name for of_one_output in zip(*slopes, strict=True) for name in of_one_output]
    return pa.schema(inputs + [(name, pa.float64()) for name in answers])


def _in_seconds(columns: pa.Schema) -> pa.Schema:
    """Dates that print without six zeros after each."""
    return pa.schema(
        [field.with_type(pa.timestamp("s")) if field.type == DATE else field for field in columns]
    )


@contextmanager
def _spool(destination: Destination, draft: Path, columns: pa.Schema) -> Iterator[Spool]:
    # A batch is copied several times on its way to the file.
    batch_rows = max(1, min(_LARGEST_GROUP, task_memory() // (8 * 8 * len(columns))))
    is_here = destination.is_local or active_client() is None
    with scratch_beside(Location.of(draft) if is_here else destination) as folder:
        spool = Spool(folder.filesystem, folder.path, columns, batch_rows)
        put(folder / MARKER, b"")
        yield spool
