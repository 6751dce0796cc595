import pickle
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from dask_uat import SurfaceRegressor, UniformRegressor, denoise, load, open_samples
from tests.surface.fields import hills, queries, rms, scatter, waves

UNIT = [(0, 1), (0, 1)]
Q = queries()


@pytest.fixture(scope="module")
def model():
    return SurfaceRegressor().fit(*scatter(8000, 0.2))


def error(model, field=waves, points=Q):
    return rms(model.predict(points) - field(points))


def test_it_is_more_accurate_than_the_uniform_model(model):
    assert error(model) < 0.8 * error(UniformRegressor().fit(*scatter(8000, 0.2)))


def test_a_plane_is_exact_and_small():
    X, y = scatter(2000, 0, lambda X: 1e6 + X @ [3.0, -2.0])
    model = SurfaceRegressor().fit(X, y)
    values, std = model.predict(X, return_std=True)
    np.testing.assert_allclose(values, y, rtol=0, atol=1e-7)
    np.testing.assert_allclose(model.gradient(X[:9]), [[3, -2]] * 9, atol=1e-7)
    assert std.max() < 1e-6
    assert model.summary()["n_coefficients"] == 0


@pytest.mark.parametrize("value", [0.0, 0.1, -7e30])
def test_a_constant_stays_constant(value):
    model = SurfaceRegressor().fit(Q[:300], np.full(300, value))
    values, std = model.predict(2 * Q, return_std=True)
    assert np.all(values == value)
    assert std.max() <= 1e-12 * abs(value)


def test_pure_noise_is_flat():
    X, y = scatter(10_000, 1.0, lambda X: np.zeros(len(X)))
    model = SurfaceRegressor().fit(X, y)
    assert rms(model.predict(Q)) < 0.04
    assert model.diagnostics_["noise"] == pytest.approx([1], rel=0.05)


def test_one_sample_gives_its_value_and_claims_nothing():
    model = SurfaceRegressor().fit([[1.0, 2.0]], [5.0])
    values, std = model.predict([[1, 2], [9, -9]], return_std=True)
    assert values.tolist() == [5, 5]
    assert np.isinf(std).all()
    assert model.to_xarray()["prediction"].values.tolist() == [[5]]


@pytest.mark.parametrize("n", [2, 3, 7, 30])
def test_a_few_samples_give_values_within_their_range(n):
    X, y = scatter(n, 0.01)
    values, std = SurfaceRegressor().fit(X, y).predict(Q, return_std=True)
    assert np.all(np.abs(values - y.mean()) <= 1.5 * np.ptp(y))
    assert np.all((std > 0) & np.isfinite(std))


def test_samples_on_one_line_or_one_point():
    X, y = scatter(1500, 0.05, lambda X: np.sin(6 * X[:, 0]))
    X[:, 1] = 4.0
    model = SurfaceRegressor().fit(X, y)
    assert error(model, lambda X: np.sin(6 * X[:, 0])) < 0.02
    assert not model.gradient(Q[:9])[:, 1].any()
    values, std = SurfaceRegressor().fit(np.ones((1500, 2)), y).predict([[1, 1]], return_std=True)
    assert (values[0], std[0]) == pytest.approx((y.mean(), y.std() / 1500**0.5), rel=0.1)


@pytest.mark.parametrize(("d", "n", "most"), [(1, 2000, 0.02), (3, 6000, 0.04), (5, 300, 0.25)])
def test_other_numbers_of_inputs(d, n, most):
    def field(X):
        return np.sin(4 * X[:, 0]) + X[:, -1] ** 2

    model = SurfaceRegressor().fit(*scatter(n, 0.1, field, d))
    assert error(model, field, queries(500, d)) < most


def test_the_gradient_is_the_slope_of_predict(model):
    points, step = 0.01 + 0.98 * Q[:200], 1e-6
    slopes = [
        (model.predict(points + h) - model.predict(points - h)) / (2 * step)
        for h in step * np.eye(2)
    ]
    np.testing.assert_allclose(model.gradient(points), np.transpose(slopes), atol=1e-6)
    assert model.gradient([[1.5, 0.5]])[0, 0] == 0


