"""Draw a model or a table: a curve for one input, maps for two, and slices for more."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.export.crs import sheet_for
from dask_uat.export.destination import Destination
from dask_uat.export.drawing.subjects import ModelSubject, Subject, TableSubject
from dask_uat.maps.regions import opened_mask
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.variables import chosen_variables
from dask_uat.models.protocol import Model, bounds_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
MOST_OUTPUTS = 6
_STYLE: dict[Any, Any] = {
    # A name such as "cost in $ per $" is text.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 8),
    "date.converter": "concise",
}


def plot_model(
    model: Model | CubeTable | ShardedTable,
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] | None = None,
    variable: str | None = None,
    like: Any = None,
    to_crs: Any = None,
    mask: Any = None,
    invert_mask: bool = False,
    max_distance: Any = None,
    crs: Any = None,
    covariates: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> "Figure":
    """Draw the named ``outputs``, by default the first six, to .png, .pdf, .svg or .jpg.

    ``variable`` names a table's statistic, or a surface's ``noise``, ``slope`` or ``hillshade``.
    The arguments that follow it are those of ``write_grid``. Of a network, it draws ``path_``
    and ``importances_``.

    >>> from dask_uat.export import plot_model
    >>> wells = pd.DataFrame({"x": [5, 15, 25], "depth": [3, 4, 6]})
    >>> figure = plot_model(denoise(wells[["x"]], wells["depth"], spacing=10), "depth.png")
    >>> figure.axes[0].get_ylabel()
    'mean of depth'
    """
    from dask_uat.export.drawing.curves import draw_curves
    from dask_uat.export.drawing.maps import draw_maps

    destination = plot_destination(path, overwrite, storage_options)
    if (facts := model.summary())["kind"] == "network":
        from dask_uat.export.drawing.widths import draw_network

        of_maps = outputs, variable, like, to_crs, mask, max_distance, crs, covariates or None
        if any(each is not None for each in of_maps):
            raise ValueError(
                "A network's picture shows its error by width and its inputs' importances, and "
                "takes none of the settings of a map. Leave them out."
            )
        return save_figure(partial(draw_network, facts), destination)
    sheet = sheet_for(model, crs, like, to_crs, storage_options)
    sheet = sheet.with_covariates(covariates, storage_options)
    mask = opened_mask(mask, storage_options)
    sheet = sheet.masked(mask, invert_mask, sheet.extent(bounds_of(model)), model)
    subject = _subject(model, sheet, outputs, variable, max_distance)
    schema = subject.schema

    def draw() -> "Figure":
        figure = (draw_curves if schema.n_inputs == 1 else draw_maps)(subject)
        if not outputs and len(subject.outputs) < schema.n_outputs:
            figure.suptitle(f"The first {len(subject.outputs)} of {schema.n_outputs} outputs")
        return figure

    return save_figure(draw, destination)


def save_figure(draw: Callable[[], "Figure"], destination: Destination) -> "Figure":
    import matplotlib

    with destination.draft() as draft, matplotlib.rc_context(_STYLE):
        figure = draw()
        figure.savefig(draft, dpi=130)
    return figure


def plot_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    return Destination.checked(
        path, kind="plot", suffixes=SUFFIXES, overwrite=overwrite, storage_options=storage_options
    )


def _subject(
    model: Model | CubeTable | ShardedTable,
    sheet: Sheet,
    outputs: Sequence[str] | None,
    variable: str | None,
    max_distance: Any,
) -> Subject:
    if isinstance(model, CubeTable | ShardedTable):
        if max_distance is not None:
            raise ValueError("A table has no values in its gaps: max_distance applies to a model.")
        return TableSubject(model, sheet, _choose(model.schema.output_labels, outputs), variable)
    if model.summary()["kind"] == "surface":
        # The error is drawn beside any variable.
        (variable,) = chosen_variables(
            "prediction" if variable in (None, "std") else variable, sheet.schema
        )
    elif variable not in (None, "prediction"):
        raise ValueError(
            f"variable is {variable!r}, but it names a statistic of a table or a variable of a "
            "surface, and this is a model from `fit`. Leave it out."
        )
    chosen = _choose(model.schema_.output_labels, outputs)
    return ModelSubject(model, sheet, chosen, variable or "prediction", max_distance)


def _choose(labels: Sequence[str], names: Sequence[str] | None) -> list[int]:
    """The position of each output to draw."""
    if not names:
        return list(range(min(len(labels), MOST_OUTPUTS)))
    for name in names:
        if name not in labels:
            raise ValueError(f"The model has no output {name!r}. It has {', '.join(labels)}.")
    return [labels.index(name) for name in dict.fromkeys(names)]
