"""The command that tests a model's settings and errors on samples that are hidden from it."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import (
    map_files,
    options_for,
    protect_inputs,
    require_apart,
    require_writable_folder,
)
from dask_uat.command.reading import Source, source_flags
from dask_uat.command.reporting import note, print_json, readable
from dask_uat.command.surface import settings
from dask_uat.command.values import LENGTHS


@click.command()
@source_flags(options.inputs, options.target_and_weight, options.effects)
@click.option(
    "--model",
    "kind",
    type=click.Choice(["surface", "network"], case_sensitive=False),
    default="surface",
    show_default=True,
    help="What to fit. A network hides groups or else samples.",
)
@click.option(
    "--by",
    type=click.Choice(["auto", "group", "places", "blocks", "samples"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="What is hidden. Auto is each whole --group, or else places that repeat, or else blocks.",
)
@click.option("--block", type=LENGTHS, help="A block's side, in the inputs' units.")
@click.option("--folds", type=int, default=5, show_default=True, help="How many fits to make.")
@click.option(
    "--out",
    "-o",
    "outs",
    multiple=True,
    metavar="FILE",
    help="The residuals (.parquet, .csv, .zarr) or a picture (.png, .pdf, .svg, .jpg). Repeatable.",
)
@options.overwrite
@options.as_json
@settings
@options.width
@options.device
@options.seed
@on_cluster
def check(source: Source, outs: tuple[str, ...], overwrite: bool, kind: str, **flags: Any) -> None:
    """Cross-validate a model: how wrong is it, and do its errors hold?

    It fits as `surface` or `network` does, once for each fold, and predicts the hidden samples.

    \b
    dask-uat check survey.csv --inputs x,y --target z --group line --out report.png
    """
    from dask_uat import NetworkRegressor, SurfaceRegressor, checking
    from dask_uat.checking.report import report_destination

    storage = source.storage
    require_apart(outs, storage)
    for path in outs:
        protect_inputs(path, *source.paths, *map_files(flags), storage=storage)
        require_writable_folder(path)
        report_destination(path, overwrite, options_for(path, storage))
    models: dict[str, Any] = {"surface": SurfaceRegressor(), "network": NetworkRegressor()}
    model = models.pop(kind)
    others = models.popitem()[1].get_params().keys() - model.get_params().keys()
    options.refuse_given(others, f"--model is {kind}")
    source = source.with_other_columns() if kind == "network" else source
    model.set_params(**{name: flags[name] for name in model.get_params() if name in flags})
    hiding = {name: flags[name] for name in ("by", "block", "folds")}
    report = checking.check(model, source.samples(), **hiding)
    if flags["as_json"]:
        print_json(report.summary())
    else:
        click.echo("\n".join(map(readable, str(report).split("\n"))))
    for path in outs:
        report.write(path, overwrite=overwrite, storage_options=options_for(path, storage))
        note(f"Wrote {path}.")
