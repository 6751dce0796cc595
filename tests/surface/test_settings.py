"""Settings and diagnostics mean what they say."""

from unittest.mock import Mock

import dask
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from dask_uat import SurfaceRegressor, UniformRegressor
from dask_uat.cubes import ShardedTable, denoise_any
from dask_uat.samples import as_samples
from dask_uat.surface.effects.advice import advise, looks_at
from dask_uat.surface.options import Options
from dask_uat.surface.table.tables import inspected
from tests.surface.fields import hills, queries, rms, scatter

Q = queries(1000)


def test_the_chosen_smoothing_gives_the_same_model():
    X, y = scatter(800, 0.02, lambda X: np.sin(40 * X[:, 0]) * np.cos(40 * X[:, 1]))
    model = SurfaceRegressor().fit(X, y)
    assert model.smoothing_ < 1
    again = SurfaceRegressor(smoothing=model.smoothing_).fit(X, y)
    np.testing.assert_array_equal(again.predict(Q), model.predict(Q))


def test_a_tolerance_bounds_the_rounding_of_what_kriging_adds(monkeypatch):
    X, y = scatter(300, 0.05, hills)
    finest, rounded = (SurfaceRegressor(tolerance=each).fit(X, y).predict(Q) for each in (0, 1e-3))
    monkeypatch.setattr("dask_uat.surface.multilevel.nodes.rounded", lambda values, *_: values)
    exact = SurfaceRegressor(tolerance=0).fit(X, y).predict(Q)
    np.testing.assert_allclose(finest, exact, atol=1e-9)
    assert 0 < np.abs(rounded - exact).max() <= 1e-3


@pytest.mark.parametrize("settings", [{"smoothing": 100}, {"tension": 1}])
def test_the_error_in_gaps_is_that_of_the_delivered_surface(settings):
    X, y = scatter(1000, 0.01, hills)
    errors = []
    for size in (4, 16):
        holes = np.unique(KDTree(X).query(X[: 240 // size], size)[1])
        model = SurfaceRegressor(**settings).fit(np.delete(X, holes, 0), np.delete(y, holes))
        errors.append(rms(model.predict(X[: 240 // size]) - y[: 240 // size]))
    found = SurfaceRegressor(**settings).fit(X, y).diagnostics_["gap_error"]
    assert found == pytest.approx([rms(np.array(errors))], rel=0.4)


@pytest.mark.parametrize("model", [SurfaceRegressor(), UniformRegressor(q=4)])
def test_a_frame_may_have_more_columns_than_the_inputs(model):
    frame = pd.DataFrame(Q[:50], columns=["a", "b"])
    model.fit(frame, frame["a"])
    wider = frame.assign(name="well", c=1.0)[["name", "b", "c", "a"]]
    np.testing.assert_array_equal(model.predict(wider), model.predict(frame))
    assert model.score(wider, frame["a"]) == model.score(frame, frame["a"])


def test_a_refusal_of_many_inputs_is_short():
    with pytest.raises(ValueError, match="q=2 on 784 inputs") as caught:
        UniformRegressor(q=2).fit(np.eye(784), np.zeros(784))
    assert len(str(caught.value)) < 300


def test_a_table_in_shards_is_checked_too(monkeypatch):
    monkeypatch.setattr("dask_uat.models.glimpses._SAMPLED_CUBES", 500)
    X = queries(5000)
    directions, X[17] = (340 + 60 * X[:, 0]) % 360, [500, 0.5]
    with dask.config.set({"uat.max-cubes": 500, "uat.task-memory": "256KiB"}):
        table = denoise_any(as_samples(X, directions), spacing=0.001)
        assert isinstance(table, ShardedTable)
        options = Options.parse(SurfaceRegressor().get_params(), table.schema, [])
        with pytest.warns(UserWarning, match=r"A stray sample lies at \(500"):
            table = inspected(table, options).table
        with pytest.warns(UserWarning, match="seems to be a direction"):
            advise(looks_at(table, options)(Mock(schema=table.schema)), options)
