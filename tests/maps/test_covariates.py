"""Covariates from rasters."""

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.maps import covariates
from dask_uat.maps.covariates import check_maps, covariate_maps
from dask_uat.samples import Schema


def layer_of(raster, kind="number", **schema):
    fields = {"input_names": ("east", "north"), "covariate_names": ("h",)} | schema
    return covariate_maps({"h": raster}, Schema(2, 1, covariate_kinds=(kind,), **fields))["h"]


def plane(x, y):
    return 3 * x - 7 * y


@pytest.fixture
def dem():
    """North is up, as in most files."""
    x, y = 500_005 + 10.0 * np.arange(30), 4_000_195 - 10.0 * np.arange(20)
    return xr.DataArray(plane(x, y[:, None]), {"y": y, "x": x})


@pytest.fixture
def places():
    return np.random.default_rng(0).uniform([500_005, 4_000_005], [500_295, 4_000_195], (200, 2)).T


@pytest.mark.parametrize("form", ["plain", "named", "lazy", "band"])
def test_an_array_is_interpolated_window_by_window(dem, places, form, monkeypatch):
    monkeypatch.setattr(covariates, "_WINDOW_CELLS", 64)
    forms = {"plain": dem, "named": dem.rename(x="east", y="north"), "lazy": dem.chunk(7)}
    raster = dem.expand_dims(band=[1]) if form == "band" else forms[form]
    np.testing.assert_allclose(layer_of(raster).at(places), plane(*places), rtol=1e-12)


def test_a_geotiff_in_another_system_is_read_at_the_true_places(dem, places, tmp_path):
    rasterio, pyproj = pytest.importorskip("rasterio"), pytest.importorskip("pyproj")
    cells = {"transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_200), "crs": "EPSG:32612"}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 30, 20, 1, dtype="float64", **cells
    ) as file:
        file.write(dem.to_numpy(), 1)
    degrees = pyproj.Transformer.from_crs(32612, 4326, always_xy=True).transform(*places)
    layer = layer_of(str(tmp_path / "a.tif"), crs="EPSG:4326")
    np.testing.assert_allclose(layer.at(degrees), plane(*places), atol=1e-3)
    with pytest.raises(ValueError, match="lies away from the samples"):
        check_maps({"h": layer}, np.array([[-100, -99], [10, 11.0]]), ["prediction"])


def test_there_is_no_value_outside_a_raster_or_in_its_holes(dem):
    dem[0, 1] = np.nan
    x = 500_000 + np.array([-1.0, 1, 9, 11])
    found = layer_of(dem).at([x, np.full(4, 4_000_195.0)])
    np.testing.assert_array_equal(found, [np.nan, dem[0, 0], dem[0, 0], np.nan])


def test_a_class_is_that_of_the_nearest_cell(dem, places):
    soils = (dem.x + 0 * dem.y > 500_100).astype(int)
    found = layer_of(soils, "text").at(places).numbered({"0": 0, "1": 1})
    np.testing.assert_array_equal(found, places[0] > 500_100)


