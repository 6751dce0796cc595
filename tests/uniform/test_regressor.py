import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_uat import UniformRegressor
from tests.reference import UNIT, lattice, noisy_waves

PLAIN = {"q": 12, "smoothing": 0, "eps": 0.4, "bounds": UNIT * 2}
EXPECTED_FAILURES = {
    "check_fit1d": "a 1-D X is one input",
    "check_sample_weight_equivalence_on_dense_data": "weights are reliabilities, not repeats",
}


@parametrize_with_checks([UniformRegressor()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_conventions(estimator, check):
    if reason := EXPECTED_FAILURES.get(check.func.__name__):
        pytest.xfail(reason)
    check(estimator)


def test_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), UniformRegressor(smoothing=0))
    search = GridSearchCV(pipeline, {"uniformregressor__q": [1, 10, 200]}, cv=2)
    assert search.fit(*noisy_waves(4000)).best_params_ == {"uniformregressor__q": 10}


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "dense"}, {"codes": "position", "q": 3}, {"smoothing": 1}, {"q": None}],
)
def test_the_explicit_network_reproduces_predict(settings):
    X, y = noisy_waves(150)
    model = UniformRegressor(**PLAIN | {"width": 1024, "eps": 2} | settings).fit(
        X, np.c_[y, X[:, 0]]
    )
    queries, w = 1.2 * lattice(15) - 0.1, model.network()
    z = w["values"][model.nearest_key(queries)]
    h = np.maximum(np.maximum(z @ w["W1"].T + w["b1"], 0) @ w["W2"].T + w["b2"], 0)
    by_hand = h @ w["projection"].T @ w["readout"].T + w["intercept"]
    np.testing.assert_allclose(by_hand, model.predict(queries), atol=1e-7)
    np.testing.assert_array_equal(w["keys"], model.keys_)


def test_clustering_moves_values_by_less_than_a_quarter_of_eps():
    model = UniformRegressor(**PLAIN).fit(*noisy_waves(5000))
    table = model.table_
    np.testing.assert_array_equal(model.keys_, table.centers)
    assert np.abs(model.predict(table.centers) - table.mean).max() < 0.1
    assert model.design_.shape == (model.n_clusters_,) * 2
    assert model.labels_[model.nearest_key(model.representatives_)].tolist() == list(
        range(model.n_clusters_)
    )


def test_an_eps_that_is_too_small_names_one_that_fits():
    X, y = noisy_waves(5000)
    with pytest.raises(ValueError, match="max_clusters=10") as error:
        UniformRegressor(**PLAIN | {"eps": 1e-3, "max_clusters": 10}).fit(X, y)
    eps = float(str(error.value).split("Use eps=")[1].split(",")[0])
    assert UniformRegressor(**PLAIN | {"eps": eps, "max_clusters": 10}).fit(X, y).n_clusters_ > 5


