"""Transforms, limits and margins, and the warnings that ask for them."""

import numpy as np
import pytest
from sklearn.base import clone

from dask_uat import SurfaceRegressor, denoise, load
from dask_uat.command.values import LIMITS
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.samples import Schema
from dask_uat.surface.effects.margin import widened
from tests.surface.fields import queries, rms, scatter, waves


def reloaded(model, folder):
    model.save(folder / "model.zip")
    return load(folder / "model.zip")


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """The west of a lognormal field."""
    X, logs = scatter(1000, 0.5)
    given = {"bounds": [(0, 0.6), (0, 1)], "margin": 0.2, "limits": (None, 20), "transform": "log"}
    return reloaded(SurfaceRegressor(**given).fit(X, np.exp(logs)), tmp_path_factory.mktemp("log"))


def test_a_lognormal_field_has_its_median_and_its_intervals(sheet):
    X = queries() * [0.6, 1]
    y = np.exp(waves(X) + np.random.default_rng(1).normal(0, 0.5, len(X)))
    (low, high), (values, std) = sheet.interval(X), sheet.predict(X, return_std=True)
    assert 0.92 < np.mean((low < y) & (y < high)) < 0.98
    assert np.mean(y < values) == pytest.approx(0.5, abs=0.04)
    assert 0.5 < rms((values - np.exp(waves(X))) / std) < 1.5
    assert sheet.interval(X, 1 - 1e-12)[1].max() == 20
    step = (sheet.predict(X + np.array([1e-6, 0])) - values) / 1e-6
    np.testing.assert_allclose(sheet.gradient(X)[:, 0], step, atol=1e-2)


def test_a_margin_counts_samples_and_leaves_the_bounds(sheet):
    assert sheet.diagnostics_["n_samples"] == np.sum(scatter(1000, 0.5)[0][:, 0] <= 0.8)
    assert sheet.bounds_.tolist() == sheet.summary()["bounds"] == [[0, 0.6], [0, 1]]
    assert sheet.to_xarray(spacing=0.1).prediction.shape == (6, 10)


def test_a_margin_keeps_the_cubes_and_stops_at_a_pole_and_a_period():
    schema = Schema(2, 1, input_names=("lon", "lat"))
    request = GridRequest.parse(schema, None, 2, [(0, 350), (70, 86)], [360, None])
    assert widened(request, np.array([9.0, 9.0]), schema).bounds == [[-4, 354], [60, 90]]


def test_directions_either_side_of_north_come_out_near_north(tmp_path):
    X, y = scatter(300, 0.5)
    model = reloaded(SurfaceRegressor(transform="angle").fit(X, 15 * y % 360), tmp_path)
    values, std = model.predict(test := queries(), return_std=True)
    errors = (values - 15 * waves(test) + 180) % 360 - 180
    assert values.min() >= 0
    assert 355 < values.max() < 360
    assert rms(errors) < 4
    assert 0.5 < rms(errors / std) < 1.5
    assert model.diagnostics_["noise"] == [pytest.approx(7.5, rel=0.2)]
    assert np.median(model.noise(test)) == pytest.approx(7.5, rel=0.2)
    turns = (model.draws(test[:50], 1000) - values[:50, None] + 180) % 360 - 180
    assert np.sqrt(np.mean(turns**2, axis=1)) == pytest.approx(std[:50], rel=0.1)
    for refused in (model.gradient, lambda X: model.score(X, values), lambda _: model.integrate()):
        with pytest.raises(ValueError, match="does not go with transform='angle'"):
            refused(test)


def test_a_map_that_wants_a_setting_says_which():
    X, y = scatter(300, 0.1)
    outputs = np.c_[np.maximum(y, 0), 15 * y % 360, 2 + y]
    with pytest.warns(UserWarning, match="Give") as caught:
        SurfaceRegressor().fit(X, outputs)
    rain, wind = (str(each.message) for each in caught)
    assert "limits=(0, None)" in rain
    assert "transform='angle'" in wind
    assert caught[0].filename == __file__


def test_nothing_leaves_the_limits():
    X, y = scatter(200, 0.1)
    model, test = SurfaceRegressor(limits=(0, 0.7)).fit(X, y.clip(0, 0.7)), queries()
    for values in (model.predict(test), *model.interval(test), model.to_xarray().prediction):
        assert values.min() >= 0
        assert values.max() <= 0.7
    assert not model.gradient(test)[model.predict(test) == 0].any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"limits": (1, 0)}, "low under high"),
        ({"limits": 0}, r"Give \(low, high\)"),
        ({"limits": (np.nan, 1)}, "low under high"),
        ({"transform": "sqrt"}, "'log' or 'angle'"),
        ({"transform": "log"}, "needs a target above 0, but a sample is -"),
        ({"transform": "log", "tolerance": 0.1}, "does not go with a tolerance"),
        ({"transform": "angle", "limits": (0, 90)}, "does not go with limits"),
        ({"margin": -1}, "margin"),
        ({"robust": "no"}, "robust is 'no'"),
    ],
)
def test_a_wrong_argument_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        SurfaceRegressor(**given).fit(*scatter(50, 0.1))


def test_a_table_is_refused_where_samples_are_needed():
    with pytest.raises(ValueError, match="cannot be fitted with robust or transform"):
        SurfaceRegressor(robust=True, transform="log").fit(denoise(*scatter(50, 0.1), q=4))


def test_scikit_learn_does_not_take_a_surface_for_a_transformer():
    assert not hasattr(SurfaceRegressor(), "transform")
    assert clone(SurfaceRegressor().set_params(transform="log")).transform == "log"


@pytest.mark.parametrize("text", ["0:", "0:none", "0,None", "0,"])
def test_the_flag_for_limits_may_leave_out_an_end(text):
    assert LIMITS.convert(text, None, None) == (0, None)
