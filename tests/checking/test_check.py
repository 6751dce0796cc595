import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GroupKFold, cross_val_predict

from dask_uat import SurfaceRegressor, UniformRegressor, check, denoise, open_samples
from dask_uat.checking import scores
from dask_uat.checking.census import take_census
from dask_uat.checking.distances import Ruler, Search
from dask_uat.checking.folds import Splitting
from tests.command.running import refused, run

COLUMNS = {"inputs": ["x", "y"], "target": "depth"}


def cruises(n_rows=240):
    """Twelve straight tracks, of which "=c3" is 3 too deep."""
    random = np.random.default_rng(0)
    number, along = random.integers(12, size=n_rows), random.random(n_rows)
    across = (number // 2 + 0.5) / 6 + 0.1 * (along - 0.5)
    x, y = np.where(number % 2, (along, across), (across, along))
    depth = np.sin(3 * x) + y + random.normal(0, 0.05, n_rows) + 3 * (number == 3)
    return pd.DataFrame({"x": x, "y": y, "cruise": [f"=c{n}" for n in number], "depth": depth})


def curve(n_rows=200):
    random = np.random.default_rng(0)
    x = random.random(n_rows)
    return pd.DataFrame({"x": x, "v": np.sin(6 * x) + random.normal(0, 0.1, n_rows)})


def folds_of(frame, by="auto", block=None, folds=5, **columns):
    samples = open_samples(frame, **(COLUMNS | columns))
    split = Splitting.parse(samples.schema, by, block, folds).folds(
        take_census(samples), samples.schema
    )
    blocks = samples.part(range(samples.n_pieces)).blocks()
    return np.concatenate([split(block) for block in blocks]), split, samples


@pytest.fixture(scope="module")
def report():
    return check(SurfaceRegressor(), open_samples(cruises(), **COLUMNS, group="cruise"), folds=3)


def test_a_cruise_that_is_off_is_the_worst(report):
    assert report.by == "group"
    assert report.groups["rmse"].idxmax() == "=c3"
    assert report.groups.loc["=c3", "bias"] == pytest.approx(3, abs=0.5)
    assert "The worst groups: '=c3'" in str(report)


def test_the_figures_are_those_of_the_rows(report):
    rows, residual = report.residuals, report.residuals["residual"]
    assert list(rows) == ["x", "y", "cruise", "depth", "prediction", "residual", "z"]
    pd.testing.assert_frame_equal(rows.iloc[:, :4], cruises(), check_dtype=False)
    assert residual.to_numpy() == pytest.approx(rows["depth"] - rows["prediction"])
    assert (report.rmse**2, report.bias) == pytest.approx([(residual**2).mean(), residual.mean()])
    assert report.covered == pytest.approx((rows["z"].abs() <= 1.959964).mean())
    chances = (np.arange(4000) + 0.5)[:, None] / 4000
    steps = (rows["z"].to_numpy() - stats.norm.ppf(chances)) * (residual / rows["z"]).to_numpy()
    assert report.crps == pytest.approx(2 * np.mean(steps * (chances - (steps < 0))), rel=1e-3)
    expected = residual.groupby(rows["cruise"]).agg(["count", "mean"])
    assert report.groups[["count", "bias"]].to_numpy() == pytest.approx(expected.to_numpy())


def test_residuals_and_the_picture_are_written(report, tmp_path):
    for name in ("rows.parquet", "rows.csv", "report.png"):
        report.write(tmp_path / name)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet"), report.residuals)
    assert pd.read_csv(tmp_path / "rows.csv")["cruise"].str.startswith("'=").all()
    assert (tmp_path / "report.png").stat().st_size > 30_000
    with pytest.raises(FileExistsError):
        report.write(tmp_path / "rows.csv")


def test_groups_are_dealt_as_scikit_learn_deals_them():
    frame = cruises(100)
    found, _, _ = folds_of(frame, group="cruise")
    for number, (_, hidden) in enumerate(GroupKFold(5).split(frame, groups=frame["cruise"])):
        assert np.flatnonzero(found == number).tolist() == hidden.tolist()


def test_it_agrees_with_cross_val_predict():
    frame, model = curve(), SurfaceRegressor(transform="log")
    frame["v"] = np.exp(frame["v"])
    found = folds_of(frame, "blocks", 0.05, 2, inputs="x", target="v")[0]
    splits = [(np.flatnonzero(found != n), np.flatnonzero(found == n)) for n in range(2)]
    report = check(model, frame[["x"]], frame["v"], block=0.05, folds=2)
    expected = cross_val_predict(model, frame[["x"]], frame["v"], cv=splits)
    assert report.residuals["prediction"].to_numpy() == pytest.approx(expected, rel=1e-3)
    assert report.covered == pytest.approx((report.residuals["z"].abs() <= 1.959964).mean())
    assert 0.4 * report.rmse < report.crps < 0.65 * report.rmse
    assert not hasattr(model, "n_features_in_")


def test_no_two_hidden_blocks_share_a_side():
    x, y = np.indices((20, 20)).reshape(2, -1)
    frame = pd.DataFrame({"x": x, "y": y, "depth": 0.0})
    for n_folds in (2, 3, 5, 10):
        found = folds_of(frame, block=2, folds=n_folds)[0].reshape(10, 2, 10, 2)
        assert not np.ptp(found, axis=(1, 3)).any()
        assert all(np.diff(found[:, 0, :, 0], axis=axis).all() for axis in (0, 1))
        assert len(np.unique(found)) == n_folds


def test_blocks_do_not_see_the_date_line():
    frame, columns = cruises(), {"inputs": ["lon", "y"], "target": "depth"}
    found = []
    for west in (20, 179.5):
        samples = open_samples(frame.assign(lon=(frame.x + west + 180) % 360 - 180), **columns)
        schema = replace(samples.schema, periods=(360, None))
        split = Splitting.parse(schema, "blocks", None, 5).folds(take_census(samples), schema)
        found.append(split(next(samples.part(range(1)).blocks())))
    assert np.mean(found[0] == found[1]) > 0.98


def test_single_samples_are_dealt_evenly_in_any_order_and_copies_together():
    frame = cruises(100)
    found = folds_of(frame, "samples")[0]
    assert np.bincount(found).tolist() == [20] * 5
    assert folds_of(pd.concat([frame[::-1], frame]), "samples")[0].tolist() == [
        *found[::-1],
        *found,
    ]


def test_distances_are_to_the_nearest_sample_of_another_fold():
    found, split, samples = folds_of(frame := cruises(100))
    places = frame[["x", "y"]].to_numpy()
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    search = Search(Ruler.of(samples.schema, places), split, places, found)
    assert search.over(samples) == pytest.approx(
        apart.min(1, where=found[:, None] != found, initial=9)
    )


def test_many_residuals_are_lazy_and_stream_from_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "_HELD_VALUES", 0)
    frame = curve().assign(kind=np.arange(200) % 10, twice=lambda rows: 2 * rows["v"])
    frame.loc[1, "v"] = np.nan
    frame.to_parquet(tmp_path / "curve.parquet", row_group_size=50)
    columns = {"inputs": "x", "target": ["v", "twice"], "where": "kind > 0"}
    samples = open_samples(tmp_path / "curve.parquet", **columns)
    report = check(SurfaceRegressor(bounds=[(0, 0.9)]), samples, by="samples", folds=2)
    report.write(tmp_path / "rows.parquet")
    rows = report.residuals.compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet"), rows)
    assert rows["x"].tolist() == frame.query("kind > 0 and x <= 0.9")["x"].tolist()
    assert rows[["residual_v", "residual_twice"]].isna().sum().tolist() == [1, 0]
    assert report.rmse == pytest.approx([0.1, 0.2], rel=0.2)
    assert report.groups.empty


