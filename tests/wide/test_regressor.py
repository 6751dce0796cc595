import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_uat import NetworkRegressor, SurfaceRegressor, load, store
from dask_uat.wide.embedding import embedding
from dask_uat.wide.scaling import swell
from tests.network.backend.devices import GPUS, device  # noqa: F401
from tests.wide.tables import hills, numbers, rmse

POINTS = numbers(3000, seed=1)[0]


def spread_at(X):
    return 0.02 + 0.3 * X[:, 3]


@pytest.fixture(scope="module")
def model():
    """Its noise grows along an input that the mean does not follow."""
    X, y = numbers(12_000, noise=0)
    noise = spread_at(X) * np.random.default_rng(2).standard_normal(len(X))
    return NetworkRegressor().fit(X, y + noise)


def test_the_truth_lies_within_the_std(model):
    values, std = model.predict(POINTS, return_std=True)
    error = rmse(values, hills(POINTS))
    assert error < 0.025
    assert np.mean(np.abs(values - hills(POINTS)) < 2 * std) > 0.8
    assert rmse(std, 0) < 3 * error


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_hold_where_noise_is_low_and_where_it_is_high(model, level):
    fresh = hills(POINTS) + spread_at(POINTS) * np.random.default_rng(3).standard_normal(3000)
    low, high = model.interval(POINTS, level)
    is_inside = (low <= fresh) & (fresh <= high)
    for rows in (POINTS[:, 3] < 0.4, POINTS[:, 3] > 0.6):
        assert is_inside[rows].mean() == pytest.approx(level, abs=0.1 * (1 - level) + 0.025)
    assert np.median(np.abs(model.noise(POINTS) / spread_at(POINTS) - 1)) < 0.15


def test_slopes_and_importances_follow_the_function(model):
    steps = 1e-6 * np.eye(5)
    slopes = np.transpose([(hills(POINTS + h) - hills(POINTS - h)) / 2e-6 for h in steps])
    assert rmse(model.gradient(POINTS), slopes) < 0.25 * rmse(slopes, 0)
    shares = model.importances_
    assert shares.sum() == pytest.approx(1)
    assert shares["x0"] == pytest.approx(shares["x1"], abs=0.06)
    assert shares["x1"] > shares["x2"] > 0.1 > 0.01 > shares[["x3", "x4"]].max()


def test_the_path_ends_at_the_width_and_the_error(model):
    path, figures = model.path_, model.diagnostics_
    assert list(path) == ["width", "rmse"]
    assert (path["width"].iloc[0], path["width"].iloc[-1]) == (0, model.width_)
    assert path["rmse"].is_monotonic_decreasing
    assert figures["error"] == pytest.approx([path["rmse"].iloc[-1]])
    assert figures["noise"][0] == pytest.approx(rmse(spread_at(POINTS), 0), rel=0.06)
    assert (figures["n_samples"], figures["dropped"]["missing"]) == (12_000, 0)


@pytest.mark.parametrize("far", [10, -1e6, 1e300])
@pytest.mark.parametrize("axis", [0, 4])
def test_a_far_query_gets_a_bounded_value_and_a_large_std(model, axis, far):
    query = np.where(np.arange(5) == axis, far, 0.5)[None]
    (value,), (std,) = model.predict(query, return_std=True)
    assert -1 < value < 2.5
    assert 0.4 < std < np.inf


def test_the_std_grows_in_a_hole_among_the_samples(quick):
    X, y = numbers(3000, noise=0.01, n_inputs=3)
    is_kept = np.hypot(X[:, 0] - 0.5, X[:, 1] - 0.5) > 0.4
    model = NetworkRegressor().fit(X[is_kept], y[is_kept])
    inside, among = model.predict([[0.5, 0.5, 0.5], [0.9, 0.2, 0.5]], return_std=True)[1]
    assert inside > 5 * among


def test_pure_noise_gives_a_flat_model():
    X, y = numbers(3000, noise=1, function=lambda X: 0)
    values, std = NetworkRegressor().fit(X, y).predict(POINTS, return_std=True)
    assert np.ptp(values) == 0
    assert np.all(np.abs(values) < 3 * std)


def test_a_few_rows_of_noise_seldom_show_a_pattern_and_then_a_faint_one():
    tables = (numbers(30, noise=1, function=lambda X: 0, seed=seed) for seed in range(6))
    spreads = np.sort([NetworkRegressor().fit(*table).predict(POINTS).std() for table in tables])
    assert spreads[-2] < 1e-9
    assert spreads[-1] < 0.3


def test_twenty_rows_are_enough_for_a_line():
    X, y = numbers(20, n_inputs=1, function=lambda X: 3 * X[:, 0])
    assert NetworkRegressor().fit(X, y).score(POINTS[:, :1], 3 * POINTS[:, 0]) > 0.95


