"""Ordinary layouts and fields on which a gridder is easily wrong, and sure of itself."""

import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor
from dask_uat.surface.table import tables
from tests.surface.fields import queries, rms, scatter, waves

Q = queries(3000)


def assert_meets(model, points, truth, most):
    values, std = model.predict(points, return_std=True)
    assert rms(values - truth) <= most
    assert np.mean(np.abs(values - truth) <= 2 * std) >= 0.8
    assert rms(std) <= 4 * rms(values - truth)


def noise(n, sigma):
    return np.random.default_rng(7).normal(0, sigma, n)


@pytest.mark.parametrize("bend", [0, 0.05], ids=["straight", "winding"])
def test_beside_one_track(bend):
    along = scatter(4000, 0)[0][:, 0]
    X = np.column_stack([along, along + bend * np.sin(9 * along)])
    assert_meets(SurfaceRegressor().fit(X, waves(X) + noise(4000, 0.05)), Q, waves(Q), 0.65)


def test_rare_events_keep_their_mean():
    X, field = scatter(200_000, 0)
    y = np.random.default_rng(7).binomial(1, (1 + field) / 100)
    model = SurfaceRegressor().fit(X, y)
    # The limit at 500,000 samples is 0.0013.
    assert_meets(model, Q, (1 + waves(Q)) / 100, 0.0013 * 2.5**0.5)
    assert model.predict(Q).mean() == pytest.approx(y.mean(), rel=0.03)


def test_noise_that_grows_with_the_value_does_not_pull_it_down():
    X, field = scatter(200_000, 0)
    y = np.random.default_rng(7).exponential(2 + field)
    assert_meets(SurfaceRegressor().fit(X, y), Q, 2 + waves(Q), 0.04 * 2.5**0.5)


def test_a_dense_patch_keeps_its_detail():
    def ripples(unit):
        return np.sin(12 * np.pi * unit).prod(axis=1) / 2

    X, y = scatter(40_000, 0.05, lambda X: 0 * X[:, 0])
    y[::2] += ripples(X[::2])
    X[::2] = 0.5 + X[::2] / 100
    model, inside = SurfaceRegressor().fit(X, y + waves(X)), 0.5 + Q / 100
    assert_meets(model, inside, waves(inside) + ripples(Q), 0.03)
    assert rms(model.predict(Q) - waves(Q)) < 0.01


@pytest.mark.parametrize("ends", [(0, 50), (-100, 100)])
def test_a_survey_in_a_corner_of_its_bounds_loses_nothing(ends):
    model = SurfaceRegressor(bounds=[ends] * 2).fit(*scatter(300, 0.05))
    assert_meets(model, Q, waves(Q), 0.05)


def test_two_cubes_round_a_period_stay_near_their_samples():
    X, y = scatter(400, 0.1, lambda X: np.sin(2 * np.pi * X[:, 0]) + X[:, 1])
    values = SurfaceRegressor(period=[1, None], spacing=[0.5, 0.1]).fit(X, y).predict(Q)
    assert rms(values - np.sin(2 * np.pi * Q[:, 0]) - Q[:, 1]) < 0.4


def test_a_cliff_does_not_roughen_the_rest():
    X, y = scatter(100_000, 0.05)
    model, away = SurfaceRegressor().fit(X, y + 3 * (X @ [1, -0.05] > 0.9)), Q * [0.7, 1]
    assert_meets(model, away, waves(away), 0.003 * 4**0.5)


@pytest.fixture(scope="module")
def round_a_building():
    """It stands on a pad 3 m high, 40 m by 30 m, and hides the ground."""
    X = 70 * (scatter(19_600, 0)[0] - 0.5)
    beyond = np.max(np.abs(X) - [20, 15], axis=1)
    y = np.interp(beyond, [1, 7], [3, 0]) + noise(len(X), 0.03)
    return X[beyond > 0], y[beyond > 0], (Q - 0.5) * [40, 30]


