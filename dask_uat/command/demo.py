"""A whole job on made-up samples of a real terrain, with no download."""

from itertools import count
from pathlib import Path

import click

from dask_uat.command.cluster import on_cluster
from dask_uat.command.values import WHOLE


@click.command()
@click.option(
    "--out",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for the samples, the models and the picture. [default: a new dask-uat-demo]",
)
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier demo.")
@click.option("--samples", type=WHOLE, default="4e6", show_default=True, help="How many samples.")
@on_cluster
def demo(out: Path | None, overwrite: bool, samples: int) -> None:
    """Recover a terrain from noisy samples with all three estimators, and draw the results."""
    if samples < 1000:
        raise click.BadParameter(
            f"{samples} is too few. Give 1000 or more.", param_hint="--samples"
        )
    from dask_uat.command.demo_run import run_demo

    if out is None:
        names = ("dask-uat-demo" + (f"-{number}" if number > 1 else "") for number in count(1))
        out = next(path for path in map(Path, names) if overwrite or not path.exists())
    run_demo(out, samples, overwrite)
