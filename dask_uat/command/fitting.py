"""The commands that read samples and save a table or a model."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.info import model_summary, table_summary
from dask_uat.command.locations import check_store, options_for
from dask_uat.command.reading import load_model, open_for, open_source, samples_or_table
from dask_uat.command.reporting import note, warn_of_dropped
from dask_uat.command.values import NUMBERS, WHOLE, WHOLES


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.inputs
@options.target_and_weight
@options.output("TABLE", "The Zarr store to write.")
@click.option("--q", type=WHOLES, help="Cubes per axis.")
@options.grid_and_checkpoint
@options.storage
@on_cluster
def denoise(
    sources: tuple[str, ...],
    inputs: list[str] | None,
    target: list[str] | None,
    weight: str | None,
    out: str,
    overwrite: bool,
    storage: dict[str, Any],
    **grid: Any,
) -> None:
    """Reduce samples to a table of cubes.

    The table holds the count, mean and variance of each occupied cube. Tables with the same
    --bounds and the same --q or --spacing can be merged by `fit`.
    """
    if (grid["q"] is None) == (grid["spacing"] is None):
        raise click.UsageError("Give either --q or --spacing.")
    check_store(out, "table", sources, overwrite, storage)
    from dask_uat import denoising

    table = denoising.denoise(open_source(sources, storage, inputs, target, weight), **grid)
    warn_of_dropped(table.dropped)
    table.save(out, overwrite=overwrite, storage_options=options_for(out, storage))
    note(f"Wrote {out}: {table_summary(table)}.")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.inputs
@options.target_and_weight
@options.output("MODEL", "The Zarr store to write.")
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
@options.storage
@on_cluster
def fit(
    sources: tuple[str, ...],
    inputs: list[str] | None,
    target: list[str] | None,
    weight: str | None,
    out: str,
    overwrite: bool,
    storage: dict[str, Any],
    **settings: Any,
) -> None:
    """Fit a model to samples, or to saved tables.

    A SOURCE is a file, folder, glob or URL of Zarr, Parquet, CSV, NetCDF, LAS or LAZ data.
    Tables from `denoise` need no --inputs or --target, and several are merged.
    """
    check_store(out, "model", sources, overwrite, storage)
    from dask_uat import UniformRegressor

    samples = samples_or_table(sources, storage, inputs, target, weight)
    _save(UniformRegressor(**settings).fit(samples), out, overwrite, storage)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.model_inputs
@options.target_and_weight
@options.output("MODEL", "The Zarr store to write.")
@click.option(
    "--unseen",
    type=click.Choice(["raise", "nan"], case_sensitive=False),
    default="raise",
    show_default=True,
    help="For classes without new samples: stop, or predict NaN.",
)
@options.storage
@on_cluster
def finetune(
    model_path: str,
    sources: tuple[str, ...],
    inputs: list[str] | None,
    target: list[str] | None,
    weight: str | None,
    out: str,
    overwrite: bool,
    unseen: str,
    storage: dict[str, Any],
) -> None:
    """Fit a model's classes to a new target, from few samples.

    The new model has the keys, classes and encoder of MODEL, and values from SOURCE alone.
    """
    check_store(out, "model", (model_path, *sources), overwrite, storage)
    model = load_model(model_path, storage)
    schema = model.schema_
    samples = open_for(schema, sources, storage, inputs or schema.input_names, target, weight)
    _save(model.fine_tune(samples, unseen=unseen), out, overwrite, storage)


def _save(model: Any, out: str, overwrite: bool, storage: dict[str, Any]) -> None:
    warn_of_dropped(model.table_.dropped)
    model.save(out, overwrite=overwrite, storage_options=options_for(out, storage))
    note(f"Wrote {out}: {model_summary(model)}.")
