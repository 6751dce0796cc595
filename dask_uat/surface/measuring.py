"""``integrate``: its arguments checked, and its result as figures or as a frame."""

import math
from collections.abc import Sequence
from dataclasses import fields
from numbers import Real
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import lengths
from dask_uat.maps.cells import cells_of
from dask_uat.maps.parcels import Parcels
from dask_uat.maps.periods import Period, periods_of, slices_at
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.slices import sampled_steps
from dask_uat.models.protocol import Surface
from dask_uat.runtime.arguments import one_or_each
from dask_uat.samples import Schema
from dask_uat.samples.times import to_dates
from dask_uat.surface.members import Members
from dask_uat.surface.simulation.extent import Extent, has_map, input_order
from dask_uat.surface.simulation.integrand import Integrand
from dask_uat.surface.simulation.uncertainty import Uncertainty
from dask_uat.surface.simulation.volumes import Volume, integrals


def integrate(
    models: Sequence[Surface],
    members: Sequence[Members],
    level: Any,
    *,
    region: Any,
    min_change: Any,
    by: str | None,
    mean_over: Any,
    spacing: Any,
    covariates: Any,
    storage_options: dict[str, Any] | None,
) -> Any:
    """Of the first model, less any second and the level."""
    schema = models[0].schema_
    _check_integrable(members)
    levels = check_minus(schema, None, models[1] if len(models) > 1 else level)
    if not isinstance(min_change, Real) or not 0 <= float(min_change) < math.inf:
        raise ValueError(
            f"min_change is {min_change!r:.60}. Give a number of std that is 0 or more, such as 2."
        )
    integrands = [
        Integrand.of(
            [Uncertainty.of(each.fitted, each.effects, "A volume") for each in own],
            levels[own[0].outputs],
            float(min_change),
            covariates,
            storage_options,
        )
        for own in zip(*(each.each for each in members), strict=True)
    ]
    sides, periods = _sides_and_periods(models, spacing, mean_over)
    parcels = None if by is None else Parcels.read(region, by, storage_options)
    extents = (
        Extent.of_parcels(models, parcels)
        if parcels
        else [Extent.of(models, region, storage_options)]
    )
    names = [each.name for each in fields(Volume)]
    found = np.full((len(names), len(extents), len(periods or [None]), schema.n_outputs), np.nan)
    found[names.index("area")] = 0.0
    if met := [each for each in extents if each is not None]:
        each = [integrals(integrand, met, periods, sides) for integrand in integrands]
        found[:, [each is not None for each in extents]] = np.concatenate(each, axis=-1)
    figures = dict(zip(names, found.reshape(len(names), -1, schema.n_outputs), strict=True))
    if parcels is None and periods is None:
        single: dict[str, Any] = {k: v.item() if v.size == 1 else v[0] for k, v in figures.items()}
        return Volume(**single | {"area": float(figures["area"][0, 0])})
    return by_output(schema, _index(schema, by, parcels, periods), figures)


def by_output(schema: Schema, index: Any, columns: dict[str, np.ndarray]) -> Any:
    """A frame of n × D columns. With several outputs, the output is the columns' first level."""
    import pandas as pd

    frames = {
        output: pd.DataFrame({key: each[:, n] for key, each in columns.items()}, index)
        for n, output in enumerate(schema.output_labels)
    }
    return pd.concat(frames, axis=1) if len(frames) > 1 else frames.popitem()[1]


def _index(schema: Schema, by: str | None, parcels: Parcels | None, periods: Any) -> Any:
    import pandas as pd

    levels = [pd.Index(parcels.values, name=by)] if parcels else []
    if periods:
        axis, labels = periods[0].axis, np.array([each.label for each in periods])
        labels = to_dates(labels) if axis in schema.time_inputs else labels
        levels.append(pd.Index(labels, name=schema.input_labels[axis]))
    return pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]


def _check_integrable(members: Sequence[Members]) -> None:
    for each in members:
        each.main.effects.refuse("integrate", "angle")
        schema = each.schema
        if schema.n_inputs != 2 and not (schema.n_inputs == 3 and has_map(schema)):
            raise ValueError(
                "integrate needs a surface of two inputs, or of a map and one more, not of "
                f"{', '.join(schema.input_labels)}. Average its draws instead."
            )
        if len(each.each) != len(members[0].each):
            raise ValueError(
                "One surface's targets have different gaps, and the other's do not. Fit each "
                "target alone, in both."
            )


def check_minus(first: Schema, transform: str | None, minus: Any) -> np.ndarray:
    """The level of each output, if a surface of this kind can have that taken from it."""
    is_surface = hasattr(minus, "less")
    if "angle" in (transform, is_surface and minus.summary().get("transform")):
        raise ValueError("minus does not go with transform='angle'. Take the predictions apart.")
    if is_surface and _shape(minus.schema_) != _shape(first):
        raise ValueError(
            f"The surface has {_shape(first)}, but the one in minus has {_shape(minus.schema_)}. "
            "Fit both to the same inputs and targets."
        )
    level = 0.0 if is_surface else minus
    levels = one_or_each(level, first.n_outputs, "minus", "output")
    if not all(isinstance(each, Real) and math.isfinite(each) for each in levels):
        raise ValueError(
            f"minus is {level!r:.80}. Give a finite level, or a fitted SurfaceRegressor."
        )
    return np.array(levels, float)


def _shape(schema: Schema) -> str:
    dates = " with a date" * bool(schema.time_inputs)
    return f"{schema.n_inputs} inputs{dates} and {schema.n_outputs} output(s)"


def _sides_and_periods(
    models: Sequence[Surface], spacing: Any, mean_over: Any
) -> tuple[np.ndarray | None, list[Period] | None]:
    """The spacing along X and Y if one is given, and what a third input is cut into."""
    model, schema = models[0], models[0].schema_
    *plane, axis = input_order(schema)
    if schema.n_inputs == 2:
        if mean_over is not None:
            raise ValueError("mean_over is for a third input, which this surface lacks.")
        return None if spacing is None else lengths(spacing, schema, "spacing")[
            [*plane, axis]
        ], None
    given = (
        []
        if spacing is None
        else list(spacing)
        if isinstance(spacing, list | tuple | np.ndarray)
        else [spacing]
    )
    has_step = len(given) == 3
    if has_step and mean_over is None:
        whole = cells_of(model, Sheet.of(schema), given, None, "edges")
    if given:
        given = given if has_step else list(one_or_each(given, 2, "spacing", "axis of the map"))
        given[axis : axis + has_step] = [1.0]
    sides = lengths(given, schema, "spacing")[plane] if given else None
    ends = np.array([each.bounds_[input_order(each.schema_)[2]] for each in models])
    bounds = model.bounds_.copy()
    bounds[axis] = ends[:, 0].max(), ends[:, 1].min()
    if bounds[axis, 0] > bounds[axis, 1]:
        raise ValueError(f"The two surfaces share no {schema.input_labels[axis]!r}.")
    if mean_over is not None:
        periods = periods_of(model, mean_over, bounds)
        if periods[0].axis != axis:
            raise ValueError(f"integrate takes mean_over for {schema.input_labels[axis]!r} alone.")
        return sides, periods
    values = whole.axis_centers(axis) if has_step else sampled_steps(model, axis)
    if values is None:
        values = cells_of(model, Sheet.of(schema), None, None, "edges").axis_centers(axis)
    if len(models) > 1:
        values = values[(bounds[axis, 0] <= values) & (values <= bounds[axis, 1])]
    return sides, slices_at(axis, values if len(values) else bounds[axis].mean(keepdims=True))
