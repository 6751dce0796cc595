"""One input: a curve for each output, with its band."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dask_uat.export.drawing.labels import footnote, input_label, output_label
from dask_uat.export.drawing.subjects import Subject
from dask_uat.export.meanings import STD_CAVEAT

_CELLS = 4096


def draw_curves(subject: Subject) -> Figure:
    x, is_smooth = subject.axis(0, _CELLS), subject.coverage.is_smooth
    values, errors = subject.sample([x], {})
    along, rows = x.shown(x.centres), np.arange(x.n_cells)
    if not is_smooth:
        # A value holds across its cell, so the last is repeated at the far edge.
        along, rows = x.shown(x.edges), np.append(rows, -1)
    style: Any = "default" if is_smooth else "steps-post"
    figure = Figure(figsize=(9, 1 + 3.2 * len(subject.outputs)), layout="constrained")
    panels = figure.subplots(len(subject.outputs), sharex=True, squeeze=False)[:, 0]
    for column, (panel, output) in enumerate(zip(panels, subject.outputs, strict=True)):
        value = values[rows, column]
        if subject.variable in ("noise", "probability"):
            panel.plot(along, value, linewidth=1.2, label=subject.variable)
        elif errors is None:
            # Dots, since a line would not show a cube that has no neighbours.
            panel.plot(x.shown(x.centres), values[:, column], ".", ms=4, label=subject.variable)
        else:
            panel.plot(along, value, drawstyle=style, linewidth=1.2, label=subject.variable)
            panel.fill_between(
                along,
                value - 2 * errors[rows, column],
                value + 2 * errors[rows, column],
                step=None if is_smooth else "post",
                alpha=0.3,
                linewidth=0,
                label="± 2 standard errors",
            )
        panel.set_ylabel(output_label(subject.schema, subject.variable, output))
    panels[-1].set_xlabel(input_label(subject.schema, 0))
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        title=None if is_smooth or errors is None else footnote(STD_CAVEAT),
        title_fontsize="small",
    )
    return figure
