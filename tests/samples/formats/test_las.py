import sys

import numpy as np
import pytest

from dask_uat.samples import open_samples
from dask_uat.samples.formats import las
from tests.samples.reading import read

laspy = pytest.importorskip("laspy", reason="needs the extra geo")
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
