"""Write one variable of a raster as a cloud-optimised GeoTIFF, through the extra ``geo``.

That format keeps its overviews ahead of its pixels, so the tiles go first to a plain file, which
GDAL then copies in order.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.export.full_disk import disk_errors_revealed
from dask_uat.export.meanings import IN_OTHER_UNITS, STD_CAVEAT, units_of
from dask_uat.export.names import per_output
from dask_uat.export.tiles import Tiles
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import local_threads
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.crs import crs_parts, has_heights, has_shift, horizontal, same_crs
from dask_uat.samples.schema import Schema

#: GDAL's own default is a twentieth of the machine's memory.
_CACHE_BYTES = 96 * 2**20
#: Each thread holds blocks of its own, and more than these wait for the disk.
_MOST_THREADS = 8
#: A block holds every band, so it is smaller where there are many.
_BLOCK_SIDE, _MANY_BANDS, _SMALL_BLOCK_SIDE = 512, 8, 128


def check_possible(schema: Schema) -> None:
    """Refuse a GeoTIFF that could not be written, whatever its values."""
    if schema.n_inputs != 2 or schema.time_inputs:
        raise ValueError(
            "A GeoTIFF needs exactly two inputs, neither of them a date, and this grid has "
            f"{schema.n_inputs}: {', '.join(schema.input_labels)}. Write .nc or .zarr instead."
        )
    try:
        import rasterio  # noqa: F401
    except ImportError as error:
        raise ImportError(
            'GeoTIFF files need rasterio. Install it with: pip install "dask-uat[geo]"'
        ) from error


def write_geotiff(
    raster: Raster, name: str, std_has_bias: bool, is_angle: bool, path: Path
) -> bytes | None:
    """Returns the contents of the side file that it needs, if any."""
    import rasterio

    for label, (lo, hi) in zip(raster.schema.input_labels, raster.grid.bounds, strict=True):
        if lo == hi:
            raise ValueError(
                f"Every sample has {label} = {lo:g}, so a GeoTIFF's pixels would have no size. "
                "Write .nc or .zarr instead, or fit with wider bounds."
            )
    plain, is_smooth = path.with_name("plain.tif"), raster.tolerance is not None
    tags = {"comment": STD_CAVEAT} if name == "std" and not std_has_bias else {}
    threads = str(min(local_threads(), _MOST_THREADS))
    with (
        disk_errors_revealed(path),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_NUM_THREADS=threads),
    ):
        # Values too large for float32 mostly show in the first tile, so little is done twice.
        for dtype in ("float32", "float64") if is_smooth else ("float64",):
            with rasterio.open(plain, "w", **_profile(raster, name, dtype)) as file:
                file.update_tags(**tags)
                n_values = _fill(file, raster, name)
            if n_values is not None:
                break
        with stage("overviews"):
            _copy_in_order(plain, path, _options(is_smooth, is_angle))
            _require_whole(path, n_values)
        return _side_file(path, _system(raster, name))


def _system(raster: Raster, name: str) -> str | None:
    """GDAL gives a band the vertical system's unit, so only values in that unit keep it."""
    crs = raster.schema.crs
    return horizontal(crs) if crs and name in IN_OTHER_UNITS else crs


def _wkt(crs: str | None) -> str | None:
    """GeoTIFF names a vertical system by its code, which only the older WKT gives for each part."""
    if crs is None:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    with suppress(CRSError):
        if len(crs_parts(crs)) > 1:
            return CRS(crs).to_wkt("WKT1_GDAL")
    return CRS(crs).to_wkt()


def _side_file(path: Path, crs: str | None) -> bytes | None:
    """GDAL's ``.aux.xml``, if GeoTIFF's keys do not give the system back."""
    import rasterio
    from pyproj import CRS

    if crs is None:
        return None
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.open(path) as file:
        found = file.crs and file.crs.to_wkt(version="WKT2_2019")
    says_all = found and all(has(crs) == has(found) for has in (has_heights, has_shift))
    if says_all and same_crs(crs, found):
        return None
    root = ElementTree.Element("PAMDataset")
    ElementTree.SubElement(root, "SRS").text = CRS(crs).to_wkt()
    return ElementTree.tostring(root, "utf-8")


def _profile(raster: Raster, name: str, dtype: str) -> dict[str, Any]:
    from rasterio.transform import Affine

    grid, roles = raster.grid, axis_roles(raster.schema)
    x, y = roles["X"], roles["Y"]
    n_bands = raster.schema.n_outputs if raster.variables[name].ndim > 2 else 1
    side = _BLOCK_SIDE if n_bands <= _MANY_BANDS else _SMALL_BLOCK_SIDE
    return {
        "driver": "GTiff",
        "width": grid.q[x],
        "height": grid.q[y],
        "count": n_bands,
        "dtype": dtype,
        "nodata": np.nan,
        "crs": _wkt(_system(raster, name)),
        "transform": Affine(raster.side(x), 0, grid.lower[x], 0, -raster.side(y), grid.upper[y]),
        "tiled": True,
        "blockxsize": side,
        "blockysize": side,
        "compress": "zstd",
        "zstd_level": 1,
        "sparse_ok": True,
        "bigtiff": "yes",
    }


def _fill(file: Any, raster: Raster, name: str) -> int | None:
    """Write north up, and count the values; None if the file's type would move one too far."""
    from rasterio.windows import Window

    file.descriptions = [name] if file.count == 1 else per_output(name, raster.schema)
    units = units_of(name, raster.schema, raster.ground_unit)
    file.units = [unit or "" for unit in units[: file.count]]
    roles = axis_roles(raster.schema)
    x, y, n_values = roles["X"], roles["Y"], 0
    # Tiles are cut from the south and blocks from the north. Going up one column of tiles at a
    # time completes each block while it is still in GDAL's cache.
    for window, (values,) in Tiles.of(raster, [name]).read(slowest=x):
        exact = np.atleast_3d(values)
        with np.errstate(over="ignore", invalid="ignore"):
            stored = exact.astype(file.dtypes[0], copy=False)
            if raster.tolerance is not None and (np.abs(stored - exact) > raster.tolerance).any():
                return None
        n_values += int(np.count_nonzero(~np.isnan(stored)))
        rows = (file.height - window[y].stop, file.height - window[y].start)
        place = Window.from_slices(rows, window[x])
        file.write(stored.transpose(2, y, x)[:, ::-1], window=place)
    return n_values


def _options(is_smooth: bool, is_angle: bool) -> dict[str, str]:
    return {
        # Neighbours' differences are small on a surface, but hide the repeats of classes.
        "predictor": "yes" if is_smooth else "no",
        # The average of 359° and 1° would point the other way.
        "overview_resampling": "nearest" if is_angle else "average",
    }


def _copy_in_order(plain: Path, path: Path, options: dict[str, str]) -> None:
    import rasterio.shutil

    with rasterio.open(plain) as file:
        rasterio.shutil.copy(
            file,
            path,
            driver="COG",
            blocksize=file.block_shapes[0][0],
            compress="deflate",
            level=1,
            bigtiff="if_safer",
            **options,
        )


def _require_whole(path: Path, n_values: int | None) -> None:
    """GDAL only logs a write that fails as a file is closed, and a lost block reads as no data."""
    import rasterio

    with rasterio.open(path) as file:
        blocks = (file.read(window=window) for _, window in file.block_windows())
        n_found = sum(np.count_nonzero(~np.isnan(block)) for block in blocks)
    if n_found != n_values:
        raise OSError(
            f"The GeoTIFF holds {n_found:,} of the {n_values:,} values that were written to it. "
            "Nothing was replaced. Check the disk, and try again."
        )
