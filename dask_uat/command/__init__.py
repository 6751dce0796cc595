"""The ``dask-uat`` command.

Each command imports the library when it runs, so that ``--help`` and mistakes in the
arguments are answered at once.
"""

import click

from dask_uat.command import check, demo, exporting, fitting, info, network, sizing, surface, volume
from dask_uat.command.reporting import ReportingGroup
from dask_uat.runtime.version import __version__


@click.group(
    cls=ReportingGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        demo.demo,
        surface.surface,
        network.network,
        check.check,
        volume.volume,
        fitting.denoise,
        fitting.fit,
        fitting.finetune,
        exporting.predict,
        exporting.grid,
        exporting.plot,
        info.info,
        sizing.plan,
        sizing.scale_test,
    ],
)
@click.version_option(__version__, prog_name="dask-uat")
@click.option("--traceback", is_flag=True, help="Show where an error arose, for a bug report.")
def main(traceback: bool) -> None:
    """Turn noisy, scattered samples into a small model or map, with errors that can be trusted."""
