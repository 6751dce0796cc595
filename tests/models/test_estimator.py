import json
import pickle

import numpy as np
import pandas as pd
import pytest

from dask_uat import UniformRegressor, load
from dask_uat.models.streaming import apply
from dask_uat.samples import Block


def frame(longitudes, name="longitude"):
    return pd.DataFrame({name: np.asarray(longitudes, float)})


@pytest.fixture(scope="module")
def model():
    longitudes = np.linspace(245, 255, 201)
    return UniformRegressor(10, smoothing=0, eps=0.01).fit(frame(longitudes), longitudes)


def test_a_longitude_in_the_other_convention_is_the_same_place(model):
    east = np.array([250.5, 245, 255, 255.25, 244.75, np.nan])
    for turns in (-1, 1, 2):
        queries = frame(east + 360 * turns)
        for ask in (
            model.predict,
            model.nearest_key,
            lambda X: model.predict(X, max_distance=0.1),
            lambda X: model.error_bound(X, lipschitz=1, sigma=0.1),
        ):
            np.testing.assert_array_equal(ask(queries), ask(frame(east)))
    written = pickle.loads(pickle.dumps(model.predictor()))(Block((np.float32([-109.5]),)))
    assert written.item() == pytest.approx(250.5, abs=0.05)


@pytest.mark.parametrize(("name", "lo"), [("x", 245), ("long", 5000)])
def test_other_inputs_are_never_shifted(name, lo):
    x = np.linspace(lo, lo + 10, 201)
    model = UniformRegressor(10, smoothing=0, eps=0.01).fit(frame(x, name), x)
    assert model.predict(frame([lo + 5 - 360], name)) == model.predict(frame([lo], name))


def test_a_row_that_a_filter_leaves_out_keeps_its_place(model):
    block = Block((np.array([246.5, 247.5, 248.5]),), excluded=np.array([False, True, False]))
    found = apply(model.predictor(), block, 1)[:, 0]
    np.testing.assert_allclose(found, [246.5, np.nan, 248.5], atol=0.05)


def test_what_only_a_surface_has_points_to_it(model):
    for ask in (
        lambda: model.predictor(gradient=True),
        lambda: model.raster(spacing=1),
        lambda: model.raster(bounds=[(0, 1)]),
    ):
        with pytest.raises(ValueError, match="SurfaceRegressor"):
            ask()


def test_the_summary_is_json_and_survives_a_store(model, tmp_path):
    summary = model.summary()
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert (summary["kind"], summary["q"], summary["n_samples"]) == ("model", [10], 201)
    assert model.bounds_.tolist() == summary["bounds"] == [[245, 255]]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").summary() == summary
