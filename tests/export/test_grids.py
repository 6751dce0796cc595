import sys

import numpy as np
import pytest
import xarray as xr

from dask_uat.export import write_grid
from tests.export.models import BOUNDS, fit, series, surface, survey


def read(path):
    return xr.load_dataset(path, engine="zarr" if path.suffix == ".zarr" else "netcdf4")


@pytest.fixture
def rasterio():
    pytest.importorskip("rioxarray")
    return pytest.importorskip("rasterio")


@pytest.fixture(params=["grid.nc", "grid.zarr"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.filterwarnings("error::UserWarning")
def test_axes_are_reversed_and_labelled(path):
    write_grid(surface(), path, max_distance=1)
    grid = read(path)
    xr.testing.assert_equal(grid, surface().to_xarray(max_distance=1).transpose("north", "east"))
    assert grid["prediction"].isnull().any()
    assert grid["count"].dtype.kind == "i"
    assert (grid["east"].attrs["axis"], grid["north"].attrs["axis"]) == ("X", "Y")
    assert grid.attrs["Conventions"].startswith("CF-")


def test_several_outputs_come_first(path):
    model = surface(target=("depth", "heat"))
    write_grid(model, path)
    grid = read(path)
    assert grid["prediction"].dims == ("output", "north", "east")
    np.testing.assert_array_equal(
        grid["prediction"].sel(output="heat").T, model.to_xarray()["prediction"][..., 1]
    )


def test_dates_come_back_as_dates(path):
    write_grid(series(), path)
    when = read(path)["when"]
    assert when.attrs["axis"] == "T"
    assert when.to_numpy()[0] == np.datetime64("2021-03-01T12:00")


def test_a_table_has_a_grid_too(path):
    write_grid(surface().table_, path, variable="mean")
    xr.testing.assert_equal(read(path), surface().table_.to_xarray()[["mean"]].transpose())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("count", "output"), ("output_", "count_")),
        (("m/s", "m_s"), ("m_s_", "m_s")),
        (("(x) ", ".zattrs"), ("_zattrs", "_x)_")),
        (("é" * 300, "spatial_ref"), ("spatial_ref_", "é" * 100)),
    ],
)
def test_awkward_names_are_made_legal_and_kept(path, names, expected):
    write_grid(surface(names), path)
    grid = read(path)
    assert grid["prediction"].dims == expected
    assert tuple(grid[dim].attrs["long_name"] for dim in expected) == names[::-1]
    assert grid["count"].sum() == 4000


def test_a_crs_is_a_grid_mapping(path, rasterio):
    write_grid(surface(), path, crs="EPSG:32610")
    grid = xr.open_dataset(path, decode_coords="all")
    assert grid["prediction"].rio.crs.to_epsg() == 32610
    assert grid["east"].attrs["standard_name"] == "projection_x_coordinate"
    np.testing.assert_allclose(grid["prediction"].rio.bounds(), (1000, -7, 1030, 13))


@pytest.mark.parametrize("names", [["east", "north"], ["north", "east"]])
def test_a_geotiff_is_north_up_with_exact_corners(tmp_path, rasterio, names):
    frame, order = survey(), slice(None, None, 1 if names[0] == "east" else -1)
    model = fit(frame[names], frame["depth"], q=[6, 5][order], bounds=BOUNDS[order])
    write_grid(model, tmp_path / "a.tif", crs="EPSG:32610", max_distance=1)
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert tuple(raster.bounds) == (1000, -7, 1030, 13)
        assert (raster.count, raster.shape, raster.crs.to_epsg()) == (1, (5, 6), 32610)
        assert np.isnan(raster.nodata)
        sampled = np.ravel(list(raster.sample(frame[["east", "north"]][:50].to_numpy())))
        assert np.isnan(raster.read(1)[:, -1]).all()
    np.testing.assert_array_equal(sampled, model.predict(frame[names][:50]))


def test_a_geotiff_has_a_band_for_each_output(tmp_path, rasterio):
    model = surface(target=("depth", "heat"))
    write_grid(model, tmp_path / "a.tif", variable="std")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.descriptions == ("std_depth", "std_heat")
        np.testing.assert_array_equal(raster.read(2)[::-1].T, model.to_xarray()["std"][..., 1])


def test_a_geotiff_of_one_pixel_keeps_its_corners(tmp_path, rasterio):
    frame = survey()
    model = fit(frame[["east", "north"]], frame["depth"], q=1, bounds=BOUNDS)
    write_grid(model, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert tuple(raster.bounds) == (1000, -7, 1030, 13)


@pytest.mark.parametrize(
    ("model", "name", "options", "message"),
    [
        (surface, "a.grd", {}, r"\.nc, \.zarr, \.tif"),
        (series, "a.tif", {}, "exactly two inputs"),
        (series, "a.nc", {"crs": "EPSG:4326"}, "two inputs that are not dates"),
        (surface, "a.nc", {"crs": "EPSG:0"}, "'EPSG:0' is not a known"),
        (surface, "a.nc", {"variable": "mean"}, "prediction, std"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, rasterio, model, name, options, message):
    with pytest.raises(ValueError, match=message):
        write_grid(model(), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gives_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ImportError, match=r"pip install .*\[geo\]"):
        write_grid(surface(), tmp_path / "a.tif")
