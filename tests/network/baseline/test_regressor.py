import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_uat import RandomFeatureRegressor, open_samples
from dask_uat.samples.base import Block, Samples, Unread
from dask_uat.samples.schema import Schema

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((3000, 2)), RNG.random((200, 2))


def field(points):
    return np.sin(6 * points[:, 0]) * np.cos(5 * points[:, 1])


Y = field(X) + 0.1 * RNG.normal(size=len(X))


def predictions(*samples, queries=QUERIES, **options):
    return RandomFeatureRegressor(**{"width": 64, **options}).fit(*samples).predict(queries)


@pytest.mark.parametrize("options", [{}, {"layers": 2}, {"layers": 2, "projection": 100}])
def test_it_learns_a_smooth_field(options):
    errors = predictions(X, Y, width=256, ridge=1e-9, **options) - field(QUERIES)
    assert np.sqrt(np.mean(errors**2)) < 0.05


@pytest.mark.parametrize("n_rows", [2, 30, 65, 66, 67, 3000])
def test_ridge_is_on_the_weighted_mean_with_a_free_intercept(n_rows):
    points, weights = X[:n_rows], 1 + 9 * X[-n_rows:, 0]
    targets = np.column_stack([100 + Y[:n_rows], 1e-3 * points[:, 0]])
    model = RandomFeatureRegressor(64, ridge=1e-4).fit(points, targets, weights)
    peer = Ridge(1e-4 * weights.sum(), solver="svd").fit(model.features(points), targets, weights)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict(QUERIES), peer.predict(model.features(QUERIES)))


