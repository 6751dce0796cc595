from functools import cache

import dask
import numpy as np
import pytest

from dask_uat import SurfaceRegressor, UniformRegressor, denoise
from dask_uat.cubes import ShardedTable, denoise_any
from dask_uat.models.wild import find_wild, tamed
from dask_uat.samples import as_samples
from tests.reference import UNIT, lattice, noisy_waves, waves

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like a marker")
QUERIES = lattice(40)


def rmse(model):
    return np.sqrt(np.mean((model.predict(QUERIES) - waves(QUERIES)) ** 2))


@pytest.mark.filterwarnings("error:The target has wild")
@pytest.mark.parametrize("eps", [0.1, "auto"])
@pytest.mark.parametrize("q", [16, 60, None])
def test_without_smoothing_a_wild_value_changes_its_own_cube_alone(q, eps):
    X, y = noisy_waves(300 if q is None else 5000, sigma=0.1)
    settings = {"q": q, "smoothing": 0, "eps": eps}
    clean = UniformRegressor(**settings).fit(X, np.c_[y, y])
    model = UniformRegressor(**settings).fit(X, np.c_[np.r_[3.7e20, y[1:]], y])
    table = model.table_
    assert (np.abs(model.predict(table.centers) - table.mean) < model.eps_ / 4).all()
    assert table.mean.max() > 1e18
    np.testing.assert_allclose(model.eps_, clean.eps_, rtol=0.5)
    assert np.quantile(np.nan_to_num(model.predict(X, return_std=True)[1]), 0.9) < 0.2


@cache
def clean_rmse(**settings):
    return rmse(UniformRegressor(**settings, max_clusters=200).fit(*noisy_waves(3000, sigma=0.1)))


@pytest.mark.parametrize("settings", [{}, {"q": 40}, {"q": 40, "smoothing": 2}, {"smoothing": 0}])
@pytest.mark.parametrize("wild", [[1e20], [-9999], [3e38, -1e20, 1e10], [1e20] * 30])
def test_wild_values_are_left_out_of_averages_with_a_warning(settings, wild):
    X, y = noisy_waves(3000, sigma=0.1)
    y[: len(wild)] = wild
    with pytest.warns(UserWarning, match="wild values.*nodata") as caught:
        model = UniformRegressor(**settings, max_clusters=200).fit(X, y)
    assert caught[-1].filename == __file__
    assert rmse(model) < 1.1 * clean_rmse(**settings)
    assert model.table_.n_samples + model.table_.dropped["missing"] == len(y)


def test_a_wild_value_does_not_spoil_its_class_in_fine_tuning():
    X, y = noisy_waves(5000, sigma=0.01)
    model = UniformRegressor(q=32, smoothing=0, eps=0.5, bounds=UNIT * 2).fit(X, y)
    with pytest.warns(UserWarning, match="wild values"):
        assert rmse(model.fine_tune(X, np.r_[1e20, y[1:]])) < 1.1 * rmse(model)


HONEST = {
    "a small tower": lambda X, noise: 1e-8 * noise + (np.abs(X - 0.5).max(axis=1) < 0.02),
    "a narrow peak": lambda X, _: np.exp(-((X - 0.5) ** 2).sum(axis=1) / 2e-4),
    "rare events": lambda _, noise: 1e6 * (noise > 3.3),
    "a steep rise": lambda X, _: np.exp(80 * X[:, 0]),
    "log-normal": lambda _, noise: np.exp(3 * noise),
}


@pytest.mark.parametrize("name", HONEST)
@pytest.mark.parametrize("q", [16, 2**20])
def test_real_extremes_are_not_wild(name, q):
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 2))
    table = denoise(X, HONEST[name](X, rng.standard_normal(len(X))), q=q)
    assert find_wild(table) is None


def spoilt(name):
    """Samples, and which of them are wild."""
    X, y = noisy_waves(3000, sigma=0.1)
    rows = np.arange(len(y))
    is_wild, value = {
        "a tenth": (rows < 300, 1e20),
        "a tenth, of any huge size": (rows < 300, 3.7e19 * (1 + X[:, 0])),
        "one among zeros": (rows == 5, 1e20),
        "one, and only zeros": (rows == 5, 1e20),
        "a void": (X.max(axis=1) < 0.3, 9.96921e36),
        "a void of nines": (X.max(axis=1) < 0.3, -999999),
        "scattered blunders": (rows < 100, 1.234e6),
        "a blunder": (rows == 5, 4321),
    }[name]
    y = np.where(rows < 450, y, 0) if name == "one among zeros" else y * ("only" not in name)
    return X, np.where(is_wild, value, y), is_wild


SPOILT = ["a tenth", "a tenth, of any huge size", "one among zeros", "one, and only zeros"]
SPOILT += ["a void", "a void of nines", "scattered blunders", "a blunder"]
SHARDS = {"uat.max-cubes": 500, "uat.task-memory": "256KiB"}


@pytest.mark.parametrize("name", SPOILT)
def test_a_table_and_its_shards_lose_the_same_cubes(name):
    X, y, is_wild = spoilt(name)
    with dask.config.set(SHARDS):
        sharded = denoise_any(as_samples(X, y), q=2**20, bounds=UNIT * 2)
    assert isinstance(sharded, ShardedTable)
    assert len(sharded.shards) > 1
    clean = denoise(X[~is_wild], y[~is_wild], q=2**20, bounds=UNIT * 2)
    for table in (sharded, sharded.collect()):
        with pytest.warns(UserWarning, match=rf"\({is_wild.sum()} in all\).*nodata"):
            table = tamed(table)
        assert (len(table), table.dropped["missing"]) == (len(clean), is_wild.sum())
        table = table.collect() if isinstance(table, ShardedTable) else table
        np.testing.assert_array_equal(table.mean, clean.mean)


@pytest.mark.parametrize("name", ["a tenth", "one among zeros"])
@pytest.mark.parametrize(
    "model",
    [
        UniformRegressor(max_clusters=50),
        UniformRegressor(q=6, max_clusters=50),
        UniformRegressor(q=16, max_clusters=50),
        SurfaceRegressor(),
        SurfaceRegressor(spacing=0.1),
    ],
)
def test_a_fit_loses_only_the_wild_samples_however_many_cubes_they_spoil(model, name):
    X, y, is_wild = spoilt(name)
    model.set_params(bounds=UNIT * 2)
    expected = model.fit(X[~is_wild], y[~is_wild]).predict(QUERIES)
    with pytest.warns(UserWarning, match="wild values.*nodata"):
        model.fit(X, y)
    assert model.summary()["dropped"]["missing"] == is_wild.sum()
    np.testing.assert_allclose(model.predict(QUERIES), expected, atol=1e-6)


def test_a_table_with_no_tame_cube_is_refused():
    X, y, _ = spoilt("a tenth")
    with pytest.raises(ValueError, match=r"Every cube.*nodata"):
        SurfaceRegressor().fit(denoise(X, y, q=4))


@pytest.mark.parametrize("q", [4, 2**20])
def test_large_numbers_are_not_wild_for_that(q):
    X, y = noisy_waves(3000, sigma=0.1)
    for values in (1e20 * y, np.full(len(y), 1e20), 1e20 * np.exp(5 * y), 65535 * (y > 0.8)):
        assert find_wild(denoise(X, values, q=q)) is None
