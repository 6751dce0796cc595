"""The commands that read samples and save a table or a model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.info import model_summary, table_summary
from dask_uat.command.locations import check_store, options_for
from dask_uat.command.reading import load_model, open_for, open_source, samples_or_table
from dask_uat.command.reporting import note, warn_of_dropped
from dask_uat.command.values import NUMBERS, WHOLE, WHOLES


@dataclass(frozen=True)
class Job:
    """The samples that a command reads, and the store that it writes."""

    kind: str
    sources: tuple[str, ...]
    inputs: list[str] | None
    target: list[str] | None
    weight: str | None
    out: str
    overwrite: bool
    storage: dict[str, Any]

    def check_output(self, *other_inputs: str) -> None:
        used = (*other_inputs, *self.sources)
        check_store(self.out, self.kind, used, self.overwrite, self.storage)

    def save(self, result: Any, dropped: dict[str, int], summary: str) -> None:
        warn_of_dropped(dropped)
        storage = options_for(self.out, self.storage)
        result.save(self.out, overwrite=self.overwrite, storage_options=storage)
        note(f"Wrote {self.out}: {summary}.")


def _samples_to(kind: str, inputs: options.Decorator) -> options.Decorator:
    """Add the flags of a ``Job``, and pass them to the command as one."""

    def gather(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**flags: Any) -> None:
            job = Job(kind, *(flags.pop(field.name) for field in fields(Job)[1:]))
            command(job=job, **flags)

        return run

    return options.together(
        click.argument("sources", metavar="SOURCE...", nargs=-1, required=True),
        inputs,
        options.target_and_weight,
        options.output(kind.upper(), "The Zarr store to write."),
        options.storage,
        gather,
    )


@click.command()
@_samples_to("table", options.inputs)
@click.option("--q", type=WHOLES, help="Cubes per axis.")
@options.grid_and_checkpoint
@on_cluster
def denoise(job: Job, **grid: Any) -> None:
    """Reduce samples to a table of cubes.

    The table holds the count, mean and variance of each occupied cube. Tables with the same
    --bounds and the same --q or --spacing can be merged by `fit`.
    """
    if (grid["q"] is None) == (grid["spacing"] is None):
        raise click.UsageError("Give either --q or --spacing.")
    job.check_output()
    from dask_uat import cubes

    samples = open_source(job.sources, job.storage, job.inputs, job.target, job.weight)
    table = cubes.denoise(samples, **grid)
    job.save(table, table.dropped, table_summary(table))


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
def fit(job: Job, **settings: Any) -> None:
    """Fit a model to samples, or to saved tables.

    A SOURCE is a file, folder, glob or URL of Zarr, Parquet, CSV, NetCDF, LAS or LAZ data.
    Tables from `denoise` need no --inputs or --target, and several are merged.
    """
    job.check_output()
    from dask_uat import UniformRegressor

    samples = samples_or_table(job.sources, job.storage, job.inputs, job.target, job.weight)
    model = UniformRegressor(**settings).fit(samples)
    job.save(model, model.table_.dropped, model_summary(model))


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
def finetune(job: Job, model_path: str, unseen: str) -> None:
    """Fit a model's classes to a new target, from few samples.

    The new model has the keys, classes and encoder of MODEL, and values from SOURCE alone.
    """
    job.check_output(model_path)
    model = load_model(model_path, job.storage)
    inputs = job.inputs or model.schema_.input_names
    samples = open_for(model.schema_, job.sources, job.storage, inputs, job.target, job.weight)
    tuned = model.fine_tune(samples, unseen=unseen)
    job.save(tuned, tuned.table_.dropped, model_summary(tuned))
