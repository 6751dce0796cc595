"""Checkpoints of files. Release 0.1 wrote those in ``v1``: never write them again."""

import os
import shutil
from pathlib import Path

import pytest

from dask_uat import denoise, open_samples
from dask_uat.cubes.passes import passes

V1 = Path(__file__).parent / "v1"
# Stamps hold a file's absolute path, and this one leads to whichever folder is current.
HERE = Path("/proc/self/cwd")
pytestmark = pytest.mark.skipif(not HERE.exists(), reason="needs /proc")


@pytest.fixture
def resume(tmp_path, monkeypatch):
    shutil.copytree(V1, tmp_path / "v1")
    monkeypatch.chdir(tmp_path / "v1/files")
    for path in Path().rglob("*"):
        os.utime(path, (10**9, 10**9))

    def resume(name, **options):
        if name.endswith(".las"):
            pytest.importorskip("laspy", reason="needs the extra geo")
        samples = open_samples(HERE / name, inputs="x", target="z", **options)
        checkpoint = tmp_path / "v1/checkpoints" / name.replace(".", "-")
        return denoise(samples, q=1, bounds=[(0, 1)], checkpoint=checkpoint)

    return resume


@pytest.mark.parametrize(
    "name", ["plain.parquet", "plain.csv", "plain.zarr", "plain.nc", "valid.nc", "plain.las"]
)
def test_a_released_checkpoint_resumes_without_binning_again(resume, name, monkeypatch):
    monkeypatch.setattr(passes, "bin_cubes", lambda *_, **__: pytest.fail("samples were read"))
    table = resume(name, crs="EPSG:32610")
    assert (table.count[0], table.mean[0]) == (3, 12)


@pytest.mark.parametrize("name", ["invalid.nc", "unwritten.nc", "withheld.las"])
def test_totals_of_rows_that_were_misread_do_not_come_back(resume, name, monkeypatch):
    with pytest.raises(ValueError, match="earlier release read its rows wrongly"):
        resume(name)
    shutil.rmtree("../checkpoints")
    assert resume(name).mean[0] == 11
    monkeypatch.setattr(passes, "bin_cubes", lambda *_, **__: pytest.fail("samples were read"))
    assert resume(name).mean[0] == 11


@pytest.mark.parametrize("options", [{"where": "z < 13"}, {"nodata": 14}])
@pytest.mark.parametrize("name", ["plain.parquet", "plain.zarr", "plain.las"])
def test_options_that_change_the_rows_change_the_stamp(resume, name, options):
    with pytest.raises(ValueError, match="other data"):
        resume(name, **options)
