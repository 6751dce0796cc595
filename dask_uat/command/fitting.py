"""The commands that read samples and save a table or a model."""

from dataclasses import replace
from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import check_store, saved_kind
from dask_uat.command.reading import Source, load_model, source_flags
from dask_uat.command.saving import save
from dask_uat.command.summaries import model_summary, table_summary
from dask_uat.command.values import NUMBERS, WHOLE, WHOLES


def _samples_to(kind: str, inputs: options.Decorator) -> options.Decorator:
    return options.together(
        source_flags(inputs, options.target_and_weight),
        options.output(
            kind.upper(), "The store to write: a folder, or one file if it ends in .zip."
        ),
    )


def _checked(source: Source, samples: Any, bounds: Any) -> Any:
    if source.crs is not None:
        from dask_uat.command.preview import check_crs

        check_crs(samples, bounds)
    return samples


@click.command()
@_samples_to("table", options.inputs)
@click.option("--q", type=WHOLES, help="Cubes per axis.")
@options.grid_and_checkpoint
@options.names(
    "--statistics", "More figures: min, max, median, centroid, or a percentile as in p95."
)
@on_cluster
def denoise(
    source: Source, out: str, overwrite: bool, statistics: list[str] | None, **grid: Any
) -> None:
    """Reduce samples to a table of cubes.

    The table holds the count, mean and variance of each occupied cube. Tables with the same
    --spacing, or the same --q and --bounds, can be merged by `surface` and `fit`.
    """
    if (grid["q"] is None) == (grid["spacing"] is None):
        raise click.UsageError("Give either --q or --spacing.")
    check_store(out, "table", source.paths, overwrite, source.storage)
    from dask_uat.cubes import denoise_any

    samples = _checked(source, source.samples(), grid["bounds"])
    table = denoise_any(samples, statistics=statistics or (), **grid)
    save(table, source, out, overwrite, table_summary)


@click.command()
@_samples_to("model", options.inputs)
@click.option(
    "--q",
    type=WHOLES.or_words(auto="auto", none=None),
    default="auto",
    show_default=True,
    help="Cubes per axis; none keeps every distinct point.",
)
@options.grid_and_checkpoint
@click.option(
    "--eps",
    type=NUMBERS.or_words(auto="auto"),
    default="auto",
    show_default=True,
    help="Clustering moves a value by less than a quarter of this; one, or one per output.",
)
@click.option(
    "--smoothing",
    type=NUMBERS.or_words(auto="auto"),
    default="auto",
    show_default=True,
    help="In cubes; 0 is off.",
)
@click.option(
    "--max-clusters", type=WHOLE, default="2048", show_default=True, help="The most classes."
)
@click.option(
    "--width",
    type=WHOLE.or_words(auto="auto"),
    default="auto",
    show_default=True,
    help="The hidden width F, such as 1e9.",
)
@click.option(
    "--codes",
    type=click.Choice(["spread", "position"], case_sensitive=False),
    default="spread",
    show_default=True,
    help="How a class is put to the network.",
)
@options.network
@on_cluster
def fit(source: Source, out: str, overwrite: bool, **settings: Any) -> None:
    """Fit a model that is constant on cubes, with a worst-case bound.

    A SOURCE is a file, folder, glob or URL of Zarr, Parquet, CSV, NetCDF, LAS or LAZ data.
    Tables from `denoise` need no --inputs or --target, and several are merged. For a smooth map
    with errors that grow in gaps, use `surface`.
    """
    check_store(out, "model", source.paths, overwrite, source.storage)
    from dask_uat import UniformRegressor

    samples = _checked(source, source.samples_or_table(), settings["bounds"])
    save(UniformRegressor(**settings).fit(samples), source, out, overwrite, model_summary)


@click.command()
@click.argument("model_path", metavar="MODEL")
@_samples_to("model", options.model_inputs)
@click.option(
    "--unseen",
    type=click.Choice(["raise", "nan"], case_sensitive=False),
    default="raise",
    show_default=True,
    help="For classes without new samples: stop, or predict NaN.",
)
@on_cluster
def finetune(source: Source, out: str, overwrite: bool, model_path: str, unseen: str) -> None:
    """Fit a model's classes to a new target, from few samples.

    The new model has the keys, classes and encoder of MODEL, and values from SOURCE alone.
    """
    check_store(out, "model", (model_path, *source.paths), overwrite, source.storage)
    if (kind := saved_kind(model_path, source.storage)) in ("surface", "network"):
        raise ValueError(
            f"{model_path} is a {kind}, which has no classes to fine-tune. Fit a new one with "
            f"`dask-uat {kind}`, or fine-tune a model from `dask-uat fit`."
        )
    model = load_model(model_path, source.storage)
    if not model.schema_.source_names:
        source = replace(source, inputs=source.inputs or model.schema_.input_names)
    tuned = model.fine_tune(source.samples_for(model.schema_), unseen=unseen)
    save(tuned, source, out, overwrite, model_summary)
