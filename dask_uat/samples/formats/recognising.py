"""Which of the files that were found are data, and in which format."""

import glob
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, Any
from zipfile import ZipFile

from fsspec.utils import infer_compression

from dask_uat.samples.errors import UnreadableError, reading
from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.files import File, without_secrets
from dask_uat.samples.formats.finding import as_it_is_now, each_once, find_files
from dask_uat.samples.formats.gis.datasets import SIDE_SUFFIXES, Dataset
from dask_uat.samples.formats.table_logs import live_files
from dask_uat.samples.selection import Source, side_by_side
from dask_uat.store.location import Location

_SUFFIXES = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "CSV": (".csv", ".tsv", ".tab", ".psv"),
    "NetCDF": (".nc", ".nc4", ".cdf", ".netcdf"),
    "LAS": (".las", ".laz"),
    # A folder's notes are often called this too, so these count only where there is no other.
    "text": (".txt", ".xyz", ".dat", ".part", ""),
}
#: Indexes, previews and results are kept beside data, so these count only where there is no other.
_GDAL_SUFFIXES = {
    "features": (".shp", ".gpkg", ".geojson", ".geojsonl", ".geojsons", ".fgb", ".gpx", ".kml"),
    "sheets": (".xlsx", ".xlsm", ".ods"),
    "raster": (".tif", ".tiff", ".img", ".bil", ".flt", ".hgt", ".jp2", ".dt0", ".dt1", ".dt2"),
}
#: These are read only when they are named.
_OTHER_SUFFIXES = {".json": "features", ".vrt": "raster", ".png": "raster", ".jpg": "raster"}
_SIDE_FILES = (*SIDE_SUFFIXES, ".xml", ".ovr", ".msk", ".sbn", ".sbx", ".qix", ".qmd", ".qpj")
_NOTES = re.compile(r"(?i)(^|/)[^/]*(read_?me|licen[cs]e|metadata)[^/]*$")
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "NetCDF": rb"CDF[\x01\x02\x05]|\x89HDF",
    "LAS": rb"LASF",
    "features": rb"SQLite format|fgb\x03",
    # TIFF, Surfer's grids and Esri's.
    "raster": rb"II[*+]\0|MM\0[*+]|DSAA\s|DS[BR]B|(?i:ncols)\s+\d",
    "zip": rb"PK\x03\x04",
}


def file_sources(urls: Sequence[str], options: Mapping[str, Any], dialect: Dialect) -> list[Source]:
    found = side_by_side(lambda url: _data_files(url, options), urls)
    files = each_once([file for files in found for file in files])
    return side_by_side(lambda file: _source(as_it_is_now(file), dialect), files)


def one_file(url: str, options: Mapping[str, Any]) -> tuple[File, str | None, list[Dataset]]:
    """A file or store that stands alone, its format if that is known, and what GDAL would open."""
    files = find_files(url, options)
    if files[0].from_folder and files[0].is_local:
        # Some of GDAL's formats are folders, such as Esri's geodatabases and grids.
        folder = File(files[0].filesystem, Location.of(url, None).path, options, 0)
        return folder, None, [Dataset(folder)]
    if len(files) > 1:
        raise ValueError(f"{without_secrets(url)} is {len(files):,} files, but must be one.")
    file = as_it_is_now(files[0])
    format, members = ("Zarr", ()) if file.size is None else _format_of(file)
    return file, format, [Dataset(file, member) for member in members]


def grid_source(url: str, options: Mapping[str, Any]) -> Source:
    """Whatever is neither NetCDF nor Zarr is left to GDAL, which knows many more rasters."""
    from dask_uat.samples.formats.gis.rasters import RasterSource

    file, format, datasets = one_file(url, options)
    if format in ("NetCDF", "Zarr"):
        return _source(file, Dialect())
    if len(datasets) > 1:
        raise ValueError(f"{file.label} holds {len(datasets)} rasters, but must hold one.")
    try:
        return RasterSource(datasets[0])
    except UnreadableError as error:
        cause = error.__cause__ or error
        raise ValueError(f"{file.label} cannot be read as a raster: {cause}") from None


def _suffix(path: str) -> str:
    name = PurePosixPath(without_secrets(path).lower())
    return (name.with_suffix("") if infer_compression(name.name) else name).suffix


