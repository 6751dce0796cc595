"""The command that fits a wide network to a table."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import check_store
from dask_uat.command.reading import Source, source_flags
from dask_uat.command.saving import save
from dask_uat.command.summaries import network_summary


@click.command()
@source_flags(
    options.names("--inputs", "The input columns or arrays. [default: every other column]"),
    options.target_and_weight,
    options.names("--covariates", "More inputs."),
    click.option("--group", metavar="NAME", help="A column whose rows are held out together."),
)
@options.output("MODEL", "The .zarr or .zip to write.")
@options.width
@options.device
@options.checkpoint
@options.seed
@on_cluster
def network(source: Source, out: str, overwrite: bool, **settings: Any) -> None:
    """Fit a wide random network to a table of many inputs.

    An input may be a number, a date or text, and may be missing. No setting is needed.

    \b
    dask-uat network runs.parquet --target payoff --out model.zarr
    """
    check_store(out, "network", source.paths, overwrite, source.storage)
    from dask_uat import NetworkRegressor

    model = NetworkRegressor(**settings).fit(source.with_other_columns().samples())
    save(model, source, out, overwrite, network_summary)
