"""Draw a model or a table: a curve for one input, maps for two, and slices for more."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.export.crs import sheet_for
from dask_uat.export.destination import Destination
from dask_uat.export.drawing.subjects import ModelSubject, Subject, TableSubject
from dask_uat.export.meanings import is_height
from dask_uat.maps.regions import opened_mask
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.variables import Question
from dask_uat.models.protocol import Model, bounds_of, less
from dask_uat.samples import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
MOST_OUTPUTS = 6
#: The pictures that are of a surface itself, and not of a map.
OF_MODEL = ("variogram", "effects")
#: Pillow's usual level takes over twice as long, for a file that is a twenty-fifth smaller.
_SAVING: dict[str, dict[str, Any]] = {".png": {"pil_kwargs": {"compress_level": 4}}}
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
    path: str | os.PathLike[str] | None = None,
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
    above: Any = None,
    below: Any = None,
    mean_over: Any = None,
    minus: Any = None,
    relief: bool | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> "Figure":
    """Draw the named ``outputs``, by default the first six, to .png, .pdf, .svg or .jpg.

    With no ``path``, the figure is only returned. ``variable`` names a table's statistic, or a
    surface's ``noise``, ``slope``, ``hillshade``, ``probability``, ``variogram`` or ``effects``.
    The arguments that follow it are those of ``write_grid``. ``relief`` shades a surface, which by
    default only a height is. Of a network, it draws ``path_`` and ``importances_``.

    >>> from dask_uat.export import plot_model
    >>> wells = pd.DataFrame({"x": [5, 15, 25], "depth": [3, 4, 6]})
    >>> figure = plot_model(denoise(wells[["x"]], wells["depth"], spacing=10), "depth.png")
    >>> figure.axes[0].get_ylabel()
    'mean of depth'
    """
    from dask_uat.export.drawing.curves import draw_curves
    from dask_uat.export.drawing.maps import draw_maps

    question, facts = Question(above, below, mean_over), model.summary()
    if facts["kind"] != "surface":
        question.refuse(f"a {facts['kind']}")
    if variable in OF_MODEL:
        if minus is not None:
            raise ValueError(f"minus does not go with variable={variable!r}. Leave one out.")
        plot = plot_variogram if variable == "variogram" else plot_effects
        return plot(
            model, path, outputs=outputs, overwrite=overwrite, storage_options=storage_options
        )
    destination = None if path is None else plot_destination(path, overwrite, storage_options)
    model = less(model, minus)
    if facts["kind"] == "network":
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
    relief = relief if minus is None else bool(relief)
    subject = _subject(model, sheet, outputs, variable, max_distance, question, relief)
    subject.is_difference = minus is not None
    schema = subject.schema

    def draw() -> "Figure":
        figure = (draw_curves if schema.n_inputs == 1 else draw_maps)(subject)
        if not outputs and len(subject.outputs) < schema.n_outputs:
            figure.suptitle(f"The first {len(subject.outputs)} of {schema.n_outputs} outputs")
        return figure

    return save_figure(draw, destination)


def plot_variogram(
    model: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> "Figure":
    """Draw a surface's fitted variogram over the empirical one, by direction.

    >>> from dask_uat.export import plot_variogram
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> plot_variogram(SurfaceRegressor().fit(X, np.sin(9 * X[:, 0]))).axes[0].get_xlabel()
    'lag'
    """
    from dask_uat.export.drawing.variograms import draw_variograms

    destination = None if path is None else plot_destination(path, overwrite, storage_options)
    _require_surface(model, "a variogram")
    try:
        found = model.variogram_
    except AttributeError as error:
        raise ValueError(str(error)) from None
    each = list(found.values()) if isinstance(found, dict) else [found]
    chosen = {n: each[n] for n in _choose(model.schema_.output_labels, outputs) if each[n]}
    if not chosen:
        raise ValueError("Those outputs are constant, so they have no variogram. Choose others.")
    return save_figure(partial(draw_variograms, model, chosen), destination)


def plot_effects(
    model: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> "Figure":
    """Draw what each of a surface's covariates adds, with two standard errors either way.

    >>> from dask_uat.export import plot_effects
    >>> rows = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=["x", "h", "z"])
    >>> samples = open_samples(rows, inputs="x", target="z", covariates=["h"])
    >>> plot_effects(SurfaceRegressor().fit(samples)).axes[0].get_xlabel()
    'h'
    """
    from dask_uat.export.drawing.effects import draw_effects

    destination = None if path is None else plot_destination(path, overwrite, storage_options)
    _require_surface(model, "effects")
    require_covariates(model.schema_)
    chosen = _choose(model.schema_.output_labels, outputs)
    return save_figure(partial(draw_effects, model, chosen), destination)


def require_covariates(schema: Schema) -> None:
    if not schema.covariate_names:
        raise ValueError(
            "There are no covariates, so there are no effects to draw. Fit a surface with "
            "covariates (--covariates in a command)."
        )


def _require_surface(model: Any, what: str) -> None:
    if (kind := model.summary()["kind"]) != "surface":
        raise ValueError(f"Only a surface has {what}, and this is a {kind}. Fit a surface.")


def save_figure(draw: Callable[[], "Figure"], destination: Destination | None) -> "Figure":
    import matplotlib

    with (
        destination.draft() if destination else nullcontext() as draft,
        matplotlib.rc_context(_STYLE),
    ):
        figure = draw()
        if draft is None:
            # Ticks are made when they are first drawn, and take the style then.
            figure.draw_without_rendering()
        else:
            figure.savefig(draft, dpi=130, **_SAVING.get(draft.suffix.lower(), {}))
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
    question: Question,
    relief: bool | None,
) -> Subject:
    if isinstance(model, CubeTable | ShardedTable):
        if max_distance is not None:
            raise ValueError("A table has no values in its gaps: max_distance applies to a model.")
        return TableSubject(model, sheet, _choose(model.schema.output_labels, outputs), variable)
    if model.summary()["kind"] == "surface":
        # The error is drawn beside any variable.
        name = None if variable == "std" else variable
        (variable,) = question.variables(name, sheet.source, ["prediction"])
        relief = is_height(sheet.source) if relief is None else relief
        if question.mean_over is not None and sheet.schema.n_inputs < 3:
            raise ValueError("A picture takes mean_over for a third input. Write a grid instead.")
    elif variable not in (None, "prediction"):
        raise ValueError(
            f"variable is {variable!r}, but it names a statistic of a table or a variable of a "
            "surface, and this is a model from `fit`. Leave it out."
        )
    chosen = _choose(model.schema_.output_labels, outputs)
    return ModelSubject(
        model, sheet, chosen, variable or "prediction", max_distance, question, bool(relief)
    )


def _choose(labels: Sequence[str], names: Sequence[str] | None) -> list[int]:
    """The position of each output to draw."""
    if not names:
        return list(range(min(len(labels), MOST_OUTPUTS)))
    for name in names:
        if name not in labels:
            raise ValueError(f"The model has no output {name!r}. It has {', '.join(labels)}.")
    return [labels.index(name) for name in dict.fromkeys(names)]
