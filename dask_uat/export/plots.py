"""Draw a model: a curve for one input, maps for two, and slices for more."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter

from dask_uat.export.destination import Destination
from dask_uat.export.views import Axis, axis_of, counts_on, typical_cells
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.base import Block

if TYPE_CHECKING:
    from dask_uat.uniform.regressor import UniformRegressor

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_CURVE_CELLS = 4096
_MAP_CELLS = 768
#: Coarser, so that a lone sample is more than a pixel.
_COUNT_CELLS = 256
_SLICES = 4
_MOST_OUTPUTS = 6
_LONGEST_LABEL = 48
_STYLE: dict[Any, Any] = {
    # A name such as "cost in $ per $" is text.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 8),
    "date.converter": "concise",
}

Predictor = Callable[[Block], np.ndarray]


def plot_model(
    model: "UniformRegressor",
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] | None = None,
    max_distance: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Figure:
    """Draw the named ``outputs``, by default the first six, to .png, .pdf, .svg or .jpg."""
    destination = Destination.checked(
        path, kind="plot", suffixes=_SUFFIXES, overwrite=overwrite, storage_options=storage_options
    )
    chosen = _choose(model.schema_.output_labels, outputs)
    is_curve = model.schema_.n_inputs == 1
    predict = model.predictor(return_std=is_curve, max_distance=max_distance)
    with destination.draft() as draft, matplotlib.rc_context(_STYLE):
        figure = (_curves if is_curve else _maps)(model, predict, chosen)
        if outputs is None and len(chosen) < model.schema_.n_outputs:
            figure.suptitle(f"The first {len(chosen)} of {model.schema_.n_outputs} outputs")
        figure.savefig(draft, dpi=130)
    return figure


def _choose(labels: Sequence[str], names: Sequence[str] | None) -> dict[int, str]:
    """The position and the label of each output to draw."""
    if not names:
        return {output: _short(label) for output, label in enumerate(labels[:_MOST_OUTPUTS])}
    for name in names:
        if name not in labels:
            raise ValueError(f"The model has no output {name!r}. It has {', '.join(labels)}.")
    return {labels.index(name): _short(name) for name in names}


def _short(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _curves(model: "UniformRegressor", predict: Predictor, chosen: dict[int, str]) -> Figure:
    x = axis_of(model, 0, _CURVE_CELLS)
    answers = predict(Block((x.centre(np.arange(x.n_cells)),)))
    # A value holds across its cell, so the last is repeated at the far edge.
    values, errors = np.hsplit(np.vstack([answers, answers[-1]]), 2)
    edges = x.shown(x.edges)
    figure = Figure(figsize=(9, 1 + 3.2 * len(chosen)), layout="constrained")
    panels = figure.subplots(len(chosen), sharex=True, squeeze=False)[:, 0]
    for panel, (output, label) in zip(panels, chosen.items(), strict=True):
        value, margin = values[:, output], 2 * errors[:, output]
        panel.step(edges, value, where="post", linewidth=1.2, label="prediction")
        panel.fill_between(
            edges,
            value - margin,
            value + margin,
            step="post",
            alpha=0.3,
            linewidth=0,
            label="± 2 standard errors",
        )
        panel.set_ylabel(label)
    panels[-1].set_xlabel(_short(x.label))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _maps(model: "UniformRegressor", predict: Predictor, chosen: dict[int, str]) -> Figure:
    x, y, *others = _map_axes(model)
    cuts = _cuts(others, model.table_.centers, model.table_.count)
    surfaces = np.stack([_surface(predict, x, y, cut) for cut in cuts])
    figure, rows = _panels(len(chosen) + 1, len(cuts), _box_aspect(x, y))
    for row, (output, label) in zip(rows, chosen.items(), strict=False):
        layers = surfaces[..., output]
        images = _draw_row(row, x, y, layers, _value_scale(layers), "viridis")
        figure.colorbar(images, ax=row, label=label)
    _draw_counts(figure, rows[-1], model, x, y, cuts)
    for number, row in enumerate(rows):
        for panel, cut in zip(row, cuts, strict=True):
            title = "prediction" if number < len(chosen) else "samples per cell"
            panel.set_title(_cut_title(cut) if number == 0 and cut else title, fontsize="medium")
    return figure


def _draw_counts(
    figure: Figure,
    row: Any,
    model: "UniformRegressor",
    x: Axis,
    y: Axis,
    cuts: list[dict[Axis, int]],
) -> None:
    x, y = (axis_of(model, axis.position, _COUNT_CELLS) for axis in (x, y))
    places, counts = model.table_.centers, model.table_.count
    tallies = []
    for cut in cuts:
        # Counts are of the layer along the sliced input, over all values of any further ones.
        inside: Any = slice(None)
        if cut:
            sliced, cell = next(iter(cut.items()))
            inside = sliced.cell(places[:, sliced.position]) == cell
        tallies.append(counts_on(x, y, places[inside], counts[inside]))
    least, most = np.nanmin(tallies), np.nanmax(tallies)
    scale = Normalize(0, most)
    ticks: Locator = MaxNLocator(5, integer=True)
    if most > 20 * least:
        scale, ticks = LogNorm(least, most), LogLocator(subs=(1, 3) if most < 1e4 * least else (1,))
    image = _draw_row(row, x, y, tallies, scale, "plasma")
    bar = figure.colorbar(image, ax=row, label="samples", ticks=ticks, format="{x:,.0f}")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _map_axes(model: "UniformRegressor") -> list[Axis]:
    """The inputs that run across and up the page, then those that are held fixed."""
    roles = axis_roles(model.schema_)
    first = [
        roles[role] for role in ("XYT" if "Y" in roles and "X" in roles else "TXY") if role in roles
    ]
    order = first + [axis for axis in range(model.schema_.n_inputs) if axis not in first]
    return [axis_of(model, axis, _MAP_CELLS if axis in order[:2] else None) for axis in order]


def _cuts(others: list[Axis], places: np.ndarray, counts: np.ndarray) -> list[dict[Axis, int]]:
    """For each slice, the cell at which each other input is held: the first varies."""
    if not others:
        return [{}]
    medians = {axis: typical_cells(axis, places, counts, 1)[0] for axis in others[1:]}
    cells = typical_cells(others[0], places, counts, _SLICES)
    return [{others[0]: cell} | medians for cell in cells]


def _surface(predict: Predictor, x: Axis, y: Axis, cut: dict[Axis, int]) -> np.ndarray:
    """Predictions as (y, x, output)."""
    across, up = np.meshgrid(np.arange(x.n_cells), np.arange(y.n_cells))
    cells: dict[Axis, Any] = {x: across.ravel(), y: up.ravel(), **cut}
    inputs = tuple(
        np.broadcast_to(axis.centre(cells[axis]), across.size)
        for axis in sorted(cells, key=lambda axis: axis.position)
    )
    return predict(Block(inputs)).reshape(*across.shape, -1)


def _cut_title(cut: dict[Axis, int]) -> str:
    lines = []
    for axis, cell in list(cut.items())[:3]:
        centre = axis.centre(cell)
        text = f"{centre:.7g}"
        if axis.is_date:
            unit: Any = "D" if axis.step >= 86400 else "s"
            text = str(np.datetime_as_string(axis.shown(centre)[0], unit=unit))
        lines.append(f"{_short(axis.label)} = {text}")
    return "\n".join(lines + ["others at their medians"] * (len(cut) > 3))


def _box_aspect(x: Axis, y: Axis) -> float:
    """True shape where the two ranges are alike enough to be in one unit."""
    aspect = (y.step * y.n_cells) / (x.step * x.n_cells)
    return aspect if 1 / 3 <= aspect <= 3 and not (x.is_date or y.is_date) else 0.75


def _panels(n_quantities: int, n_cuts: int, aspect: float) -> tuple[Figure, np.ndarray]:
    """A row of panels per quantity; single panels stand side by side instead."""
    width = (4.6 if n_cuts == 1 else 3.4) / max(1.0, aspect) ** 0.5
    n_columns = n_cuts if n_cuts > 1 else (2 if n_quantities == 4 else min(n_quantities, 3))
    n_rows = -(-n_quantities * n_cuts // n_columns)
    margins = 2.0 * n_columns if n_cuts == 1 else 0.5 * n_columns + 1.4
    size = (width * n_columns + margins, (width * aspect + 1.0) * n_rows)
    figure = Figure(figsize=size, layout="compressed")
    panels = [
        figure.add_subplot(n_rows, n_columns, number + 1, box_aspect=aspect)
        for number in range(n_quantities * n_cuts)
    ]
    return figure, np.array(panels).reshape(n_quantities, n_cuts)


def _value_scale(values: np.ndarray) -> Normalize:
    known = values[np.isfinite(values)]
    return Normalize(known.min(), known.max()) if known.size else Normalize(0, 1)


def _draw_row(
    row: Sequence[Axes], x: Axis, y: Axis, layers: Any, scale: Normalize, colours: str
) -> Any:
    ends = [axis.edges[[0, -1]] for axis in (x, y)]
    extent: Any = np.concatenate(
        [
            date2num(axis.shown(end)) if axis.is_date else end
            for axis, end in zip((x, y), ends, strict=True)
        ]
    )
    for panel, layer in zip(row, layers, strict=True):
        image = panel.imshow(
            layer, origin="lower", extent=extent, aspect="auto", norm=scale, cmap=colours
        )
        for axis, ruler in ((x, panel.xaxis), (y, panel.yaxis)):
            if axis.is_date:
                ruler.axis_date()
            else:
                ruler.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.set_xlabel(_short(x.label))
    row[0].set_ylabel(_short(y.label))
    for panel in row[1:]:
        panel.tick_params(labelleft=False)
    return image
