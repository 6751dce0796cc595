"""Open what a command's arguments name: samples, tables and models."""

import os
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from dask_uat.command.locations import matches, options_for, saved_kind

if TYPE_CHECKING:
    from dask_uat import CubeTable, UniformRegressor
    from dask_uat.samples import Samples, Schema

Names = Sequence[str] | None


def load_saved(path: str, storage: dict[str, Any]) -> Any:
    from dask_uat import load

    return load(path, storage_options=options_for(path, storage))


def load_model(path: str, storage: dict[str, Any]) -> "UniformRegressor":
    if saved_kind(path, storage) == "table":
        raise ValueError(
            f"{path} is a table, not a model. Make one with `dask-uat fit TABLE --out MODEL`."
        )
    return load_saved(path, storage)


def open_source(
    sources: Sequence[str],
    storage: dict[str, Any],
    inputs: Names,
    target: Names = None,
    weight: str | None = None,
) -> "Samples":
    from dask_uat import open_samples

    _require_distinct(sources)
    for source in sources:
        if kind := saved_kind(source, storage):
            raise ValueError(f"{source} is a saved {kind}, but this needs a source of samples.")
    return open_samples(
        list(sources),
        inputs=inputs,
        target=target,
        weight=weight,
        storage_options=options_for(" ".join(sources), storage),
    )


def open_for(
    fitted: "Schema",
    sources: Sequence[str],
    storage: dict[str, Any],
    inputs: Names,
    target: Names = None,
    weight: str | None = None,
) -> "Samples":
    """Samples for a model: by its own inputs' names, or by ``inputs`` in the place of those."""
    from dask_uat.command.renaming import Renamed

    known = fitted.input_names
    if known is None or inputs is None:
        return open_source(sources, storage, inputs, target, weight)
    if sorted(map(str.casefold, inputs)) == sorted(map(str.casefold, known)):
        return open_source(sources, storage, known, target, weight)
    return Renamed(open_source(sources, storage, inputs, target, weight), known)


def samples_or_table(
    sources: Sequence[str],
    storage: dict[str, Any],
    inputs: Names,
    target: Names,
    weight: str | None,
) -> "Samples | CubeTable":
    """The samples of the sources or, if they are saved tables, all of those as one."""
    from dask_uat import CubeTable

    paths = [path for source in sources for path in matches(source, storage)]
    if saved_kind(paths[0], storage) != "table":
        return open_source(sources, storage, inputs, target, weight)
    if inputs or target or weight:
        raise ValueError(
            f"{paths[0]} is a saved table, whose columns were chosen when it was made. "
            "Leave out --inputs, --target and --weight."
        )
    _require_distinct(paths)

    def merge(table: CubeTable, path: str) -> CubeTable:
        other = load_saved(path, storage)
        if not isinstance(other, CubeTable):
            raise ValueError(f"{path} is a model, and only tables can be merged.")
        try:
            return table.merge(other)
        except ValueError as error:
            raise ValueError(f"Cannot merge {path} with {paths[0]}. {error}") from error

    return reduce(merge, paths[1:], load_saved(paths[0], storage))


def _require_distinct(paths: Sequence[str]) -> None:
    seen = set()
    for path in paths:
        place = path.rstrip("/") if "://" in path else os.path.realpath(path)
        if place in seen:
            raise ValueError(f"{path} is named twice, so its rows would count twice. Name it once.")
        seen.add(place)