def test_a_bulge_under_a_building_is_doubted(round_a_building):
    X, y, under = round_a_building
    assert_meets(SurfaceRegressor().fit(X, y), under, 3.0, 1.5)


def test_tension_spans_a_gap_within_its_rim(round_a_building):
    X, y, under = round_a_building
    assert rms(SurfaceRegressor(tension=1).fit(X, y).predict(under) - 3) < 0.15


def test_tension_leaves_a_slope_among_the_samples_alone():
    def slope(X):
        return 50 * X[:, 0] + 5 * np.sin(7 * X[:, 1])

    model = SurfaceRegressor(tension=1).fit(*scatter(3000, 0.01, slope))
    assert_meets(model, Q, slope(Q), 0.03)


def test_a_copy_is_not_a_second_sample():
    X, y = scatter(20_000, 0.5)
    with pytest.warns(UserWarning, match="near-copies"):
        model = SurfaceRegressor().fit(np.vstack([X, X + 1e-5]), np.append(y, y.round(2)))
    assert_meets(model, Q, waves(Q), 0.04)
    assert model.diagnostics_["noise"] == pytest.approx([0.5], rel=0.1)


def test_between_and_inside_contours():
    from contourpy import contour_generator

    axis = np.linspace(0, 1, 400)
    heights = waves(np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)).reshape(400, 400)
    levels, lines = np.arange(-3, 4) / 4, contour_generator(axis, axis, heights).lines
    points = [np.vstack(lines(level)) for level in levels]
    model = SurfaceRegressor().fit(np.vstack(points), np.repeat(levels, list(map(len, points))))
    assert_meets(model, Q, waves(Q), 0.005)


def test_ridges_at_an_angle_to_the_axes():
    def ridges(X):
        turned = (X[:, 0] + 1j * X[:, 1]) * np.exp(-0.7j)
        return np.sin(90 * turned.real) + np.sin(3 * turned.imag)

    assert_meets(SurfaceRegressor().fit(*scatter(1500, 0.05, ridges)), Q, ridges(Q), 0.06)


def test_a_field_that_never_changes_along_one_direction_needs_few_patches():
    """Its anisotropy has no end, and no cell of any size would be a patch."""
    X = np.indices((12, 300)).reshape(2, -1).T / [11, 299]
    model = SurfaceRegressor().fit(X, np.sin(X @ [4, 7]))
    assert rms(model.predict(Q) - np.sin(Q @ [4, 7])) < 0.002


def test_the_globe_has_true_distances_and_one_value_at_each_pole():
    def places(units):
        x, y, z = (units / np.linalg.norm(units, axis=1, keepdims=True)).T
        angles = {"lon": np.degrees(np.arctan2(y, x)), "lat": np.degrees(np.arcsin(z))}
        return pd.DataFrame(angles), np.sin(4 * x) + y

    X, y = places(np.random.default_rng(0).standard_normal((20_000, 3)))
    model = SurfaceRegressor().fit(X, y + noise(len(y), 0.05))
    polar, truth = places(np.column_stack([(Q - 0.5) / 5, np.resize([1, -1], len(Q))]))
    assert rms(model.predict(polar) - truth) < 0.015
    for pole in (-90, 90):
        values = model.predict(pd.DataFrame({"lon": np.arange(-180, 180, 10), "lat": pole}))
        assert np.ptp(values) < 1e-9


def test_far_from_all_samples_the_surface_returns_to_their_mean():
    """They lie in a band, across which the field climbs steeply."""
    X, _ = scatter(150, 0)
    X[:, 1] = X[:, 0] + 0.06 * (X[:, 1] - 0.5)
    y = np.exp(np.sin(9 * X[:, 0]) + 30 * (X[:, 1] - X[:, 0]) + noise(150, 0.1))
    model = SurfaceRegressor(transform="log").fit(X, y)
    far = model.predict(Q[np.abs(Q[:, 0] - Q[:, 1]) > 0.6])
    assert np.all((y.min() < far) & (far < y.max()))
    assert model.integrate().below_std == 0


