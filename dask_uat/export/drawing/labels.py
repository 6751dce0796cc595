"""The words on a picture."""

import textwrap
from collections.abc import Sequence

import numpy as np

from dask_uat.export.drawing.views import Cut
from dask_uat.export.meanings import units_of
from dask_uat.maps.periods import Period
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.crs import axis_units
from dask_uat.samples.schema import Schema

_LONGEST_LABEL = 48
_MOST_HELD = 3
_SYMBOLS = {"degrees_east": "°E", "degrees_north": "°N", "degC": "°C", "degree_C": "°C"}


def input_label(schema: Schema, axis: int) -> str:
    unit = None if axis in schema.time_inputs else input_unit(schema, axis)
    return with_unit(schema.input_labels[axis], unit)


def input_unit(schema: Schema, axis: int) -> str | None:
    """The unit that the samples gave, or else that of their coordinate system."""
    roles = axis_roles(schema)
    if schema.input_unit(axis) or not {"X", "Y"} <= set(roles):
        return schema.input_unit(axis)
    units = axis_units(schema.crs)
    return {roles["X"]: units.get("x"), roles["Y"]: units.get("y")}.get(axis)


def output_label(schema: Schema, variable: str, output: int, per: str | None = None) -> str:
    label = with_unit(schema.output_labels[output], units_of(variable, schema, per)[output])
    return label if variable == "prediction" else f"{variable} of {label}"


def cut_title(schema: Schema, cut: Cut) -> str:
    lines = []
    for axis, value in list(cut.items())[:_MOST_HELD]:
        text = f"{value:.7g}"
        if axis.is_date:
            date = axis.shown(value)[0]
            is_daily = axis.step >= 86400 or value % 86400 == 0
            text = str(np.datetime_as_string(date, unit="D" if is_daily else "s"))
        lines.append(f"{short(schema.input_labels[axis.position])} = {text}")
    return "\n".join(lines + ["others at their medians"] * (len(cut) > _MOST_HELD))


def period_title(schema: Schema, periods: Sequence[Period], cut: Cut) -> str:
    (axis,) = (each for each in cut if each.position == periods[0].axis)
    ends = axis.shown(np.array(next(each.ends for each in periods if each.label == cut[axis])))
    first, last = (
        np.datetime_as_string(ends, "auto") if axis.is_date else (f"{v:.7g}" for v in ends)
    )
    others = cut_title(schema, {each: at for each, at in cut.items() if each is not axis})
    name = short(schema.input_labels[axis.position])
    return f"mean over {name}\n{first} to {last}\n{others}".strip()


def footnote(text: str) -> str:
    return textwrap.fill(text, 2 * _LONGEST_LABEL)


def with_unit(name: str, unit: str | None) -> str:
    return f"{short(name)} ({short(_SYMBOLS.get(unit, unit))})" if unit else short(name)


def short(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
