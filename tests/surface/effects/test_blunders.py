"""``robust``, and the passes that serve effects past memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.samples import Block
from dask_uat.surface import tuning
from dask_uat.surface.effects import subset
from dask_uat.surface.effects.blunders import _verdicts
from dask_uat.surface.effects.neighbours import nearest, nearest_before
from dask_uat.surface.effects.points import row_keys
from dask_uat.surface.effects.removal import Remainder
from dask_uat.surface.options import Options
from tests.surface.fields import queries, rms, scatter, waves


def with_blunders(y):
    random = np.random.default_rng(1)
    is_bad = random.random(len(y)) < 0.05
    return y + is_bad * random.uniform(0.5, 3, len(y)), is_bad


def test_blunders_are_counted_and_do_no_harm():
    X, clean = scatter(1000, 0.05)
    y, is_bad = with_blunders(clean)
    model, test = SurfaceRegressor(robust=True).fit(X, y), queries()
    best = rms(SurfaceRegressor().fit(X, clean).predict(test) - waves(test))
    assert rms(model.predict(test) - waves(test)) < 1.3 * best
    facts = model.diagnostics_
    assert facts["suspects"] == pytest.approx(is_bad.sum(), rel=0.2)
    assert (facts["n_samples"] + facts["suspects"], facts["dropped"]["missing"]) == (1000, 0)
    with pytest.raises(ValueError, match="error_bound does not go with robust"):
        model.error_bound(lipschitz=10)


def test_blunders_that_lie_together_by_chance_do_not_pass_for_a_peak():
    sizes, neighbours = np.zeros(20_000), np.tile(np.arange(19_976, 20_000), (1000, 1))
    sizes[:1000], neighbours[0, :3], neighbours[1, :5] = 20, range(2, 5), range(2, 7)
    assert _verdicts(sizes, 1.0, np.arange(1000), neighbours)[1][:3].tolist() == [
        False,
        True,
        False,
    ]


def test_past_memory_a_cluster_finds_blunders_and_offsets_and_spares_a_peak(client, monkeypatch):
    monkeypatch.setattr(subset, "MOST_ROWS", 1500)
    monkeypatch.setattr(tuning, "PATCH_ROWS", 32)
    X, clean = scatter(8000, 0.05)
    peak, groups = 2 * np.exp(-np.square(X - 0.3).sum(axis=1) / 0.02**2), np.arange(8000) % 3
    y, is_bad = with_blunders(clean + peak + groups)
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": y, "tool": groups})
    samples = open_samples(dd.from_pandas(frame, 3), inputs=["x", "y"], target="z", group="tool")
    options = Options.parse(SurfaceRegressor(robust=True).get_params(), samples.schema, [])
    with dask.config.set({"uat.task-memory": "2MiB"}):
        remainder = Remainder.of(samples, options)
    found = remainder.found
    assert len(found.points) < 2000
    np.testing.assert_allclose(found.effects.offsets.values[:, 0], [-1, 0, 1], atol=0.02)
    is_out = np.isin(row_keys(Block(tuple(X.T), (y,))), found.suspects)
    assert (is_out != is_bad).sum() < 0.05 * is_bad.sum()
    assert not is_out[(peak > 0.5) & ~is_bad].any()
    part = remainder.source.part(range(3)).compute()
    left = np.concatenate([block.outputs[0] for block in part.blocks()])
    np.testing.assert_allclose(left, np.where(is_out, np.nan, y - groups + 1), atol=0.02)


def test_neighbours_are_the_nearest():
    places = queries(300)
    distances = np.square(places[:, None] - places).sum(axis=2)
    np.testing.assert_array_equal(nearest(places, 5), np.argsort(distances)[:, 1:6])
    found = nearest_before(places, 8)
    distances[np.triu_indices(300)] = np.inf
    assert np.all(found < np.arange(300)[:, None])
    assert np.mean(found[8:] >= 0) > 0.95
    assert np.all((found == np.argsort(distances)[:, :8]) | (found < 0))
