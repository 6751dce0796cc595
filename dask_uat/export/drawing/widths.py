"""What width buys: a network's path, and a scale test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from dask_uat.export.drawing.labels import short

_MOST_INPUTS = 15


def draw_network(facts: Mapping[str, Any]) -> Figure:
    """From a network's summary."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    label = f"held-out RMSE of {short(', '.join(facts['outputs']))}"
    _draw_against_width(left, facts["path"]["width"], facts["path"]["rmse"], label)
    left.set_title("The error as layers are added, noise included", fontsize="medium")

    shares = np.array(facts["importances"])
    shown = np.argsort(-shares, kind="stable")[:_MOST_INPUTS][::-1]
    right.barh(range(len(shown)), shares[shown], color="0.6")
    right.set_yticks(range(len(shown)), [short(facts["columns"][at]) for at in shown])
    right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    right.set_xlabel("share of how the prediction varies")
    some = f": the first {len(shown)} of {len(shares):,}" if len(shown) < len(shares) else ""
    right.set_title(f"The inputs' importances{some}", fontsize="medium")
    return figure


def draw_trials(trials: Sequence[Mapping[str, float]], title: str) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    figure.suptitle(title)
    trials = sorted(trials, key=lambda trial: trial["width"])
    widths = [trial["width"] for trial in trials]
    labels = {"error": "RMSE against the truth", "seconds": "seconds", "peak_memory": "peak GiB"}
    for panel, (key, label) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        values = [trial[key] / (2**30 if key == "peak_memory" else 1) for trial in trials]
        _draw_against_width(panel, widths, values, label)
        panel.set_ylim(0, 1.1 * max(values))
    return figure


def _draw_against_width(
    panel: Axes, widths: Sequence[float], values: Sequence[float], label: str
) -> None:
    """On a scale of logarithms, but for the embedding alone at 0."""
    panel.plot(widths, values, "o-")
    first = int(np.log10(min((width for width in widths if width), default=1)))
    panel.set_xscale("symlog", linthresh=10**first)
    powers = range(first, int(np.log10(max(*widths, 1))) + 1)
    panel.set_xticks([0] * (min(widths) == 0) + [10**power for power in powers])
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.autoscale_view()
    panel.set(xlabel="width: random features", ylabel=label)
    panel.grid(alpha=0.3)
