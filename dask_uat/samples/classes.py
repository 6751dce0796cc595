"""Inputs that are classes, for a model that takes them. They are read as covariates."""

from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.samples.arguments import as_samples, with_columns
from dask_uat.samples.base import Samples
from dask_uat.samples.frames import is_frame, to_pandas
from dask_uat.samples.mapping import MappedSamples
from dask_uat.samples.objects import to_argument
from dask_uat.samples.opened import OpenedSamples
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import fold


def as_classed_samples(X: Any, y: Any, sample_weight: Any) -> tuple[Samples, list[int]]:
    """As ``as_samples``; and the positions of the inputs and covariates, in the order given."""
    frame = None if isinstance(X, Samples) else _as_frame(X)
    order: list[str] = []
    if y is not None and frame is not None and _has_classes(frame):
        order = _names(frame)
        is_renamed = order != list(frame.columns)
        named = (
            frame.rename(columns=dict(zip(frame.columns, order, strict=True)))
            if is_renamed
            else frame
        )
        opened = with_columns(named, y, sample_weight, order).with_classes()
        target = to_argument(y, "y")
        names = tuple(column.name for column in target.columns if column.name)
        own = names if len(names) == len(target.columns) else None
        schema = replace(opened.schema, output_names=own, flat_output=target.flat)
        samples: Samples = MappedSamples(opened, replace, "named", schema)
    elif isinstance(X, OpenedSamples):
        samples, order = as_samples(X.with_classes(), y, sample_weight), list(X.asked_inputs)
    else:
        samples = as_samples(X, y, sample_weight)
    labels = [*samples.schema.input_labels, *samples.schema.covariate_names]
    positions = list(range(len(labels)))
    if samples.schema.covariate_names and set(map(fold, order)) <= set(map(fold, labels)):
        ranks = {fold(name): rank for rank, name in enumerate(order)}
        positions.sort(key=lambda at: ranks.get(fold(labels[at]), len(ranks)))
    return samples, positions


def as_named_table(X: Any, schema: Schema, labels: list[str]) -> Any:
    """X as a model with covariates needs it: with names, and with its classes marked as such."""
    if isinstance(X, Samples) or not schema.covariate_names:
        return X
    frame = _as_frame(X, always=True)
    if frame is None:
        return X
    if not any(isinstance(name, str) for name in frame.columns):
        if len(frame.columns) != len(labels):
            raise ValueError(
                f"X has {len(frame.columns)} features, but the model is expecting {len(labels)} "
                "features as input."
            )
        frame = frame.rename(columns=dict(zip(frame.columns, labels, strict=True)))
    kinds = dict(zip(map(fold, schema.covariate_names), schema.covariate_kinds, strict=True))
    numeric = (name for name, dtype in frame.dtypes.items() if dtype.kind in "biuf")
    return frame.astype(
        {name: "category" for name in numeric if kinds.get(fold(str(name))) == "text"}
    )


def _as_frame(X: Any, always: bool = False) -> Any:
    """A frame, or an array that may hold text, as a pandas or dask frame; or else None."""
    if is_frame(X):
        return X if hasattr(X, "iloc") else to_pandas(X)
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)
    if not isinstance(X, np.ndarray) or X.ndim != 2 - bool(X.dtype.names):
        return None
    import pandas as pd

    return pd.DataFrame(X).infer_objects() if always or X.dtype.kind in "OUTV" else None


def _has_classes(frame: Any) -> bool:
    from pandas.api.types import infer_dtype

    meta = frame._meta_nonempty if hasattr(frame, "dask") else frame
    kinds = (infer_dtype(column) for _, column in meta.items() if column.dtype.kind in "OU")
    return any(kind in ("string", "mixed-integer", "categorical") for kind in kinds)


def _names(frame: Any) -> list[str]:
    is_named = any(isinstance(name, str) for name in frame.columns)
    return [str(name) if is_named else f"x{axis}" for axis, name in enumerate(frame.columns)]