@pytest.mark.parametrize("url", ["a.nc", "memory://grids/a.nc", "a.zarr"])
def test_a_variable_is_decoded_as_samples_are(dem, places, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mapping = CRS("+proj=tmerc +lon_0=-111 +k=0.9996 +x_0=500020 +datum=WGS84").to_cf()
    del mapping["crs_wkt"]
    dem[0, 0] = 1.0
    dem.attrs = {"valid_max": 0.0, "grid_mapping": "crs"}
    data = xr.Dataset({"dem": dem, "crs": ((), 0, mapping)})
    data.to_netcdf("a.nc"), data.to_zarr("a.zarr", zarr_format=2)
    fsspec.filesystem("memory").put("a.nc", "/grids/a.nc")
    layer = layer_of(url, crs="EPSG:32612")
    x, y = places[:, places[1] < 4_000_180]
    np.testing.assert_allclose(layer.at([x - 20, y]), plane(x, y), rtol=1e-10)
    assert np.isnan(layer.at([np.array([499_985.0]), np.array([4_000_195.0])]))


def test_a_remote_raster_has_its_side_files_and_its_named_band(dem, places, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    cells = {"transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_200), "crs": "EPSG:32612"}
    with rasterio.open(tmp_path / "a.bil", "w", "EHdr", 30, 20, 2, dtype="int32", **cells) as file:
        file.write(np.int32([0 * dem, dem]))
        file.descriptions = "other", "H"
    fsspec.filesystem("memory").put(str(tmp_path), "/bands", recursive=True)
    layer = layer_of("memory://bands/a.bil", crs="EPSG:4326")
    degrees = Transformer.from_crs(32612, 4326, always_xy=True).transform(*places)
    np.testing.assert_allclose(layer.at(degrees), plane(*places), atol=1e-3)


@pytest.mark.parametrize("lon", [[170, 175, -180, -175], [-180, -175, 170, 175]])
def test_longitudes_may_jump_by_a_turn(lon):
    grid = xr.DataArray([np.mod(lon, 360.0)] * 2, {"lat": [-5, 5], "lon": lon})
    layer = layer_of(grid, input_names=("lon", "lat"))
    found = layer.at([np.array([172, 178, -178, 0.0]), np.zeros(4)])
    np.testing.assert_allclose(found, [172, 178, 182, np.nan])


def test_degrees_with_dates_serve_a_projected_model():
    days = np.array(["1970-01-01", "1970-01-03"], "M8[ns]")
    coords = {"t": days, "lat": [36.0, 37.0], "lon": [-112.0, -110.0]}
    grid = xr.DataArray(np.reshape([0, 2], (2, 1, 1)) + np.tile(coords["lon"], (2, 2, 1)), coords)
    names = {"input_names": ("x", "y", "time"), "covariate_names": ("h",), "time_inputs": (2,)}
    schema = Schema(3, 1, crs="EPSG:32612", covariate_kinds=("number",), **names)
    layer = covariate_maps({"h": grid}, schema)["h"]
    np.testing.assert_allclose(layer.at(np.array([[5e5], [4.05e6], [86_400]])), -110)


def test_other_units_are_refused(dem):
    with pytest.raises(ValueError, match="'ft' where the samples have 'm'"):
        layer_of(dem.assign_attrs(units="ft"), covariate_units=("m",))
    dem["x"].attrs["units"] = "km"
    with pytest.raises(ValueError, match="'km' where the samples have 'm'"):
        layer_of(dem, input_units=("m", "m"))


def test_classes_must_be_those_of_the_samples(dem, places):
    soil = np.array(["clay", "sand", "Sand", "#REF!"])[np.arange(200) % 4]
    rows = pd.DataFrame({"x": places[0], "y": places[1], "z": places[0] / 99, "soil": soil})
    with pytest.warns(UserWarning, match="'Sand' and 'sand' differ only in case"):
        model = SurfaceRegressor(spacing=50).fit(
            open_samples(rows, inputs=["x", "y"], target="z", covariates="soil")
        )
    assert model.summary()["n_samples"] == 150
    for given in (xr.ones_like(dem, int), "loam"):
        with pytest.raises(ValueError, match=r"'soil' gives '(1|loam)', but .* 'clay'"):
            model.to_xarray(covariates={"soil": given})


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_raster_that_rioxarray_left_packed_draws_a_warning(dem, places, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    dem.assign_attrs(scale_factor=0.5).rio.to_raster(tmp_path / "a.tif")
    with rioxarray.open_rasterio(tmp_path / "a.tif", mask_and_scale=True) as unpacked:
        np.testing.assert_allclose(layer_of(unpacked).at(places), plane(*places) / 2)
    with rioxarray.open_rasterio(tmp_path / "a.tif") as packed:  # noqa: SIM117
        with pytest.warns(UserWarning, match="mask_and_scale"):
            layer_of(packed)


def test_an_axis_that_the_model_lacks_is_refused():
    with pytest.raises(ValueError, match="coordinates for 'depth'"):
        layer_of(xr.DataArray([1.0, 2.0], {"depth": [0, 10]}))
