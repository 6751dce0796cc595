import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import load
from tests.export.models import survey

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def figure(label, text):
    return float(re.search(rf"{label}.*: ([\d.]+)", text)[1])


def test_lidar_terrain(example):
    pytest.importorskip("laspy")
    rasterio = pytest.importorskip("rasterio")
    assert figure("RMSE", example("lidar_terrain.py")) < 0.4
    with rasterio.open("lidar-terrain/terrain.tif") as raster:
        assert tuple(raster.bounds) == (494_000, 4_877_000, 494_600, 4_877_400)
        assert np.isnan(next(raster.sample([(494_430, 4_877_110)]))), "the lake has no height"
        # The centre of a crown, which stands 25 m above the ground.
        tree, open_land = (494_151, 4_877_271), (494_501, 4_877_301)
        ground = 120 + 12 * np.sin(151 / 70) * np.cos(271 / 55) + 6
        assert next(raster.sample([tree])) == pytest.approx(ground, abs=0.5)
    with rasterio.open("lidar-terrain/canopy.tif") as raster:
        assert (raster.shape, raster.crs.to_epsg()) == ((200, 300), 32610)
        assert np.ravel(list(raster.sample([tree, open_land]))) == pytest.approx([25, 0], abs=1)
        assert np.nanmax(raster.read()) < 28, "the birds are left out"
    example("lidar_terrain.py", "lidar-terrain/made-up.laz", "--spacing", "50", "--out", "own")
    with rasterio.open("own/terrain.tif") as raster:
        assert raster.shape == (8, 12)


def test_survey_grid(example):
    assert figure("RMSE", example("survey_grid.py")) < 20
    grid = xr.load_dataset("survey-grid/survey.nc")["prediction"]
    assert grid.dims == ("latitude", "longitude")
    assert np.isnan(grid[-1, -1]), "that corner was not flown"
    survey().to_csv("own.csv")
    example(
        "survey_grid.py",
        "own.csv",
        "--inputs",
        "east",
        "north",
        "--target",
        "depth",
        "--out",
        "own",
    )
    own = xr.load_dataset("own/survey.nc")
    errors = own["prediction"] - (own["north"] + (own["east"] - 1000) / 10)
    assert float(abs(errors).mean()) < 0.05
    assert float(own["std"].min()) > 0


@pytest.mark.parametrize("is_real", [False, True])
def test_monthly_climatology_equals_xarrays_groupby(example, request, is_real):
    source = request.getfixturevalue("data_dir") / "sst.mnmean.nc" if is_real else None
    example("monthly_climatology.py", *[str(source)] * is_real)
    months = xr.load_dataset(source or "climatology/made-up.nc")["sst"].astype(float)
    ours = xr.load_dataset("climatology/climatology.nc").rename({"time.month": "month"})
    for name in ("mean", "min", "max"):
        expected = getattr(months.groupby("time.month"), name)()
        found = ours[name].reindex_like(expected).transpose(*expected.dims)
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_monte_carlo_surrogate(example):
    text = example("monte_carlo_surrogate.py", "--paths", "1e6")
    assert figure("RMSE", text) < 0.4
    assert figure("worst error", text) < figure("bound", text)
    survey().to_csv("own.csv")
    example(
        "monte_carlo_surrogate.py",
        "own.csv",
        "--inputs",
        "north",
        "--target",
        "depth",
        "--out",
        "own",
    )
    predicted = load("own/surrogate.zarr").predict(pd.DataFrame({"north": [3.0]}))
    assert predicted == pytest.approx([4], abs=0.3)


def test_spectrum(example, tmp_path):
    example("spectrum.py", "--widest", "1e4")
    assert list(tmp_path.rglob("*.png"))
