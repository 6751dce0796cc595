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
