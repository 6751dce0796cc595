"""The command that takes samples to a smooth map in one step."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.reading import Source, source_flags
from dask_uat.command.reporting import note, warn_of_dropped
from dask_uat.command.summaries import surface_summary
from dask_uat.command.values import LENGTHS, LIMITS, NUMBER, NUMBERS, WITH_HEIGHT

#: The estimator's arguments, which `check` takes too.
settings = options.together(
    click.option(
        "--spacing",
        type=LENGTHS.or_words(auto="auto"),
        default="auto",
        show_default=True,
        help="The finest detail, and the side of a grid's cells, in the inputs' units.",
    ),
    options.domain,
    click.option(
        "--statistic",
        default="mean",
        show_default=True,
        metavar="NAME",
        help="What to follow in a cube: mean or, with --spacing, min, max, median or such as p95.",
    ),
    click.option(
        "--smoothing",
        type=NUMBER.or_words(auto="auto"),
        default="auto",
        show_default=True,
        help="More is smoother; 1 takes all the scatter between neighbours for noise.",
    ),
    click.option(
        "--tolerance",
        type=NUMBERS.or_words(auto="auto"),
        default="auto",
        show_default=True,
        help="How far rounding the model may move a prediction; 0 is no rounding.",
    ),
    click.option(
        "--tension",
        type=click.FloatRange(0, 1),
        default=0,
        help="At 1, gaps such as lakes are spanned like a soap film, within their rim's values.",
    ),
    click.option(
        "--robust", is_flag=True, help="Leave out samples that their neighbours contradict."
    ),
    click.option("--limits", type=LIMITS, help="What no value may pass, such as 0: or 0:100."),
    click.option(
        "--transform",
        type=click.Choice(["log", "angle"], case_sensitive=False),
        help="Fit the target's logarithm, or take it as a direction in degrees.",
    ),
    click.option(
        "--margin", type=LENGTHS, default="0", help="Also use samples this far outside --bounds."
    ),
    options.files("--faults", str, "A GIS file of lines across which the surface may jump."),
    options.files(
        "--breaklines",
        WITH_HEIGHT,
        "Lines across which its slope may jump. It meets any heights, as in coast.shp=0.",
    ),
    options.files(
        "--flatten", WITH_HEIGHT, "Polygons that are level, at their heights or their shores'."
    ),
    options.names("--reference", "The groups whose offsets are 0, and which hold the datum."),
)


@click.command()
@source_flags(options.inputs, options.target_and_weight, options.effects)
@click.option(
    "--out",
    "-o",
    "outs",
    required=True,
    multiple=True,
    metavar="FILE",
    help="A grid (.tif, .nc), a picture (.png, .pdf, .svg, .jpg), contours (.gpkg, .geojson, "
    ".fgb, .shp) or else the model. Repeatable.",
)
@click.option("--error-map", metavar="FILE", help="Also write the grid of std (.tif, .nc, .zarr).")
@click.option("--suspects", metavar="FILE", help="Write what --robust left out (.csv, .parquet).")
@click.option("--offsets", metavar="FILE", help="Write each group's offset (.csv, .parquet).")
@click.option("--throws", metavar="FILE", help="Write the faults' throws (.csv, .parquet).")
@options.overwrite
@settings
@options.max_distance
@options.like_and_mask
@options.covariate_maps
@options.question
@options.minus
@options.contours
@options.relief
@click.option(
    "--variable",
    type=click.Choice(
        ["prediction", "std", "noise", "probability", "slope", "hillshade", "variogram", "effects"]
    ),
    help="What --out shows. [default: prediction and std; for .tif, prediction]",
)
@options.checkpoint
@options.seed
@on_cluster
def surface(source: Source, **flags: Any) -> None:
    """Fit a smooth surface, and write it as maps, pictures or a model.

    A SOURCE is a file, folder, glob or URL of samples, or one or more tables from `denoise`.
    No setting is needed.

    \b
    dask-uat surface survey.csv --inputs x,y --target z --out z.tif --error-map z-error.tif
    """
    from dask_uat.command.products import Products
    from dask_uat.surface.options import PARAMETERS
    from dask_uat.surface.surface import FittedSurface, fit_members

    products = Products.checked(source, flags)
    samples = source.samples_or_table()
    products.check_for(samples, flags["period"], flags["transform"])
    params = {name: flags[name] for name in PARAMETERS}
    model = FittedSurface(fit_members(samples, params), params)
    summary = model.summary()
    warn_of_dropped(summary["dropped"])
    note(f"Fitted {surface_summary(summary)}.")
    for path in products.write(model):
        note(f"Wrote {path}.")
