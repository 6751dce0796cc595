"""Reported errors against real ones."""

import warnings

import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor, UniformRegressor
from tests.surface.fields import assert_honest, hills, queries, rms, scatter, waves

Q = queries()
SLOPE = 6.0


@pytest.mark.parametrize(("field", "sigma"), [(waves, 0.5), (hills, 0.1)])
def test_the_truth_lies_within_two_stds(field, sigma):
    model = SurfaceRegressor().fit(*scatter(10_000, sigma, field))
    values, std = model.predict(Q, return_std=True)
    assert_honest(values - field(Q), std)
    for factor in (0.5, 3):
        with pytest.raises(AssertionError):
            assert_honest(values - field(Q), factor * std)
    found = model.diagnostics_
    assert found["noise"] == pytest.approx([sigma], rel=0.1)
    assert found["error"] == pytest.approx([np.hypot(sigma, rms(values - field(Q)))], rel=0.1)
    assert found["gap_error"] > found["error"]


def test_exact_samples_have_no_noise_and_a_cautious_std():
    model = SurfaceRegressor().fit(*scatter(10_000, 0, hills))
    (values, std), found = model.predict(Q, return_std=True), model.diagnostics_
    assert np.mean(np.abs(values - hills(Q)) <= 2 * std) >= 0.95
    assert 0.5 <= rms(std) / rms(values - hills(Q)) <= 2.5
    assert found["noise"] == pytest.approx([0], abs=0.003)
    assert found["error"] == pytest.approx([rms(values - hills(Q))], rel=1)
    assert found["gap_error"] > found["error"]


def test_std_grows_in_a_gap_and_still_holds():
    X, y = scatter(10_000, 0.03, hills)
    is_kept, in_gap = (np.abs(points[:, 1] - 0.5) > 0.07 for points in (X, Q))
    in_gap = ~in_gap
    values, std = SurfaceRegressor().fit(X[is_kept], y[is_kept]).predict(Q, return_std=True)
    for side in (in_gap, ~in_gap):
        assert_honest((values - hills(Q))[side], std[side])
    assert rms(std[in_gap]) > 3 * rms(std[~in_gap])


def test_noise_that_varies_is_not_taken_for_the_surfaces_error():
    X, y = scatter(10_000, 0)
    y += np.where(X[:, 0] > 0.5, 0.5, 0.02) * np.random.default_rng(1).standard_normal(len(y))
    model = SurfaceRegressor().fit(X, y)
    values, std = model.predict(Q, return_std=True)
    assert_honest(values - waves(Q), std)
    quiet, loud = Q[:, 0] < 0.4, Q[:, 0] > 0.6
    assert rms(std[loud]) > 3 * rms(std[quiet])
    noise, (low, high) = model.noise(Q), model.interval(Q, 0.9)
    assert np.median(noise[quiet]) == pytest.approx(0.02, rel=0.25)
    assert np.median(noise[loud]) == pytest.approx(0.5, rel=0.1)
    new = waves(Q) + np.where(loud, 0.5, 0.02) * np.random.default_rng(2).standard_normal(len(Q))
    for side in (quiet, loud):
        assert np.mean(((low < new) & (new < high))[side]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("n", [24, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_dozen_stations_own_up_to_what_they_cannot_tell(n, seed):
    model = SurfaceRegressor().fit(*scatter(n, 0.2, seed=seed))
    values, std = model.predict(Q, return_std=True)
    assert np.mean(np.abs(values - waves(Q)) <= 2 * std) > 0.85
    assert model.diagnostics_["noise"][0] > 0.02


def test_a_spacing_wider_than_the_map_gives_a_large_std():
    values, std = SurfaceRegressor(spacing=2).fit(*scatter(2000, 0.1)).predict(Q, return_std=True)
    assert rms(std) > 0.6 * rms(values - waves(Q))


def test_one_unlucky_sample_among_many_raises_no_pimple():
    model = SurfaceRegressor(random_state=2).fit(*scatter(300_000, 0.5, seed=2))
    assert model.error_bound(lipschitz=SLOPE, sigma=0.5) < 0.76


def test_std_includes_the_bias_of_a_coarse_spacing():
    model = SurfaceRegressor(spacing=1 / 8, bounds=[(0, 1)] * 2).fit(*scatter(10_000, 0.05))
    values, std = model.predict(Q, return_std=True)
    assert_honest(values - waves(Q), std)


def test_held_out_gravity_stations(data_dir):
    frame = pd.read_csv(data_dir / "southern_africa_gravity.csv")
    kept, held = frame[frame.index % 5 > 0], frame[::5]
    model = SurfaceRegressor().fit(kept[["longitude", "latitude"]], kept["gravity_mgal"])
    values, std = model.predict(held[["longitude", "latitude"]], return_std=True)
    errors = values - held["gravity_mgal"].to_numpy()
    assert rms(errors) < 16
    reported = np.hypot(std, model.noise(held[["longitude", "latitude"]]))
    assert 0.55 < np.mean(np.abs(errors) <= reported) < 0.85
    assert np.mean(np.abs(errors) <= 2 * reported) > 0.9
    other = SurfaceRegressor(random_state=1).fit(
        kept[["longitude", "latitude"]], kept["gravity_mgal"]
    )
    assert other.diagnostics_["gap_error"] == pytest.approx(
        model.diagnostics_["gap_error"], rel=0.15
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_holds(seed):
    X, y = scatter(600 * (1 + seed), 0.1 * seed, seed=seed)
    model, assumed = SurfaceRegressor().fit(X, y), {"lipschitz": SLOPE, "sigma": 0.1 * seed}
    points = 1.4 * Q - 0.2
    with warnings.catch_warnings(action="error"):
        bounds, worst = model.error_bound(points, **assumed), model.error_bound(**assumed)
    assert np.all(np.abs(model.predict(points) - waves(points)) <= bounds)
    assert np.all(model.error_bound(X, **assumed) <= worst)


def test_the_bound_is_near_the_uniform_models():
    X, y = scatter(30_000, 0.3)
    models, assumed = (SurfaceRegressor(), UniformRegressor()), {"lipschitz": SLOPE, "sigma": 0.3}
    ours, theirs = (model.fit(X, y).error_bound(**assumed) for model in models)
    assert ours < 2 * theirs
    ours, theirs = (model.error_bound(Q, **assumed).mean() for model in models)
    assert ours < 2 * theirs


def test_the_bound_warns_of_what_it_cannot_take_on_trust():
    model = SurfaceRegressor().fit(*scatter(3000, 0.1))
    with pytest.warns(UserWarning, match="refute lipschitz=0.01.*slope of at least"):
        model.error_bound(lipschitz=0.01, sigma=0.1)
    with pytest.warns(UserWarning, match=r"sigma is estimated as 0\.(09|10|11)"):
        model.error_bound(lipschitz=SLOPE)
    assert np.isnan(model.error_bound([[np.nan, 0]], lipschitz=SLOPE, sigma=0.1)).all()
