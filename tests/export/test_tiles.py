"""Lazy grids, written tile by tile and read back by GDAL and netCDF-C."""

import shutil
import tracemalloc
from dataclasses import replace

import dask
import netCDF4
import numpy as np
import pytest
import xarray as xr

from dask_uat.export import geotiff, write_grid
from dask_uat.export.tiles import Tiles
from dask_uat.samples import Schema
from tests.export.fields import MAP, Field

PAIR = replace(MAP, n_outputs=2, flat_output=False, output_names=("z", "höhe"))


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


def in_netcdf_c(path):
    return netCDF4.Dataset(f"{path.as_uri()}#mode=zarr,file" if path.suffix == ".zarr" else path)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize(
    "field",
    [
        Field(),
        Field(schema_=PAIR),
        Field((9, 5, 6), 4, Schema(3, 1)),
        Field((50,), 8, Schema(1, 1)),
    ],
)
def test_netcdf_c_reads_every_tile_in_its_place(tmp_path, name, field):
    write_grid(field, tmp_path / name)
    expected = field.values().T[0 if field.schema_.flat_output else slice(None)]
    with in_netcdf_c(tmp_path / name) as file:
        np.testing.assert_array_equal(file["prediction"][:].filled(np.nan), expected)
        np.testing.assert_array_equal(file["std"][:].filled(np.nan), -expected)
        first = file[field.schema_.input_labels[0]]
        np.testing.assert_array_equal(first[:], np.arange(field.q[0]) + 0.5)
        if field.schema_ is PAIR:
            assert list(file["output"][:]) == ["z", "höhe"]


@pytest.mark.parametrize("names", [("x", "y"), ("north", "east")])
def test_gdal_reads_a_cloud_optimised_file_with_overviews(tmp_path, rasterio, names):
    field = Field((1100, 700), 512, replace(PAIR, input_names=names, output_units=("m", "ft")))
    write_grid(field, tmp_path / "a.tif")
    expected = (field.values().T if names[0] == "x" else field.values().transpose(2, 0, 1))[:, ::-1]
    with rasterio.open(tmp_path / "a.tif") as file:
        structure = file.tags(ns="IMAGE_STRUCTURE")
        assert (structure["LAYOUT"], structure["COMPRESSION"]) == ("COG", "DEFLATE")
        assert (file.dtypes[0], file.overviews(1), file.units) == ("float32", [2, 4], ("m", "ft"))
        np.testing.assert_array_equal(file.read(), expected.astype(np.float32))
    with rasterio.open(tmp_path / "a.tif", overview_level=0) as file:
        assert file.read(1)[0, -1] == pytest.approx(expected[0, :2, -2:].mean())


@pytest.mark.parametrize(
    ("field", "dtype"),
    [
        (Field(offset=1e6, tolerance=0.1), "float32"),
        (Field(offset=1e6, tolerance=0.01), "float64"),
        (Field(offset=1e300), "float64"),
        (Field(tolerance=0), "float64"),
        # Only the last tiles hold values above 16, where float32 is too coarse.
        (Field(tolerance=5e-7), "float64"),
    ],
)
def test_float32_is_used_only_within_the_tolerance(tmp_path, rasterio, field, dtype):
    write_grid(field, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.dtypes == (dtype,)
        np.testing.assert_array_equal(file.read(), field.values().T[:, ::-1].astype(dtype))


def test_a_geotiff_that_lost_a_block_is_refused(tmp_path, rasterio, monkeypatch):
    def copy_with_a_loss(plain, path, is_smooth):
        shutil.copy(plain, path)
        with rasterio.open(path, "r+") as file:
            file.write(np.full((1, 8, 8), np.nan), window=((0, 8), (0, 8)))

    monkeypatch.setattr(geotiff, "_copy_in_order", copy_with_a_loss)
    with pytest.raises(OSError, match="holds 3,082 of the 3,146 values"):
        write_grid(Field(), tmp_path / "a.tif")
    assert not list(tmp_path.iterdir())


def test_what_tiles_share_is_made_once():
    made = []
    shared = dask.delayed(lambda: made.append(1) or 2.0)()
    raster = Field(tile=8).raster()
    values = raster.variables["std"].map_blocks(np.multiply, shared, dtype=float)
    tiles = list(Tiles.of(replace(raster, variables={"std": values}), ["std"]).read())
    assert (len(tiles), len(made)) == (54, 1)
    for window, (tile,) in tiles:
        np.testing.assert_array_equal(tile, -2 * Field().values()[window])


def test_the_workers_compute_each_tile_once(tmp_path, client, cluster):
    n_before = cluster.scheduler.n_tasks
    write_grid(Field(tile=16), tmp_path / "a.nc")
    # Two variables of 15 tiles, and the model.
    assert cluster.scheduler.n_tasks - n_before in (30, 31)
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "a.nc")["std"], -Field().values().T[0])


@pytest.mark.parametrize("name", ["a.nc", "a.zarr", "a.tif"])
def test_memory_follows_the_tiles_and_not_the_grid(tmp_path, rasterio, name):
    write_grid(Field(), tmp_path / f"warm-{name}")
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2):
            write_grid(Field((1536, 1536), 128), tmp_path / name, variable="std")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 1536**2 / 2
