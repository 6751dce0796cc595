"""What an experiment gives: a figure, numbers, and the verdicts that follow from them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from PIL import Image


@dataclass(frozen=True)
class Result:
    figure: Figure
    numbers: dict
    #: From each claim to its verdict.
    verdicts: dict

    def save_figure(self, path):
        for axis in self.figure.axes:
            axis.xaxis.set_minor_formatter(NullFormatter())
            if axis.get_legend_handles_labels()[0]:
                axis.legend(fontsize="small", framealpha=0.85)
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        # A palette makes the file a third of the size.
        image.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def verdict(as_printed, corrected=False):
    if as_printed:
        return "holds"
    return "holds with a correction" if corrected else "does not hold"


def panels(n_columns, n_rows=1, height=3.4):
    """A figure of the common width, and its axes."""
    figure = Figure(figsize=(11, height * n_rows), dpi=88, layout="constrained")
    return figure, figure.subplots(n_rows, n_columns)
