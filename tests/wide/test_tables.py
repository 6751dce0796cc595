"""Tables as users have them."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import NetworkRegressor, SurfaceRegressor, check, load, open_samples
from dask_uat.export import write_predictions
from tests.wide.tables import COLOURS, hills, numbers, rmse, sales

QUERIES, _, TRUTH = sales(500, seed=1)
POINTS = numbers(1000, seed=1)[0]


@pytest.fixture(scope="module")
def model():
    return NetworkRegressor().fit(*sales(2500)[:2])


def test_classes_dates_gaps_and_idle_columns_are_all_inputs(model):
    assert rmse(model.predict(QUERIES), TRUTH) < 0.04
    assert list(model.importances_.index) == list(model.feature_names_in_) == list(QUERIES)
    assert model.importances_["one"] < 1e-9
    assert model.diagnostics_["n_samples"] == 2500
    slopes = pd.DataFrame(model.gradient(QUERIES), columns=QUERIES.columns)
    assert slopes[["colour", "shop"]].isna().all(axis=None)
    assert slopes["age"].isna().equals(QUERIES["age"].isna())
    assert slopes["day"].median() == pytest.approx(1 / 1000 / 86400, rel=0.15)


def test_queries_may_come_in_any_form(model, tmp_path):
    wanted = model.predict(QUERIES)
    QUERIES.to_csv(tmp_path / "queries.csv", index=False)
    model.save(tmp_path / "model.zarr")
    forms = [
        QUERIES[QUERIES.columns[::-1]].assign(note="x"),
        QUERIES.astype({"colour": "category", "shop": int}),
        QUERIES.to_numpy(),
        dd.from_pandas(QUERIES, 3),
        open_samples(tmp_path / "queries.csv"),
        open_samples(tmp_path / "queries.csv", inputs=list(QUERIES)),
    ]
    for queries in forms:
        assert_allclose(
            np.asarray(load(tmp_path / "model.zarr").predict(queries)), wanted, atol=1e-5
        )
    write_predictions(model, QUERIES, tmp_path / "out.parquet", gradient=True)
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert_array_equal(written["colour"], QUERIES["colour"])
    assert_allclose(written["slope_age"], model.gradient(QUERIES)[:, -1], atol=1e-3)


def test_a_lazy_score_counts_the_rows_that_lack_an_input(model):
    frame = QUERIES.assign(y=np.where(QUERIES["age"].isna(), 0, TRUTH))
    lazy = dd.from_pandas(frame, 2)
    wanted = model.score(QUERIES, frame["y"])
    assert model.score(lazy[list(QUERIES)], lazy["y"]) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("change", [{"colour": "pink"}, {"colour": None}, {"day": pd.NaT}])
def test_a_value_that_no_sample_had_gets_a_wide_std(model, change):
    values, std = model.predict(QUERIES.assign(**change), return_std=True)
    assert np.mean(np.abs(values - TRUTH) < 2 * std) > 0.85
    assert std.min() > 3 * np.median(model.predict(QUERIES, return_std=True)[1])


@pytest.mark.parametrize("form", ["frame", "objects", "lazy", "csv", "parquet"])
@pytest.mark.parametrize("inputs", [["colour"], ["colour", "size"]], ids=["alone", "mixed"])
def test_text_is_a_class_in_every_kind_of_source(quick, tmp_path, form, inputs):
    frame = sales(120)[0][inputs].assign(y=lambda frame: frame["colour"].map(COLOURS))
    arguments, queries = (frame[inputs], frame["y"]), frame[inputs]
    if form == "objects":
        arguments = (queries := queries.to_numpy()), list(frame["y"])
    elif form == "lazy":
        arguments = (lazy := dd.from_pandas(frame, 2))[inputs], lazy["y"]
    elif form != "frame":
        getattr(frame, f"to_{form}")(path := tmp_path / f"table.{form}", index=False)
        arguments, queries = [open_samples(path, inputs=inputs, target="y")], open_samples(path)
    model = NetworkRegressor(0).fit(*arguments)
    assert rmse(model.predict(queries), frame["y"]) < 0.05
    assert model.n_features_in_ == len(inputs)


def test_other_models_still_refuse_text_as_an_input():
    samples = open_samples(QUERIES, inputs=["colour", "size"], target="age")
    with pytest.raises(ValueError, match=r"'colour' of the frame holds text.* NetworkRegressor"):
        SurfaceRegressor().fit(samples)


def test_a_stray_word_does_not_make_a_column_of_numbers_a_class(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,1\noops,2\n3,3\n4,4\n")
    with pytest.raises(ValueError, match="oops"):
        open_samples(tmp_path / "a.csv", inputs="x", target="y")


def test_numbers_that_came_as_text_are_named(quick):
    X, y = numbers(40)
    with pytest.warns(UserWarning, match="'depth' is taken for a class"):
        NetworkRegressor(0).fit(pd.DataFrame({"x": X[:, 0], "depth": X[:, 1].astype(str)}), y)


def test_far_outliers_spoil_nothing(quick):
    X, y = numbers(1500)
    X[:5, 0], X[5:9, 1], X[9, 2], y[20:26], y[30] = 1e12, -9999, np.inf, -9999, 400
    with pytest.warns(UserWarning, match=r"wild values.*\(7 in all\)"):
        model = NetworkRegressor().fit(X, y)
    assert rmse(model.predict(POINTS), hills(POINTS)) < 0.04
    assert model.diagnostics_["dropped"]["missing"] == 7


def test_a_peak_that_the_inputs_foretell_is_no_outlier(quick):
    X, y = numbers(1500, function=lambda X: 500.0 * (X[:, 3] > 0.97))
    with warnings.catch_warnings(action="error"):
        model = NetworkRegressor(0).fit(X, y)
    assert model.predict([[0.5, 0.5, 0.5, 0.99, 0.5]]) > 350


@pytest.mark.parametrize("has_group", [True, False], ids=["group", "copies"])
def test_rows_that_would_give_each_other_away_are_held_out_together(has_group):
    X, y = numbers(150, noise=1, function=lambda X: 0)
    frame = pd.DataFrame(np.repeat(np.c_[X, y], 6, axis=0), columns=list("abcdey"))
    frame["run"] = np.arange(900) // 6
    frame["y"] += has_group * np.random.default_rng(0).normal(0, 0.01, 900)
    samples = open_samples(
        frame, inputs=list("abcde"), target="y", group="run" if has_group else None
    )
    model = NetworkRegressor().fit(samples)
    assert np.ptp(model.predict(frame)) == 0
    assert model.diagnostics_["error"][0] == pytest.approx(y.std(), rel=0.25)


def test_a_design_of_few_points_with_many_repeats_is_learnt_whole(quick):
    X = np.tile(np.eye(4)[:3], (1000, 1))
    model = NetworkRegressor(2000).fit(X, X @ [1, 5, 2, 0])
    assert_allclose(model.predict(X[:3]), [1, 5, 2], atol=0.01)


def test_check_hides_samples_or_groups_and_judges_rows_with_gaps(quick, tmp_path):
    frame, y, _ = sales(600)
    report = check(NetworkRegressor(), frame, y, folds=2)
    assert (report.by, report.n_samples) == ("samples", 600)
    assert 0.05 < report.rmse < 0.15
    assert report.covered == pytest.approx(0.95, abs=0.04)
    assert "map" not in str(report)
    assert len(report.residuals) == 600
    report.write(tmp_path / "report.png")

    frame = frame.assign(y=np.where(np.arange(600) == 3, 1e9, y), run=np.arange(600) // 20)[:200]
    samples = open_samples(frame, inputs=["size", "colour"], target="y", group="run")
    with pytest.warns(UserWarning, match="wild"):
        report = check(NetworkRegressor(0), samples, folds=2)
    assert (report.by, len(report.groups), report.n_samples) == ("group", 10, 199)
    with pytest.raises(ValueError, match="no map"):
        check(NetworkRegressor(), samples, by="blocks")


@pytest.mark.parametrize("n_levels", [(3,) * 6, (600,)], ids=["numbers", "classes"])
def test_a_binary_target_of_discrete_inputs_is_learnt(n_levels):
    random = np.random.default_rng(0)
    levels = random.integers(0, n_levels, (5000, len(n_levels)))
    if len(n_levels) == 1:
        X, chances = pd.DataFrame({"k": levels[:, 0].astype(str)}), random.random(600)[levels[:, 0]]
    else:
        X, chances = levels, 1 / (1 + np.exp(0.5 * (1 - levels[:, :3] @ [1, 1, -1])))
    values = NetworkRegressor(0).fit(X, random.random(5000) < chances).predict(X)
    assert rmse(values, chances) < 0.6 * chances.std()


def test_intervals_hold_at_new_groups_that_an_input_tells_apart(quick):
    def sites(n_sites, random):
        site = np.repeat(np.arange(n_sites), 30)
        frame = pd.DataFrame({"site": site, "x": random.random(len(site))})
        y = 2 * frame["x"] + random.normal(0, 0.5, n_sites)[site] + random.normal(0, 0.1, len(site))
        return frame.assign(height=random.random(n_sites)[site], y=y)

    shares = []
    for random in map(np.random.default_rng, range(4)):
        samples = open_samples(sites(40, random), inputs=["x", "height"], target="y", group="site")
        low, high = NetworkRegressor().fit(samples).interval(new := sites(300, random))
        shares.append(new["y"].between(low, high).mean())
    assert 0.9 < np.mean(shares) < 0.995


def test_slopes_follow_a_skewed_input():
    X = np.random.default_rng(0).lognormal(0, 2, (3000, 1))
    model, points = NetworkRegressor(0).fit(X, np.log(X[:, 0])), np.array([[0.1], [1], [10]])
    assert_allclose(model.gradient(points), 1 / points, rtol=0.1)
    assert model.gradient([[1e9]]) == 0


def test_a_signal_too_faint_to_believe_is_within_the_std():
    X, y = numbers(200, noise=1, function=lambda X: 0.8 * X[:, 0])
    values, std = NetworkRegressor().fit(X, y).predict(POINTS, return_std=True)
    assert np.mean(np.abs(values - 0.8 * POINTS[:, 0]) < 2 * std) > 0.9


@pytest.mark.parametrize("usual", [1, 1e300])
def test_one_heavy_weight_does_not_decide_the_errors(quick, usual):
    X, y = numbers(1500, noise=0.1)
    for heavy in range(6):
        model = NetworkRegressor(0).fit(X, y, usual * np.where(np.arange(1500) == heavy, 1e6, 1))
        assert model.diagnostics_["error"][0] == pytest.approx(0.11, abs=0.03)


def test_codes_are_known_however_a_file_spells_them(model, tmp_path):
    shops = QUERIES["shop"].astype(float).where(QUERIES.index > 0)
    QUERIES.assign(shop=shops).to_csv(tmp_path / "a.csv")
    values = np.asarray(model.predict(open_samples(tmp_path / "a.csv")))
    assert_allclose(values[1:], model.predict(QUERIES)[1:], atol=1e-5)


def test_a_rare_class_of_large_values_is_no_outlier():
    X, y = numbers(1000)
    frame = pd.DataFrame({"x": X[:, 0], "band": pd.cut(X[:, 1], 4), "kind": "usual"})
    frame.loc[:5, "kind"] = "rare"
    model = NetworkRegressor(0).fit(frame, y + 100 * (frame["kind"] == "rare"))
    assert model.diagnostics_["n_samples"] == 1000
    assert model.predict(frame[:6]).min() > 50


def test_a_handful_of_rows_draws_a_warning(quick):
    with pytest.warns(UserWarning, match="only 5 samples"):
        NetworkRegressor().fit(*numbers(5))
