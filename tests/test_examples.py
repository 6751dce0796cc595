"""The gallery's scripts run as they are, on a part of their data, and their answers are right."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """Run the script that the test is named for in an empty folder, and return its variables."""
    pytest.importorskip("rasterio", reason="needs the extra geo")
    monkeypatch.chdir(tmp_path)
    script = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [script.name, *map(str, arguments)])
        names = runpy.run_path(str(script), run_name="__main__")
        pictures = [path.name for path in tmp_path.iterdir() if path.suffix in (".jpg", ".png")]
        assert pictures
        assert all(f"gallery/{name}" in gallery() for name in pictures)
        return names

    return run


def gallery():
    return (EXAMPLES / "README.md").read_text(encoding="utf-8")


def raster(path):
    import rasterio

    with rasterio.open(path) as opened:
        return opened.read(1), opened.crs.to_epsg()


def test_each_script_is_in_the_gallery_and_has_a_test():
    scripts = {path.stem for path in EXAMPLES.glob("*.py")}
    assert set(re.findall(r"python examples/(\w+)\.py", gallery())) == scripts
    assert {f"test_{name}" for name in scripts} <= set(globals())


def test_flight_lines(example, data_dir):
    readings = pd.read_parquet(data_dir / "rio_magnetic.parquet")
    corner = readings.query("longitude > -42.15 and latitude < -22.3").copy()
    line = corner["line_number"].value_counts().sort_index().idxmax()
    corner.loc[corner["line_number"] == line, "total_field_anomaly_nt"] += 200
    corner.to_csv("corner.csv", index=False)
    offsets = example("corner.csv")["model"].offsets_["offset"]
    assert offsets.idxmax() == line
    assert offsets[line] == pytest.approx(200, abs=30)
    (values, system), (errors, _) = raster("magnetic.tif"), raster("magnetic-error.tif")
    assert system == 32723
    np.testing.assert_array_equal(np.isfinite(values), errors > 0)
    assert 0.8 < np.isfinite(values).mean() < 1


def test_satellite_tracks(example, data_dir):
    readings = pd.read_parquet(data_dir / "jason3.parquet")
    readings[::6].to_csv("some.csv", index=False)
    model, hidden = example("some.csv")["model"], readings[3::6]
    low, high = model.interval(hidden[["lon", "lat"]])
    assert 0.9 < hidden["windspeed"].between(low, high).mean() < 0.99
    assert low.min() >= 0
    west, east = model.predict([[-1e-4, -45], [1e-4, -45]])
    assert west == pytest.approx(east, abs=0.01)


def test_lidar_terrain(example, data_dir):
    import laspy

    example(data_dir / "Topography.laz")
    cloud = laspy.read("heights.laz")
    heights = np.asarray(cloud["residual"])
    assert np.mean(abs(heights[cloud.classification == 9]) < 1) > 0.9, "the lake is on the ground"
    canopy, system = raster("canopy.tif")
    assert np.nanmax(canopy) == heights.max()
    assert system == raster("ground.tif")[1] == 2949


def test_stations_covariate(example, data_dir):
    stations = pd.read_csv(data_dir / "southern_africa_gravity.csv")
    stations.query("longitude > 29 and latitude > -26").to_csv("corner.csv", index=False)
    names = example("corner.csv")
    assert names["errors"]["with height"] < names["errors"]["without height"] / 2
    # The free-air gradient less the pull of a slab of rock, in mGal a metre.
    slope = names["model"].coefficients_.loc["height", "value"]
    assert slope == pytest.approx(-0.3086 + 0.1119, abs=0.02)


def test_stations_over_time(example, data_dir):
    rows = pd.read_parquet(data_dir / "german_pm10.parquet").query("day < 59 and x > 600_000")
    rows = rows.assign(date=pd.Timestamp("2005-01-01") + pd.to_timedelta(rows["day"], "D"))
    rows.to_csv("east.csv", index=False)
    chances = example("east.csv")["chances"]
    monthly = xr.load_dataset("monthly.nc")["prediction"].mean(["x", "y"])
    np.testing.assert_allclose(monthly, rows.resample("MS", on="date")["pm10"].mean(), rtol=0.25)
    assert chances[:59].argmax() in rows.groupby("day")["pm10"].mean().nlargest(10).index


def test_breaklines(example):
    names = example()
    assert names["errors"]["with lines"] < min(0.05, names["errors"]["without lines"] / 4)
    assert names["model"].throws_["throw"].median() == pytest.approx(4, abs=0.1)
    assert Path("contours.gpkg").is_file()


def test_stockpile_volume(example):
    pile = example()["pile"]
    truth = np.pi * 25**2 * 9 / 3
    assert abs(pile.value - truth) < 3 * pile.std < 0.03 * truth


def test_monte_carlo_surrogate(example):
    names = example("2e5")
    points = np.random.default_rng(0).uniform(*np.transpose(names["BOUNDS"]), (1000, 2))
    spot, volatility = points.T
    d1 = np.log(spot / 100) / volatility + volatility / 2
    errors = names["model"].predict(points) - 100 * norm.cdf(volatility - d1) + spot * norm.cdf(-d1)
    assert np.sqrt(np.mean(errors**2)) < 0.4
    assert abs(names["price"] - names["true_price"]) < 3 * names["std"]
    assert names["delta"] == pytest.approx(names["true_delta"], abs=0.1)


def test_option_surrogate(example):
    names = example("5e4")
    assert np.sqrt(np.mean(names["errors"] ** 2)) < names["model"].diagnostics_["noise"][0] / 10
    assert names["model"].importances_["unused"] < 0.01


def test_monthly_climatology(example, data_dir):
    example(data_dir / "sst.mnmean.nc")
    months = xr.load_dataset(data_dir / "sst.mnmean.nc")["sst"].astype(float)
    ours = xr.load_dataset("climatology.nc").rename({"time.month": "month"})
    for name in ("mean", "min", "max"):
        expected = getattr(months.groupby("time.month"), name)()
        found = ours[name].reindex_like(expected).transpose(*expected.dims)
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_wide_network(example, cluster):
    names = example("1e5", cluster.scheduler_address)
    worst = abs(names["fitted"] - names["truth"]).max()
    assert worst < names["model"].error_bound(lipschitz=60, sigma=0.5) < 0.5
    narrowest, widest = abs(names["spectra"][[0, -1]] - 1).max(axis=1)
    assert widest < narrowest / 2
