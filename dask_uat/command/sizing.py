"""The commands that size a job: the samples that it needs, and the cost of a width."""

from dataclasses import asdict
from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.reporting import print_json, print_lines, readable
from dask_uat.command.values import BOUNDS, NUMBERS, WHOLE


@click.command()
@click.option("--error", type=float, required=True, help="The worst-case error to allow.")
@click.option("--lipschitz", type=NUMBERS, required=True, help="The field's steepest slope.")
@click.option("--sigma", type=float, required=True, help="The noise's standard deviation.")
@click.option("--d", type=WHOLE, required=True, help="The number of inputs.")
@options.delta
@click.option(
    "--n-outputs", type=WHOLE, default="1", show_default=True, help="The number of outputs."
)
@click.option("--bounds", type=BOUNDS, help="The domain. [default: the unit cube]")
@options.as_json
def plan(as_json: bool, **goal: Any) -> None:
    """Find the samples and settings that guarantee an error.

    The samples must be spread evenly over the bounds.
    """
    from dask_uat.uniform import planning

    facts = asdict(planning.plan(**goal))
    if as_json:
        print_json(facts)
        return
    flags = (
        f"--q {','.join(map(str, facts['q']))} --eps {facts['eps']} --smoothing 0 "
        f"--max-clusters {facts['max_clusters']} "
        f"--bounds={','.join(f'{lo}:{hi}' for lo, hi in facts['bounds'])}"
    )
    print_lines(
        {
            "samples": facts["n_samples"],
            "q": facts["q"],
            "eps": facts["eps"],
            "max clusters": facts["max_clusters"],
            "fit with": flags,
        }
    )


@click.command("scale-test")
@click.option("--width", type=WHOLE, required=True, help="The hidden width F, such as 1e9.")
@click.option(
    "--clusters", type=WHOLE, default="32", show_default=True, help="The number of codes."
)
@options.network
@options.as_json
@on_cluster
def scale_test(width: int, as_json: bool, **settings: Any) -> None:
    """Time the random network alone, at any width."""
    from dask.utils import format_bytes

    from dask_uat import encoding

    report = encoding.scale_test(width, **settings)
    if as_json:
        print_json(asdict(report))
        return
    print_lines(
        {
            "width": report.width,
            "clusters": report.clusters,
            "method": f"{report.method}, on the {report.device.upper()}",
            "time": f"{readable(report.seconds)} s",
            "normals per second": f"{report.normals_per_second:.3g}",
            "peak memory": format_bytes(report.peak_memory),
            "condition number": "singular" if report.condition is None else report.condition,
            "residual": report.residual,
            "singular values, layer 1": _span(
                report.layer1_smallest_singular_value, report.layer1_largest_singular_value
            ),
            "singular values, layer 2": _span(
                report.layer2_smallest_singular_value, report.layer2_largest_singular_value
            ),
        }
    )


def _span(smallest: float, largest: float) -> str:
    return f"{readable(smallest)} to {readable(largest)}"
