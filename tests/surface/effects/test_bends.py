"""Covariates whose effects bend."""

import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor, load, open_samples
from dask_uat.export import plot_effects, plot_model
from dask_uat.surface.effects.bends import Bends, chosen_priors
from tests.surface.fields import rms, scatter

X, FIELD = scatter(1500, 0.1)
RANDOM = np.random.default_rng(3)
FRAME = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "wave": RANDOM.uniform(0, 5, 1500)})
FRAME = FRAME.assign(line=RANDOM.normal(10, 2, 1500), spoilt=RANDOM.normal(0, 1, 1500))
FRAME["z"] = FIELD + np.sin(FRAME.wave) + 0.3 * FRAME.line + FRAME.spoilt
FRAME.loc[:4, "spoilt"] = [40, 55, 70, 90, 120]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    columns = {"inputs": ["x", "y"], "target": "z", "covariates": ["wave", "line", "spoilt"]}
    path = tmp_path_factory.mktemp("bends") / "model.zip"
    SurfaceRegressor().fit(open_samples(FRAME, **columns)).save(path)
    return load(path)


def test_a_curve_is_found_with_its_errors_and_its_mean_slope(model):
    values = np.linspace(0.1, 4.9, 50)
    found = model.effect("wave", values)
    errors = found.value - (np.sin(values) - np.sin(FRAME.wave.mean()))
    assert rms(errors) < 0.03
    assert np.mean(np.abs(errors) < 3 * found["std"] + 1e-3) > 0.9
    assert model.coefficients_.value["wave"] == pytest.approx(np.cos(FRAME.wave).mean(), abs=0.03)
    assert model.effect("wave", [7.5])["std"].item() > 10 * found["std"].max()


def test_a_straight_effect_stays_straight(model):
    assert "line" not in model.summary()["bent"]
    values, slope = np.array([0.0, 9, 30]), model.coefficients_.value["line"]
    np.testing.assert_allclose(
        model.effect("line", values).value, slope * (values - FRAME.line.mean())
    )
    assert slope == pytest.approx(0.3, abs=0.01)


def test_a_few_extreme_values_decide_nothing(model):
    values = np.linspace(-2, 2, 9)
    assert np.ptp(model.effect("spoilt", values).value - values) < 0.06
    assert rms((model.predict(FRAME) - FRAME.z)[5:]) < 0.15


def test_a_bends_slope_is_its_derivative_and_averages_zero():
    numbers = np.random.default_rng(0).lognormal(0, 1, (500, 1))
    bends, places = Bends.of(numbers), np.linspace(-1, 30, 300)[:, None]
    steps = (bends.at(places + 1e-7) - bends.at(places)) / 1e-7
    np.testing.assert_allclose(bends.slopes_at(places), steps, atol=1e-4)
    np.testing.assert_allclose(bends.slopes_at(numbers).mean(axis=0), 0, atol=1e-12)
    assert not len(Bends.of(1.0 * (numbers > 1)))


def test_a_prior_is_the_likeliest_or_else_zero():
    priors = chosen_priors(np.eye(2), np.array([2.0, 10]), np.zeros(2), [np.r_[0], np.r_[1]])
    assert priors == pytest.approx([0, 10**2 - 1], rel=0.2)


def test_effects_are_drawn_and_wrong_names_refused(model):
    figure = plot_model(model, variable="effects")
    assert [panel.get_xlabel() for panel in figure.axes] == ["wave", "line", "spoilt"]
    with pytest.raises(ValueError, match=r"no numeric covariate 'x'.*'wave'"):
        model.effect("x", [1])
    with pytest.raises(ValueError, match="no covariates"):
        plot_effects(SurfaceRegressor().fit(X[:20], FIELD[:20]))