def test_outside_the_bounds_it_is_level_and_less_sure(model):
    edge = model.bounds_[0, 1]
    values, std = model.predict([[edge, 0.3], [1.1, 0.3], [2, 0.3], [1e300, 0.3]], return_std=True)
    np.testing.assert_allclose(values, values[0])
    assert np.all(np.diff(std) > 0)
    assert np.isfinite(std).all()
    assert np.isnan(model.predict([[np.nan, 0.3], [np.inf, 0.3]], return_std=True)).all()


def test_several_outputs_are_each_fitted_on_their_own_scale():
    X, y = scatter(3000, 0.2)
    outputs = np.column_stack([y, 1e-9 * hills(X), np.full(len(X), 4.0)])
    model = SurfaceRegressor().fit(X, outputs)
    values, std = model.predict(Q, return_std=True)
    assert values.shape == std.shape == (len(Q), 3)
    assert rms(values[:, 0] - waves(Q)) < 0.05
    assert rms(1e9 * values[:, 1] - hills(Q)) < 0.03
    assert np.all(values[:, 2] == 4)
    assert model.diagnostics_["noise"] == pytest.approx([0.2, 0, 0], rel=0.15, abs=1e-10)
    lazy = model.gradient(da.from_array(Q[:50], (20, 2)))
    assert lazy.shape == (50, 3, 2)
    np.testing.assert_array_equal(lazy.compute(), model.gradient(Q[:50]))


def test_weights_are_reliabilities_on_any_scale():
    X, y = scatter(4000, 0.0)
    sigma = np.where(np.arange(4000) % 2, 0.05, 1.0)
    y += sigma * np.random.default_rng(1).standard_normal(4000)
    weighted = SurfaceRegressor().fit(X, y, sigma**-2)
    assert error(weighted) < 0.3 * error(SurfaceRegressor().fit(X, y))
    scaled = SurfaceRegressor().fit(X, y, 2.0**-70 * sigma**-2)
    np.testing.assert_allclose(
        *(m.predict(Q, return_std=True) for m in (scaled, weighted)), atol=1e-9
    )


@pytest.mark.parametrize("factor", [3.0, 1e4])
def test_the_units_of_an_axis_hardly_matter(factor):
    X, y = scatter(6000, 0.05, hills)
    plain, scale = SurfaceRegressor().fit(X, y), np.array([factor, 1])
    scaled = SurfaceRegressor().fit(X * scale + 4e6, y)
    assert rms(scaled.predict(Q * scale + 4e6) - hills(Q)) < 1.2 * error(plain, hills)


def test_ridges_stretch_the_knots_along_them():
    def ridges(X):
        return np.sin(90 * X[:, 0]) * np.cos(2 * X[:, 1])

    model = SurfaceRegressor().fit(*scatter(12_000, 0.5, ridges))
    assert model.spacing_[1] >= 4 * model.spacing_[0]
    assert error(model, ridges) < 0.12


def test_a_lone_peak_keeps_its_height():
    def peak(X):
        return 5 * np.exp(-np.square(X - [0.37, 0.61]).sum(axis=1) / (2 * 0.01**2))

    samples = scatter(30_000, 0.3, peak)
    model = SurfaceRegressor().fit(*samples)
    assert model.predict([[0.37, 0.61]])[0] == pytest.approx(5, rel=0.15)
    assert error(model, peak) < 0.04


def test_repeated_rows_do_no_harm(model):
    X, y = scatter(8000, 0.2)
    repeated = SurfaceRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert error(repeated) < 1.1 * error(model)
    assert repeated.diagnostics_["noise"] == pytest.approx([0.2], rel=0.1)


@pytest.mark.parametrize("stray", [(0, 0), (-1.3e25, 4e6)])
def test_a_stray_position_warns_and_does_no_harm(model, stray):
    (X, y), origin = scatter(8000, 0.2), np.array([5e5, 4e6])
    with warnings.catch_warnings(record=True, action="always") as caught:
        spoiled = SurfaceRegressor().fit(np.vstack([1000 * X + origin, stray]), np.append(y, 0))
    assert any("stray" in str(each.message) and "bounds" in str(each.message) for each in caught)
    assert rms(spoiled.predict(1000 * Q + origin) - waves(Q)) < 1.1 * error(model)


