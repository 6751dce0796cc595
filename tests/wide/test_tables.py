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
    assert NetworkRegressor().fit(samples).diagnostics_["error"][0] > 0.8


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
