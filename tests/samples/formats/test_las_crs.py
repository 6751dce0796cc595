import ctypes
import warnings

import pytest
from pyproj import CRS

from dask_uat import open_samples
from tests.samples.formats.clouds import laspy, make_cloud

NAMES = {"inputs": ["x", "y"], "target": "z"}


def write(path, point_format=3, crs=None, keys=None):
    cloud = make_cloud(point_format, x=[1.0], y=[2.0], z=[3.0])
    if crs:
        cloud.header.add_crs(CRS(crs))
    if keys:
        numbers = [1, 1, 0, len(keys), *(n for key in keys for n in (key, 0, 1, keys[key]))]
        stored = bytes((ctypes.c_uint16 * len(numbers))(*numbers))
        cloud.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", stored))
    cloud.write(path)
    return path


@pytest.mark.parametrize("point_format", [3, 6], ids=["keys", "wkt"])
def test_the_system_and_its_units(tmp_path, point_format):
    path = write(tmp_path / "a.laz", point_format, 32610)
    samples = open_samples(path, **NAMES)
    assert (samples.crs, samples.schema.input_units) == ("EPSG:32610", ("m", "m"))
    assert open_samples(path, inputs=["intensity", "x"], target="z").crs is None


def test_wkt_in_an_extended_record(tmp_path):
    cloud = make_cloud(x=[1.0])
    wkt = CRS("EPSG:2992+6360").to_wkt("WKT1_GDAL")
    cloud.evlrs = laspy.vlrs.vlrlist.VLRList(
        [laspy.VLR("other", 1, "", bytes(99)), laspy.vlrs.known.WktCoordinateSystemVlr(wkt)]
    )
    cloud.write(tmp_path / "a.laz")
    samples = open_samples(tmp_path / "a.laz", **NAMES, crs=2992)
    assert CRS(samples.crs) == CRS("EPSG:2992+6360")
    assert samples.schema.output_units == ("US_survey_foot",)


def test_keys_that_change_the_unit_and_add_heights(tmp_path):
    keys = {1024: 1, 3072: 26910, 3076: 9003, 4096: 5703, 4099: 9003}
    samples = open_samples(write(tmp_path / "a.las", keys=keys), **NAMES)
    assert [axis.unit_name for axis in CRS(samples.crs).axis_info] == ["US survey foot"] * 3
    with pytest.raises(ValueError, match="declares"):
        open_samples(tmp_path / "a.las", **NAMES, crs=26910)


def test_the_datum_of_a_home_made_projection_is_not_taken_for_the_system(tmp_path):
    path = write(tmp_path / "a.las", keys={1024: 1, 2048: 4269, 3072: 32767})
    with pytest.warns(UserWarning, match=r"a\.las cannot be read.*crs="):
        assert open_samples(path, **NAMES).crs is None
    with warnings.catch_warnings(action="error"):
        assert open_samples(path, **NAMES, crs=2992).crs == "EPSG:2992"


def test_tiles_must_agree(tmp_path):
    (
        write(tmp_path / "a.las"),
        write(tmp_path / "b.las", 3, 32610),
        write(tmp_path / "c.las", 6, 32610),
    )
    assert open_samples(tmp_path, **NAMES).crs == "EPSG:32610"
    with pytest.raises(ValueError, match=r"crs is EPSG:4326 .*b\.las declares EPSG:32610"):
        open_samples(tmp_path, **NAMES, crs="EPSG:4326")
    write(tmp_path / "d.las", 6, 32611)
    with pytest.raises(ValueError, match=r"b\.las is EPSG:32610.*d\.las is EPSG:32611"):
        open_samples(tmp_path, **NAMES)


def with_both(path, wkt, keys, bit):
    cloud = laspy.read(write(path, 6, keys=keys))
    cloud.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(CRS(wkt).to_wkt("WKT1_GDAL")))
    cloud.write(path)
    with open(path, "r+b") as file:
        file.seek(6)
        file.write(bytes([bit << 4]))
    schema = open_samples(path, **NAMES).schema
    return CRS(schema.crs), schema.input_units[0], *schema.output_units


FEET = {1024: 1, 3072: 2992, 3076: 9002, 4099: 9002}


@pytest.mark.parametrize(
    ("wkt", "keys", "bit", "expected"),
    [
        (32610, FEET, True, (32610, "m")),
        (32610, FEET, False, (2992, "ft", "ft")),
        (2992, FEET, True, (2992, "ft", "ft")),
        (2992, {1024: 1, 3072: 32767}, False, (2992, "ft")),
        (
            "EPSG:2992+6360",
            {1024: 1, 3072: 2992},
            False,
            ("EPSG:2992+6360", "ft", "US_survey_foot"),
        ),
    ],
)
def test_the_header_picks_between_two_systems(tmp_path, wkt, keys, bit, expected):
    assert with_both(tmp_path / "a.las", wkt, keys, bit) == (CRS(expected[0]), *expected[1:])


def test_a_key_that_says_feet_outweighs_wkt_that_the_header_does_not_pick(tmp_path):
    crs, unit = with_both(tmp_path / "a.las", 32610, {1024: 1, 3072: 32767, 3076: 9002}, False)
    assert (crs.axis_info[0].unit_name, unit) == ("foot", "ft")


def test_an_unknown_unit_is_not_taken_for_metres(tmp_path):
    with pytest.warns(UserWarning, match="another unit, EPSG:9005"):
        open_samples(write(tmp_path / "a.las", keys={3072: 32610, 3076: 9005}), **NAMES)
