"""Two inputs or more: maps of the values, beside their errors or the samples per cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from dask_uat.export.drawing.colours import (
    Scale,
    chance_scale,
    count_scale,
    difference_scale,
    error_scale,
    relief,
    value_scale,
)
from dask_uat.export.drawing.labels import (
    cut_title,
    input_label,
    input_unit,
    output_label,
    period_title,
)
from dask_uat.export.drawing.subjects import Subject
from dask_uat.export.drawing.views import Axis, Cut, sums_on, typical_values
from dask_uat.models.map_axes import is_in_degrees
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.schema import Schema

_MAP_CELLS, _SLICE_CELLS, _MEAN_CELLS = 768, 512, 160
#: Coarser, so that a lone sample is more than a pixel.
_COUNT_CELLS = 256
#: Along an input that is held: each cube is a cell, and without cubes a slice is this thin.
_EVERY_CUBE, _LAYERS_WITHOUT_GRID = 2**53, 16
_SLICES = 4
#: How far from square a panel may be: if its axes are known to share a unit, and if they only may.
_LONGEST_MAP, _LONGEST_GUESS = 8, 3
_PLAIN_ASPECT = 0.75
_STATION: dict[str, Any] = {"ls": "", "marker": "o", "ms": 2.5, "mfc": "k", "mec": "w", "mew": 0.4}
_SCALES: dict[str, Callable[[np.ndarray], Scale]] = {
    "noise": error_scale,
    "probability": chance_scale,
    "hillshade": partial(value_scale, colours="gray"),
}


@dataclass(frozen=True, eq=False)
class _Row:
    """One quantity: a (y, x) layer for each slice, under one colour scale."""

    title: str
    label: str
    x: Axis
    y: Axis
    layers: np.ndarray
    scale: Scale
    is_shaded: bool = False


def draw_maps(subject: Subject) -> Figure:
    across, up, *others = _order(subject.schema)
    if subject.periods and subject.periods[0].axis not in others:
        raise ValueError("A picture takes no mean_over along its own axes. Write a grid instead.")
    is_smooth = subject.coverage.is_smooth
    cells = _SLICE_CELLS if others and is_smooth else _MAP_CELLS
    cells = _MEAN_CELLS if subject.periods else cells
    x, y = subject.axis(across, cells), subject.axis(up, cells)
    cuts = _cuts(subject, others)
    rows = _value_rows(subject, x, y, cuts)
    if not is_smooth:
        rows.append(_count_row(subject, across, up, cuts))
    aspect = _map_aspect(subject, x, y)
    box_aspect = float(np.clip(aspect, 1 / _LONGEST_MAP, _LONGEST_MAP))
    figure, panels = _panels(len(rows), len(cuts), box_aspect, in_pairs=is_smooth)
    for number, (row, its_panels) in enumerate(zip(rows, panels, strict=True)):
        _draw_row(figure, its_panels, row, subject.schema, aspect)
        for panel, cut in zip(its_panels, cuts, strict=True):
            title = cut_title(subject.schema, cut) if number == 0 and cut else row.title
            if subject.periods and number == 0:
                title = period_title(subject.schema, subject.periods, cut)
            panel.set_title(title, fontsize="medium")
            if subject.stations is not None:
                panel.plot(*subject.stations.T, scalex=False, scaley=False, **_STATION)
            if box_aspect != aspect:
                # A strip keeps its shape, with room on either side.
                panel.set_xlim(_widened(x, aspect / box_aspect))
                panel.set_ylim(_widened(y, box_aspect / aspect))
    return figure


def _value_rows(subject: Subject, x: Axis, y: Axis, cuts: list[Cut]) -> list[_Row]:
    values, errors = zip(*(subject.sample([y, x], cut) for cut in cuts), strict=True)
    variable, is_smooth, rows = subject.variable, subject.coverage.is_smooth, []
    for column, output in enumerate(subject.outputs):
        layers = np.stack([layer[..., column] for layer in values])
        label = output_label(subject.schema, variable, output, subject.ground_unit)
        label += f" {subject.question.in_words()}" * (variable == "probability")
        scale = _SCALES.get(variable, value_scale)(layers)
        if subject.is_difference and variable == "prediction":
            label, scale = f"difference in {label}", difference_scale(layers)
        is_shaded = is_smooth and subject.is_shaded and variable == "prediction"
        rows.append(_Row(variable, label, x, y, layers, scale, is_shaded))
        if is_smooth:
            layers = np.stack([layer[..., column] for layer in errors])
            label = output_label(subject.schema, "std", output)
            rows.append(_Row("likely error", label, x, y, layers, error_scale(layers)))
    return rows


def _count_row(subject: Subject, across: int, up: int, cuts: list[Cut]) -> _Row:
    x, y = subject.axis(across, _COUNT_CELLS), subject.axis(up, _COUNT_CELLS)
    places, counts = subject.coverage.places, subject.coverage.counts[:, None]
    # Counts are of the layer along the sliced input, over all values of any further ones.
    slices = (sums_on([y, x], dict(list(cut.items())[:1]), places, counts) for cut in cuts)
    sums = np.stack([subject.masked(each, y, x) for each in slices])
    layers = np.where(sums > 0, sums, np.nan)[..., 0]
    return _Row("samples per cell", "samples", x, y, layers, count_scale(layers))


def _order(schema: Schema) -> list[int]:
    """The inputs that run across and up the page, then those that are held fixed."""
    roles = axis_roles(schema)
    first = [roles[r] for r in ("XYT" if "Y" in roles and "X" in roles else "TXY") if r in roles]
    return first + [axis for axis in range(schema.n_inputs) if axis not in first]


def _cuts(subject: Subject, held: list[int]) -> list[Cut]:
    """The first held input varies from slice to slice, and the others stay at their medians."""
    if not held:
        return [{}]
    (sliced, values), *others = (
        _held_values(subject, position, 1 if position != held[0] else _SLICES) for position in held
    )
    medians = {axis: float(median) for axis, (median,) in others}
    return [{sliced: float(value)} | medians for value in values]


def _held_values(subject: Subject, position: int, n: int) -> tuple[Axis, np.ndarray]:
    coverage = subject.coverage
    axis = subject.axis(position, _LAYERS_WITHOUT_GRID if coverage.grid is None else _EVERY_CUBE)
    if subject.periods and position == subject.periods[0].axis:
        labels = np.array([each.label for each in subject.periods])
        return axis, np.unique(typical_values(labels, np.ones(len(labels)), n))
    values = typical_values(coverage.places[:, position], coverage.counts, n)
    if not coverage.is_smooth:
        return axis, np.unique(axis.centre(axis.cell(values)))
    is_whole = position in subject.schema.date_parts
    return axis, np.unique(np.round(values) if is_whole else axis.rounded(values))


def _map_aspect(subject: Subject, x: Axis, y: Axis) -> float:
    """True shape where the two axes are in one unit, or their ranges are alike enough to be."""
    schema, aspect = subject.schema, y.span / x.span
    units = {input_unit(schema, axis.position) for axis in (x, y)}
    if x.is_date or y.is_date:
        return _PLAIN_ASPECT
    if is_in_degrees(schema, subject.bounds) and abs(latitude := y.start + y.span / 2) < 90:
        return aspect / np.cos(np.radians(latitude))
    if len(units) == 1 and None not in units:
        return aspect
    is_likely = len(units - {None}) < 2 and 1 / _LONGEST_GUESS <= aspect <= _LONGEST_GUESS
    return aspect if is_likely else _PLAIN_ASPECT


def _widened(axis: Axis, factor: float) -> tuple[float, float]:
    room = axis.span * max(factor - 1, 0) / 2
    return axis.start - room, axis.start + axis.span + room


def _panels(n_rows: int, n_cuts: int, aspect: float, in_pairs: bool) -> tuple[Figure, np.ndarray]:
    """A row of panels per quantity; single panels stand side by side instead."""
    width = (3.4 if n_cuts > 1 else 5.6 if in_pairs else 4.6) / max(1.0, aspect) ** 0.5
    n_across = n_cuts if n_cuts > 1 else (2 if in_pairs or n_rows == 4 else min(n_rows, 3))
    n_down = -(-n_rows * n_cuts // n_across)
    margins = 2.0 * n_across if n_cuts == 1 else 0.5 * n_across + 1.4
    size = (width * n_across + margins, (width * aspect + 1.0) * n_down)
    figure = Figure(figsize=size, layout="compressed")
    panels = [
        figure.add_subplot(n_down, n_across, number + 1, box_aspect=aspect)
        for number in range(n_rows * n_cuts)
    ]
    return figure, np.array(panels).reshape(n_rows, n_cuts)


def _draw_row(
    figure: Figure, panels: Sequence[Axes], row: _Row, schema: Schema, aspect: float
) -> None:
    ends = [(axis, axis.edges[[0, -1]]) for axis in (row.x, row.y)]
    extent = np.concatenate([date2num(a.shown(end)) if a.is_date else end for a, end in ends])
    place: dict[str, Any] = {"origin": "lower", "extent": extent, "aspect": "auto"}
    for panel, layer in zip(panels, row.layers, strict=True):
        image = panel.imshow(layer, norm=row.scale.norm, cmap=row.scale.colours, **place)
        if row.is_shaded:
            panel.imshow(relief(layer, aspect), **place)
        for axis, ruler in ((row.x, panel.xaxis), (row.y, panel.yaxis)):
            if axis.is_date:
                ruler.axis_date()
            else:
                ruler.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.set_xlabel(input_label(schema, row.x.position))
    panels[0].set_ylabel(input_label(schema, row.y.position))
    for panel in panels[1:]:
        panel.tick_params(labelleft=False)
    bar = figure.colorbar(image, ax=panels, label=row.label, **row.scale.bar)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
