"""The commands that turn a saved model into predictions, grids and pictures."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import map_files, options_for, protect_inputs, saved_kind
from dask_uat.command.reading import Source, level_or_surface, load_model, load_saved, source_flags
from dask_uat.command.reporting import counted, note, warn
from dask_uat.command.values import BOUNDS, LENGTHS


@click.command()
@click.argument("model_path", metavar="MODEL")
@source_flags(
    options.model_inputs,
    options.names("--target", "The source's names for the model's targets, if they differ."),
)
@options.output("FILE", "The .parquet, .csv or .zarr to write; of a point cloud, .las or .laz.")
@click.option(
    "--std",
    "return_std",
    is_flag=True,
    help="Add each prediction's standard error. That of a model from `fit` does not grow in "
    "gaps; that of a `surface` does.",
)
@click.option(
    "--gradient", is_flag=True, help="Add a surface's or a network's slope along each input."
)
@options.names("--keep", "Other columns of the source to copy, or all.")
@click.option("--residual", is_flag=True, help="Add the source's target less the prediction.")
@options.max_distance
@on_cluster
def predict(
    model_path: str, source: Source, out: str, keep: list[str] | None, **settings: Any
) -> None:
    """Predict for each row of a source.

    FILE gets the inputs and `prediction`, row for row. The model remembers the inputs' names.
    A row that --where leaves out stays in place, with no prediction.

    A .las or .laz keeps every point, field and record of the source, and gets the answers as extra
    dimensions. With a model of the ground, `residual` is the height above it.
    """
    storage = source.storage
    protect_inputs(out, model_path, *source.paths, storage=storage)
    from dask_uat.export import write_predictions
    from dask_uat.export.meanings import STD_CAVEAT

    model = load_model(model_path, storage)
    queries = source.samples_for(model.schema_)
    settings["keep"] = "all" if keep == ["all"] else keep
    written = write_predictions(
        model, queries, out, storage_options=options_for(out, storage), **settings
    )
    if settings["return_std"] and saved_kind(model_path, storage) == "model":
        note(STD_CAVEAT)
    if source.where is not None:
        note(f"--where filtered out {counted(written.n_filtered, 'row')}, kept with no prediction.")
    if n_unanswered := written.n_unanswered - written.n_filtered:
        warn(
            f"no prediction for {counted(n_unanswered, 'row')}: an input is missing, or "
            "the model has no value there."
        )
    note(f"Wrote {out}: {counted(written.n_rows, 'row')}.")


@click.command()
@click.argument("model_path", metavar="MODEL")
@options.output("FILE", "The .nc, .zarr or .tif; or for contours, .gpkg, .geojson, .fgb or .shp.")
@click.option(
    "--spacing", type=LENGTHS, help="The side of a surface's cells. [default: to suit the samples]"
)
@click.option("--bounds", type=BOUNDS, help="The part of a surface to write. [default: all]")
@options.align
@options.max_distance
@options.map_systems
@options.like_and_mask
@options.covariate_maps
@options.question
@options.minus
@options.contours
@click.option(
    "--variable",
    metavar="NAME",
    help="Only a surface's prediction, std, noise, probability, slope or hillshade, or a "
    "table's mean, count, p95 and so on. "
    "[default: prediction and std, or all of a table's; for .tif, "
    "prediction or mean]",
)
@options.storage
@on_cluster
def grid(model_path: str, out: str, storage: dict[str, Any], **settings: Any) -> None:
    """Write the grid of a model or a table, or a surface's contours, for map tools.

    The axes are in the order (time, ..., Y, X), with CF attributes.
    """
    protect_inputs(out, model_path, *map_files(settings), storage=storage)
    from dask_uat import export
    from dask_uat.export.contours import are_contours

    saved = load_saved(model_path, storage)
    write: Any = export.write_grid
    unused, reason = ["interval", "base"], "contours are .gpkg, .geojson, .fgb or .shp"
    if are_contours(out):
        write, settings["base"] = export.write_contours, settings["base"] or 0.0
        unused, reason = ["above", "below", "mean_over"], f"{out} holds contours"
    options.refuse_given(unused, reason)
    settings = {name: value for name, value in settings.items() if name not in unused}
    settings["minus"] = level_or_surface(settings["minus"], storage)
    covariates = settings.pop("covariate_maps")
    write(saved, out, covariates=covariates, storage_options=storage, **settings)
    note(f"Wrote {out}.")


@click.command()
@click.argument("model_path", metavar="MODEL")
@options.output("FILE", "The .png, .pdf, .svg or .jpg to write.")
@options.names("--outputs", "The outputs to draw. [default: the first six]")
@click.option(
    "--variable",
    metavar="NAME",
    help="A surface's noise, probability, slope, hillshade, variogram or effects, or a table's "
    "statistic. "
    "[default: prediction or mean]",
)
@options.map_systems
@options.like_and_mask
@options.covariate_maps
@options.question
@options.minus
@options.relief
@options.max_distance
@options.storage
@on_cluster
def plot(model_path: str, out: str, storage: dict[str, Any], **settings: Any) -> None:
    """Draw a model or a table.

    One input gives a curve with its band, two give maps, and more give slices. A surface is drawn
    beside its error map, and anything else beside its counts of samples. Of a network, it
    draws the error at each width, and the inputs' importances.
    """
    protect_inputs(out, model_path, *map_files(settings), storage=storage)
    from dask_uat.export import plot_model

    saved = load_saved(model_path, storage)
    covariates = settings.pop("covariate_maps")
    settings["minus"] = level_or_surface(settings["minus"], storage)
    plot_model(saved, out, covariates=covariates, storage_options=storage, **settings)
    note(f"Wrote {out}.")