def test_a_wild_value_warns_and_does_no_harm(model):
    X, y = scatter(8000, 0.2)
    y[77] = 1e20
    with pytest.warns(UserWarning, match="nodata"):
        spoiled = SurfaceRegressor().fit(X, y)
    assert error(spoiled) < 1.1 * error(model)
    assert spoiled.error_bound(lipschitz=8, sigma=0.2) < 2


def test_a_period_has_no_seam():
    def field(X):
        return np.sin(2 * np.pi * X[:, 0] + 1) * (1 + X[:, 1])

    model = SurfaceRegressor(period=[1, None]).fit(*scatter(3000, 0.1, field))
    before, after = (np.column_stack([np.full(9, x), Q[:9, 1]]) for x in (1 - 1e-11, 1e-11))
    for function in (lambda X: model.predict(X, return_std=True), model.gradient):
        np.testing.assert_allclose(function(before), function(after), atol=1e-6)
    np.testing.assert_allclose(model.predict(Q - np.array([3, 0])), model.predict(Q), atol=1e-9)
    assert error(model, field) < 0.025


def test_longitudes_wrap_unasked_unless_they_are_not_degrees():
    X, y = scatter(2000, 0.1)
    frame = pd.DataFrame({"lon": (170 + 20 * X[:, 0] + 180) % 360 - 180, "lat": 20 * X[:, 1]})
    model = SurfaceRegressor().fit(frame, y)
    np.testing.assert_allclose(model.bounds_[0], [170, 190], atol=0.1)
    east, west = (model.predict(pd.DataFrame({"lon": [x], "lat": [5.0]})) for x in (185.0, -175.0))
    assert east == west == pytest.approx(waves(np.array([[0.75, 0.25]])), abs=0.08)
    metres = SurfaceRegressor().fit(pd.DataFrame(5000 * X, columns=["long", "lat"]), y)
    assert metres.bounds_[0, 1] > 4900


def test_dates_and_their_parts(tmp_path):
    days = np.random.default_rng(0).random(3000) * 3650
    frame = pd.DataFrame({"time": pd.Timestamp("2000-01-01") + pd.to_timedelta(days, "D")})
    frame["v"] = np.cos(2 * np.pi * frame["time"].dt.month / 12)
    frame.to_parquet(tmp_path / "a.parquet")
    monthly = SurfaceRegressor().fit(open_samples(tmp_path, inputs="time.month", target="v"))
    grid = monthly.to_xarray()
    assert grid["time.month"].values.tolist() == list(range(1, 13))
    np.testing.assert_allclose(grid["prediction"], np.cos(np.pi * np.arange(1, 13) / 6), atol=0.02)
    trend = SurfaceRegressor(spacing="30D").fit(frame[["time"]], days)
    assert trend.predict([["2001-01-01"]]) == pytest.approx([366])
    assert trend.gradient([["2001-01-01"]])[0] == pytest.approx([1 / 86400])


@pytest.mark.parametrize("settings", [{}, {"period": 12, "spacing": 1}])
def test_it_passes_through_places_that_many_samples_agree_on(settings):
    months = np.arange(1.0, 13)
    truth = np.where(months < 6, months, 10 * np.sin(months))
    y = np.tile(truth, 60) + 0.01 * np.random.default_rng(0).standard_normal(720)
    model = SurfaceRegressor(**settings).fit(np.tile(months, 60), y)
    values, std = model.predict(months, return_std=True)
    assert np.all(np.abs(values - truth) <= 2 * std)
    assert rms(values - truth) < 0.05 * truth.std()
    assert model.diagnostics_["noise"] == pytest.approx([0.01], rel=0.2)


def test_a_median_surface_ignores_spikes():
    X, y = scatter(40_000, 0.05)
    y[::33] += 50
    model = SurfaceRegressor(spacing=0.025, statistic="median").fit(X, y)
    assert error(model) < 0.02


def test_a_table_gives_the_model_of_its_samples():
    X, y = scatter(5000, 0.2)
    table = denoise(X, y, spacing=0.02, statistics=["centroid", "max"])
    for statistic in ("mean", "max"):
        direct = SurfaceRegressor(spacing=0.02, statistic=statistic).fit(X, y)
        from_table = SurfaceRegressor(statistic=statistic).fit(table)
        assert rms(from_table.predict(Q) - direct.predict(Q)) < 1e-6
    assert error(SurfaceRegressor(spacing=0.05).fit(denoise(X, y, q=64))) < 0.04
    with pytest.raises(ValueError, match="does not hold it"):
        SurfaceRegressor(statistic="median").fit(table)
    with pytest.raises(ValueError, match="finer spacing"):
        SurfaceRegressor(spacing=0.001).fit(table)


