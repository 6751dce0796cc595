"""Which of the files that were found are data, and in which format."""

import glob
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from fsspec.utils import infer_compression

from dask_uat.samples.errors import reading
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import File, without_secrets
from dask_uat.samples.formats.finding import as_it_is_now, each_once, find_files
from dask_uat.samples.formats.table_logs import live_files
from dask_uat.samples.selection import Source, side_by_side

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


def file_sources(urls: Sequence[str], options: Mapping[str, Any], dialect: Dialect) -> list[Source]:
    found = side_by_side(lambda url: _data_files(url, options), urls)
    files = each_once([file for files in found for file in files])
    return side_by_side(lambda file: _source(as_it_is_now(file), dialect), files)


def _format_by_name(path: str) -> str | None:
    name = PurePosixPath(without_secrets(path).lower())
    suffix = (name.with_suffix("") if infer_compression(name.name) else name).suffix
    return next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _data_files(url: str, options: Mapping[str, Any]) -> list[File]:
    """The files that ``url`` names, and of each folder in it, the data."""
    files = find_files(url, options)
    if any(file.from_folder for file in files):
        files = _of_one_format(files, url)
    elif files[0].is_web or not glob.has_magic(url):
        return files
    _refuse_copies(each_once(files))
    if any(_format_by_name(file.path) == "Parquet" for file in files):
        files = live_files(files)
    if not files:
        raise FileNotFoundError(f"The Delta log has retired every file in {without_secrets(url)}.")
    return files


def _refuse_copies(files: Sequence[File]) -> None:
    """A file that was unpacked beside its archive holds the same rows."""
    firsts: dict[str, File] = {}
    for file in files:
        name = file.path.rpartition(".")[0] if infer_compression(file.path.lower()) else file.path
        first = firsts.setdefault(re.sub(r"(?i)(\.copc)?\.laz$|\.las$", ".las", name), file)
        if first is not file:
            raise ValueError(
                f"{first.label} and {file.label} seem to be one file, packed in two ways, so its "
                "rows would count twice. Choose with a glob, or name both in a list."
            )


def _of_one_format(files: Sequence[File], url: str) -> list[File]:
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


def _source(file: File, dialect: Dialect) -> Source:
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
    from dask_uat.samples.formats.text.source import CsvSource

    return CsvSource(file, dialect)
