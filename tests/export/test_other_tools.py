"""Grids as GMT's and GDAL's own programs read them."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

from dask_uat import denoise, load, open_samples
from dask_uat.export import write_grid
from tests.export.fields import MAP, Field
from tests.export.models import smooth, surface

rasterio = pytest.importorskip("rasterio")

EQUAL_EARTH = "+proj=eqearth +lon_0=150"
SYSTEMS = ["EPSG:32610", "EPSG:27700", "EPSG:3857", "EPSG:4326", "EPSG:2227+6360", EQUAL_EARTH]
RANGE = [np.nanmin(Field().values()), np.nanmax(Field().values())]


def output_of(folder, program, *arguments):
    path = shutil.which(program)
    if path is None:
        pytest.skip(f"needs the program {program}")
    # Activating a conda environment would name these, and would also let PROJ use the network.
    prefix = Path(path).parents[1]
    homes = {"PROJ_DATA": prefix / "share/proj", "GDAL_DRIVER_PATH": prefix / "lib/gdalplugins"}
    env = os.environ | {name: str(home) for name, home in homes.items() if home.is_dir()}
    env |= {"PROJ_NETWORK": "OFF", "GMT_USERDIR": str(folder), "GMT_AUTO_DOWNLOAD": "off"}
    result = subprocess.run([path, *arguments], cwd=folder, env=env, capture_output=True, text=True)
    if "plugin gdal_netCDF" in result.stderr:
        pytest.skip("needs GDAL's plugin for NetCDF")
    assert result.returncode == 0, result.stderr
    return result.stdout


def gdalinfo(path, variable="prediction"):
    driver = {".nc": "NETCDF", ".zarr": "ZARR"}.get(path.suffix)
    inner = "/" * (driver == "ZARR") + variable
    name = f'{driver}:"{path.name}":{inner}' if driver else path.name
    return json.loads(output_of(path.parent, "gdalinfo", "-json", "-mm", name))


def grdinfo(folder, name):
    """West, east, south, north, least, greatest, two steps, two counts, and whether of cells."""
    return [float(word) for word in output_of(folder, "gmt", "grdinfo", "-Cn", name).split()[:11]]


def field(crs):
    return Field(schema_=replace(MAP, crs=crs, output_units=("°C",)))


@pytest.mark.parametrize("crs", [*SYSTEMS, None])
def test_gmt_finds_the_extent_the_cells_and_the_range(tmp_path, crs):
    write_grid(field(crs), tmp_path / "a.nc")
    assert grdinfo(tmp_path, "a.nc") == pytest.approx([0, 70, 0, 45, *RANGE, 1, 1, 70, 45, 1])


def test_gmt_finds_the_system_the_units_and_the_holes(tmp_path):
    write_grid(field("EPSG:32610"), tmp_path / "a.nc")
    report = output_of(tmp_path, "gmt", "grdinfo", "a.nc")
    report += output_of(tmp_path, "gmt", "grdinfo", "-M", "a.nc")
    for fact in ("UTM zone 10N", "x [metre]", "predicted z [°C]", "4 nodes (0.1%) set to NaN"):
        assert fact in report
    write_grid(field("EPSG:32610"), tmp_path / "a.tif")
    assert grdinfo(tmp_path, "a.tif") == pytest.approx([0, 70, 0, 45, *RANGE, 1, 1, 70, 45, 1])


def test_gmt_reads_counts_and_one_of_several_outputs(tmp_path):
    model = surface(target=("depth", "heat"))
    write_grid(model, tmp_path / "a.nc", crs=27700)
    most = model.table_.count.max()
    assert grdinfo(tmp_path, "a.nc?count") == [1000, 1030, -7, 13, 0, most, 5, 4, 6, 5, 1]
    heat = output_of(tmp_path, "gmt", "grd2xyz", "-ZBLa", "a.nc?prediction[1]").split()
    expected = model.to_xarray()["prediction"][..., 1].T.to_numpy().ravel()
    np.testing.assert_allclose(np.array(heat, float), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr"])
@pytest.mark.parametrize("crs", [SYSTEMS[0], *SYSTEMS[3:]])
def test_gdal_finds_the_extent_system_unit_no_data_and_range(tmp_path, crs, name):
    write_grid(field(crs), tmp_path / name)
    about = gdalinfo(tmp_path / name)
    (band,), corners = about["bands"], np.array(list(about["cornerCoordinates"].values()))
    assert pyproj.CRS(about["coordinateSystem"]["wkt"]).equals(crs, ignore_axis_order=True)
    assert (*corners.min(axis=0), *corners.max(axis=0)) == (0, 0, 70, 45)
    assert (band["unit"], str(band["noDataValue"]).lower()) == ("°C", "nan")
    assert [band["computedMin"], band["computedMax"]] == pytest.approx(RANGE, abs=1e-3)


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr"])
def test_a_count_has_no_unit_of_length(tmp_path, name):
    write_grid(surface().table_, tmp_path / name, crs="EPSG:2227+6360", variable="count")
    assert "unit" not in gdalinfo(tmp_path / name, "count")["bands"][0]


def test_gdal_draws_contours(tmp_path):
    write_grid(smooth(), tmp_path / "a.tif")
    output_of(tmp_path, "gdal_contour", "-a", "depth", "-i", "10", "a.tif", "a.geojson")
    lines = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert {line["properties"]["depth"] for line in lines} == {0, 10}


def test_older_releases_of_gdal_find_a_zarr_grids_system_where_they_look(tmp_path):
    write_grid(field("EPSG:32610"), tmp_path / "a.zarr")
    attributes = json.loads((tmp_path / "a.zarr/std/.zattrs").read_text())
    assert pyproj.CRS(attributes["_CRS"]["wkt"]) == "EPSG:32610"


@pytest.mark.parametrize("crs", ["EPSG:2227+6360", "EPSG:8716", "EPSG:26910+8228"])
def test_heights_in_feet_stay_in_feet(tmp_path, crs):
    write_grid(Field(), tmp_path / "a.tif", crs=crs)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert "foot" in pyproj.CRS(file.crs.to_wkt()).axis_info[2].unit_name
        assert "foot" in file.units[0]
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_a_side_file_comes_and_goes_with_its_grid(tmp_path):
    for crs, n_files in ((EQUAL_EARTH, 2), ("EPSG:32610", 1)):
        write_grid(Field(), tmp_path / "a.tif", crs=crs, overwrite=True)
        with rasterio.open(tmp_path / "a.tif") as file:
            assert pyproj.CRS(file.crs.to_wkt()).equals(crs)
        assert len(list(tmp_path.iterdir())) == n_files


def test_a_side_file_is_uploaded_too(bucket):
    import fsspec

    url, options = bucket
    write_grid(Field(), f"{url}/a.tif", crs=EQUAL_EARTH, storage_options=options)
    assert b"Equal Earth" in fsspec.filesystem("s3", **options).cat(f"{url}/a.tif.aux.xml")


@pytest.mark.parametrize("spacing", [0.7, 0.1, 1 / 3, 2.54])
def test_pixels_have_exactly_the_size_that_was_asked_for(tmp_path, spacing):
    X = np.random.default_rng(0).random((50, 2)) * 30 + [273390, 5274458]
    table = denoise(X, X[:, 0], spacing=spacing)
    write_grid(table, tmp_path / "table.tif")
    write_grid(smooth(), tmp_path / "surface.tif", spacing=spacing, bounds=table.bounds)
    for name in ("table.tif", "surface.tif"):
        with rasterio.open(tmp_path / name) as file:
            assert file.res == (spacing, spacing)


@pytest.mark.parametrize(
    "dims",
    [
        ("y", "x"),
        ("rlat", "rlon"),
        ("row", "col"),
        ("time", "lat", "lon"),
        ("time", "depth", "j", "i"),
        ("time", "level", "depth", "y", "x"),
    ],
)
def test_a_grid_made_from_a_grid_has_its_axes_in_the_same_order(tmp_path, dims):
    shape = tuple(range(2, 2 + len(dims)))
    coords = {dim: np.arange(n) + 0.0 for dim, n in zip(dims, shape, strict=True)}
    if "time" in dims:
        coords["time"] = pd.date_range("2020-01-01", periods=2)
    source = xr.DataArray(np.random.default_rng(0).random(shape), coords, name="z")
    source.to_netcdf(tmp_path / "in.nc")
    denoise(open_samples(tmp_path / "in.nc"), q=shape).save(tmp_path / "table.zip")
    write_grid(load(tmp_path / "table.zip"), tmp_path / "out.nc")
    grid = xr.load_dataset(tmp_path / "out.nc")["mean"]
    assert (grid.dims, grid[dims[-1]].axis, grid[dims[-2]].axis) == (dims, "X", "Y")
    np.testing.assert_array_equal(grid, source)


@pytest.mark.parametrize(
    "names",
    [("decimalLatitude", "decimalLongitude"), ("LAT_DD", "LON_DD"), ("Northing", "Easting")],
)
def test_a_map_has_east_to_the_right_and_north_up_whichever_comes_first(tmp_path, names):
    X = pd.DataFrame([[50, 10], [50, 14], [52, 10], [52, 14]], columns=names)
    table = denoise(X, np.arange(4), q=2)
    write_grid(table, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.bounds, file.read(1).tolist()) == ((10, 50, 14, 52), [[2, 3], [0, 1]])
    write_grid(table, tmp_path / "a.nc")
    assert grdinfo(tmp_path, "a.nc")[:4] == [10, 14, 50, 52]