def test_many_samples_are_binned_again_only_while_detail_shows(monkeypatch):
    monkeypatch.setattr("dask_uat.surface.table.tables._FEW_VALUES", 2**12)
    monkeypatch.setattr("dask_uat.surface.table.tables._FIRST_BITS", 12)
    smooth = SurfaceRegressor().fit(*scatter(40_000, 0.5))
    assert smooth.summary()["n_cubes"] <= 64**2
    detailed = SurfaceRegressor().fit(*scatter(40_000, 0.002, hills))
    assert detailed.summary()["n_cubes"] > 64**2
    assert error(detailed, hills) < 0.003


@pytest.mark.parametrize("tolerance", [0.001, 0.3])
def test_rounding_moves_no_prediction_by_more_than_the_tolerance(tolerance):
    X, y = scatter(2000, 0.05, hills)
    exact, rounded = (SurfaceRegressor(tolerance=t).fit(X, y) for t in (0, tolerance))
    moves = np.abs(rounded.predict(Q) - exact.predict(Q))
    assert tolerance / 20 < moves.max() <= tolerance == rounded.tolerance_


def test_more_smoothing_is_smoother():
    X, y = scatter(2000, 0.1, hills)
    slopes = [rms(SurfaceRegressor(smoothing=s).fit(X, y).gradient(Q)) for s in (0.1, 1, 10, 1e6)]
    assert slopes == sorted(slopes, reverse=True)


def test_max_distance_blanks_what_is_far_from_the_samples():
    X, y = scatter(6000, 0.2)
    is_kept = np.hypot(*(X - 0.5).T) > 0.25
    model = SurfaceRegressor().fit(X[is_kept], y[is_kept])
    values = model.predict(
        [[0.5, 0.5], [0.5, 0.62], [0.5, 0.68], [1.05, 0.5], [1.2, 0.5]], max_distance=0.1
    )
    assert np.isnan(values).tolist() == [True, True, False, False, True]
    assert not np.isnan(model.predict(X[is_kept], max_distance=0)).any()


@pytest.mark.parametrize("name", ["model.zarr", "model.zip"])
def test_a_saved_model_is_small_and_predicts_the_same_bits(model, tmp_path, name):
    model.save(tmp_path / name)
    assert sum(p.stat().st_size for p in tmp_path.rglob("*") if p.is_file()) < 50_000
    for copy in (load(tmp_path / name), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(*(m.predict(Q, return_std=True) for m in (copy, model)))
        assert copy.error_bound(lipschitz=8, sigma=0.2) == model.error_bound(lipschitz=8, sigma=0.2)
        assert (copy.summary(), copy.get_params()) == (model.summary(), model.get_params())


def test_any_chunking_on_a_cluster_gives_the_same_model(model, client):
    X, y = scatter(8000, 0.2)
    lazy = SurfaceRegressor().fit(da.from_array(X[::-1], (999, 2)), da.from_array(y[::-1], 999))
    found = lazy.predict(da.from_array(Q, (2000, 2))).compute()
    np.testing.assert_allclose(found, model.predict(Q), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smoothing": 0}, "smoothing is 0"),
        ({"tolerance": -1}, "tolerance is -1"),
        ({"spacing": [1, 2, 3]}, "spacing has 3 values"),
        ({"spacing": 4e-10}, "larger spacing"),
        ({"statistic": "max"}, "needs a spacing"),
        ({"statistic": "centroid", "spacing": 1}, "cannot follow"),
        ({"bounds": [(5, 6), (5, 6)]}, "outside the bounds"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        SurfaceRegressor(**settings).fit(Q[:50], Q[:50, 0])


def test_it_is_a_scikit_learn_regressor(model):
    with pytest.raises(ValueError, match="at most 6"):
        SurfaceRegressor().fit(np.zeros((9, 7)), np.zeros(9))
    with pytest.raises(NotFittedError):
        clone(model).predict(Q)
    with warnings.catch_warnings(action="error"):
        assert clone(model).fit(Q[:500], waves(Q[:500])).score(Q, waves(Q)) > 0.999
