"""From the arguments of ``fit`` and ``predict`` to samples."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from dask.base import is_dask_collection

from dask_uat.samples.agreement import agreed
from dask_uat.samples.arrays.partitions import from_sources
from dask_uat.samples.base import Samples
from dask_uat.samples.frames import is_frame
from dask_uat.samples.layout import Roles
from dask_uat.samples.objects import Argument, column_names, is_instance, to_argument
from dask_uat.samples.opened import OpenedSamples
from dask_uat.samples.opening import open_samples
from dask_uat.samples.refining import Pick, RefinedSamples, Refinement
from dask_uat.samples.request import picks
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import fold, listed
from dask_uat.samples.stored import StoredSamples

_NOTHING = Argument((), (), flat=True)


def as_samples(X: Any, y: Any = None, sample_weight: Any = None) -> Samples:
    """The samples to fit to: those from ``open_samples``, or arrays and frames of any kind."""
    if isinstance(X, Samples):
        if y is not None or sample_weight is not None:
            raise ValueError(
                "X came from open_samples, so it stands for y and the weights too. Leave those "
                "out, and name them with open_samples(..., target=..., weight=...)."
            )
        _refuse_classes(X)
        n_inputs = X.schema.n_inputs + len(X.schema.covariate_names)
        for role, count in (("inputs", n_inputs), ("target", X.schema.n_outputs)):
            if count == 0:
                hint = f" {X.describe_columns()}" if isinstance(X, OpenedSamples) else ""
                raise ValueError(
                    f"These samples have no {role}. Name the {role} with {role}= in open_samples, "
                    f"or --{role} in a command.{hint}"
                )
        return X
    inputs = to_argument(X, "X")
    if y is None:
        raise ValueError(
            "Fitting requires y to be passed, but the target y is None. Pass y, or pass "
            "open_samples(..., target=...) as X."
        )
    weights = _NOTHING if sample_weight is None else to_argument(sample_weight, "sample_weight")
    return _combine(inputs, to_argument(y, "y"), weights)


def as_queries(X: Any, schema: Schema, owner: str = "the model") -> Samples:
    """The inputs and covariates of X, checked against those that ``owner`` was fitted to."""
    if _goes_by_name(X, schema):
        X = open_samples(X)
    if not isinstance(X, Samples):
        return _checked(_from_object(X, schema, owner), schema, owner)
    if "text" not in schema.covariate_kinds:
        _refuse_classes(X)
    names = schema.input_names or (X.guess_inputs(schema) if isinstance(X, OpenedSamples) else None)
    queries = X.for_model(schema).queries(names)
    # A file's columns were chosen by name.
    return _checked(queries, schema, owner, None if isinstance(X, OpenedSamples) else str)


def as_measured(
    X: Any, y: Any, sample_weight: Any, schema: Schema, owner: str = "the model"
) -> Samples:
    """As ``as_queries``, but with the target and the weights: to judge a model, or to add to it."""
    if y is not None and _goes_by_name(X, schema):
        X, y, sample_weight = with_columns(X, y, sample_weight), None, None
    if isinstance(X, OpenedSamples):
        X = X.for_model(schema).with_target(schema.input_names)
    if isinstance(X, Samples) or y is None:
        samples = as_samples(X, y, sample_weight)
        return _checked(samples, schema, owner, None if samples.schema.source_names else fold)
    weights = _NOTHING if sample_weight is None else to_argument(sample_weight, "sample_weight")
    return _checked(_from_object(X, schema, owner, to_argument(y, "y"), weights), schema, owner)


def _refuse_classes(samples: Samples) -> None:
    if isinstance(samples, OpenedSamples) and samples.text_refusal:
        raise ValueError(f"{samples.text_refusal} Only NetworkRegressor takes classes as inputs.")


def _goes_by_name(X: Any, schema: Schema) -> bool:
    """A frame is a source, if it or the model's samples have more than the inputs as they stand."""
    has_more = schema.input_names and len(column_names(X)) > schema.n_inputs
    if not (schema.source_names or schema.covariate_names or has_more):
        return False
    is_table = is_frame(X) or is_instance(X, "xarray", "Dataset")
    return is_table and any(isinstance(name, str) for name in column_names(X))


def with_columns(
    frame: Any, y: Any, sample_weight: Any, inputs: Sequence[str] | None = None
) -> OpenedSamples:
    """The frame as a source, with the targets and the weights among its columns."""
    given = {"target": y} | ({} if sample_weight is None else {"weight": sample_weight})
    is_lazy, columns = is_dask_collection(frame), dict[str, dict[str, Any]]()
    for role, values in given.items():
        is_framed = is_instance(values, "dask.dataframe", "Series", "DataFrame")
        is_joined = (
            _lines_up(frame, values) if is_lazy and is_framed else not (is_lazy or is_framed)
        )
        if not (is_joined and hasattr(frame, "iloc")):
            raise ValueError(
                f"The model takes columns of this frame by name, so the {role} must be one of them "
                f"too. Pass open_samples(frame, {role}=...) as X."
            )
        if is_lazy:
            parts = [values] if values.ndim == 1 else [values[name] for name in values.columns]
        else:
            parts = list(np.atleast_2d(np.asarray(values).T))
        columns[role] = {f"({role} {number})": part for number, part in enumerate(parts)}
    targets, weights = columns["target"], columns.get("weight", {})
    roles: dict[str, Any] = {"target": list(targets), "weight": list(weights) or None}
    opened = open_samples(frame.assign(**targets, **weights), inputs=inputs, **roles)
    return cast(OpenedSamples, opened)


