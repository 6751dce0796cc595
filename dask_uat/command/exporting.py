"""The commands that turn a saved model into predictions, grids and pictures."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import options_for, protect_inputs
from dask_uat.command.reading import load_model, load_saved, open_for
from dask_uat.command.reporting import counted, note, warn


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.output("FILE", "The .parquet, .csv or .zarr to write.")
@options.model_inputs
@click.option("--std", "return_std", is_flag=True, help="Add the surface's standard error.")
@options.max_distance
@options.storage
@on_cluster
def predict(
    model_path: str,
    sources: tuple[str, ...],
    out: str,
    inputs: list[str] | None,
    storage: dict[str, Any],
    **settings: Any,
) -> None:
    """Predict for each row of a source.

    FILE gets the inputs and `prediction`, row for row. The model remembers the inputs' names.
    """
    protect_inputs(out, model_path, *sources, storage=storage)
    from dask_uat.export import write_predictions

    model = load_model(model_path, storage)
    queries = open_for(model.schema_, sources, storage, inputs)
    written = write_predictions(
        model, queries, out, storage_options=options_for(out, storage), **settings
    )
    if written.n_unanswered:
        warn(
            f"no prediction for {counted(written.n_unanswered, 'row')}: an input is missing, or "
            "the model has no value there."
        )
    note(f"Wrote {out}: {counted(written.n_rows, 'row')}.")


@click.command()
@click.argument("model_path", metavar="MODEL")
@options.output("FILE", "The .nc, .zarr or .tif to write.")
@options.max_distance
@click.option("--crs", metavar="EPSG:N", help="The inputs' coordinate reference system.")
@click.option(
    "--variable",
    metavar="NAME",
    help="Write one of prediction, std, count and denoised. [default: all; for .tif, prediction]",
)
@options.storage
@on_cluster
def grid(model_path: str, out: str, storage: dict[str, Any], **settings: Any) -> None:
    """Write the grid of a model or a table, for map tools.

    The axes are in reverse order, (..., Y, X), with CF attributes.
    """
    protect_inputs(out, model_path, storage=storage)
    from dask_uat.export import write_grid

    saved = load_saved(model_path, storage)
    write_grid(saved, out, storage_options=options_for(out, storage), **settings)
    note(f"Wrote {out}.")


@click.command()
@click.argument("model_path", metavar="MODEL")
@options.output("FILE", "The .png, .pdf, .svg or .jpg to write.")
@options.names("--outputs", "The outputs to draw. [default: the first six]")
@options.max_distance
@options.storage
@on_cluster
def plot(model_path: str, out: str, storage: dict[str, Any], **settings: Any) -> None:
    """Draw a model.

    One input gives a curve with its band, two give maps of the prediction and the counts, and
    more give slices.
    """
    protect_inputs(out, model_path, storage=storage)
    from dask_uat.export import plot_model

    model = load_model(model_path, storage)
    plot_model(model, out, storage_options=options_for(out, storage), **settings)
    note(f"Wrote {out}.")