def test_width_buys_accuracy(monkeypatch):
    monkeypatch.setattr(embedding, "_FIRST_ROUND", 320)
    X, y = numbers(60_000, noise=0.02, function=swell)
    models = [NetworkRegressor(width).fit(X, y) for width in (0, 1e5)]
    errors = [rmse(model.predict(POINTS), swell(POINTS)) for model in models]
    assert errors[1] < 0.7 * errors[0]
    assert [model.width_ for model in models] == pytest.approx([0, 1e5], rel=0.01)
    # A model is continuous across its keys and its regions.
    line = np.linspace(np.zeros(5), np.ones(5), 20_000)
    assert np.abs(np.diff(models[1].predict(line))).max() < 0.02


@pytest.mark.parametrize("width", [1, 7, 130, 200, 1000, 6000])
def test_a_width_is_met_within_a_quarter(quick, width):
    assert NetworkRegressor(width).fit(*numbers(500)).width_ == pytest.approx(width, rel=0.25)


@pytest.mark.parametrize(
    ("arguments", "shape", "message"),
    [
        ({"width": 1e9}, (1000, 2), "1,000 rows can use at most 12,000"),
        ({"width": 2.5}, (9, 2), "width is 2.5"),
        ({"width": -1}, (9, 2), "width is -1"),
        ({"device": "tpu"}, (9, 2), "device is 'tpu'"),
        ({}, (9, 1025), "at most 1,024"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_row_is_read(arguments, shape, message):
    def unread():
        raise AssertionError

    X = da.map_blocks(unread, chunks=[(n,) for n in shape], meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=message):
        NetworkRegressor(**arguments).fit(X, np.zeros(shape[0]))


def test_a_surface_of_many_inputs_names_the_network():
    with pytest.raises(ValueError, match="NetworkRegressor"):
        SurfaceRegressor().fit(*numbers(50, n_inputs=7))


def test_several_targets_keep_their_own_scales(quick):
    X, y = numbers(1500, noise=0.02)
    model = NetworkRegressor().fit(X, np.c_[y, 1e12 + 1e6 * X[:, 4], np.full(1500, 0.1)])
    values, std = model.predict(POINTS, return_std=True)
    assert rmse(values[:, 0], hills(POINTS)) < 0.03
    assert rmse(values[:, 1], 1e12 + 1e6 * POINTS[:, 4]) < 1e4
    assert (set(values[:, 2]), set(std[:, 2])) == ({0.1}, {0})
    assert model.gradient(POINTS[:7]).shape == (7, 3, 5)
    assert model.interval(POINTS[:7])[0].shape == model.noise(POINTS[:7]).shape == (7, 3)


def test_weights_say_how_much_a_row_counts(quick):
    X, y = numbers(1500)
    kind = np.arange(1500) % 3
    model = NetworkRegressor().fit(X, y + np.take([0, 1, 50], kind), np.take([9, 1, 0], kind))
    assert np.mean(model.predict(POINTS) - hills(POINTS)) == pytest.approx(0.1, abs=0.03)
    assert model.diagnostics_["n_samples"] == 1000


def test_lazy_queries_get_lazy_answers(model):
    lazy = da.from_array(POINTS[:100], chunks=(30, 5))
    for method in (model.predict, model.noise, model.gradient, lambda X: model.interval(X)[1]):
        assert isinstance(method(lazy), da.Array)
        assert_allclose(method(lazy).compute(), method(POINTS[:100]), atol=1e-3)


@pytest.mark.parametrize("name", ["model.zarr", "model.zip"])
def test_a_saved_model_predicts_the_same(model, tmp_path, name):
    model.save(tmp_path / name)
    for again in (load(tmp_path / name), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.interval(POINTS), model.interval(POINTS))
        assert (again.summary(), again.get_params()) == (model.summary(), model.get_params())


@pytest.mark.parametrize("name", [".coding.middles", ".members.0.nets.0.channels.starts"])
def test_a_store_whose_arrays_do_not_fit_is_refused(model, tmp_path, name):
    record = model._record()
    arrays = record.parts["head"].arrays
    arrays[name] = arrays[name] + 1000
    record.fields["params"] = {}
    store.write(tmp_path / "model.zarr", "network", record, overwrite=False)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.zarr")


@pytest.mark.parametrize("device", GPUS, indirect=True)
def test_a_gpu_gives_the_model_of_the_cpu(quick, device):  # noqa: F811
    X, y = numbers(6000, noise=0.01, function=swell)
    models = [NetworkRegressor(4000, device=each).fit(X, y) for each in ("cpu", device)]
    assert models[1].path_["rmse"].iloc[-1] < 0.9 * models[1].path_["rmse"].iloc[0]
    assert_allclose(models[1].predict(POINTS), models[0].predict(POINTS), atol=2e-3)


_NOT_AS_COPIES = (
    "Held-out rows and batches are drawn at random, so weights equal copies only in law."
)


@parametrize_with_checks(
    [NetworkRegressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": _NOT_AS_COPIES,
        "check_fit1d": "An X of one axis is one input, as for the other estimators.",
    },
)
def test_scikit_learns_checks(quick, monkeypatch, estimator, check):
    monkeypatch.setattr(embedding, "_FIRST_ROUND", 64)
    check(estimator)
