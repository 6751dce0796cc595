import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from dask_uat.uniform.wild import wild_rows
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
    model = UniformRegressor(**settings).fit(X, np.c_[np.r_[1e20, y[1:]], y])
    table = model.table_
    assert (np.abs(model.predict(table.centers) - table.mean) < model.eps_ / 4).all()
    assert table.mean.max() > 1e18
    np.testing.assert_allclose(model.eps_, clean.eps_, rtol=0.5)
    assert np.quantile(np.nan_to_num(model.predict(X, return_std=True)[1]), 0.9) < 0.2


@pytest.mark.parametrize("settings", [{}, {"q": 40}, {"q": 40, "smoothing": 2}, {"smoothing": 0}])
@pytest.mark.parametrize("wild", [[1e20], [-9999], [3e38, -1e20, 1e10], [1e20] * 30])
def test_wild_values_are_left_out_of_averages_with_a_warning(settings, wild):
    X, y = noisy_waves(3000, sigma=0.1)
    clean = UniformRegressor(**settings, max_clusters=200).fit(X, y)
    y[: len(wild)] = wild
    with pytest.warns(UserWarning, match="wild values.*nodata") as caught:
        model = UniformRegressor(**settings, max_clusters=200).fit(X, y)
    assert caught[-1].filename == __file__
    assert rmse(model) < 1.1 * rmse(clean)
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
    assert len(wild_rows(table, scattered=True)) == 0
