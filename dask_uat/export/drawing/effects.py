"""What each of a surface's covariates adds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dask_uat.export.drawing.labels import output_label, short, with_unit

_MOST_COVARIATES, _MOST_CLASSES, _ACROSS = 24, 30, 3
_N_VALUES = 200


def draw_effects(model: Any, outputs: Sequence[int]) -> Figure:
    schema = model.schema_
    shown = range(min(len(schema.covariate_names), _MOST_COVARIATES // len(outputs)))
    n_across = min(len(shown), _ACROSS)
    n_down = -(-len(shown) // n_across)
    figure = Figure(
        figsize=(1 + 4 * n_across, 0.6 + 3.1 * n_down * len(outputs)), layout="constrained"
    )
    is_log = model.summary().get("transform") == "log"
    for row, output in enumerate(outputs):
        name = schema.output_labels[output]
        label = f"log {short(name)}" if is_log else output_label(schema, "prediction", output)
        for at in shown:
            panel = figure.add_subplot(
                n_down * len(outputs), n_across, row * n_down * n_across + at + 1
            )
            draw = _draw_classes if schema.covariate_kinds[at] == "text" else _draw_curve
            draw(panel, model, at, name if schema.n_outputs > 1 else slice(None))
            unit = schema.covariate_units[at] if schema.covariate_units else None
            panel.set_xlabel(with_unit(schema.covariate_names[at], unit))
            panel.set_ylabel(f"effect on {label}" if at % n_across == 0 else "")
            panel.axhline(0, color="0.5", linewidth=0.6)
    some = len(shown) < len(schema.covariate_names)
    title = f"The first {len(shown)} covariates' effects" if some else "The covariates' effects"
    figure.suptitle(f"{title}, ± 2 standard errors", fontsize="medium")
    return figure


def _draw_curve(panel: Axes, model: Any, at: int, output: Any) -> None:
    """From the 1st percentile to the 99th, with a tick at each tenth of the samples."""
    name = model.schema_.covariate_names[at]
    quantiles = model.covariate_quantiles(name)
    first, last = quantiles[[1, -2]] if quantiles[1] < quantiles[-2] else quantiles[[0, -1]]
    values = first + (last - first) * np.linspace(0, 1, _N_VALUES)
    found = model.effect(name, values)[output]
    panel.plot(values, found["value"], linewidth=1.4)
    reach = 2 * found["std"]
    panel.fill_between(values, found["value"] - reach, found["value"] + reach, alpha=0.3, lw=0)
    tenths = quantiles[10:-1:10]
    panel.plot(tenths, [0.02] * len(tenths), "|k", transform=panel.get_xaxis_transform())


def _draw_classes(panel: Axes, model: Any, at: int, output: Any) -> None:
    """The commonest, which the others are measured from, and those that differ most plainly."""
    prefix, terms = f"{model.schema_.covariate_names[at]}=", model.coefficients_[output].dropna()
    terms = terms[terms.index.str.startswith(prefix)]
    sizes = (terms["value"] / terms["std"]).abs().fillna(np.inf)
    terms = terms.loc[sizes.nlargest(_MOST_CLASSES).index].sort_values("value")
    panel.errorbar(range(len(terms)), terms["value"], 2 * terms["std"], fmt="o", ms=4)
    names = [short(each.removeprefix(prefix)) for each in terms.index]
    panel.set_xticks(range(len(terms)), names, rotation=45, ha="right", fontsize="small")
