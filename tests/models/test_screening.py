import warnings

import numpy as np
import pandas as pd
import pytest

from dask_uat import RandomFeatureRegressor, SurfaceRegressor, UniformRegressor, load, open_samples
from dask_uat.models.wild import find_markers

RANDOM = np.random.default_rng(0)
X, H = RANDOM.random(300), RANDOM.uniform(100, 900, 300)
FRAME = pd.DataFrame({"x": X, "h": H, "line": np.arange(300) % 3})
FRAME["v"] = 30 + np.sin(5 * X) - H / 100 + RANDOM.normal(0, 0.05, 300)


def fitted(model, frame, **roles):
    return model.fit(open_samples(frame, inputs="x", target="v", **roles))


def spoilt(column, value, n_rows):
    return FRAME.assign(**{column: np.where(FRAME.index < n_rows, value, FRAME[column])})


@pytest.mark.parametrize(
    ("values", "markers"),
    [
        (np.r_[np.linspace(0, 3000, 500), [-999] * 20], [-999]),
        (np.r_[np.linspace(9, 11, 50), [-9999] * 500, 1e20], [-9999, 1e20]),
        (np.resize([0, -9999.0], 500), [-9999]),
        (np.resize([0, 65535.0], 500), []),
        (np.resize([0, 499.5, 999], 500), []),
        (np.r_[np.linspace(0, 600, 500), 999], []),
        (np.empty(0), []),
    ],
)
def test_only_markers_that_are_plainly_apart_count(values, markers):
    assert find_markers(values) == markers


@pytest.mark.parametrize("column", ["x", "v"])
@pytest.mark.parametrize(
    "model",
    [
        SurfaceRegressor(),
        UniformRegressor(q=8, smoothing=0),
        UniformRegressor(max_clusters=20),
        RandomFeatureRegressor(16),
    ],
)
def test_every_model_leaves_out_a_marker(model, column):
    expected = fitted(model, FRAME[40:]).predict(X[:, None])
    with pytest.warns(UserWarning, match=f"'{column}' is -999 in 40 of 300.*left out") as caught:
        fitted(model, spoilt(column, -999, 40))
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_allclose(model.predict(X[:, None]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "roles", "column", "value"),
    [
        ({"transform": "log"}, {}, "v", -9999),
        ({"transform": "log"}, {}, "v", 4.3e7),
        ({"transform": "angle"}, {}, "v", 999),
        ({"bounds": [(0, 1)]}, {"group": "line"}, "v", -99),
        ({}, {"covariates": ["h"]}, "h", -999),
        ({}, {"covariates": ["h"]}, "h", 4.3e7),
    ],
)
def test_values_are_screened_as_they_were_given(options, roles, column, value):
    expected = fitted(SurfaceRegressor(**options), FRAME[6:], **roles)
    with pytest.warns(UserWarning, match="wild values.*left out"):
        model = fitted(SurfaceRegressor(**options), spoilt(column, value, 6), **roles)
    assert model.diagnostics_["dropped"]["missing"] == 6
    queries = spoilt(column, value, 6)[["x", *roles.get("covariates", ())]]
    np.testing.assert_allclose(model.predict(queries)[6:], expected.predict(queries)[6:], atol=1e-6)
    assert np.isnan(model.predict(queries)[:6]).all() == (column == "h")


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_blunder_hides_no_marker(transform):
    frame = spoilt("v", 999, 40)
    frame.loc[0, "v"] = 4.3e7
    with pytest.warns(UserWarning, match="wild values"):
        assert fitted(SurfaceRegressor(transform=transform), frame).diagnostics_["n_samples"] == 260


def test_a_fit_with_markers_resumes(tmp_path, monkeypatch):
    model = UniformRegressor(q=8, checkpoint=tmp_path)
    with warnings.catch_warnings(action="ignore"):
        expected = fitted(model, spoilt("v", -999, 6)).predict(X[:, None])
        monkeypatch.setattr("dask_uat.cubes.binning.mapping.small_blocks", None)
        found = fitted(model, spoilt("v", -999, 6)).predict(X[:, None])
    np.testing.assert_array_equal(found, expected)


def test_far_beyond_a_covariates_range_its_effect_is_in_doubt(tmp_path):
    fitted(SurfaceRegressor(), FRAME, covariates=["h"]).save(tmp_path / "model.zip")
    queries = pd.DataFrame({"x": 0.5, "h": [500, 1000, 20_000, -9999]})
    value, std = load(tmp_path / "model.zip").predict(queries, return_std=True)
    assert std[1] < 0.05
    assert std[2] == pytest.approx(value[0] - value[2], rel=0.1)
    assert np.isnan(value[3])


def test_a_logarithm_with_weights():
    frame = FRAME.assign(w=np.arange(300) % 4, v=np.where(np.arange(300) % 4, np.exp(X), 0))
    model = fitted(SurfaceRegressor(transform="log"), frame, weight="w")
    assert model.predict([[0.5]]) == pytest.approx(np.exp(0.5), rel=1e-3)
