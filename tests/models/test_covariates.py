"""Covariates from rasters."""

import numpy as np
import pytest
import xarray as xr

from dask_uat.models.maps import covariates
from dask_uat.models.maps.covariates import check_maps, covariate_maps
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
