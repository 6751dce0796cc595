"""Predict for every row of a source, and stream the answers to a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from dask.delayed import Delayed

from dask_uat.export.destination import Destination
from dask_uat.export.names import per_output
from dask_uat.export.point_clouds import CLOUD_SUFFIXES, Cloud
from dask_uat.export.row_formats import KIND, WRITERS, Rows
from dask_uat.export.row_layout import RowLayout, answer_names
from dask_uat.export.row_types import conformed, joint_schema
from dask_uat.export.spool import MARKER, Spool, Spooled
from dask_uat.models.carrying import carried
from dask_uat.models.protocol import Model, RowFunction
from dask_uat.runtime.scheduling import active_client, compute, parallelism
from dask_uat.runtime.settings import task_memory
from dask_uat.samples import Samples, Schema, as_queries, open_samples
from dask_uat.samples.base import Keep
from dask_uat.samples.frames import is_frame
from dask_uat.samples.objects import is_instance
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
    keep: str | Sequence[str] | None = None,
    residual: bool = False,
    max_distance: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Written:
    """Write the inputs and the prediction of each row of X to .parquet, .csv or .zarr.

    X is anything that ``model.predict`` takes. It is streamed, on the active client or on
    threads, and the rows keep their order. ``gradient`` adds a surface's slope along each input,
    ``keep`` the named columns of X or ``"all"``, and ``residual`` its target less the prediction.
    A point cloud can also be written to .las or .laz, whole, with the answers as extra dimensions.

    >>> import pandas as pd, tempfile
    >>> from dask_uat import UniformRegressor
    >>> wells = pd.DataFrame({"name": ["A", "B"], "x": [0.5, 1.5], "depth": [3.0, 6.0]})
    >>> model = UniformRegressor(q=1).fit(wells[["x"]], wells["depth"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = write_predictions(model, wells, f"{folder}/a.csv", keep="name", residual=True)
    ...     pd.read_csv(f"{folder}/a.csv").round(6)
         x name  prediction  residual
    0  0.5    A         4.5      -1.5
    1  1.5    B         4.5       1.5
    """
    suffixes = [*WRITERS, *CLOUD_SUFFIXES]
    destination = Destination.checked(
        path, kind=KIND, suffixes=suffixes, overwrite=overwrite, storage_options=storage_options
    )
    predictor, fitted = model.predictor(return_std, max_distance, gradient=gradient), model.schema_
    cloud = Cloud.of(X, destination.name) if destination.suffix in CLOUD_SUFFIXES else None
    kept = _kept_names(keep)
    if kept is not None and model.summary()["kind"] == "network":
        # Its classes are inputs like any others.
        kinds = zip(fitted.covariate_names, fitted.covariate_kinds, strict=True)
        kept = tuple(dict.fromkeys([*(name for name, kind in kinds if kind == "text"), *kept]))
    X = _keeping(X, fitted, () if cloud else kept, residual)
    queries = as_queries(X, fitted)
    # The columns keep the source's names, where it has any.
    labels = queries.schema.input_names or fitted.input_labels
    layout = RowLayout(
        labels=() if cloud else labels,
        time_inputs=fitted.time_inputs,
        answers=answer_names(fitted, labels, return_std=return_std, gradient=gradient),
        residuals=tuple(per_output("residual", fitted)) if residual else (),
        is_angle=getattr(model, "transform", None) == "angle",
    )
    return write_rows(queries, predictor, layout, destination, cloud)


def write_rows(
    samples: Samples,
    function: RowFunction | Delayed,
    layout: RowLayout,
    destination: Destination,
    cloud: Cloud | None = None,
    *,
    narrowed: Callable[[Delayed], Delayed] = lambda part: part,
) -> Written:
    """Stream a function's answers to a file. ``narrowed`` may leave rows out of each part."""
    with destination.draft() as draft, _spool(destination, draft, layout) as spool:
        files = _predict(samples, function, spool, narrowed)
        rows = _in_order(files, spool)
        if cloud:
            cloud.write(rows, draft, compress=destination.suffix == ".laz")
        else:
            WRITERS[destination.suffix](rows, draft)
    n_unanswered = sum(file.n_unanswered for file in files)
    return Written(rows.n_rows, n_unanswered, sum(file.n_filtered for file in files))


def _kept_names(keep: Any) -> tuple[str, ...] | None:
    if isinstance(keep, str):
        return None if keep == "all" else (keep,)
    names = () if keep is None else tuple(keep) if hasattr(keep, "__iter__") else (keep,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"keep must be a name, a list of names or 'all', not {keep!r:.80}.")
    return tuple(dict.fromkeys(names))


def _keeping(X: Any, fitted: Schema, columns: tuple[str, ...] | None, residual: bool) -> Any:
    """X, made to bring along the kept columns, the target, and its dates as it holds them."""
    dates = [fitted.input_names[axis] for axis in fitted.time_inputs] if fitted.input_names else []
    is_asked = columns != () or residual
    if is_frame(X) and not hasattr(X, "iloc"):
        X = X.to_pandas()
    is_table = is_frame(X) or is_instance(X, "xarray", "Dataset")
    if (is_table and is_asked) or (is_frame(X) and dates and _are_dates(X, dates)):
        X = open_samples(X)
    keep = Keep(
        columns,
        dates=bool(dates),
        target=(fitted.output_names or ()) if residual else (),
        target_units=tuple(map(fitted.output_unit, range(fitted.n_outputs))) if residual else (),
    )
    keeping = X.keeping(keep) if isinstance(X, Samples) and (is_asked or dates) else None
    if is_asked and keeping is None:
        raise TypeError(
            f"keep and residual take columns of X by name, but X is a {type(X).__name__}. Pass a "
            "frame, or open_samples(...)."
        )
    return X if keeping is None else keeping


def _are_dates(frame: Any, names: Sequence[str]) -> bool:
    return all(name in frame.columns and frame.dtypes[name].kind == "M" for name in names)


@contextmanager
def _spool(destination: Destination, draft: Path, layout: RowLayout) -> Iterator[Spool]:
    is_here = destination.is_local or active_client() is None
    batch_rows, trim_dates = (
        _batch_rows(layout.empty().num_columns),
        destination.suffix != ".parquet",
    )
    with scratch_beside(Location.of(draft) if is_here else destination) as folder:
        put(folder / MARKER, b"")
        yield Spool(folder.filesystem, folder.path, layout, batch_rows, trim_dates)


def _batch_rows(n_columns: int) -> int:
    # A batch is copied several times on its way to the file.
    return max(1, min(_LARGEST_GROUP, task_memory() // (8 * 8 * n_columns)))


def _predict(
    queries: Samples,
    predictor: RowFunction | Delayed,
    spool: Spool,
    narrowed: Callable[[Delayed], Delayed],
) -> Sequence[Spooled]:
    shared = predictor if isinstance(predictor, Delayed) else carried(predictor)
    write = dask.delayed(Spool.write)
    runs = queries.runs(max(_FEWEST_RUNS, _RUNS_PER_THREAD * parallelism()))
    tasks = [write(_opaque(spool), narrowed(_opaque(queries.part(run))), shared) for run in runs]
    return compute(*tasks, label="predict", total=queries.n_rows)


def _opaque(value: Any) -> Any:
    """Keep dask from taking a record apart in search of collections."""
    return dask.delayed(value, traverse=False)


def _in_order(files: Sequence[Spooled], spool: Spool) -> Rows:
    schemas = [schema for file in files for schema in file.schemas]
    schema = joint_schema(schemas or [spool.layout.empty().schema])
    return Rows(
        schema=schema,
        n_ours=spool.layout.n_ours,
        n_rows=sum(file.n_rows for file in files),
        group_rows=_batch_rows(len(schema)),
        batches=(conformed(batch, schema) for batch in spool.drain(files)),
    )
