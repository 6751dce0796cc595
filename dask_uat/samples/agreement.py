"""Samples that are used together must mean the same by their numbers."""

from collections.abc import Sequence
from dataclasses import replace

from dask_uat.samples.crs import (
    crs_name,
    has_shift,
    same_crs,
    same_heights,
    same_positions,
    vertical,
    with_heights_of,
)
from dask_uat.samples.schema import Schema
from dask_uat.samples.units import same_unit

Units = tuple[str | None, ...]


def agreed(first: Schema, second: Schema, first_label: str, second_label: str) -> Schema:
    """``first``, with the coordinate system and units that either knows. They must not differ."""
    if first.crs and second.crs and not same_positions(first.crs, second.crs):
        raise ValueError(
            f"The coordinate system of {first_label} is {crs_name(first.crs)}, but that of "
            f"{second_label} is {crs_name(second.crs)}. Reproject one of them, with to_crs= in "
            "open_samples or --to-crs in a command."
        )
    if _may_hold_heights(first) and _may_hold_heights(second):
        require_same_heights(first.crs, second.crs, first_label, second_label)

    def units(ours: Units, theirs: Units, labels: Sequence[str]) -> Units:
        if not (ours and theirs):
            return ours or (theirs if len(theirs) == len(labels) else ())
        for label, unit, other in zip(labels, ours, theirs, strict=True):
            if unit and other and not same_unit(unit, other):
                raise ValueError(
                    f"{label!r} has the units {unit!r} in {first_label}, but {other!r} in "
                    f"{second_label}. Convert one of them, or correct its units."
                )
        return tuple(unit or other for unit, other in zip(ours, theirs, strict=True))

    return replace(
        first,
        crs=fuller(first.crs, second.crs),
        input_units=units(first.input_units, second.input_units, first.input_labels),
        output_units=units(first.output_units, second.output_units, first.output_labels),
        covariate_units=units(first.covariate_units, second.covariate_units, first.covariate_names),
    )


def require_same_heights(
    first: str | None, second: str | None, first_label: str, second_label: str
) -> None:
    if not same_heights(first, second):
        ours, theirs = (crs_name(str(vertical(each))) for each in (first, second))
        raise ValueError(
            f"The heights of {first_label} are in {ours}, but those of {second_label} are in "
            f"{theirs}, and only positions are projected. Convert the heights of one of them "
            "first, as with PDAL or gdalwarp."
        )


def _may_hold_heights(schema: Schema) -> bool:
    """Bare places on a map have none, whatever their file's system says."""
    return schema.n_inputs != 2 or bool(schema.n_outputs or schema.covariate_names)


def with_given_crs(schema: Schema, given: str | None, label: str) -> Schema:
    if given and schema.crs and not same_crs(given, schema.crs):
        raise ValueError(
            f"crs is {crs_name(given)}, but {label} declares {crs_name(schema.crs)}. "
            "Leave crs out: it names the system of a source that has none, and reprojects nothing."
            " To project the positions, give to_crs."
        )
    return replace(schema, crs=fuller(schema.crs, given))


def fuller(first: str | None, second: str | None) -> str | None:
    """Of two systems that agree, all that either says: of heights, and of the way to WGS 84."""
    if not (first and second) or first == second:
        return first or second
    placed = second if has_shift(second) else first
    return with_heights_of(placed, first if vertical(first) else second)