def test_tension_digs_no_pit_at_the_foot_of_a_steep_bank():
    X = 100 * scatter(6000, 0)[0] - 50
    inland = np.hypot(*X.T) - 25
    model = SurfaceRegressor(tension=1).fit(X[inland > 0], 2 * np.sqrt(inland[inland > 0]))
    water = 50 * Q - 25
    assert model.predict(water[np.hypot(*water.T) < 25]).min() > -0.15


def test_a_step_neither_rings_nor_changes_the_noise_elsewhere():
    def ground(X):
        return 4 * waves(X / 2) + 5 * (X @ [1, 0.4] > 0.7)

    model = SurfaceRegressor().fit(*scatter(10_000, 0.02, ground))
    # In the samples' spacings.
    across = 100 * np.abs((points := queries(20_000)) @ [1, 0.4] - 0.7) / np.hypot(1, 0.4)
    beside = points[(across > 2) & (across < 5)]
    assert np.quantile(np.abs(model.predict(beside) - ground(beside)), 0.99) < 0.15
    assert np.median(model.noise(points[across > 10])) == pytest.approx(0.02, rel=0.25)


def test_one_hot_station_does_not_change_the_noise_elsewhere():
    X, y = scatter(1000, 0.1)
    y[0] += 30
    far = Q[np.hypot(*(Q - X[0]).T) > 0.3]
    assert np.median(SurfaceRegressor().fit(X, y).noise(far)) == pytest.approx(0.1, rel=0.3)


def test_a_cliff_among_precise_samples_does_not_ring():
    def across(X):
        return X[:, 0] - 0.3 * X[:, 1] - 0.4

    def ground(X):
        return 4 * waves(X) + 8 * (across(X) > 0)

    X, near = scatter(40_000, 0)[0], queries(40_000)
    near = near[np.abs(np.abs(across(near)) - 0.02) < 0.008]
    model = SurfaceRegressor().fit(X, ground(X) + noise(len(X), 0.03))
    assert np.quantile(np.abs(model.predict(near) - ground(near)), 0.99) < 0.2


@pytest.mark.parametrize("has_trench", [True, False], ids=["trench", "heavy tails"])
def test_cubes_are_binned_again_for_a_narrow_trench_and_not_for_heavy_tails(
    has_trench, monkeypatch
):
    monkeypatch.setattr(tables, "_FEW_VALUES", 2**16)
    monkeypatch.setattr(tables, "_FIRST_BITS", 16)
    random, X = np.random.default_rng(7), scatter(200_000, 0)[0]
    in_trench = has_trench & np.all(np.abs(X - [0.503, 0.4]) < [0.0012, 0.04], axis=1)
    errors = noise(len(X), 0.1) if has_trench else 0.1 * random.standard_t(2.5, len(X))
    model = SurfaceRegressor().fit(X, waves(X) / 10 + errors - 3 * in_trench)
    along = np.column_stack([np.full(30, 0.503), np.linspace(0.37, 0.43, 30)])
    depth = np.mean(waves(along) / 10 - model.predict(along))
    assert depth == pytest.approx(3 * has_trench, abs=1 if has_trench else 0.05)
    assert (model.summary()["n_levels"] > 9) == has_trench


def test_a_narrow_trench_is_found_among_samples_that_are_not_binned():
    X = scatter(200_000, 0)[0]
    in_trench = np.all(np.abs(X - [0.5, 0.4]) < [0.0014, 0.047], axis=1)
    model = SurfaceRegressor().fit(X, waves(X) + noise(len(X), 0.1) - 3 * in_trench)
    along = np.column_stack([np.full(30, 0.5), np.linspace(0.37, 0.43, 30)])
    # It is little more than one sample wide, so no surface through them has all of its depth.
    values, std = model.predict(along, return_std=True)
    assert np.mean(waves(along) - values) == pytest.approx(3, abs=min(1.5, 3 * std.mean()))
    far = queries()[np.abs(queries()[:, 0] - 0.5) > 0.05]
    assert rms(model.predict(far) - waves(far)) < 0.01