def _format_by_name(path: str, suffixes: Mapping[str, Sequence[str]] = _SUFFIXES) -> str | None:
    suffix = _suffix(path)
    return next((format for format, own in suffixes.items() if suffix in own), None)


def _data_files(url: str, options: Mapping[str, Any]) -> list[File]:
    """The files that ``url`` names, and of each folder in it, the data."""
    files = find_files(url, options)
    if any(file.from_folder for file in files):
        files = _of_one_format(files, url)
    elif files[0].is_web or not glob.has_magic(url):
        return files
    elif any(_format_by_name(file.path, _GDAL_SUFFIXES) for file in files):
        files = [file for file in files if not file.path.lower().endswith(_SIDE_FILES)]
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
    if not formats and all(_NOTES.search(file.path) for file in by_format.get("text", ())):
        for file in by_format.get(None, ()):
            if _format_by_name(file.path, _GDAL_SUFFIXES) or _suffix(file.path) == ".asc":
                by_format.setdefault(_suffix(file.path).replace(".tiff", ".tif"), []).append(file)
        formats = sorted(format for format in by_format if format not in (None, "text"))
    if len(formats) > 1:
        raise ValueError(
            f"{without_secrets(url)} holds {' and '.join(map(str, formats))} files, which may be "
            "copies of the same rows. Choose among them with a glob, such as *.parquet."
        )
    if not formats and "text" not in by_format:
        raise FileNotFoundError(
            f"{without_secrets(url)} holds no Zarr, Parquet, CSV, NetCDF, LAS, GIS or raster data."
        )
    return by_format[formats[0] if formats else "text"]


def _format_of(file: File) -> tuple[str | None, Sequence[str | None]]:
    """By its name or else its first bytes; and the members of a zip that are in that format."""
    format = _format_by_name(file.path, _SUFFIXES | _GDAL_SUFFIXES)
    format = format or _OTHER_SUFFIXES.get(_suffix(file.path))
    is_zip = without_secrets(file.path).lower().endswith(".zip")
    if format in (None, "text") or (is_zip and format in _GDAL_SUFFIXES):
        with reading(file.label), file.open() as stream:
            start = stream.read(32)
            format = next(
                (each for each, sign in _SIGNATURES.items() if re.match(sign, start)), None
            )
            if format == "zip":
                return _zipped(stream)
    return format, [None]


def _zipped(stream: IO[bytes]) -> tuple[str | None, Sequence[str | None]]:
    archive = ZipFile(stream)
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)", name)]
    if "xl/workbook.xml" in names:
        return "sheets", [None]
    for format in ("features", "raster"):
        if members := [name for name in names if _format_by_name(name, _GDAL_SUFFIXES) == format]:
            return format, members
    grids = [name for name in names if re.match(_SIGNATURES["raster"], archive.open(name).read(32))]
    return ("raster", grids) if grids else (None, [None])


def _gdal_source(format: str, datasets: Sequence[Dataset], dialect: Dialect) -> Source:
    from dask_uat.samples.formats.gis.features import open_features
    from dask_uat.samples.formats.gis.layers import LayeredSource
    from dask_uat.samples.formats.gis.rasters import RasterSource
    from dask_uat.samples.formats.gis.sheets import open_sheets

    first, file = datasets[0], datasets[0].file
    if format == "sheets":
        return open_sheets(file, dialect)
    if format == "raster":
        rasters = {PurePosixPath(each.member or "").stem: RasterSource(each) for each in datasets}
        if len(rasters) < len(datasets):
            raise ValueError(f"{file.label} holds several rasters of one name. Unpack it.")
        return LayeredSource(file.label, rasters)
    try:
        return open_features(file.label, datasets)
    except ValueError:
        # A GeoPackage may hold tiles, and no features.
        if _suffix(first.member or file.path) == ".gpkg":
            with suppress(UnreadableError):
                return RasterSource(first)
        raise


def _source(file: File, dialect: Dialect) -> Source:
    if file.size is None:
        from dask_uat.samples.formats.zarr_source import ZarrSource

        return ZarrSource(file)
    format, members = _format_of(file)
    if format in _GDAL_SUFFIXES:
        return _gdal_source(format, [Dataset(file, member) for member in members], dialect)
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
    from dask_uat.samples.formats.text.stream import TextFile

    with reading(file.label):
        return CsvSource(TextFile.of(file), dialect)
