"""The commands that size a job: the samples that it needs, and the cost of a width."""

from dataclasses import asdict
from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import require_writable_folder
from dask_uat.command.reporting import counted, note, print_json, print_lines, readable
from dask_uat.command.values import BOUNDS, NUMBERS, WHOLE, WHOLES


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
@click.option(
    "--width",
    type=WHOLES,
    required=True,
    help="The hidden width F, such as 1e9; with --rows, several.",
)
@click.option("--rows", type=WHOLE, help="Fit a network to this many rows of a built-in function.")
@click.option(
    "--inputs", type=WHOLE, default="8", show_default=True, help="That function's inputs."
)
@click.option(
    "--out", "-o", metavar="FILE", help="With --rows, a picture (.png, .pdf, .svg, .jpg)."
)
@options.overwrite
@click.option(
    "--clusters", type=WHOLE, default="32", show_default=True, help="The number of codes."
)
@options.network
@options.as_json
@on_cluster
def scale_test(width: Any, rows: int | None, as_json: bool, **flags: Any) -> None:
    """Find what a width costs, with no file.

    With --rows it fits a network at each width, and gives its error, time and peak memory.
    Without, it times the uniform model's random network alone.

    \b
    dask-uat scale-test --rows 1e7 --inputs 8 --width 1e4,1e5,1e6 --out widths.png
    """
    widths = width if isinstance(width, list) else [width]
    of_fits = {name: flags.pop(name) for name in ("inputs", "out", "overwrite")}
    of_encoder = {name: flags.pop(name) for name in ("clusters", "method")}
    if rows is not None:
        options.refuse_given(of_encoder, "--rows is given")
        _test_fits(rows, widths, as_json, **of_fits, **flags)
        return
    options.refuse_given(of_fits, "--rows is not given")
    if len(widths) > 1:
        raise click.UsageError("--width takes several values only with --rows.")
    _test_encoder(widths[0], as_json, **of_encoder, **flags)


def _test_fits(
    rows: int,
    widths: list[int],
    as_json: bool,
    inputs: int,
    out: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    from dask.utils import format_bytes

    from dask_uat.export import plots
    from dask_uat.wide.scaling import NOISE, try_widths

    if out is not None:
        require_writable_folder(out)
    destination = None if out is None else plots.plot_destination(out, overwrite, None)
    trials = [asdict(trial) for trial in try_widths(rows, inputs, widths, **settings)]
    if as_json:
        facts = {"rows": rows, "inputs": inputs, "noise": NOISE, "device": settings["device"]}
        print_json(facts | {"widths": trials})
    else:
        click.echo(f"{'width':>14}{'error':>12}{'seconds':>12}{'peak memory':>14}")
        for each in trials:
            click.echo(
                f"{each['width']:>14,}{each['error']:>12.4g}{each['seconds']:>12.1f}"
                f"{format_bytes(each['peak_memory']):>14}"
            )
    if destination is not None:
        from dask_uat.export.drawing.widths import draw_trials

        title = f"{rows:,} rows of {counted(inputs, 'input')}"
        plots.save_figure(lambda: draw_trials(trials, title), destination)
        note(f"Wrote {out}.")


def _test_encoder(width: int, as_json: bool, **settings: Any) -> None:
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
