"""The command that measures how much there is under a surface, or between two."""

import json
from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.cluster import on_cluster
from dask_uat.command.locations import (
    options_for,
    protect_inputs,
    require_writable_folder,
)
from dask_uat.command.reading import level_or_surface, load_surface
from dask_uat.command.reporting import counted, note, print_json, print_lines, readable
from dask_uat.command.values import LENGTHS


@click.command()
@click.argument("model_path", metavar="MODEL")
@options.minus
@click.option(
    "--min-change",
    type=float,
    default=0,
    metavar="K",
    help="Count as fill or cut only what is over this many std from zero, such as 2.",
)
@click.option(
    "--within",
    metavar="FILE",
    help="A GIS file of polygons, or hull for the samples' outline. [default: the bounds]",
)
@click.option("--by", metavar="FIELD", help="Give a row for each polygon, named by this field.")
@options.mean_over
@click.option("--out", "-o", metavar="FILE", help="Write the figures to .csv or .parquet.")
@options.overwrite
@click.option("--spacing", type=LENGTHS, help="Between values. [default: as the detail needs]")
@options.covariate_maps
@options.as_json
@options.storage
@on_cluster
def volume(
    model_path: str,
    minus: str | None,
    min_change: float,
    within: str | None,
    by: str | None,
    mean_over: Any,
    out: str | None,
    overwrite: bool,
    spacing: Any,
    covariate_maps: dict[str, str],
    as_json: bool,
    storage: dict[str, Any],
) -> None:
    """Measure a surface's volume, mean, fill and cut, each with its error.

    \b
    dask-uat volume after.zip --minus before.zip --within pit.geojson
    dask-uat volume soil.zip --within fields.gpkg --by name --out fields.csv
    """
    from dask_uat.export.frames import flat, frame_destination, write_frame

    destination = None
    if out is not None:
        protect_inputs(out, *filter(None, [model_path, minus, within]), storage=storage)
        require_writable_folder(out)
        destination = frame_destination(out, overwrite, options_for(out, storage))
    model = load_surface(model_path, storage)
    found = model.integrate(
        within,
        by=by,
        mean_over=mean_over,
        minus=level_or_surface(minus, storage),
        min_change=min_change,
        spacing=spacing,
        covariates=covariate_maps,
        storage_options=storage,
    )
    is_frame = hasattr(found, "columns")
    rows = flat(found if is_frame else _as_frame(found, model.schema_))
    if as_json:
        print_json(
            {
                "rows": json.loads(
                    rows.to_json(orient="records", date_format="iso", double_precision=15)
                )
            }
            if is_frame
            else found.summary()
        )
    elif not is_frame:
        print_lines(_lines(model, found))
    elif destination is None:
        click.echo("\n".join(map(readable, rows.to_string(index=False).split("\n"))))
    if destination is not None:
        write_frame(rows, destination)
        note(f"Wrote {out}: {counted(len(rows), 'row')}.")


def _as_frame(found: Any, schema: Any) -> Any:
    import numpy as np

    from dask_uat.surface.measuring import by_output

    shape = (1, schema.n_outputs)
    return by_output(schema, None, {k: np.broadcast_to(v, shape) for k, v in vars(found).items()})


def _lines(model: Any, found: Any) -> dict[str, str]:
    import numpy as np

    from dask_uat.models.map_axes import ground_unit
    from dask_uat.samples.units import same_unit
    from dask_uat.surface.simulation.extent import has_map

    schema = model.schema_
    length = ground_unit(schema, model.bounds_) if has_map(schema) else None
    area = f"{length}²" if length else ""
    lines = {"area": f"{_rounded(found.area, found.area * 1e-5)} {area}".strip()}
    for output, label in enumerate(schema.output_labels):
        height = schema.output_unit(output)
        is_length = height and length and same_unit(height, length)
        unit = f"{length}³" if is_length else area and f"{height or label} × {area}"
        for name, value, std, its_unit in (
            ("volume", found.value, found.std, unit),
            ("above zero (fill)", found.above, found.above_std, unit),
            ("below zero (cut)", found.below, found.below_std, unit),
            ("mean", found.mean, found.mean_std, height or ""),
        ):
            value, std = np.ravel(value)[output], np.ravel(std)[output]
            step = max(std, np.ravel(found.mean_std if name == "mean" else found.std)[output] / 100)
            name += f" of {readable(label)}" if schema.n_outputs > 1 else ""
            lines[name] = f"{_rounded(value, step)} ± {_rounded(std, step)} {its_unit}".strip()
    return lines


def _rounded(value: float, error: float) -> str:
    """To the error's second digit."""
    if not 1e-12 < error < 1e15:
        return f"{value:.6g}"
    digits = 1 - int(f"{error:e}".partition("e")[2])
    return f"{round(value, digits):,.{max(digits, 0)}f}"
