"""Flags that several commands share."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from dask_uat.command.values import (
    BOUNDS,
    COVARIATE_MAP,
    LENGTHS,
    MEAN_OVER,
    NAMES,
    NUMBERS,
    PERIODS,
    STORAGE_OPTION,
    WHOLE,
)

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def names(flag: str, help: str) -> Decorator:
    """A list of names, given with commas or by repeating the flag; None if it is absent."""
    return click.option(
        flag,
        type=NAMES,
        multiple=True,
        callback=lambda _, __, given: _joined(given),
        help=help,
    )


def files(flag: str, kind: Any, help: str) -> Decorator:
    """A list of GIS files, by repeating the flag; None if it is absent."""
    options = {"type": kind, "metavar": "FILE" if kind is str else None, "multiple": True}
    return click.option(flag, callback=lambda _, __, given: _joined(given), help=help, **options)


def _joined(given: tuple[Any, ...]) -> list[Any] | None:
    """The values of every use of a flag, each of which may have given one or a list."""
    return [v for item in given for v in (item if isinstance(item, list) else [item])] or None


def refuse_given(names: Iterable[str], reason: str) -> None:
    """A flag that would do nothing is a mistake."""
    context = click.get_current_context()
    for name in sorted(names):
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply, since {reason}.")


def output(metavar: str, help: str) -> Decorator:
    return together(
        click.option("--out", "-o", required=True, metavar=metavar, help=help), overwrite
    )


overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an earlier output of this kind."
)
inputs = names("--inputs", "The input columns, arrays or coordinates.")
model_inputs = names("--inputs", "The source's names for the model's inputs, if they differ.")
target_and_weight = together(
    names("--target", "The output column or columns."),
    click.option("--weight", metavar="NAME", help="A column of reliabilities."),
)
effects = together(
    names("--covariates", "Columns that explain the target, such as a height or a class."),
    click.option("--group", metavar="NAME", help="A column whose rows share an error: a line."),
)
project = click.option(
    "--to-crs", metavar="EPSG:N", help="Project the positions to this system as they are read."
)
rows = together(
    click.option(
        "--where", metavar="TEST", help='Keep only such rows, as in "classification in (2, 9)".'
    ),
    click.option(
        "--nodata",
        type=NUMBERS,
        multiple=True,
        callback=lambda _, __, given: _joined(given),
        help="Values that mean missing, such as -9999.",
    ),
    click.option("--crs", metavar="EPSG:N", help="The coordinate system, if the source has none."),
)
text = together(
    click.option("--separator", metavar="CHAR", help="Between a text's cells: ';', tab, space."),
    click.option("--decimal", metavar="CHAR", help="A text's decimal mark: '.' or ','."),
    click.option("--header-line", type=int, metavar="N", help="The line of names; 0 if none."),
)
align = click.option(
    "--align",
    type=click.Choice(["edges", "centers"], case_sensitive=False),
    default="edges",
    show_default=True,
    help="What lies on the multiples of --spacing. Centers suit samples on a lattice.",
)
domain = together(
    click.option("--bounds", type=BOUNDS, help="The domain. [default: the range of the samples]"),
    click.option("--period", type=PERIODS, help="For axes that wrap round, as in 360,none."),
    align,
)
checkpoint = click.option(
    "--checkpoint", metavar="DIR", help="A folder from which a broken run resumes."
)
grid_and_checkpoint = together(
    click.option("--spacing", type=LENGTHS, help="A cube's side in the inputs' units; or --q."),
    domain,
    checkpoint,
)
max_distance = click.option(
    "--max-distance",
    type=LENGTHS,
    help="Give no value farther than this from the samples, in the inputs' units.",
)
like_and_mask = together(
    click.option("--like", metavar="RASTER", help="A raster whose system and cells the map takes."),
    click.option(
        "--mask",
        metavar="hull|FILE",
        help="Give no value outside the samples' outline, or outside a GIS file's polygons.",
    ),
    click.option("--invert-mask", is_flag=True, help="Give no value inside the mask instead."),
)
covariate_maps = click.option(
    "--covariate-map",
    "covariate_maps",
    type=COVARIATE_MAP,
    multiple=True,
    callback=lambda _, __, pairs: dict(pairs),
    help="A covariate at the map's cells: a raster or a value, as in height=dem.tif. Repeatable.",
)
mean_over = click.option(
    "--mean-over",
    type=MEAN_OVER,
    help="Means over periods of an input: time=MS, time=YS, day=7, or edges as in day=0,31,59.",
)
question = together(
    click.option("--above", type=NUMBERS, help="Map the probability of a sample above this."),
    click.option("--below", type=NUMBERS, help="The same below this; with --above, between."),
    mean_over,
)
minus = click.option(
    "--minus", metavar="MODEL|LEVEL", help="Another surface, or a level, to take away."
)
contours = together(
    click.option("--interval", type=float, help="The step between contours."),
    click.option("--base", type=float, help="The level of one contour. [default: 0]"),
)
relief = click.option(
    "--relief/--no-relief", default=None, help="Shade a picture. [default: only of a height]"
)
map_systems = together(
    click.option("--crs", metavar="EPSG:N", help="The samples' system. [default: their own]"),
    click.option("--to-crs", metavar="EPSG:N", help="The system to project a surface's map to."),
)
storage = click.option(
    "--storage-option",
    "storage",
    type=STORAGE_OPTION,
    multiple=True,
    callback=lambda _, __, pairs: dict(pairs),
    help="An fsspec option for URLs, such as anon=true or endpoint_url=URL. May be repeated.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = click.option(
    "--random-state", "--seed", type=int, default=0, show_default=True, help="The seed."
)
device = click.option(
    "--device",
    type=click.Choice(["cpu", "gpu"], case_sensitive=False),
    default="cpu",
    show_default=True,
    help="Where the features are made.",
)
width = click.option(
    "--width",
    type=WHOLE.or_words(auto="auto"),
    default="auto",
    show_default=True,
    help="A network's random features in all, such as 1e7; 0 is the embedding alone.",
)
network = together(
    click.option(
        "--method",
        type=click.Choice(["projected", "dense"], case_sensitive=False),
        default="projected",
        show_default=True,
        help="How the second layer is drawn.",
    ),
    device,
    seed,
)
delta = click.option(
    "--delta", type=float, default=0.05, show_default=True, help="The chance that the bound fails."
)
