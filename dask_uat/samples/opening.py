"""``open_samples``: from a path, folder, glob or URL to lazy samples."""

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.samples.base import Samples
from dask_uat.samples.by_file import GroupedByFile, names_files
from dask_uat.samples.crs import crs_text
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import without_secrets
from dask_uat.samples.formats.recognising import file_sources
from dask_uat.samples.frames import FrameSource, is_frame
from dask_uat.samples.layout import Roles
from dask_uat.samples.objects import is_instance
from dask_uat.samples.opened import OpenedSamples, describe_columns
from dask_uat.samples.request import Request
from dask_uat.samples.selection import Source, fold
from dask_uat.samples.where import parse_where


def open_samples(
    source: Any,
    *,
    inputs: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    weight: str | None = None,
    covariates: str | Sequence[str] = (),
    group: str | None = None,
    where: str | None = None,
    nodata: float | Sequence[float] | None = None,
    crs: Any = None,
    to_crs: Any = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Samples:
    """Open tables, grids, point clouds, GIS files or rasters as samples, without reading rows.

    Parameters
    ----------
    source
        A path, folder, glob or fsspec URL, a list of those, a pandas or dask frame, or an open
        Zarr or xarray object.
    inputs, target
        A name or a list of names, of columns, arrays or coordinates. Names match exactly, or else
        without regard to case. A Zarr group with arrays ``X`` and ``y`` needs none, and the inputs
        of a grid default to its axes. For ``predict``, the model supplies the inputs' names.
        A name may be a path into a group, and an input a part of a date, such as ``time.month``.
    weight
        The name of the samples' weights.
    covariates
        The names of columns that explain the target and are not positions: numbers, dates, or
        classes given as text.
    group
        The name of a column, of numbers or text, whose rows share an error: a line or a cruise.
        ``"file"`` makes each file a group, unless there is a column of that name.
    where
        Which rows to keep, as in ``"classification in (2, 9) and time >= '2020-01-01'"``.
    nodata
        A number, or several, that mean "missing" in the inputs, the target, the weight and the
        covariates.
    crs
        The coordinate system of a source that declares none: anything that ``pyproj.CRS`` reads.
    to_crs
        The system to project the positions to as they are read. They become the first two inputs,
        ``x`` and ``y``.
    separator, decimal, header_line
        For text, in place of the guess: the character between cells (``" "`` for runs of blanks),
        the decimal mark, and the line of names, counted from 1, or 0 if there is none.
    storage_options
        Passed to fsspec: credentials, an endpoint and the like.

    Returns
    -------
    Samples
        They stand for both X and y in ``denoise``, ``fit`` and ``fine_tune``, and for X in
        ``predict``.

    Examples
    --------
    >>> import pandas as pd
    >>> ships = pd.DataFrame({"lat": [24, 25], "lon": -110, "depth": [95, 80], "cruise": "A"})
    >>> open_samples(
    ...     ships, inputs=["lat", "lon"], target="depth", group="cruise", crs=4326, to_crs=32612
    ... )
    <Samples from the frame: 2 rows; inputs x, y; target depth; group cruise>
    """
    names = Roles(_names(inputs, "inputs"), _names(target, "target"), _names(weight, "weight"))
    markers, system = _markers(nodata), None if crs is None else crs_text(crs)
    dialect = Dialect.checked(separator, decimal, header_line)
    label, sources = _sources(source, dict(storage_options or {}), dialect)
    condition = None
    if where is not None:
        condition = parse_where(where, hint=lambda: describe_columns(sources[0]))
    kind = OpenedSamples
    if names_files(group, source, sources[0]):
        kind, group = GroupedByFile, None
    request = Request(names, condition, markers, system, *_effects(covariates, group, names))
    if to_crs is not None:
        request = replace(request, to_crs=crs_text(to_crs))
    samples = kind(label, sources, request)
    samples.storage_options = dict(storage_options) if storage_options else None
    return samples


def _sources(
    source: Any, options: Mapping[str, Any], dialect: Dialect
) -> tuple[str, Sequence[Source]]:
    """What to call them all, and each file or store."""
    if is_instance(source, "zarr", "Group", "Array"):
        from dask_uat.samples.formats.zarr_source import ZarrSource

        opened = ZarrSource(source)
        return opened.label, [opened]
    if is_instance(source, "xarray", "Dataset", "DataArray", "DataTree"):
        from dask_uat.samples.formats.xarray_source import XarraySource

        return XarraySource.label, [XarraySource(source)]
    if is_frame(source):
        return FrameSource.label, [FrameSource(source)]
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(
            f"source must be a path, folder, glob, URL or frame, not {type(source).__name__}. "
            "Arrays can be passed straight to fit, as X and y."
        )
    urls = [os.fspath(path) for path in paths]
    label = without_secrets(urls[0]) + ", ..." * (len(urls) > 1)
    return label, file_sources(urls, options, dialect)


def _effects(covariates: Any, group: Any, names: Roles[str]) -> tuple[tuple[str, ...], str | None]:
    is_empty = isinstance(covariates, list | tuple) and not covariates
    covariates = _names(None if is_empty else covariates, "covariates")
    groups = _names(group, "group")
    if len(groups) > 1:
        raise ValueError(f"group is {list(groups)}, but it must be one column. Join them in one.")
    for role, chosen in (("a covariate", covariates), ("the group", groups)):
        for name in (name for name in chosen if fold(name) in map(fold, names.outputs)):
            raise ValueError(f"{name!r} is both the target and {role}. It cannot explain itself.")
    return covariates, next(iter(groups), None)


def _markers(nodata: Any) -> tuple[float, ...]:
    given = [] if nodata is None else nodata
    values = np.ravel(list(given) if isinstance(given, set) else given)
    if not all(isinstance(value, numbers.Real) for value in values):
        raise TypeError(f"nodata must be a number or several, such as -9999, not {nodata!r:.80}.")
    return tuple(sorted({float(value) for value in values if value == value}))


def _names(value: Any, role: str) -> tuple[str, ...]:
    if value is None:
        return ()
    names = tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{role} must be a name or a list of names, not {value!r:.80}.")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{role} is {list(names)}. Give at least one name, and each name once.")
    return tuple(map(str, names))