@pytest.mark.parametrize("n_rows", [20, 3000])
def test_rank_deficient_features_get_the_least_norm(n_rows):
    points, targets = X[:n_rows, :1], Y[:n_rows]
    model = RandomFeatureRegressor(64, ridge=0).fit(points, targets)
    features = model.features(points)
    expected, _, rank, _ = np.linalg.lstsq(features - features.mean(axis=0), targets, rcond=1e-11)
    assert model.rank_ == rank < 64
    np.testing.assert_allclose(model.coef_, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize(("x_chunks", "y_chunks"), [(3000, 3000), (170, 999), ((0, 1, 2999), 500)])
def test_chunks_and_blocks_do_not_change_the_model(x_chunks, y_chunks):
    lazy = da.from_array(X, (x_chunks, 2)), da.from_array(Y, y_chunks)
    with dask.config.set({"uat.task-memory": "200kB", "num_workers": 5}):
        chunked = predictions(*lazy)
    np.testing.assert_allclose(chunked, predictions(X, Y), atol=1e-9)


def test_a_file_on_worker_processes_and_lazy_predictions(client, tmp_path):
    frame = pd.DataFrame({"east": X[:, 0], "north": X[:, 1], "depth": Y})
    frame.to_parquet(tmp_path / "survey.parquet", row_group_size=500)
    samples = open_samples(tmp_path / "survey.parquet", inputs=["east", "north"], target="depth")
    model = RandomFeatureRegressor(64).fit(samples)
    lazy = model.predict(samples)
    assert isinstance(lazy, da.Array)
    assert list(model.feature_names_in_) == ["east", "north"]
    np.testing.assert_allclose(lazy.compute(), predictions(X, Y, queries=X), atol=1e-9)


def test_origins_and_units_do_not_matter():
    def survey(points):
        return points * [5000, 1e-3] + [6e5, 141]

    moved = predictions(survey(X), 1e9 + Y, np.full(len(X), 1e305), queries=survey(QUERIES))
    np.testing.assert_allclose(moved - 1e9, predictions(X, Y), atol=1e-6)


def test_unusable_rows_are_left_out_and_missing_queries_give_nan():
    points = np.vstack([X, [[np.nan, 0], [9, 9], [7, 7], [5, 5]]])
    targets, weights = np.r_[Y, 1, np.inf, 1, 1], np.r_[np.ones(len(X)), 1, 1, 0, np.nan]
    np.testing.assert_allclose(predictions(points, targets, weights), predictions(X, Y), atol=1e-9)
    results = predictions(X, Y, queries=[[np.nan, 0], [0, np.inf], [0, 0]])
    assert np.isnan(results).tolist() == [True, True, False]


@pytest.mark.parametrize("n_rows", [1, 5, 500])
def test_constant_inputs_or_outputs_give_the_mean(n_rows):
    results = predictions(np.ones((n_rows, 2)), Y[:n_rows], layers=2)
    np.testing.assert_allclose(results, Y[:n_rows].mean())
    np.testing.assert_array_equal(predictions(X[:n_rows], np.full(n_rows, 7)), 7)


def test_too_large_a_solve_is_refused_before_any_read():
    def unreadable(block):
        raise AssertionError("a sample was read")

    lazy = da.zeros((10**6, 2), chunks=10**5).map_blocks(unreadable, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=r"100,000 random features .* needs [\d.]+ GiB"):
        RandomFeatureRegressor(width=100_000).fit(lazy, lazy[:, 0])


def test_a_wide_model_interpolates_a_few_samples():
    results = predictions(X[:40], Y[:40], queries=X[:40], width=1e5, ridge=0)
    np.testing.assert_allclose(results, Y[:40], 1e-6)


@pytest.mark.parametrize(("n_rows", "noise"), [(150, 0.3), (1500, 0.3), (1500, 0)])
def test_the_automatic_ridge_is_about_the_best(n_rows, noise):
    random = np.random.default_rng(1)
    points = random.standard_t(3, (n_rows + 1000, 4))
    truth = np.sin(points[:, 0] / 2) + np.tanh(points[:, 1])
    train = points[:n_rows], truth[:n_rows] + random.normal(0, noise, n_rows)

    def error(model):
        return np.sqrt(np.mean((model.fit(*train).predict(points[n_rows:]) - truth[n_rows:]) ** 2))

    chosen = error(model := RandomFeatureRegressor(256))
    others = [error(RandomFeatureRegressor(256, ridge=10.0**-power)) for power in range(2, 13)]
    assert chosen < 1.25 * min(others)
    assert error(RandomFeatureRegressor(256, ridge=model.ridge_)) == chosen


def test_a_ridge_needs_no_search_for_the_rank(monkeypatch):
    monkeypatch.setattr("dask_uat.network.readout.ridge.solve_factor", None)
    assert RandomFeatureRegressor(300, ridge=1e-4).fit(X[:400], Y[:400]).rank_ == 300


def test_nothing_usable():
    with pytest.raises(ValueError, match="No usable rows"):
        predictions(X[:3], np.full(3, np.nan))


@pytest.mark.parametrize(
    "bad",
    [{"width": 0}, {"layers": 0}, {"projection": 0.5}, {"ridge": -1}, {"device": "tpu"}],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} is"):
        predictions(X, Y, **bad)


def expected_failures(estimator):
    failures = {"check_fit1d": "a 1-D X is taken as one input"}
    if estimator.ridge == "auto":
        reason = "a weight is a precision in any unit, while a copy is more evidence"
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
    return failures


@parametrize_with_checks(
    [RandomFeatureRegressor(width=64), RandomFeatureRegressor(width=64, ridge=0)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_rows_that_a_filter_leaves_out_play_no_part():
    kept = np.arange(len(X)) % 3 > 0
    wild_X, wild_y = np.where(kept[:, None], X, 99.0), np.where(kept, Y, -1e6)

    class Filtered(Samples):
        schema, weighted, n_pieces, n_rows = Schema(2, 1, flat_output=True), False, 1, None
        stamps = count_rows = queries = None

        def part(self, run):
            return self

        def blocks(self):
            yield Block((np.empty(0),) * 2, (np.empty(0),), unread=Unread(filtered=5))
            yield Block(tuple(wild_X.T), (wild_y,), excluded=~kept)

    expected = predictions(X[kept], Y[kept], ridge=1e-6)
    np.testing.assert_allclose(predictions(Filtered(), ridge=1e-6), expected, atol=1e-8)
