import pytest
import xarray as xr
from pyproj import CRS

from dask_uat.samples import as_queries, open_samples
from dask_uat.samples.crs import crs_text, same_crs
from dask_uat.samples.units import same_unit


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("m", "Metres", True),
        ("m/s", "meter second-1", True),
        ("W m**-2", "W/m²", True),
        ("degrees Celsius", "°C", True),
        ("degrees_east", "degree", True),
        ("m", "ft", False),
        ("K", "degC", False),
        ("mW", "MW", False),
        ("ms", "m", False),
        ("m/s", "m s", False),
        ("1e-3", "1", False),
        ("kg m-2 s-1", "mm/day", False),
    ],
)
def test_spellings_of_units(first, second, expected):
    assert same_unit(first, second) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (4326, "OGC:CRS84", True),
        (32610, CRS(32610).to_wkt("WKT1_ESRI"), True),
        (32610, "+proj=utm +zone=10 +datum=WGS84", True),
        (26910, "EPSG:26910+5703", True),
        ("EPSG:26910+6360", "EPSG:26910+5703", False),
        (26910, 32610, False),
        (32610, 32710, False),
    ],
)
def test_spellings_of_systems(first, second, expected):
    assert same_crs(crs_text(first), crs_text(second)) == expected


def survey(unit):
    return xr.Dataset({"z": ("x", [1.0])}, {"x": ("x", [1.0], {"units": unit})})


def test_files_must_agree_on_units(tmp_path):
    for name, unit in {"a": "", "b": "m", "c": "metres"}.items():
        survey(unit).to_netcdf(tmp_path / f"{name}.nc")
    assert open_samples(tmp_path).schema.input_units == ("m",)
    survey("ft").to_netcdf(tmp_path / "d.nc")
    with pytest.raises(ValueError, match=r"'x' has the units 'm' in .*b\.nc, but 'ft' in .*d\.nc"):
        open_samples(tmp_path)


def test_queries_must_agree_with_the_model():
    schema = open_samples(survey("m"), crs=32610).schema
    with pytest.raises(ValueError, match="'ft' in the queries"):
        as_queries(open_samples(survey("ft")), schema)
    with pytest.raises(ValueError, match="queries is EPSG:32611"):
        as_queries(open_samples(survey("m"), crs=32611), schema)


def test_a_crs_that_is_none_is_refused():
    with pytest.raises(ValueError, match="'UTM' is not a known coordinate system"):
        open_samples(survey("m"), crs="UTM")
