import numpy as np
import pytest

from dask_uat import UniformRegressor, load
from tests.reference import UNIT, noisy_waves, waves

QUERIES = np.random.default_rng(9).random((20_000, 2))


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize(
    ("settings", "sigma"),
    [({}, 0.5), ({}, 0.02), ({"q": 12, "smoothing": 0}, 0.1), ({"q": 64, "smoothing": 6}, 0.1)],
)
def test_the_noise_and_the_models_own_error_are_given_apart(settings, sigma):
    model = UniformRegressor(**settings, max_clusters=300).fit(*noisy_waves(20_000, sigma=sigma))
    real, summary = rms(model.predict(QUERIES) - waves(QUERIES)), model.summary()
    assert model.diagnostics_["noise"] == summary["noise"] == pytest.approx([sigma], rel=0.1)
    assert 0.55 * real < summary["model_error"][0] < 1.5 * real


def test_they_are_not_told_apart_without_samples_that_share_a_cube():
    facts = UniformRegressor(q=1000, smoothing=0, eps=9).fit(*noisy_waves(200)).diagnostics_
    assert facts["estimated_error"]
    assert (facts["noise"], facts["model_error"]) == (None, None)


@pytest.mark.parametrize("smoothing", [0, 1.5])
@pytest.mark.parametrize("weighted", [False, True])
def test_standard_errors_match_the_real_errors_where_there_is_no_bias(smoothing, weighted):
    rng = np.random.default_rng(0)
    X = rng.random((60_000, 2))
    y = rng.normal(0, 0.2 + X[:, 0])
    weight = 0.1 + rng.random(len(X)) ** 2 if weighted else None
    model = UniformRegressor(q=50, smoothing=smoothing, bounds=UNIT * 2).fit(X, y, weight)
    errors, std = model.predict(QUERIES, return_std=True)
    for half in (QUERIES[:, 0] < 0.5, QUERIES[:, 0] > 0.5):
        assert rms(errors[half]) == pytest.approx(rms(std[half]), rel=0.2)
    assert 0.92 < np.mean(np.abs(errors) < 2 * std) < 0.99


@pytest.mark.parametrize(
    ("sigma", "settings"),
    [(0, {}), (0.3, {}), (0.1, {"q": 10, "smoothing": 0}), (0.1, {"q": 40, "smoothing": 8})],
)
def test_std_includes_the_bias(sigma, settings, tmp_path):
    model = UniformRegressor(max_clusters=100, **settings).fit(*noisy_waves(10_000, sigma=sigma))
    values, std = model.predict(QUERIES, return_std=True)
    assert rms(std) == pytest.approx(rms(values - waves(QUERIES)), rel=0.25)
    assert np.mean(np.abs(values - waves(QUERIES)) < 2 * std) > 0.9
    model.save(tmp_path / "model.zip")
    assert load(tmp_path / "model.zip").predict(QUERIES, return_std=True)[1] == pytest.approx(std)


def test_a_fine_tuned_std_includes_what_varies_inside_a_class():
    X, y = noisy_waves(20_000, sigma=0.1)
    model = UniformRegressor(q=40, smoothing=0, eps=2).fit(X, y).fine_tune(X, y)
    values, std = model.predict(QUERIES, return_std=True)
    assert rms(std) == pytest.approx(rms(values - waves(QUERIES)), rel=0.25)
