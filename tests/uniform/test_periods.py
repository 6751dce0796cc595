import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise, load
from tests.reference import lattice

RING = {"period": [360, None], "bounds": [(0, 360), (0, 1)]}
QUERIES = lattice(37) * [359, 1] + [0.3, 0]


def field(X):
    return np.sin(np.radians(X[:, 0])) + X[:, 1]


def samples(n_rows, sigma=0.2):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 2)) * [360, 1]
    return X, field(X) + rng.normal(0, sigma, n_rows)


@pytest.mark.parametrize(
    ("q", "smoothing"),
    [((12, 5), 0), ((12, 5), 1), ((12, 5), 9), ((360, 90), 1.5), ((720, 400), 40)],
)
def test_it_does_not_matter_where_the_seam_is(q, smoothing):
    X, y = samples(60)
    figures = []
    for turn in (0, 150):
        model = UniformRegressor(q, smoothing=smoothing, eps=1, **RING).fit(np.add(X, [turn, 0]), y)
        grid = model.to_xarray(max_distance=[40, 0.2]).roll(x0=-turn * q[0] // 360)
        is_key = np.zeros(q, bool)
        is_key[tuple((model.keys_ / [360, 1] * q).astype(int).T)] = True
        is_key = np.roll(is_key, -turn * q[0] // 360, axis=0)
        figures.append([is_key, grid["denoised"].values[is_key], grid["prediction"].isnull()])
    for one, other in zip(*figures, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def test_smoothing_joins_the_first_cube_to_the_last():
    model = UniformRegressor(12, smoothing=1, period=12, bounds=[(0, 12)], eps=1e-6)
    near = np.exp(-0.5)
    found = model.fit([[0.5], [11.5]], [0, 1]).predict([[0.5], [11.5], [-0.5], [24.5]])
    np.testing.assert_allclose(found, np.array([near, 1, 1, near]) / (1 + near))


@pytest.mark.parametrize("settings", [{"q": None}, {"q": 36, "smoothing": 0}])
def test_the_nearest_key_may_lie_across_the_seam(settings):
    X = [[5, 0.5], [100, 0.5], [200, 0.5], [300, 0.5]]
    model = UniformRegressor(**settings, **RING).fit(X, [1, 2, 3, 4])
    queries = [[355, 0.5], [-5, 0.5], [320, 0.5]]
    np.testing.assert_allclose(model.predict(queries), [1, 1, 4])
    np.testing.assert_allclose(model.predict(queries, max_distance=[11, 1])[:2], 1)
    assert model.error_bound(queries, lipschitz=[1, 0], sigma=0)[:2].max() <= 15


def test_samples_across_the_date_line_are_one_region():
    X, y = samples(3000)
    X[:, 0] = (X[:, 0] / 18 + 350) % 360 - 180
    model = UniformRegressor(period=[360, None]).fit(X, y)
    np.testing.assert_allclose(model.bounds_[0], [170, 190], atol=0.1)
    assert model.predict([[-175, 0.5]]) == model.predict([[185, 0.5]])


def test_automatic_settings_and_the_bound_go_round(tmp_path):
    UniformRegressor(period=[360, None]).fit(*samples(5000)).save(tmp_path / "model")
    model = load(tmp_path / "model")
    errors = np.abs(model.predict(QUERIES - [720, 0]) - field(QUERIES))
    assert (errors < model.error_bound(QUERIES, lipschitz=[0.025, 1.42], sigma=0.2)).all()
    assert abs(np.diff(model.predict([[-0.01, 0.5], [0.01, 0.5]]))) < 0.05


@pytest.mark.parametrize("settings", [{"q": None}, {"q": (6, 2), "smoothing": 0}])
def test_fine_tuning_wraps_the_new_samples(settings):
    model = UniformRegressor(**settings, **RING).fit(*samples(200))
    X = model.keys_
    tuned = model.fine_tune(X - [360, 0], field(X))
    np.testing.assert_allclose(
        tuned.predict(np.add(X, [360, 0]), max_distance=1e-6), field(X), atol=0.05
    )
    assert tuned.schema_.periods == (360, None)


def test_a_table_gives_its_period_and_refuses_another():
    table = denoise(*samples(500), q=8, **RING)
    model = UniformRegressor().fit(table)
    assert model.predict([[-100, 0.5]]) == model.predict([[260, 0.5]])
    with pytest.raises(ValueError, match="period is 180"):
        UniformRegressor(period=[180, None]).fit(table)


def test_samples_on_a_lattice_are_centred_or_draw_a_warning():
    X = 3.8 * lattice(39)
    settings = {"spacing": 0.1, "smoothing": 0, "eps": 1}
    model = UniformRegressor(**settings, align="centers").fit(X, X[:, 0])
    np.testing.assert_allclose(model.keys_, X, atol=1e-12)
    with pytest.warns(UserWarning, match="align"):
        UniformRegressor(**settings).fit(X, X[:, 0])
