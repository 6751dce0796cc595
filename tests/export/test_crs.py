"""Coordinate systems and units, on their way from the samples to each kind of grid."""

import sys
from dataclasses import replace

import netCDF4
import pyproj
import pytest
import xarray as xr

from dask_uat.export import write_grid
from tests.export.fields import MAP, Field
from tests.export.models import surface

UTM = replace(MAP, crs="EPSG:32610", output_units=("nT",))


@pytest.mark.parametrize("place", ["{}/a.tif", "NETCDF:{}/a.nc:std", 'ZARR:"{}/a.zarr":/std'])
def test_gdal_finds_the_samples_system_and_unit(tmp_path, place):
    rasterio = pytest.importorskip("rasterio")
    name = next(name for name in ("a.tif", "a.nc", "a.zarr") if name in place)
    write_grid(Field(schema_=UTM), tmp_path / name, variable="std")
    with rasterio.open(place.format(tmp_path)) as file:
        assert (file.crs.to_epsg(), file.units) == (32610, ("nT",))
        assert next(file.sample([(60.5, 10.5)])) == pytest.approx(-Field().values()[60, 10])


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_no_extra_is_needed_but_for_a_geotiff(tmp_path, monkeypatch, name):
    for module in ("rasterio", "rioxarray"):
        monkeypatch.setitem(sys.modules, module, None)
    write_grid(Field(schema_=replace(UTM, crs="EPSG:2992+6360")), tmp_path / name)
    grid = xr.load_dataset(tmp_path / name, engine="zarr" if name == "a.zarr" else "netcdf4")
    assert pyproj.CRS.from_cf(grid["spatial_ref"].attrs) == pyproj.CRS("EPSG:2992+6360")
    assert grid["x"].attrs["units"] == "0.3048 metre"


def test_units_reach_the_axes_and_each_output(tmp_path):
    schema = replace(MAP, n_outputs=2, flat_output=False, output_names=("a", "b"))
    schema = replace(schema, input_units=("km", None), output_units=("m", "K"))
    write_grid(Field(schema_=schema), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert (file["x"].units, file["std"].output_units) == ("km", "m; K")
        assert "units" not in file["y"].ncattrs() + file["std"].ncattrs()


@pytest.mark.filterwarnings("error::UserWarning")
def test_another_system_overrides_with_a_warning(tmp_path):
    write_grid(Field(schema_=UTM), tmp_path / "same.nc", crs=pyproj.CRS(32610).to_wkt())
    with pytest.warns(UserWarning, match="zone 10N.*zone 11N|32610.*32611"):
        write_grid(Field(schema_=UTM), tmp_path / "a.nc", crs=32611)
    assert "zone 11N" in xr.load_dataset(tmp_path / "a.nc")["spatial_ref"].attrs["crs_wkt"]


@pytest.mark.parametrize(
    ("model", "crs", "message"),
    [
        (surface, "EPSG:4326", "in degrees.*east runs from 1000 to 1030"),
        (lambda: Field((10, 100), schema_=replace(MAP, crs="EPSG:4326")), None, "0 to 100"),
        (
            lambda: Field(schema_=replace(MAP, input_names=("lon", "lat"))),
            "EPSG:32610",
            "lon runs from 0 to 70.*longitudes and latitudes",
        ),
    ],
)
def test_a_system_that_cannot_be_right_gives_the_range(tmp_path, model, crs, message):
    with pytest.raises(ValueError, match=message):
        write_grid(model(), tmp_path / "a.nc", crs=crs)
    assert not list(tmp_path.iterdir())


def test_a_cell_may_reach_past_the_pole(tmp_path):
    write_grid(Field((3, 91)), tmp_path / "a.nc", crs="EPSG:4326")
    assert xr.load_dataset(tmp_path / "a.nc")["y"].attrs["units"] == "degrees_north"


def test_only_a_uniform_models_std_carries_the_caveat(tmp_path):
    write_grid(surface(), tmp_path / "uniform.nc")
    write_grid(Field(), tmp_path / "smooth.nc")
    assert "not grow in gaps" in xr.load_dataset(tmp_path / "uniform.nc")["std"].attrs["comment"]
    assert "comment" not in xr.load_dataset(tmp_path / "smooth.nc")["std"].attrs
