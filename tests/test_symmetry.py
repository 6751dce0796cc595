import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from dask_uat import UniformRegressor, denoise, symmetry
from dask_uat.symmetry import count_classes, make_function, shares_classes
from dask_uat.uniform.clustering import cluster

SQUARE = [(0, 1), (0, 1)]


def noisy(function, n, sigma, seed=0):
    random = np.random.default_rng(seed)
    X = random.random((n, 2))
    truth = function(X)
    return X, truth + sigma * random.standard_normal(truth.shape)


def exact_table(function):
    X = function.centers
    return denoise(X, function(X), q=function.labels.shape, bounds=[(0, 1)] * X.shape[1])


def table_of(values):
    return denoise(np.arange(len(values))[:, None], values, q=len(values))


@pytest.fixture(scope="module")
def field():
    return make_function(12, q=16, d=2)


@pytest.fixture(scope="module")
def model(field):
    return UniformRegressor(16, eps=1, smoothing=0, width=256).fit(exact_table(field))


@given(st.integers(1, 27), st.sampled_from([1e-6, 0.1, 50.0]), st.sampled_from([None, 1, 3]))
def test_a_function_has_its_classes_at_its_separation(n_classes, eps, n_outputs):
    function = make_function(n_classes, q=3, d=3, eps=eps, n_outputs=n_outputs)
    values = function(function.centers)
    assert values.shape == ((27,) if n_outputs is None else (27, n_outputs))
    assert len(np.unique(values, axis=0)) == function.n_classes == n_classes
    assert (np.diff(np.sort(function.values, axis=0), axis=0) >= eps).all()
    assert np.ptp(np.bincount(function.labels.ravel())) <= 1
    assert np.array_equal(function(function.representatives), function.values)
    assert count_classes(exact_table(function), eps) == n_classes


def test_a_function_follows_its_labels():
    function = make_function(5, q=(4, 7), d=2, bounds=[(-2, 2), (10, 17)])
    X = np.random.default_rng(0).uniform([-2, 10], [2, 17], (500, 2))
    row, column = np.floor(X - [-2, 10]).astype(int).T
    assert np.array_equal(function(X), function.values[function.labels[row, column]])


def test_edges_outsiders_and_missing_inputs_are_as_in_predict():
    function = make_function(100, q=100, d=1)
    expected = [*function.values[function.labels[[29, 99, 0, 99]]], np.nan]
    np.testing.assert_array_equal(function([[0.29], [1], [-3], [7], [np.nan]]), expected)


def test_a_function_is_seeded_and_picklable(field):
    X = field.centers
    assert np.array_equal(pickle.loads(pickle.dumps(field))(X), field(X))
    assert np.array_equal(make_function(12, q=16, d=2)(X), field(X))
    assert not np.array_equal(make_function(12, q=16, d=2, random_state=1).labels, field.labels)
    assert "12 classes on 16 × 16 cubes" in repr(field)


def test_a_function_is_lazy_on_lazy_points(client, field):
    X = da.random.default_rng(0).random((20_000, 2), chunks=(5000, 2))
    assert isinstance(field(X), da.Array)
    assert np.array_equal(field(X).compute(), field(X.compute()))
    assert count_classes(denoise(X, field(X), q=16, bounds=SQUARE), 1) == 12


def test_a_new_task_keeps_the_classes_and_changes_the_values(field):
    second = field.new_task()
    tasks = [field, second, second.new_task(), field.new_task(random_state=1)]
    assert len({tuple(task.values) for task in tasks}) == 4
    assert all(np.array_equal(task.labels, field.labels) for task in tasks)
    assert np.array_equal(field.new_task().values, second.values)
    wide = field.new_task(eps=10, n_outputs=3)
    assert wide(field.centers).shape == (256, 3)
    assert np.diff(np.sort(wide.values, axis=0), axis=0).min() >= 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_classes": 17}, "only 16 cubes"),
        ({"n_classes": 0}, "n_classes is 0"),
        ({"d": 1.5}, "d is 1.5"),
        ({"q": None}, "q is None"),
        ({"q": 10**6}, "uat.max-cubes"),
        ({"eps": 0}, "eps is 0"),
        ({"eps": 1e308}, "overflow"),
        ({"n_outputs": 0}, "n_outputs is 0"),
        ({"bounds": [(0, 1)]}, "each of 2 inputs"),
        ({"random_state": -1}, "random_state is -1"),
    ],
)
def test_a_bad_function_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_function(**{"n_classes": 3, "q": 4, "d": 2, **arguments})


