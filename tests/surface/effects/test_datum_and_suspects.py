"""``reference``, files as groups, runs of bad samples, and the list of suspects."""

import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor, load, open_samples
from dask_uat.surface import suspects
from tests.surface.fields import queries, rms, scatter, waves

COLUMNS = {"inputs": ["x", "y"], "target": "z"}


def frame_of(X, y):
    return pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": y})


def test_a_large_new_survey_is_levelled_to_a_small_old_one(tmp_path):
    rows = frame_of(*scatter(2000, 0.02))
    rows[:500].to_csv(tmp_path / "old.csv", index=False)
    rows[500:].eval("z = z + 0.3").to_csv(tmp_path / "new.csv", index=False)
    samples = open_samples(tmp_path / "*.csv", **COLUMNS, group="file")
    SurfaceRegressor(reference="old").fit(samples).save(tmp_path / "a.zip")
    model = load(tmp_path / "a.zip")
    assert rms(model.predict(queries()) - waves(queries())) < 0.01
    assert model.offsets_.loc["old.csv"].tolist() == [0, 0, 500]
    assert model.offsets_.offset["new.csv"] == pytest.approx(0.3, abs=0.005)
    with pytest.raises(ValueError, match=r"reference is 'older', which is no group.*old\.csv"):
        SurfaceRegressor(reference="older").fit(samples)


def test_several_groups_may_hold_the_datum():
    rows = frame_of(*scatter(900, 0.02)).assign(line=np.arange(900) % 3)
    rows["z"] += rows.line == 0
    model = SurfaceRegressor(reference=[1, "2"]).fit(open_samples(rows, **COLUMNS, group="line"))
    assert model.offsets_.offset.tolist() == [pytest.approx(1, abs=0.01), 0, 0]


@pytest.mark.parametrize("is_real", [False, True], ids=["one track", "all tracks"])
def test_a_trench_is_dropped_only_if_the_tracks_that_cross_it_lack_it(is_real):
    along, across = (a.ravel() for a in np.meshgrid(*(np.linspace(0, 1, n) for n in (150, 11))))
    X, track = np.r_[np.c_[along, across], np.c_[across, along]], np.arange(22).repeat(150)
    is_deep = (np.abs(X - 0.5) < [0.25, 0.025]).all(axis=1) & (is_real | (track == 5))
    y = waves(X) - 3 * is_deep + np.random.default_rng(0).normal(0, 0.02, len(X))
    samples = open_samples(frame_of(X, y).assign(track=track), **COLUMNS, group="track")
    model = SurfaceRegressor(robust=True).fit(samples)
    found, run = model.suspects_, is_deep & (track == 5)
    deep = found[(found.track == 5) & (found.residual < -2)]
    assert len(deep) < 8 if is_real else len(deep) == run.sum()
    assert np.median(model.predict(X[run]) - waves(X[run])) == pytest.approx(-3 * is_real, abs=0.1)


def test_suspects_are_listed_with_their_residuals_and_lazily_if_many(tmp_path, monkeypatch):
    rows = frame_of(*scatter(500, 0.02))
    rows.loc[:9, "z"] += 2
    samples = open_samples(rows, **COLUMNS)
    SurfaceRegressor(robust=True).fit(samples).save(tmp_path / "a.zip")
    found = load(tmp_path / "a.zip").suspects_
    pd.testing.assert_frame_equal(found[:10].drop(columns="residual"), rows[:10])
    np.testing.assert_allclose(found.residual[:10], 2, atol=0.1)
    monkeypatch.setattr(suspects, "MOST_HELD", 5)
    lazy = SurfaceRegressor(robust=True).fit(samples).suspects_
    pd.testing.assert_frame_equal(lazy.compute(), found)
