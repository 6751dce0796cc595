"""A surface's fitted variograms over the empirical ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dask_uat.export.drawing.labels import input_unit, short, with_unit
from dask_uat.models.map_axes import is_in_degrees
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.times import DAY

#: Lags are shown up to this many ranges, and this share of the longest, beyond which pairs are few.
_RANGES_SHOWN, _SHARE_SHOWN = 2.5, 0.6
_N_LAGS = 200


def draw_variograms(model: Any, variograms: Mapping[int, Any]) -> Figure:
    """A row for each output: the map's directions, each other input, and any lasting map."""
    schema, rows = model.schema_, []
    scale = "log " * (model.summary().get("transform") == "log")
    for output, own in variograms.items():
        names = list(own.directions())
        on_map = [name for name in names if name not in schema.input_labels]
        panels = [(own, on_map, "The part that changes" if own.lasting else "")] * bool(on_map)
        panels += [(own, [name], "") for name in names if name not in on_map]
        if own.lasting:
            panels.append((own.lasting, list(own.lasting.directions()), "The part that lasts"))
        rows.append((f"semivariance of {scale}{short(schema.output_labels[output])}", panels))
    n_across = max(len(panels) for _, panels in rows)
    figure = Figure(figsize=(1 + 5.2 * n_across, 4.4 * len(rows)), layout="constrained")
    for number, (label, panels) in enumerate(rows):
        for at, (variogram, names, title) in enumerate(panels):
            panel = figure.add_subplot(len(rows), n_across, number * n_across + at + 1)
            _draw(panel, model, variogram, names, title)
            panel.set_ylabel(label)
    return figure


def _draw(panel: Axes, model: Any, variogram: Any, names: list[str], title: str) -> None:
    table, (label, unit) = variogram.empirical, _lags(model, names[0])
    table, is_map = table[table["direction"].isin(names)], names[0] not in variogram.ranges
    reach = _RANGES_SHOWN * variogram.ranges["longest" if is_map else names[0]]
    if len(table):
        shortest = table["lag"].nsmallest(4 * len(names)).max()
        reach = max(min(reach, _SHARE_SHOWN * table["lag"].max()), shortest)
    table, lags = table[table["lag"] <= reach], np.linspace(0, reach, _N_LAGS)
    for name in names:
        fitted = variogram(np.outer(lags, variogram.directions()[name])) + variogram.nugget
        (line,) = panel.plot(lags / unit, fitted, linewidth=1.4, label=short(name))
        own = table[table["direction"] == name]
        sizes = 4 + 40 * np.sqrt(own["count"] / table["count"].max())
        colour = line.get_color()
        panel.scatter(own["lag"] / unit, own["semivariance"], sizes, color=colour, alpha=0.55, lw=0)
    panel.axhline(variogram.nugget, color="0.4", linestyle=":", linewidth=1, label="nugget")
    words = [title] * bool(title)
    if is_map:
        words.append(f"longest toward {variogram.angle:.0f}°, {variogram.ratio:.1f} to 1")
    panel.set_title(": ".join(words) or f"along {short(names[0])}", fontsize="medium")
    panel.set(xlabel=label, xlim=(0, 1.02 * reach / unit), ylim=(0, None))
    panel.xaxis.set_major_locator(MaxNLocator(5))
    panel.legend(title="lines fitted, dots empirical", title_fontsize="small", fontsize="small")
    panel.grid(alpha=0.3)


def _lags(model: Any, name: str) -> tuple[str, float]:
    """Their label, and the size of their unit."""
    schema = model.schema_
    if name not in schema.input_labels:
        unit = input_unit(schema, axis_roles(schema)["X"])
        is_globe = is_in_degrees(schema, model.bounds_)
        return with_unit("lag", "degrees of latitude" if is_globe else unit), 1.0
    axis = schema.input_labels.index(name)
    if axis not in schema.time_inputs:
        return with_unit("lag", input_unit(schema, axis)), 1.0
    return ("lag (days)", DAY) if np.ptp(model.bounds_[axis]) > 2 * DAY else ("lag (s)", 1.0)
