"""Chances, the variogram, and targets that are missing in different rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, check, load, open_samples
from dask_uat.export import plot_model
from dask_uat.surface import members
from tests.command.running import refused, run
from tests.surface.fields import queries, scatter, waves


@pytest.mark.parametrize("transform", [None, "log"])
def test_chances_are_calibrated(transform):
    back = np.exp if transform else np.asarray
    X, y = scatter(1000, 0.4)
    model = SurfaceRegressor(transform=transform).fit(X, back(y))
    X, y = scatter(20_000, 0.4, seed=1)
    above = model.probability(X, above=float(back(0.1)))
    quarters = pd.DataFrame({"said": above, "seen": y > 0.1}).groupby(above // 0.25).mean()
    assert np.abs(quarters.said - quarters.seen).max() < 0.05
    between = model.probability(X, above=float(back(-1)), below=float(back(0.1)))
    np.testing.assert_allclose(model.probability(X, below=float(back(-1))) + between + above, 1)
    of_field = model.probability(X, above=float(back(0.1)), noise=False)
    assert np.all(np.abs(of_field - 0.5) >= np.abs(above - 0.5) - 1e-12)


def test_chances_follow_limits_and_reach_grids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = scatter(200, 0.2)
    model = SurfaceRegressor(limits=(0, 0.8)).fit(X, y.clip(0, 0.8))
    assert (model.probability(X, above=-0.1) == 1).all()
    assert not (model.probability(X, above=0.8) + model.probability(X, below=0)).any()
    assert np.isnan(model.probability([[np.nan, 0]], above=0.5)).all()
    model.save("m.zip")
    run("grid m.zip --variable probability --above 0.5 --spacing 0.25 -o p.nc")
    grid = xr.load_dataset("p.nc").probability
    rows = grid.to_dataframe().reset_index()
    np.testing.assert_allclose(
        rows.probability, model.probability(rows[["x0", "x1"]].values, above=0.5)
    )
    assert grid.long_name.endswith("above 0.5")
    assert "go together" in refused("grid m.zip --variable probability -o q.nc")
    for given, message in (({}, "needs a threshold"), ({"above": 1, "below": 0}, "no value is")):
        with pytest.raises(ValueError, match=message):
            model.probability(X, **given)


@pytest.mark.parametrize("inputs", [["x", "y"], ["lat", "lon"]])
def test_the_variogram_has_the_fields_direction_and_nugget(inputs):
    """Four times as long toward 30° from north. At 60° north, a degree east is half as long."""
    random, turn = np.random.default_rng(0), np.radians(30)
    axes = np.array([[np.sin(turn), np.cos(turn)], [np.cos(turn), -np.sin(turn)]])
    waves = axes.T @ (random.standard_normal((2, 500)) / [[0.2], [0.05]])
    X = random.random((2000, 2))
    y = np.cos(X @ waves + random.uniform(0, 7, 500)).sum(axis=1) / 250**0.5
    columns = {"x": X[:, 0], "y": X[:, 1], "lon": 2 * X[:, 0], "lat": 59.5 + X[:, 1]}
    model = SurfaceRegressor().fit(pd.DataFrame(columns)[inputs], y + random.normal(0, 0.2, 2000))
    found = model.variogram_
    assert found.angle == pytest.approx(30, abs=10)
    assert 2.5 < found.ratio < 6
    assert found.nugget == pytest.approx(0.04, rel=0.5)
    assert found.ranges["longest"] == pytest.approx(
        found.ratio * found.ranges["shortest"], rel=0.01
    )
    near = found.empirical.query("lag < 0.1 and count > 100")
    assert set(near.direction) == {"0°", "45°", "90°", "135°"}
    assert np.median(near.semivariance / near.fitted) == pytest.approx(1, abs=0.3)
    assert len(plot_model(model, variable="variogram").axes[0].collections) == 4


def test_the_nugget_of_a_rough_field_leaves_out_its_finest_detail():
    random = np.random.default_rng(0)
    X = random.random((1200, 2))
    covariance = np.exp(-5 * np.linalg.norm(X - X[:, None], axis=2)) + 0.04 * np.eye(len(X))
    fields = np.linalg.cholesky(covariance) @ random.standard_normal((len(X), 4))
    nuggets = [each.nugget for each in SurfaceRegressor().fit(X, fields).variogram_.values()]
    assert nuggets == pytest.approx([0.04] * 4, rel=0.5)


def two_targets():
    X, y = scatter(300, 0.05)
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "a": y, "b": 5 - 2 * y})
    return frame.assign(a=frame.a.where(frame.index % 3 > 0), b=frame.b.where(frame.x < 0.7))


def test_each_target_is_fitted_as_if_alone(tmp_path):
    frame, test = two_targets(), pd.DataFrame(queries(50), columns=["x", "y"])
    SurfaceRegressor().fit(frame[["x", "y"]], frame[["b", "a"]]).save(tmp_path / "m.zip")
    model = load(tmp_path / "m.zip")
    assert model.summary()["n_known"] == frame[["b", "a"]].count().tolist()
    assert model.bounds_[0, 1] > 0.95
    value, std = model.predict(test, return_std=True)
    for at, name in enumerate("ba"):
        alone = SurfaceRegressor().fit(frame[["x", "y"]], frame[name])
        np.testing.assert_array_equal(
            [value[:, at], std[:, at]], alone.predict(test, return_std=True)
        )
        np.testing.assert_array_equal(model.gradient(test)[:, at], alone.gradient(test))
        np.testing.assert_array_equal(model.interval(test)[1][:, at], alone.interval(test)[1])
        assert model.diagnostics_["noise"][at] == alone.diagnostics_["noise"][0]
        assert model.variogram_[name].nugget == alone.variogram_.nugget
    draws = model.draws(test, 500)
    assert draws.std(axis=2) == pytest.approx(std, rel=0.2)
    assert abs(np.corrcoef(draws[0])[0, 1]) < 0.2
    assert model.integrate().mean[1] == pytest.approx(waves(queries()).mean(), abs=0.03)
    assert "samples of each target" in run(f"info {tmp_path}/m.zip").stdout


def test_gaps_in_a_large_source_are_found_by_the_rows_that_it_drops(monkeypatch, client):
    monkeypatch.setattr(members, "_FEW_ROWS", 0)
    frame = two_targets()[:90]
    for rows in (frame, frame.assign(b=frame.b.where(frame.a.isna()))):
        samples = open_samples(dd.from_pandas(rows, 2), inputs=["x", "y"], target=["a", "b"])
        assert (
            SurfaceRegressor().fit(samples).summary()["n_known"]
            == rows[["a", "b"]].count().tolist()
        )


def test_a_marker_is_a_gap_and_an_empty_target_is_named():
    frame = two_targets().dropna()[:60]
    with pytest.warns(UserWarning, match="markers"):
        model = SurfaceRegressor().fit(
            frame[["x", "y"]], frame[["a", "b"]].mask(np.eye(60, 2, -9, bool), -9999)
        )
    assert model.summary()["n_known"] == [59, 59]
    with pytest.raises(ValueError, match="'b' is missing in every"):
        SurfaceRegressor().fit(frame[["x", "y"]], frame[["a", "b"]].assign(b=np.nan))


def test_a_check_scores_each_target_on_its_own_rows(tmp_path):
    frame = two_targets()
    samples = open_samples(frame, inputs=["x", "y"], target=["a", "b"])
    report = check(SurfaceRegressor(), samples, by="samples", folds=2)
    residuals = report.residuals[["residual_a", "residual_b"]]
    assert residuals.count().tolist() == frame[["a", "b"]].count().tolist()
    np.testing.assert_allclose(report.rmse, np.sqrt(np.square(residuals).mean()))
    report.write(tmp_path / "report.png")


def test_a_mean_that_is_cut_off_keeps_its_error_and_its_chance():
    random = np.random.default_rng(5)
    places, (station, day) = random.random((30, 2)), np.divmod(np.arange(600), 20)
    levels = 4 * places[:, 0] - 1 + random.normal(0, 0.5, 30)
    X = pd.DataFrame({"x": places[station, 0], "y": places[station, 1], "day": day})
    model = SurfaceRegressor(limits=(0, None)).fit(X, levels[station] + random.normal(0, 0.05, 600))
    asked = {"spacing": [0.1, 0.1, 1], "mean_over": {"day": [5, 6]}}
    grid = model.to_xarray(variable=["prediction", "std", "probability"], above=0.1, **asked)
    cells = grid[["prediction", "std", "probability"]].to_dataframe().reset_index().assign(day=5)
    chances = np.asarray(model.probability(cells[list(X)], above=0.1, noise=False))
    assert cells["probability"].to_numpy() == pytest.approx(chances, abs=0.02)
    is_in_doubt = (cells["prediction"] == 0) & (chances > 0.02)
    assert is_in_doubt.sum() > 5
    assert cells["std"][is_in_doubt].min() > 0.005


@pytest.mark.parametrize("mean_over", [None, {"x2": 0.5}], ids=["slices", "means"])
@pytest.mark.parametrize("given", [{"limits": (0, None)}, {"transform": "log"}], ids=str)
def test_a_level_that_is_taken_away_only_moves_the_threshold(given, mean_over):
    random = np.random.default_rng(5)
    X = random.random((80, 3))
    y = 4 * X[:, 0] - 1.5 + random.normal(0, 0.7, 80)
    model = SurfaceRegressor(**given).fit(X, y if "limits" in given else np.exp(y))
    asked = {"spacing": 0.25, "variable": ["prediction", "probability"], "mean_over": mean_over}
    plain = model.to_xarray(above=0.2, **asked).load()
    less = model.to_xarray(above=0, minus=0.2, **asked).load()
    if mean_over is None:
        cells = plain["probability"].to_dataframe().reset_index()[["x0", "x1", "x2"]].to_numpy()
        plain["probability"].values.flat = model.probability(cells, above=0.2, noise=False)
    assert less["probability"].values == pytest.approx(plain["probability"].values)
    assert less["prediction"].values == pytest.approx(plain["prediction"].values - 0.2)
