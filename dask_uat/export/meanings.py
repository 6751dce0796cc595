"""What each variable of a grid is, in words and units, for attributes and labels."""

import re
from collections.abc import Sequence

from dask_uat.maps.variables import Question
from dask_uat.samples.schema import Schema
from dask_uat.samples.units import same_unit

#: Said wherever the ``std`` of a ``UniformRegressor`` is shown.
STD_CAVEAT = (
    "This std does not grow in gaps. It includes bias, unless an earlier release fitted the model. "
    "For an error map, fit a surface (dask-uat surface, or SurfaceRegressor)."
)
IN_OTHER_UNITS = ("count", "variance", "slope", "hillshade", "probability")
_HEIGHTS = re.compile(
    r"\b(z|alt|d[est]m|bed|ground)\b|height|elev|altitude|depth|bathy|topo|terrain"
)
_PHRASES = {
    "prediction": "predicted {}",
    "std": "standard error of predicted {}",
    "noise": "scatter of one sample of {}",
    "probability": "probability of {}",
    "denoised": "{} before clustering",
    "count": "number of samples",
    "min": "minimum of {}",
    "max": "maximum of {}",
}


def choose_variable(variable: str | None, offered: Sequence[str]) -> str:
    """The variable that was asked for, or else the main one."""
    if variable is None:
        return next(name for name in ("prediction", "mean", *offered) if name in offered)
    if variable not in offered:
        more = " For others, denoise the samples with --statistics." if "mean" in offered else ""
        raise ValueError(
            f"The grid has no variable {variable!r}. Choose one of {', '.join(offered)}.{more}"
        )
    return variable


def long_name(variable: str, schema: Schema, question: Question | None = None) -> str:
    subject = "value" if schema.output_names is None else ", ".join(schema.output_names)
    if variable == "probability" and question is not None:
        subject += f" {question.in_words()}"
    if variable.startswith("p") and variable[1:2].isdigit():
        return f"percentile {variable[1:]} of {subject}"
    return _PHRASES.get(variable, variable + " of {}").format(subject)


def is_height(schema: Schema) -> bool:
    """Whether every output is one, by its name or its unit. Rain in millimetres is not."""
    names = (
        re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", each).casefold() for each in schema.output_labels
    )
    units = (schema.output_unit(output) or "" for output in range(schema.n_outputs))
    return all(
        _HEIGHTS.search(name) or any(same_unit(unit, each) for each in ("m", "ft", "ftUS"))
        for name, unit in zip(names, units, strict=True)
    )


def units_of(variable: str, schema: Schema, ground_unit: str | None = None) -> list[str | None]:
    """The variable's unit for each output, as UDUNITS spells it."""
    if variable == "count":
        return [None]
    units = [schema.output_unit(output) for output in range(schema.n_outputs)]
    if variable in ("hillshade", "probability"):
        return [None] * len(units)
    if variable == "slope":
        return [unit and ground_unit and f"{unit}/{ground_unit}" for unit in units]
    if variable == "variance":
        return [unit and (f"{unit}^2" if unit.isalpha() else f"({unit})^2") for unit in units]
    return units
