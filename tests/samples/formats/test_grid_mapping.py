import numpy as np
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from dask_uat import denoise, open_samples
from dask_uat.export import write_grid

UTM = CRS(32610)
PARAMETERS = {key: value for key, value in UTM.to_cf().items() if key != "crs_wkt"}


def grid(mapping, unit="m", name="crs"):
    field = ("y", "x"), np.ones((2, 2))
    return xr.Dataset(
        {"z": (*field, {"grid_mapping": name, "units": "K"}), "crs": ((), 0, mapping), "h": field},
        {axis: (axis, [1.0, 2.0], {"units": unit}) for axis in "xy"} | {"lon": field, "lat": field},
    )


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(
    "mapping", [UTM.to_cf(), {"spatial_ref": UTM.to_wkt("WKT1_GDAL")}, PARAMETERS]
)
def test_the_system_and_units_of_a_grid(tmp_path, mapping):
    data = grid(mapping)
    data.to_netcdf(tmp_path / "a.nc"), data.to_zarr(tmp_path / "a.zarr")
    for source in (data, tmp_path / "a.nc", tmp_path / "a.zarr"):
        schema = open_samples(source, target="z").schema
        assert CRS(schema.crs).to_epsg() == 32610
        assert (schema.input_units, schema.output_units) == (("m", "m"), ("K",))
    assert open_samples(data, target="z", crs=32610).crs


def test_the_system_is_that_of_the_chosen_inputs():
    data = grid(UTM.to_cf())
    assert open_samples(data, inputs=["lon", "lat"], target="z").crs == "EPSG:4326"
    assert open_samples(data, inputs=["h", "x"], target="z").crs is None
    data = grid(UTM.to_cf(), name="nad: lat lon crs: x y").assign(nad=((), 0, CRS(4269).to_cf()))
    assert open_samples(data, inputs=["lon", "lat"], target="z").crs == "EPSG:4269"
    assert open_samples(data, target="z").crs == "EPSG:32610"


@pytest.mark.parametrize("mapping", [UTM.to_cf(), PARAMETERS | {"false_easting": 500.0}])
def test_coordinates_in_kilometres_stay_in_place(mapping):
    crs = open_samples(grid(mapping, "km"), target="z").crs
    assert Transformer.from_crs(crs, UTM).transform(510, 4000) == pytest.approx((510e3, 4000e3))


def test_a_mapping_that_cannot_be_understood_is_reported():
    with pytest.warns(UserWarning, match="coordinate system .* cannot be read"):
        assert open_samples(grid({"grid_mapping_name": "unheard_of"}), target="z").crs is None


KILOMETRES = "+proj=utm +zone=10 +datum=WGS84 +units=km"


@pytest.mark.filterwarnings("error:The coordinate system")
@pytest.mark.parametrize(
    ("crs", "unit"), [(2992, "ft"), (2227, "US_survey_foot"), (KILOMETRES, "km"), (2314, None)]
)
def test_our_own_grids_and_pyproj_s_in_other_lengths(tmp_path, crs, unit):
    crs = CRS(crs)
    grid(crs.to_cf(), crs.cs_to_cf()[0]["units"]).to_netcdf(tmp_path / "a.nc")
    samples = open_samples(tmp_path / "a.nc", target="z")
    table = denoise(samples, q=2)
    write_grid(table, tmp_path / "b.nc"), write_grid(table, tmp_path / "b.zarr")
    ours = [open_samples(tmp_path / name, target="mean") for name in ("b.nc", "b.zarr")]
    for each in (samples, *ours):
        assert CRS(each.crs).equals(crs)
        assert unit is None or each.schema.input_units == (unit, unit)