def stations(n_places=12, n_days=30, wavering=0.0):
    random = np.random.default_rng(0)
    place, day = np.indices((n_places, n_days)).reshape(2, -1)
    x, y = random.random((2, n_places))[:, place] + random.normal(0, wavering, (2, len(day)))
    depth = random.normal(size=n_places)[place] + random.normal(0, 0.05, len(day))
    time = np.datetime64("2020-01-01") + day.astype("m8[D]")
    return pd.DataFrame({"x": x, "y": y, "time": time, "day": day, "depth": depth, "id": place})


@pytest.mark.parametrize("inputs", [["x", "y", "time"], ["day", "x", "y"], ["x", "time"]])
@pytest.mark.parametrize(("n_places", "n_days", "wavering"), [(12, 30, 1e-5), (40_000, 3, 0)])
def test_places_that_repeat_are_hidden_whole(inputs, n_places, n_days, wavering):
    frame = stations(n_places, n_days, wavering)
    found, split, _ = folds_of(frame, inputs=inputs)
    assert split.by == "places"
    assert (pd.Series(found).groupby(frame["id"]).nunique() == 1).all()
    assert folds_of(frame, block=0.1, inputs=inputs)[1].by == "places"


def test_scattered_samples_and_tracks_have_no_places():
    columns = {"inputs": ["x", "y", "day"]}
    assert folds_of(stations(wavering=0.3), **columns)[1].by == "blocks"
    day = np.linspace(0, 1, 20_000)
    track = pd.DataFrame({"x": day, "y": np.sin(9 * day), "day": day, "depth": 0.0})
    assert folds_of(track, **columns)[1].by == "blocks"


