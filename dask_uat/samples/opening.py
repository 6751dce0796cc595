"""``open_samples``: from a path, folder, glob or URL to lazy samples."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from fsspec.utils import infer_compression

from dask_uat.samples.base import Samples
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File, find_files, without_secrets
from dask_uat.samples.layout import Roles
from dask_uat.samples.objects import is_instance
from dask_uat.samples.opened import OpenedSamples
from dask_uat.samples.selection import Source

_SUFFIXES = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "CSV": (".csv", ".tsv", ".tab", ".psv"),
    "NetCDF": (".nc", ".nc4", ".cdf", ".netcdf"),
    "LAS": (".las", ".laz"),
    # A folder's notes are often called this too, so these count only where there is no other.
    "text": (".txt", ".xyz", ".dat", ".part", ""),
}
_SIGNATURES = {b"PAR1": "Parquet", b"CDF\x01": "NetCDF", b"CDF\x02": "NetCDF", b"LASF": "LAS"}
_SIGNATURES |= {b"CDF\x05": "NetCDF", b"\x89HDF": "NetCDF"}


def open_samples(
    source: Any,
    *,
    inputs: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    weight: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Samples:
    """Open Zarr, Parquet, CSV, NetCDF, LAS or LAZ data as samples, without reading its rows.

    Parameters
    ----------
    source
        A path, folder, glob or fsspec URL, a list of those, or an open Zarr or xarray object.
    inputs, target
        A name or a list of names, of columns, arrays or coordinates. Names match exactly, or else
        without regard to case. A Zarr group with arrays ``X`` and ``y`` needs none, and the inputs
        of a grid default to its axes. For ``predict``, the model supplies the inputs' names.
    weight
        The name of the samples' weights.
    storage_options
        Passed to fsspec: credentials, an endpoint and the like.

    Returns
    -------
    Samples
        They stand for both X and y in ``denoise``, ``fit`` and ``fine_tune``, and for X in
        ``predict``.
    """
    selection = Roles(_names(inputs, "inputs"), _names(target, "target"), _names(weight, "weight"))
    if is_instance(source, "zarr", "Group", "Array"):
        from dask_uat.samples.formats.zarr_source import ZarrSource

        opened = ZarrSource(source)
        return OpenedSamples(opened.label, [opened], selection)
    if is_instance(source, "xarray", "Dataset", "DataArray"):
        from dask_uat.samples.formats.xarray_source import XarraySource

        return OpenedSamples(XarraySource.label, [XarraySource(source)], selection)
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(
            f"source must be a path, folder, glob or URL, not {type(source).__name__}. "
            "Arrays and frames can be passed straight to fit, as X and y."
        )
    urls = [os.fspath(path) for path in paths]
    files = [file for url in urls for file in _data_files(url, dict(storage_options or {}))]
    label = without_secrets(urls[0]) + ", ..." * (len(urls) > 1)
    return OpenedSamples(label, [_source(file) for file in files], selection)


def _names(value: Any, role: str) -> tuple[str, ...]:
    if value is None:
        return ()
    names = tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{role} must be a name or a list of names, not {value!r:.80}.")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{role} is {list(names)}. Give at least one name, and each name once.")
    return tuple(map(str, names))


def _format_by_name(path: str) -> str | None:
    name = PurePosixPath(without_secrets(path).lower())
    suffix = (name.with_suffix("") if infer_compression(name.name) else name).suffix
    return next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _data_files(url: str, options: Mapping[str, Any]) -> list[File]:
    """The files that ``url`` names, and of each folder in it, the data."""
    files = find_files(url, options)
    if not any(file.from_folder for file in files):
        return files
    by_format: dict[str | None, list[File]] = {}
    for file in files:
        format = "Zarr" if file.size is None else _format_by_name(file.path)
        by_format.setdefault(format, []).append(file)
    formats = sorted(format for format in by_format if format not in (None, "text"))
    if len(formats) > 1:
        raise ValueError(
            f"{without_secrets(url)} holds {' and '.join(map(str, formats))} files, which may be "
            "copies of the same rows. Choose among them with a glob, such as *.parquet."
        )
    if not formats and "text" not in by_format:
        raise FileNotFoundError(
            f"{without_secrets(url)} holds no Zarr, Parquet, CSV, NetCDF, LAS or LAZ data."
        )
    return by_format[formats[0] if formats else "text"]


def _source(file: File) -> Source:
    if file.size is None:
        from dask_uat.samples.formats.zarr_source import ZarrSource

        return ZarrSource(file)
    format = _format_by_name(file.path)
    if format in (None, "text"):
        with reading(file.label), file.open() as stream:
            format = _SIGNATURES.get(stream.read(4))
    if format == "Parquet":
        from dask_uat.samples.formats.parquet import ParquetSource

        return ParquetSource(file)
    if format == "NetCDF":
        from dask_uat.samples.formats.netcdf import NetcdfSource

        return NetcdfSource(file)
    if format == "LAS":
        from dask_uat.samples.formats.las import LasSource

        return LasSource(file)
    from dask_uat.samples.formats.csv_source import CsvSource

    return CsvSource(file)