def test_points_of_another_dimension_are_refused(field):
    with pytest.raises(ValueError, match="3 features"):
        field(np.zeros((4, 3)))


def test_the_count_survives_noise_and_falls_with_the_scale(field):
    table = denoise(*noisy(field, 100_000, 0.2), q=16, bounds=SQUARE)
    assert count_classes(table, 1) == 12
    assert count_classes(table, 1e-12) == 256
    assert count_classes(table, 1000) == 1


@pytest.mark.parametrize("q", [32, None])
def test_the_count_is_that_of_a_fit(q):
    X, y = noisy(lambda X: np.sin(6 * X), 600, 0.1)
    fitted = UniformRegressor(q, eps=[1, 2], smoothing=0, random_state=3).fit(X, y)
    assert count_classes(fitted.table_, [1, 2], random_state=3) == fitted.n_clusters_


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("eps", [1e-4, 1e-2, 1.0])
def test_batches_do_not_change_the_count(monkeypatch, n_outputs, eps):
    monkeypatch.setattr(symmetry, "_BATCH_CUBES", 16)
    table = table_of(np.random.default_rng(0).normal(size=(3000, n_outputs)))
    whole = cluster(table.ids, table.mean, np.full(n_outputs, eps), max_clusters=3000, seed=0)
    assert count_classes(table, eps) == len(whole.leaders)


def test_the_count_has_no_limit():
    assert count_classes(table_of(np.random.default_rng(0).permutation(300_000)), 1) == 300_000


def test_a_bad_count_is_refused(field):
    with pytest.raises(TypeError, match="denoise"):
        count_classes(field.values, 1)
    with pytest.raises(ValueError, match="eps is -1"):
        count_classes(exact_table(field), -1)


@pytest.mark.parametrize("sigma", [0.0, 0.5])
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_related_task_shares_the_classes_and_another_does_not(field, model, sigma, seed):
    related = shares_classes(model, *noisy(field.new_task(random_state=seed), 2000, sigma, seed))
    other = make_function(12, q=16, d=2, random_state=seed)
    unrelated = shares_classes(model, *noisy(other, 2000, sigma, seed))
    assert related
    assert related.unexplained < 0.01
    assert not unrelated
    assert unrelated.unexplained > 0.8
    assert unrelated.p_value < 1e-6


def test_fine_tuning_warns_when_the_classes_are_not_shared(field, model):
    for task in (field.new_task(n_outputs=2), lambda X: X[:, 0]):
        samples = noisy(task, 2000, 0.1)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fine_tune(*samples)
        assert shares_classes(model, *samples).is_shared == (not caught)


def test_both_tasks_may_be_tables(field):
    first = exact_table(field)
    assert shares_classes(first, exact_table(field.new_task()), eps=1)
    assert not shares_classes(first, exact_table(make_function(13, q=16, d=2)), eps=1)


def test_one_sample_of_each_class_cannot_be_tested(field, model):
    assert np.isnan(shares_classes(model, field.representatives, np.arange(12)).p_value)


def test_a_bad_comparison_is_refused(field, model):
    table = exact_table(field)
    with pytest.raises(ValueError, match="Give eps"):
        shares_classes(table, table)
    with pytest.raises(ValueError, match="Leave eps out"):
        shares_classes(model, table, eps=1)
    with pytest.raises(TypeError, match="fitted UniformRegressor"):
        shares_classes(field, table)
    with pytest.raises(NotFittedError):
        shares_classes(UniformRegressor(), table)
    with pytest.raises(ValueError, match="3 features"):
        shares_classes(model, np.zeros((5, 3)), np.zeros(5))