@pytest.mark.parametrize(
    "bad",
    [
        {"eps": 0},
        {"smoothing": -1},
        {"smoothing": "some"},
        {"max_clusters": 0},
        {"width": 1.5},
        {"method": "sparse"},
        {"codes": "random"},
        {"device": "tpu"},
        {"random_state": -1},
        {"q": "fine"},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        UniformRegressor(**bad).fit(*noisy_waves(10))


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        UniformRegressor().error_bound(lipschitz=1)
    assert not hasattr(UniformRegressor(), "table_")


def test_missing_and_distant_queries():
    model = UniformRegressor(q=10, smoothing=0, bounds=[(0, 10)]).fit([[0.5], [9.5]], [1, 2])
    queries = [[np.nan], [-50], [2.9], [3.1], [11.9], [np.inf]]
    np.testing.assert_allclose(model.predict(queries), [np.nan, 1, 1, 1, 2, np.nan])
    near = model.predict(queries, max_distance=2)
    np.testing.assert_allclose(near, [np.nan, np.nan, 1, np.nan, 2, np.nan])
    assert model.nearest_key(queries).tolist() == [-1, 0, 0, 0, 1, -1]
    assert model.predict(np.empty((0, 1))).shape == (0,)


def test_max_distance_is_to_the_samples_and_not_to_filled_cubes():
    model = UniformRegressor(q=10, smoothing=3, bounds=[(0, 10)]).fit([[0.5], [0.6]], [1, 2])
    assert np.isnan(model.predict([[1.4], [2.5]], max_distance=0.5)).tolist() == [False, True]


def test_std_joins_the_standard_error_and_the_clustering_shift():
    X, y = np.array([0.1, 0.1, 0.1, 0.1, 0.9])[:, None], [0, 0, 2, 2, 2]
    model = UniformRegressor(q=3, smoothing=0, bounds=UNIT, eps=100).fit(X, y)
    prediction, std = model.predict([[0.1], [0.4], [0.9]], return_std=True)
    np.testing.assert_allclose(prediction, 1.2)
    np.testing.assert_allclose(std**2, [1 / 3 + 0.04, 1 / 3 + 0.04, 4 / 3 + 0.64])


def test_to_xarray_holds_the_predictions():
    X, y = noisy_waves(60)
    frame = pd.DataFrame(X, columns=["east", "north"])
    model = UniformRegressor(**PLAIN).fit(frame, pd.DataFrame({"u": y, "v": -y}))
    dataset = model.to_xarray(max_distance=0.05)
    assert dataset["prediction"].dims == ("east", "north", "output")
    assert dataset["count"].sum() == 60
    centers = dataset["count"].to_dataframe().reset_index()[["east", "north"]]
    prediction, std = model.predict(centers, return_std=True, max_distance=0.05)
    assert np.isnan(prediction).any()
    np.testing.assert_array_equal(dataset["prediction"].values.reshape(-1, 2), prediction)
    np.testing.assert_array_equal(dataset["std"].values.reshape(-1, 2), std)
    assert np.abs(dataset["denoised"] - dataset["prediction"]).max() < 0.1


def test_a_cluster_gives_the_same_model_and_lazy_predictions(client):
    X, y = noisy_waves(20_000)
    model = UniformRegressor().fit(da.from_array(X, 3000), da.from_array(y, 7000))
    lazy = model.predict(da.from_array(X, (2000, 2)))
    frame = model.predict(dd.from_pandas(pd.DataFrame(X), npartitions=3))
    assert isinstance(lazy, da.Array)
    assert lazy.shape == y.shape
    results = lazy.compute(), frame.compute()
    with dask.config.set(scheduler="threads"):
        expected = UniformRegressor().fit(X, y).predict(X)
    for result in results:
        np.testing.assert_allclose(result, expected, atol=1e-9)


def test_lazy_predictions_hold_the_look_up_arrays_once():
    model = UniformRegressor(q=300, smoothing=2, eps=1).fit(*noisy_waves(20_000))
    graph = dict(model.predict(da.zeros((10**6, 2), chunks=(10**4, 2))).dask)
    sizes = sorted(len(pickle.dumps(task)) for task in graph.values())
    assert sizes[-2] < 5000 < len(model.labels_) < sizes[-1]


def test_the_memoriser_is_exact_in_many_dimensions():
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 50)), rng.standard_normal(500)
    X[1] = X[0]
    X[1, 7] += 1e-9
    model = UniformRegressor(q=None).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-8)
    assert (model.n_clusters_, model.q_) == (500, None)


def test_the_memoriser_averages_repeats_and_warns_past_max_clusters():
    X, y = np.array([[0.0], [-0.0], [1], [2], [np.nan]]), [1, 3, 5, 9, 0]
    model = UniformRegressor(q=None).fit(da.from_array(X, 1), y)
    np.testing.assert_allclose(model.predict([[0.1], [1.6]]), [2, 9])
    assert model.table_.dropped["missing"] == 1
    with pytest.warns(UserWarning, match="max_clusters=2"):
        UniformRegressor(q=None, max_clusters=2).fit(X, y)


def test_the_memoriser_interpolates_mnist(data_dir):
    with np.load(data_dir / "mnist_5k.npz") as digits:
        rows = np.random.default_rng(0).choice(5000, 2000, replace=False)
        X, y = digits["images"][rows].reshape(2000, -1), digits["labels"][rows]
    np.testing.assert_allclose(UniformRegressor(q=None).fit(X, y).predict(X), y, atol=1e-8)


def test_shared_arrays_cannot_be_changed():
    model = UniformRegressor(**PLAIN).fit(*noisy_waves(99))
    for array in (model.table_.mean, model.table_.count, model.labels_, model.design_):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_more_classes_than_a_task_can_hold_are_refused():
    with pytest.raises(ValueError, match="task-memory"):
        UniformRegressor(q=None, max_clusters=10**6).fit(*noisy_waves(50_000))