def test_stations_are_scored_as_a_new_one_would_be():
    samples = open_samples(stations(12, 10), inputs=["x", "y", "time"], target="depth")
    report = check(SurfaceRegressor(), samples, folds=2)
    assert report.rmse > 0.6
    assert "whole places, at every time" in str(report)
    assert report.summary()["block"][2] is None
    assert "The error map" in str(report)


def test_wild_values_are_left_out_and_noise_hides_std():
    frame = curve(3000)
    frame["time"] = np.datetime64("2020-01-01") + pd.to_timedelta(800 * frame["x"], "D")
    frame.loc[:2, "v"] = [-9999, 4.3e7, 5.1e7]
    with pytest.warns(UserWarning, match="wild values"):
        report = check(SurfaceRegressor(), open_samples(frame, inputs="time", target="v"), folds=2)
    assert (report.n_samples, report.rmse) == (2997, pytest.approx(0.1, rel=0.1))
    assert "blocks of 3.6 days" in str(report)
    assert "only interval could be tested" in str(report)
    assert "error map held" not in str(report)


def test_the_words_say_when_the_error_map_failed():
    random = np.random.default_rng(0)
    frame = curve(300)
    # The quiet half cannot foresee the wild one.
    frame["v"] = np.where(frame["x"] < 0.5, 0, random.normal(0, 1, 300)) + frame["v"] / 100
    report = check(SurfaceRegressor(), frame[["x"]], frame["v"], block=0.5, folds=2)
    assert report.covered < 0.7
    assert "The error map did not hold" in str(report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "lines"}, "by is 'lines'"),
        ({"by": "group"}, "have no group"),
        ({"by": "samples", "block": 1}, "Leave it out"),
        ({"block": 5}, "Give a smaller block"),
        ({"block": -1}, "block is"),
        ({"folds": 1}, "2 or more"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    frame = cruises().query("x > 0.01 and y > 0.01")
    with pytest.raises(ValueError, match=message):
        check(SurfaceRegressor(), open_samples(frame, **COLUMNS), **arguments)


def test_what_cannot_be_checked_is_refused():
    samples = open_samples(cruises().assign(ship=1), **COLUMNS, group="ship")
    with pytest.raises(ValueError, match="needs 2"):
        check(SurfaceRegressor(), samples)
    with pytest.raises(TypeError, match="needs a SurfaceRegressor"):
        check(UniformRegressor(), samples)
    with pytest.raises(ValueError, match="table has pooled"):
        check(SurfaceRegressor(), denoise(open_samples(cruises(), **COLUMNS), q=2))


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curve().to_csv("curve.csv", index=False)
    line = "check curve.csv --inputs x --target v --by samples --folds 2"
    figures = json.loads(run(f"{line} --out rows.csv --json").stdout)
    assert figures["rmse"] ** 2 == pytest.approx((pd.read_csv("rows.csv")["residual"] ** 2).mean())
    assert {"bias", "crps", "covered", "groups"} < set(figures)
    assert " held" in run(line).stdout
    assert "already exists" in refused(f"{line} --out rows.csv")
    assert "names no format" in refused(f"{line} --out rows.tif")
    assert "curve.csv" in refused(f"{line} --out curve.csv --overwrite")