def _lines_up(frame: Any, series: Any) -> bool:
    """dask joins a column to a frame by the index, which after a shuffle tells nothing."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    is_indexed = frame.known_divisions and frame.divisions == series.divisions
    return is_indexed or are_co_aligned(frame.expr, series.expr)


def _checked(
    queries: Samples, schema: Schema, owner: str, spelt: Callable[[str], str] | None = str
) -> Samples:
    """``spelt`` is how the inputs' names are compared, if at all."""
    given = queries.schema
    if given.input_names and schema.input_names and spelt:
        _check_names(*(list(map(spelt, each.input_labels)) for each in (given, schema)))
    _check_covariates(given, schema, owner)
    if given.n_inputs != schema.n_inputs:
        raise ValueError(
            f"X has {given.n_inputs} features, but {owner} is expecting {schema.n_inputs} "
            "features as input."
        )
    for axis in set(given.time_inputs) ^ set(schema.time_inputs):
        if axis in given.time_inputs or given.input_names:
            has, had = ("dates", "numbers") if axis in given.time_inputs else ("numbers", "dates")
            raise ValueError(
                f"The input {given.input_labels[axis]!r} holds {has}, but {owner} was fitted to "
                f"{had} there. Convert it to {had}."
            )
    agreed(schema, given, f"the samples that {owner} was fitted to", "the queries")
    return queries


def _check_covariates(given: Schema, fitted: Schema, owner: str) -> None:
    if len(given.covariate_names) < len(fitted.covariate_names):
        raise ValueError(
            f"X lacks the covariates {listed(fitted.covariate_names)}, which {owner} was fitted "
            "with. Pass a frame or samples that have those columns beside the inputs."
        )
    holds = {"number": "numbers", "date": "dates", "text": "text"}
    kinds = zip(fitted.covariate_names, given.covariate_kinds, fitted.covariate_kinds, strict=False)
    for name, has, had in kinds:
        if has != had:
            raise ValueError(
                f"The covariate {name!r} holds {holds[has]}, but {owner} was fitted to "
                f"{holds[had]} there. Convert it to {holds[had]}."
            )


def _from_object(
    X: Any, schema: Schema, owner: str, outputs: Argument = _NOTHING, weights: Argument = _NOTHING
) -> Samples:
    """An array or frame. Where the model takes parts of a date, it may hold the date instead."""
    held = column_names(X) if schema.date_parts else set()
    parts = {schema.input_labels[axis] for axis in schema.date_parts} - held
    dates = {name.rpartition(".")[0] for name in parts} & held
    names, chosen = picks(
        schema.input_labels, lambda n: n in dates or (n in held and n not in parts)
    )
    times = {chosen[axis].position for axis in schema.time_inputs}
    inputs = to_argument(X, "X", sorted(times | {pick.position for pick in chosen if pick.part}))
    if inputs.flat and len(names) > 1:
        raise ValueError(
            f"X has one axis, but {owner} is expecting {schema.n_inputs} features as input. "
            "Reshape your data to one row per query: X.reshape(1, -1) for a single one."
        )
    queries = _combine(inputs, outputs, weights)
    if dates:
        _check_names(queries.schema.input_labels, names)
    elif len(inputs.columns) == schema.n_inputs and not queries.schema.input_names:
        chosen = tuple(
            Pick(
                axis, label.rpartition(".")[2] if axis in schema.date_parts and c.is_time else None
            )
            for axis, (label, c) in enumerate(zip(schema.input_labels, inputs.columns, strict=True))
        )
    if not any(pick.part for pick in chosen):
        return queries
    return RefinedSamples(queries, Refinement(queries.columns, chosen, (), None, {}))


def _combine(inputs: Argument, outputs: Argument, weights: Argument) -> StoredSamples:
    sources = Roles(inputs.sources, outputs.sources, weights.sources)
    columns = Roles(inputs.columns, outputs.columns, weights.columns)
    return from_sources(sources, columns, outputs.flat)


def _check_names(given: Sequence[str], fitted: Sequence[str]) -> None:
    # The wording is scikit-learn's, which its checks and its users look for.
    if tuple(given) == tuple(fitted):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", set(given) - set(fitted)),
        ("Feature names seen at fit time, yet now missing:", set(fitted) - set(given)),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names)[:5])]
            lines += ["- ..."] * (len(names) > 5)
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise ValueError("\n".join(lines) + f"\nPass the columns {list(fitted[:20])}.")
