import sys

import numpy as np
import pytest

from dask_uat import denoise
from dask_uat.samples import open_samples
from dask_uat.samples.formats import las
from tests.samples.formats.clouds import laspy, make_cloud
from tests.samples.reading import read

POINTS = np.random.default_rng(0).integers(0, 10**5, (60_000, 3)) / 100 + [637_000, 851_000, 0]


@pytest.fixture(params=["las", "laz"])
def cloud(request, tmp_path):
    header = laspy.LasHeader(point_format=3)
    header.scales, header.offsets = [0.01] * 3, [637_000, 851_000, 0]
    data = laspy.LasData(header)
    data.x, data.y, data.z = POINTS.T
    data.classification = np.arange(len(POINTS)) % 7
    data.write(tmp_path / f"cloud.{request.param}")
    return tmp_path / f"cloud.{request.param}"


def test_coordinates_are_scaled_in_either_case(cloud, monkeypatch):
    monkeypatch.setattr(las, "PIECE_POINTS", 25_000)
    samples = open_samples(cloud, inputs=["X", "y"], target=["Z", "classification"])
    assert samples.n_pieces == 3
    expected = np.c_[POINTS, np.arange(len(POINTS)) % 7]
    np.testing.assert_allclose(read(samples), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("n_bytes", [34 * 100, 1001])
def test_a_truncated_file_is_named(cloud, n_bytes):
    cloud.write_bytes(cloud.read_bytes()[:-n_bytes])
    with pytest.raises(ValueError, match=cloud.name):
        read(open_samples(cloud, inputs="x", target="z"))


def test_a_missing_extra_gives_its_command(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(ImportError, match=r"pip install .*\[geo\]"):
        open_samples(cloud, inputs="x", target="z")


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_are_missing(tmp_path, name, point_format):
    make_cloud(point_format, z=[10, 12, 900], withheld=[0, 0, 1]).write(tmp_path / name)
    table = denoise(open_samples(tmp_path / name, inputs=["x", "y"], target="z"), q=1)
    assert (table.count[0], table.mean[0], table.dropped["missing"]) == (2, 11, 1)


def test_an_extra_dimension_may_declare_its_missing_value(tmp_path):
    echo = laspy.ExtraBytesParams("echo", "i2", scales=[0.5], offsets=[1], no_data=[-8])
    make_cloud(extra=[echo], x=[0, 1], echo=[-8, -3]).write(tmp_path / "a.laz")
    table = read(open_samples(tmp_path / "a.laz", inputs="x", target="echo"))
    np.testing.assert_array_equal(table[:, 1], [-8, np.nan])


def test_nodata_is_rounded_as_the_file_rounds_it(tmp_path):
    make_cloud(offsets=[0, 0, 123.456], z=[-9999, -9998.99]).write(tmp_path / "a.las")
    table = read(open_samples(tmp_path / "a.las", inputs="x", target="z", nodata=-9999))
    assert np.isnan(table[:, 1]).tolist() == [True, False]


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("n_unmoved", [0, 50_000])
def test_a_stale_box_rules_out_no_tile(tmp_path, name, n_unmoved):
    x = np.r_[np.full(n_unmoved, 25), 1, 2, 3]
    make_cloud(x=x, z=x).write(tmp_path / name)
    with open(tmp_path / name, "r+b") as file:
        file.seek(179)
        file.write(np.array([30, 20], "<f8").tobytes())
    table = denoise(open_samples(tmp_path, inputs="x", target="z"), q=1, bounds=[(0, 10)])
    assert (table.count[0], table.mean[0], table.dropped["outside"]) == (3, 2, n_unmoved)


def test_tiles_outside_the_bounds_are_counted_and_not_read(tmp_path):
    for name, x in {"near": [1, 10], "far": [20, 30, 40], "unmeasured": [5]}.items():
        make_cloud(x=x, z=x).write(tmp_path / f"{name}.las")
    far, unmeasured = tmp_path / "far.las", tmp_path / "unmeasured.las"
    far.write_bytes(far.read_bytes()[:-50])
    unmeasured.write_bytes(
        unmeasured.read_bytes()[:179] + bytes(48) + unmeasured.read_bytes()[227:]
    )
    table = denoise(open_samples(tmp_path, inputs="x", target="z"), q=1, bounds=[(1, 10)])
    assert (table.count[0], table.dropped["outside"]) == (3, 3)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(
    ("point_format", "raw", "stored"),
    [(1, "scan_angle_rank", [-15, 0, 21]), (6, "scan_angle", [-2500, 0, 3500])],
)
def test_scan_angles_in_degrees(tmp_path, name, point_format, raw, stored):
    make_cloud(point_format, x=[1.0, 2, 3], z=[4.0, 5, 9], **{raw: stored}).write(tmp_path / name)
    samples = open_samples(tmp_path / name, inputs=raw, target="scan_angle_degrees")
    assert read(samples).T.tolist() == [stored, [-15, 0, 21]]
    assert samples.schema.output_units == ("degree",)
    where = "scan_angle_degrees >= -15 and scan_angle_degrees <= 15"
    table = denoise(open_samples(tmp_path / name, inputs="x", target="z", where=where), q=1)
    assert table.mean[0] == 4.5
