"""The picture of a check: where hidden samples erred, and whether that was foreseen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from dask_uat.export.drawing.labels import input_label, output_label, short, with_unit
from dask_uat.models.map_axes import axes_in_one_unit, map_scales
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.schema import Schema
from dask_uat.samples.times import to_dates

#: Samples are sorted into this many classes of equal count, each of at least the second.
_MOST_CLASSES, _LEAST_ROWS = 16, 25
_MOST_GROUPS = 12
#: The colours stop at this percentile of the residuals' sizes.
_COLOUR_LIMIT = 98
_FOUND, _STATED = "tab:red", "tab:blue"


@dataclass(frozen=True, eq=False)
class Whereabouts:
    #: n × d.
    places: np.ndarray
    #: To the nearest sample that was not hidden.
    distances: np.ndarray
    unit: str | None


@dataclass(frozen=True, eq=False)
class Residuals:
    """One output's, at some of the samples."""

    schema: Schema
    output: int
    title: str
    #: None unless the model is a map.
    where: Whereabouts | None
    predictions: np.ndarray
    values: np.ndarray
    #: The standard deviation that each was expected to have.
    spreads: np.ndarray
    #: A frame of every group's ``bias`` and ``rmse``.
    groups: Any

    def label(self, what: str) -> str:
        return output_label(self.schema, what, self.output)


def draw_residuals(outputs: Sequence[Residuals]) -> Figure:
    figure = Figure(figsize=(12, 9 * len(outputs)), layout="constrained")
    sheets = figure.subfigures(len(outputs), 1, squeeze=False)[:, 0]
    for sheet, shown in zip(sheets, outputs, strict=True):
        sheet.suptitle(shown.title, fontsize="medium")
        panels = sheet.subplots(2, 2).ravel()
        if shown.where is None:
            _draw_against_prediction(panels[0], shown)
            _draw_against(
                panels[2],
                shown,
                shown.predictions,
                "prediction",
                f"predicted {shown.label('prediction')}",
            )
        else:
            _draw_places(sheet, panels[0], shown, shown.where.places)
            distance = "distance to the nearest sample", with_unit("distance", shown.where.unit)
            _draw_against(panels[2], shown, shown.where.distances, *distance)
        _draw_against_spread(panels[1], shown)
        (_draw_groups if len(shown.groups) else _draw_histogram)(panels[3], shown)
    return figure


def _draw_against_prediction(panel: Axes, shown: Residuals) -> None:
    size = np.clip(4e4 / len(shown.values), 4, 36)
    panel.scatter(shown.predictions, shown.values, size, "0.3", alpha=0.3, lw=0, rasterized=True)
    panel.axhline(0, color=_STATED)
    panel.set_title("Residuals: sample less model", fontsize="medium")
    panel.set(xlabel=f"predicted {shown.label('prediction')}", ylabel=shown.label("residual"))


def _draw_places(sheet: SubFigure, panel: Axes, shown: Residuals, places: np.ndarray) -> None:
    schema, roles = shown.schema, axis_roles(shown.schema)
    axes = [roles["X"], roles["Y"]] if {"X", "Y"} <= set(roles) else range(schema.n_inputs)[:2]
    # The largest are drawn last, so that they are seen.
    order = np.argsort(np.abs(shown.values))
    values, places = shown.values[order], places[order]
    columns = [to_dates(places[:, a]) if a in schema.time_inputs else places[:, a] for a in axes]
    limit = float(np.percentile(np.abs(values), _COLOUR_LIMIT)) or 1.0
    dots = panel.scatter(
        columns[0],
        columns[1] if len(axes) == 2 else values,
        s=np.clip(4e4 / len(values), 4, 36),
        c=values,
        norm=CenteredNorm(0, limit),
        cmap="coolwarm",
        linewidths=0,
        rasterized=True,
    )
    sheet.colorbar(dots, ax=panel, label=shown.label("residual"), extend="both")
    panel.set_title("Residuals: sample less map", fontsize="medium")
    panel.set_xlabel(input_label(schema, axes[0]))
    panel.set_ylabel(input_label(schema, axes[1]) if len(axes) == 2 else shown.label("residual"))
    if axes[0] not in schema.time_inputs:
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    bounds = np.column_stack([places.min(axis=0), places.max(axis=0)])
    if axes_in_one_unit(bounds, schema):
        across, up = map_scales(bounds, schema)
        panel.set_aspect(up / across, adjustable="datalim")


def _draw_against_spread(panel: Axes, shown: Residuals) -> None:
    classes = _classes(shown.spreads)
    stated, found = _rms(shown.spreads, classes), _rms(shown.values, classes)
    ends = [0.0, float(np.nan_to_num(stated, posinf=0).max())]
    panel.plot(ends, ends, color=_STATED, label="if the reported error is right")
    panel.plot(stated, found, "o", color=_FOUND, label="found")
    panel.set_title("Spread against the reported error", fontsize="medium")
    panel.set(xlabel=shown.label("reported error"), ylabel=shown.label("RMSE"))
    panel.legend()


def _draw_against(panel: Axes, shown: Residuals, values: np.ndarray, name: str, label: str) -> None:
    classes = _classes(values)
    middles = [np.median(values[rows]) for rows in classes]
    panel.plot(middles, _rms(shown.spreads, classes), ".-", color=_STATED, label="reported")
    panel.plot(middles, _rms(shown.values, classes), "o", color=_FOUND, label="found")
    panel.set_title(f"Error against the {name}", fontsize="medium")
    panel.set(xlabel=label, ylabel=shown.label("RMSE"))
    panel.update_datalim([(middles[0], 0)])
    panel.autoscale_view()
    panel.set(xlim=(0 if shown.where else None, None), ylim=(0, None))
    panel.legend()


def _draw_groups(panel: Axes, shown: Residuals) -> None:
    worst = shown.groups.nlargest(_MOST_GROUPS, "rmse")[::-1]
    rows = np.arange(len(worst))
    panel.barh(rows, worst["rmse"], color="0.75", label="RMSE")
    panel.plot(worst["bias"], rows, "D", color=_FOUND, label="bias")
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_yticks(rows, [short(str(name)) for name in worst.index])
    panel.set_title(f"The worst {len(worst)} of {len(shown.groups):,} groups", fontsize="medium")
    panel.set(xlabel=shown.label("error"), ylabel=short(shown.schema.group_name or ""))
    panel.legend()


def _draw_histogram(panel: Axes, shown: Residuals) -> None:
    edges = np.linspace(-5, 5, 41)
    ratios = np.clip(shown.values / (shown.spreads + 1e-300), edges[0], edges[-1])
    panel.hist(np.nan_to_num(ratios), edges.tolist(), density=True, color="0.75", label="found")
    fine = np.linspace(edges[0], edges[-1], 201)
    panel.plot(fine, np.exp(-(fine**2) / 2) / np.sqrt(2 * np.pi), color=_STATED, label="normal")
    panel.set_title("Residuals over the reported error", fontsize="medium")
    panel.set(xlabel="reported errors; the end bars hold all beyond", ylabel="density")
    panel.legend()


def _classes(values: np.ndarray) -> list[np.ndarray]:
    n_classes = int(np.clip(len(values) // _LEAST_ROWS, 1, _MOST_CLASSES))
    return np.array_split(np.argsort(values), n_classes)


def _rms(values: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    return np.sqrt([np.square(values[rows]).mean() for rows in classes])
