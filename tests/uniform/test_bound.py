import dask.array as da
import numpy as np
import pytest

from dask_uat import UniformRegressor
from tests.reference import UNIT, kernel_weights, lattice, noisy_waves, waves

QUERIES = 1.2 * lattice(61) - 0.1


@pytest.mark.parametrize("settings", [{"q": 10, "smoothing": 0}, {"q": 24, "smoothing": 1.5}, {}])
@pytest.mark.parametrize("slope", [0, 6])
def test_the_bound_holds_in_gaps_and_on_pure_noise(settings, slope):
    failures = 0
    for seed in range(20):
        X, y = noisy_waves(1500, seed)
        y -= waves(X) * (slope == 0)
        kept = np.abs(X[:, 0] - 0.5) > 0.15
        model = UniformRegressor(**settings, max_clusters=64).fit(X[kept], y[kept])
        errors = np.abs(model.predict(QUERIES) - waves(QUERIES) * (slope > 0))
        failures += (errors > model.error_bound(QUERIES, lipschitz=slope, sigma=0.5)).any()
    assert failures <= 1


@pytest.mark.parametrize(("settings", "slack"), [({"q": 32, "smoothing": 0}, 3), ({}, 5)])
def test_the_bound_is_tight(settings, slack):
    model = UniformRegressor(**settings, bounds=UNIT * 2).fit(*noisy_waves(300_000))
    queries = lattice(513)
    worst = np.abs(model.predict(queries) - waves(queries)).max()
    assert worst < model.error_bound(lipschitz=6, sigma=0.5) < slack * worst


@pytest.mark.parametrize("smoothing", [0, 1.2])
def test_each_part_follows_its_formula(smoothing):
    X, y = noisy_waves(200)
    weight = np.random.default_rng(0).random(200) + 0.1
    model = UniformRegressor(q=16, smoothing=smoothing, eps=0.5, bounds=UNIT * 2).fit(X, y, weight)
    parts = model.error_bound(QUERIES, lipschitz=[6, 3], sigma=0.5, delta=0.1, parts=True)
    keys = np.floor(16 * model.keys_[model.nearest_key(QUERIES)])
    a = kernel_weights(keys, np.floor(16 * X), [smoothing] * 2) * weight
    a /= a.sum(axis=1, keepdims=True)
    tail = np.sqrt(2 * np.log(2 * len(model.keys_) / 0.1))
    np.testing.assert_allclose(parts["noise"], 0.5 * np.linalg.norm(a, axis=1) * tail)
    np.testing.assert_allclose(parts["clustering"], abs(model.predict(QUERIES) - a @ y), atol=1e-12)
    farthest = np.abs(QUERIES[:, None] - (np.floor(16 * X) + 0.5) / 16) + 0.5 / 16
    exact = (a * np.linalg.norm(farthest * [6, 3], axis=2)).sum(axis=1)
    assert (exact <= parts["resolution"] + 1e-12).all()
    assert (parts["resolution"] <= (1.5 if smoothing else 1 + 1e-12) * exact).all()


def test_the_overall_bound_covers_every_occupied_cube_for_each_output():
    X, y = noisy_waves(3000)
    model = UniformRegressor(q=20, smoothing=1, eps=0.5).fit(X, np.c_[y, 2 * y])
    assumed = {"lipschitz": 12, "sigma": [0.5, 1]}
    overall, each = model.error_bound(**assumed), model.error_bound(X, **assumed)
    assert (each.max(axis=0) <= overall).all()
    assert (overall < 1.1 * each.max(axis=0)).all()
    np.testing.assert_allclose(sum(model.error_bound(**assumed, parts=True).values()), overall)
    np.testing.assert_array_equal(model.error_bound(da.from_array(X, 999), **assumed), each)


def test_sigma_is_estimated_with_a_warning_or_refused():
    X, y = noisy_waves(20_000)
    model = UniformRegressor(q=40, smoothing=0).fit(X, y)
    with pytest.warns(UserWarning, match="is an estimate"):
        estimate = model.error_bound(lipschitz=6)
    assert estimate == pytest.approx(model.error_bound(lipschitz=6, sigma=0.5), rel=0.02)
    with pytest.raises(ValueError, match="too few cubes hold two samples"):
        UniformRegressor(q=1000, smoothing=0).fit(X[:99], y[:99]).error_bound(lipschitz=6)


def test_the_bound_holds_where_weights_are_vanishingly_small():
    X, y = noisy_waves(20_000)
    model = UniformRegressor(q=32, smoothing=1).fit(X, y - waves(X), 1e-170 ** (X[:, 0] > 0.5))
    assert (abs(model.predict(QUERIES)) < model.error_bound(QUERIES, lipschitz=0, sigma=0.5)).all()
