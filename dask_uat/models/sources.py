"""What a model is fitted to: samples, or a table of them."""

from dataclasses import replace
from typing import Any

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.samples import Samples, Schema, as_measured, as_samples
from dask_uat.samples.agreement import agreed


def source_or_shards(X: Any, y: Any, sample_weight: Any) -> Samples | CubeTable | ShardedTable:
    """For a fit that can leave a large table where it is."""
    if isinstance(X, ShardedTable) and y is None and sample_weight is None:
        return X
    return source_of(X, y, sample_weight)


def source_of(
    X: Any, y: Any, sample_weight: Any, like: Schema | None = None
) -> Samples | CubeTable:
    """With ``like``, the inputs must be those of a fitted model, in its order."""
    if isinstance(X, ShardedTable):
        X = X.collect()
    if isinstance(X, CubeTable) and (y is not None or sample_weight is not None):
        raise ValueError("A CubeTable holds its outputs and weights. Pass it without them.")
    if like is not None and like.source_names and not isinstance(X, CubeTable):
        X, y, sample_weight = as_measured(X, y, sample_weight, like), None, None
    source = X if isinstance(X, CubeTable) else as_samples(X, y, sample_weight)
    if like is not None and not _has_inputs_of(source.schema, like):
        raise ValueError(
            f"The new samples have {_described(source.schema)}, but the model has "
            f"{_described(like)}. Give the same inputs, in the same order."
        )
    return source


def on_inputs_of(given: Schema, fitted: Schema) -> Schema:
    """The schema of new samples for a fitted model: its inputs, and their outputs.

    Samples in another coordinate system, or with inputs in other units, are refused.
    """
    outputs = ("n_outputs", "flat_output", "output_names", "output_units")
    merged = replace(fitted, **{name: getattr(given, name) for name in outputs})
    return agreed(merged, given, "the model", "the new samples")


def _has_inputs_of(given: Schema, fitted: Schema) -> bool:
    if given.n_inputs != fitted.n_inputs:
        return False
    if given.input_names is None or fitted.input_names is None:
        # A plain array gives times as seconds.
        return set(given.time_inputs) <= set(fitted.time_inputs)
    names = ([name.casefold() for name in schema.input_labels] for schema in (given, fitted))
    return next(names) == next(names) and given.time_inputs == fitted.time_inputs


def _described(schema: Schema) -> str:
    labels = [
        label + " (dates)" * (axis in schema.time_inputs)
        for axis, label in enumerate(schema.input_labels)
    ]
    return f"{schema.n_inputs} features, {labels}"
