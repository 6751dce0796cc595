import numpy as np
import pytest

from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles, degree_axes, is_longitude


@pytest.mark.parametrize(
    "names",
    [
        ("lat", "lon"),
        ("LAT", "LONG"),
        ("decimalLatitude", "decimalLongitude"),
        ("decimallatitude", "decimallongitude"),
        ("dec_lat_va", "dec_long_va"),
        ("GPS Lat.", "GPS Lng."),
        ("PRODUCT/latitude", "PRODUCT/longitude"),
        ("Latitude (deg)", "Longitude (deg)"),
    ],
)
def test_names_of_degrees(names):
    schema = Schema(2, 1, input_names=names)
    assert axis_roles(schema) == {"X": 1, "Y": 0}
    assert degree_axes(schema) == (1, 0)
    assert degree_axes(schema, np.array([[-90, 90], [0, 360]])) == (1, 0)
    assert degree_axes(schema, np.array([[-90, 90], [0, 5000]])) is None
    assert degree_axes(schema, np.array([[0, 180], [0, 360]])) is None


@pytest.mark.parametrize("name", ["along", "wave_long", "longitudinal", "colony", "x", "lon1"])
def test_other_names(name):
    assert not is_longitude(Schema(1, 1, input_names=(name,)), 0)


def test_units_and_the_system_say_degrees_too():
    units = ("degrees_north", "degrees_east")
    assert degree_axes(Schema(2, 1, input_names=("a", "b"), input_units=units)) == (1, 0)
    assert degree_axes(Schema(2, 1, input_names=("x", "y"), crs="EPSG:4326")) == (0, 1)
    assert degree_axes(Schema(2, 1, input_names=("x", "y"), crs="EPSG:32610")) is None
    assert degree_axes(Schema(2, 1, input_names=("lon", "lat"), input_units=("m", "m"))) is None
