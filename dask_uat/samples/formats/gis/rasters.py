"""GeoTIFF and other rasters: a row for each cell, at its centre, read window by window."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, Read, box_shape
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.arrays.rows import PIECE_ROWS
from dask_uat.samples.columns import check_dtype
from dask_uat.samples.crs import axis_units, crs_text
from dask_uat.samples.errors import UnreadableError, library, reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.gis.datasets import Dataset
from dask_uat.samples.formats.table import Batch, TableSamples
from dask_uat.samples.gridded import Gridded
from dask_uat.samples.layout import Column, Packing, Roles, make_schema
from dask_uat.samples.selection import Selection, Source, fold, matches
from dask_uat.samples.stamps import digest
from dask_uat.samples.stored import StoredSamples

#: GDAL caches a dataset's blocks until it is closed, in up to a twentieth of all memory.
_WINDOWS_TO_AN_OPENING = 16
#: These can reach a row only by decoding those above it.
_SEQUENTIAL = ("AAIGrid", "GSAG", "PNG", "JPEG")
_AXES = ("x", "y")


def _is_taken_whole(dataset: Dataset) -> bool:
    """Of remote rasters, only a TIFF is read by ranges, which hides most side files from GDAL."""
    if dataset.is_packed or dataset.file.is_local:
        return dataset.is_packed
    sides = (each for each in dataset.side_files() if not each.path.endswith(".aux.xml"))
    return not dataset.file.label.lower().endswith((".tif", ".tiff")) or any(sides)


@contextmanager
def _open(dataset: Dataset, is_whole: bool) -> Iterator[Any]:
    rasterio, file = library("rasterio", dataset.label), dataset.file
    with ExitStack() as stack:
        # Grids in text are otherwise rounded to float32.
        stack.enter_context(rasterio.Env(AAIGRID_DATATYPE="Float64"))
        if file.is_local or is_whole:
            path, opener = stack.enter_context(dataset.on_disk()), None
        else:
            path, opener = file.path, file.filesystem
        yield stack.enter_context(rasterio.open(path, opener=opener))


@dataclass(frozen=True)
class Band:
    #: From 1.
    number: int
    packing: Packing

    @staticmethod
    def of(raster: Any, number: int, packing: Packing) -> "Band":
        used = {flag.name for flag in raster.mask_flag_enums[number - 1]}
        alphas = [n for n, each in enumerate(raster.colorinterp, 1) if each.name == "alpha"]
        alpha = None if "alpha" in used or number in alphas else next(iter(alphas), None)
        nodata = None if "nodata" in used else raster.nodatavals[number - 1]
        if alpha is None and nodata is None:
            return Band(number, packing)
        return MarkedBand(number, packing, nodata, alpha)

    def read(self, raster: Any, rows: range, columns: range) -> np.ndarray:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        values: np.ndarray = self._stored(raster, window).ravel()
        is_packed = (self.packing.scale, self.packing.offset) != (1, 0)
        values = self.packing.unpack(values) if is_packed else values
        return values if np.ma.is_masked(values) else np.ma.getdata(values)

    def _stored(self, raster: Any, window: Any) -> np.ma.MaskedArray:
        return raster.read(self.number, window=window, masked=True)


@dataclass(frozen=True)
class MarkedBand(Band):
    """GDAL heeds only one of a mask, a no-data value and an alpha band. These are the others."""

    nodata: float | None
    alpha: int | None

    def _stored(self, raster: Any, window: Any) -> np.ma.MaskedArray:
        values = super()._stored(raster, window)
        if self.nodata is not None:
            with np.errstate(over="ignore"):
                values[values.data == self.nodata] = np.ma.masked
        if self.alpha is not None:
            values[raster.read(self.alpha, window=window) == 0] = np.ma.masked
        return values


class BandArray(Array):
    def __init__(self, source: "RasterSource", band: Band, column: Column) -> None:
        self._dataset, self._is_whole, self._band = source.dataset, source.is_whole, band
        self.label, self.shape, self.column = source.label, source.shape, column

    @contextmanager
    def reader(self) -> Iterator[Read]:
        def read(box: Box) -> np.ndarray:
            rows, columns = (range(side.start, side.stop) for side in box)
            return self._band.read(raster, rows, columns).reshape(box_shape(box))

        with self._dataset.file.unchanged(), _open(self._dataset, self._is_whole) as raster:
            yield read

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [digest(self._band, self._dataset.file.stamp())] * len(regions)


@dataclass(frozen=True)
class RasterReader:
    dataset: Dataset
    is_whole: bool
    #: A band, or the axis "x" or "y".
    columns: tuple[Band | str, ...]
    #: The rows and columns of the raster, and those of a piece.
    shape: tuple[int, int]
    window: tuple[int, int]
    side_stamps: tuple[str, ...]

    @property
    def file(self) -> File:
        return self.dataset.file

    def windows(self, run: range) -> Iterator[tuple[range, range]]:
        (height, width), (n_rows, n_columns) = self.shape, self.window
        for down, across in (divmod(piece, -(-width // n_columns)) for piece in run):
            yield (
                range(height)[down * n_rows :][:n_rows],
                range(width)[across * n_columns :][:n_columns],
            )

    def read(self, run: range, max_rows: int) -> Iterator[Batch]:
        n_cells = min(max_rows, 2 * PIECE_ROWS)
        for start in range(0, len(run), _WINDOWS_TO_AN_OPENING):
            with _open(self.dataset, self.is_whole) as raster:
                for rows, columns in self.windows(run[start:][:_WINDOWS_TO_AN_OPENING]):
                    step = max(1, n_cells // len(columns))
                    for top, left in product(
                        range(0, len(rows), step), range(0, len(columns), n_cells)
                    ):
                        yield self._cells(raster, rows[top:][:step], columns[left:][:n_cells])

    def _cells(self, raster: Any, rows: range, columns: range) -> Batch:
        down, across = np.array(rows)[:, None] + 0.5, np.array(columns) + 0.5
        terms = {"x": raster.transform[:3], "y": raster.transform[3:6]}
        centres = {axis: (a * across + (b * down + c)).ravel() for axis, (a, b, c) in terms.items()}
        return [
            centres[each] if isinstance(each, str) else each.read(raster, rows, columns)
            for each in self.columns
        ]


class RasterSource(Source):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.label, self._crs = dataset, dataset.label, None
        with reading(self.label):
            self.is_whole = _is_taken_whole(dataset)
        with reading(self.label), _open(dataset, self.is_whole) as raster:
            _require_cells(raster, self.label)
            with self.reading_crs():
                self._crs = crs_text(raster.crs.to_wkt(version="WKT2_2019")) if raster.crs else None
            self.shape, self._window = raster.shape, _window(raster, self.is_whole)
            self._side_stamps, units = dataset.side_stamps(), axis_units(self._crs)
            self._columns: dict[str, tuple[Column, Band | str]] = {
                axis: (Column(axis, unit=units.get(axis)), axis) for axis in _AXES
            }
            for name, i in _band_names(raster).items():
                dtype = np.dtype(raster.dtypes[i].replace("complex_int16", "complex64"))
                check_dtype(dtype, f"{name} of {self.label}")
                packing = Packing(dtype, raster.scales[i], raster.offsets[i])
                column = Column(name, unit=raster.units[i] or units.get("z"), packing=packing)
                self._columns[name] = column, Band.of(raster, i + 1, packing)
            self._transform = raster.transform
            self._n_bands = sum(each.name != "alpha" for each in raster.colorinterp)

    def columns(self) -> list[str]:
        return list(self._columns)

    def row_columns(self, selection: Selection) -> list[str]:
        # A band's description is only another name for it.
        return [*_AXES, *(name for name in self._columns if re.fullmatch(r"band_\d+", name))]

    def complete(self, selection: Selection) -> Selection:
        is_plain = self._n_bands == 1 and set(map(fold, selection.used)) <= {*_AXES}
        outputs = selection.outputs or ("band_1",) * is_plain
        return replace(selection, inputs=selection.inputs or _AXES, outputs=outputs)

    def select(self, selection: Selection) -> StoredSamples:
        names = self.columns()
        chosen = [self._columns[names[at]] for at in matches(selection.all, names, self.label)]
        described, wanted = zip(*chosen, strict=True)
        reader = RasterReader(
            self.dataset, self.is_whole, wanted, self.shape, self._window, self._side_stamps
        )
        n_windows = np.prod(-(np.array(self.shape) // -np.array(self._window)))
        pieces = [len(rows) * len(columns) for rows, columns in reader.windows(range(n_windows))]
        is_placed = {*_AXES} <= set(wanted[: len(selection.inputs)])
        return TableSamples(
            reader, selection.like(described), pieces, self._crs if is_placed else None
        )

    def grid(self, name: str | None) -> Gridded:
        """The band that is described so, or else the first."""
        transform, (height, width) = self._transform, self.shape
        if transform.is_identity and not self._crs:
            raise ValueError(f"{self.label} has no coordinates. Georeference it.")
        if transform.b or transform.d:
            raise ValueError(
                f"{self.label} is rotated, but a grid runs along its system's axes. Warp it first."
            )
        described = (n for n in self._columns if n not in _AXES and fold(n) == fold(name or ""))
        column, band = self._columns[next(described, "band_1")]
        # To the last bit as rioxarray gives them, since xarray aligns two rasters by these.
        axes = (transform.c, transform.a, width), (transform.f, transform.e, height)
        centers = (np.arange(n) * step + (start + step / 2) for start, step, n in axes)
        schema = make_schema(Roles(tuple(self._columns[a][0] for a in _AXES)), True, self._crs)
        coordinates = tuple(MemoryArray(each, self.label) for each in centers)
        values = BandArray(self, cast(Band, band), column)
        return Gridded(self.label, values, schema, (1, 0), coordinates, transform.to_gdal())


def _require_cells(raster: Any, label: str) -> None:
    if not raster.count:
        raise UnreadableError(f"{label} holds several rasters. Take one out with gdal_translate.")
    if raster.transform.is_identity and (raster.gcps[0] or raster.rpcs):
        raise UnreadableError(
            f"{label} is placed by control points, and has no grid. Give it one with gdalwarp."
        )


def _band_names(raster: Any) -> dict[str, int]:
    """Each band goes by its number, and by its description if that is its own."""
    names = {f"band_{i + 1}": i for i in range(raster.count)}
    for i, name in enumerate(descriptions := raster.descriptions):
        if name and name not in _AXES and descriptions.count(name) == 1:
            names.setdefault(name, i)
    return names


def _window(raster: Any, is_whole: bool) -> tuple[int, int]:
    """Whole blocks, of about a piece's cells in all."""
    if is_whole or raster.driver in _SEQUENTIAL or raster.height * raster.width <= PIECE_ROWS:
        return raster.shape
    n_rows, n_columns = raster.block_shapes[0]
    n_columns = min(raster.width, n_columns * max(1, PIECE_ROWS // (n_rows * n_columns)))
    return n_rows * max(1, PIECE_ROWS // (n_rows * n_columns)), n_columns
