"""Open what a command's arguments name: samples, tables and models."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import click

from dask_uat.command import options
from dask_uat.command.locations import matches, options_for, saved_kind

if TYPE_CHECKING:
    from dask_uat.cubes import CubeTable, ShardedTable
    from dask_uat.samples import Samples, Schema

_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__")


def load_saved(path: str, storage: dict[str, Any]) -> Any:
    from dask_uat.loading import load_for_command

    return load_for_command(path, options_for(path, storage))


def load_model(path: str, storage: dict[str, Any]) -> Any:
    if saved_kind(path, storage) == "table":
        raise ValueError(
            f"{path} is a table, not a model. Make one with `dask-uat surface TABLE --out MODEL`, "
            "or with `dask-uat fit`."
        )
    return load_saved(path, storage)


def load_surface(path: str, storage: dict[str, Any]) -> Any:
    if saved_kind(path, storage) == "model":
        raise ValueError(
            f"{path} is a model from `dask-uat fit`, whose errors cannot be summed. Fit the "
            "samples again with `dask-uat surface`."
        )
    return load_model(path, storage)


def level_or_surface(text: str | None, storage: dict[str, Any]) -> Any:
    """What ``--minus`` names."""
    if text is None:
        return None
    if saved_kind(text, storage):
        return load_surface(text, storage)
    try:
        return float(text)
    except ValueError:
        raise ValueError(
            f"--minus is {text!r}, which is neither a saved surface nor a number such as 102.5."
        ) from None


@dataclass(frozen=True)
class Source:
    """The files that a command reads, and which of their columns and rows."""

    paths: tuple[str, ...]
    storage: dict[str, Any]
    inputs: Sequence[str] | None = None
    target: Sequence[str] | None = None
    weight: str | None = None
    covariates: Sequence[str] | None = None
    group: str | None = None
    where: str | None = None
    nodata: Sequence[float] | None = None
    crs: str | None = None
    to_crs: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None

    def samples(self) -> "Samples":
        from dask_uat import open_samples

        _require_distinct(self.paths)
        for path in self.paths:
            if kind := saved_kind(path, self.storage):
                raise ValueError(f"{path} is a saved {kind}, but this needs a source of samples.")
        return open_samples(
            list(self.paths),
            inputs=self.inputs,
            target=self.target,
            weight=self.weight,
            covariates=self.covariates or (),
            group=self.group,
            where=self.where,
            nodata=self.nodata,
            crs=self.crs,
            to_crs=self.to_crs,
            separator=self.separator,
            decimal=self.decimal,
            header_line=self.header_line,
            storage_options=options_for(" ".join(self.paths), self.storage),
        )

    def with_other_columns(self) -> "Source":
        """With all other columns as inputs, unless some are named or plain from the layout."""
        from dask_uat.samples.selection import fold

        if self.inputs or (opened := self.samples()).schema.n_inputs or not self.target:
            return self
        taken = [*self.target, self.weight, *(self.covariates or ()), self.group]
        taken_names = {fold(name) for name in taken if name}
        # A column with no name, or with pandas' name for one, is a frame's index.
        others = (name for name in opened.sources[0].columns() if fold(name) not in taken_names)
        return replace(self, inputs=[name for name in others if not _INDEX.fullmatch(name)] or None)

    def samples_for(self, fitted: "Schema") -> "Samples":
        """Samples for a model: by its own inputs' names, or by ``inputs`` in the place of those."""
        from dask_uat.command.renaming import Renamed

        known = fitted.input_names
        if known is None or self.inputs is None or fitted.source_names:
            return self.samples()
        if sorted(map(str.casefold, self.inputs)) == sorted(map(str.casefold, known)):
            return replace(self, inputs=known).samples()
        return Renamed(self.samples(), known)

    def samples_or_table(self) -> "Samples | CubeTable | ShardedTable":
        """The samples or, if the paths name saved tables, all of those as one."""
        paths = [path for pattern in self.paths for path in matches(pattern, self.storage)]
        if saved_kind(paths[0], self.storage) != "table":
            return self.samples()
        chosen = ("inputs", "target", "weight", "covariates", "group", "where", "nodata", "to_crs")
        flags = {name: f"--{name}".replace("_", "-") for name in chosen}
        if given := [flags[name] for name in chosen if getattr(self, name) is not None]:
            raise ValueError(
                f"{paths[0]} is a saved table, whose columns and rows were chosen when it was "
                f"made. Leave out {' and '.join(given)}."
            )
        _require_distinct(paths)
        table = _merged(paths, self.storage)
        return table if self.crs is None else _with_crs(table, self.crs, paths[0])


def source_flags(*columns: options.Decorator) -> options.Decorator:
    """Add the flags of a ``Source``, and pass them to the command as one."""

    def gather(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**flags: Any) -> None:
            names = [field.name for field in fields(Source) if field.name in flags]
            command(source=Source(**{name: flags.pop(name) for name in names}), **flags)

        return run

    paths = click.argument("paths", metavar="SOURCE...", nargs=-1, required=True)
    return options.together(
        paths, *columns, options.rows, options.project, options.text, options.storage, gather
    )


def _merged(paths: Sequence[str], storage: dict[str, Any]) -> "CubeTable | ShardedTable":
    from dask_uat.cubes import merge_tables

    tables = []
    for path in paths:
        if saved_kind(path, storage) not in ("table", None):
            raise ValueError(f"{path} is a model, and only tables can be merged.")
        tables.append(load_saved(path, storage))
    try:
        return tables[0] if len(tables) == 1 else merge_tables(tables)
    except ValueError:
        # Only a pair can say which table is at fault.
        for path, table in zip(paths[1:], tables[1:], strict=True):
            try:
                merge_tables([tables[0], table])
            except ValueError as error:
                raise ValueError(f"Cannot merge {path} with {paths[0]}. {error}") from error
        raise


def _with_crs(table: Any, crs: str, path: str) -> Any:
    from dask_uat.samples.agreement import with_given_crs
    from dask_uat.samples.crs import crs_text

    return replace(table, schema=with_given_crs(table.schema, crs_text(crs), path))


def _require_distinct(paths: Sequence[str]) -> None:
    seen = set()
    for path in paths:
        place = path.rstrip("/") if "://" in path else os.path.realpath(path)
        if place in seen:
            raise ValueError(f"{path} is named twice, so its rows would count twice. Name it once.")
        seen.add(place)
