"""Lines with heights, and level polygons."""

import numpy as np
import pytest

from dask_uat import SurfaceRegressor, load, open_samples
from tests.export.polygons import shapely
from tests.surface.fields import queries, rms, scatter, waves

Q = queries(20_000)
DISC = shapely.Point(0.5, 0.5).buffer(0.25)


def test_a_coast_beyond_the_soundings_is_met_and_the_errors_beside_it_hold(tmp_path):
    def offshore(X):
        return X[:, 0] - 0.15 - 0.05 * np.sin(9 * X[:, 1])

    def depth(X):
        return -100 * offshore(X) * (1 + 0.3 * waves(X))

    along = np.linspace(0, 1, 100)
    shore, (X, y) = np.c_[0.15 + 0.05 * np.sin(9 * along), along], scatter(800, 0.2, depth)
    X, y = X[offshore(X) > 0.06], y[offshore(X) > 0.06]
    model = SurfaceRegressor(breaklines={shapely.LineString(shore): 0}).fit(X, y)
    model.save(tmp_path / "a.zip")
    model = load(tmp_path / "a.zip")
    assert model.diagnostics_["n_samples"] == len(X)
    assert np.abs(model.predict(shore)).max() < 1e-3
    assert np.abs(model.draws(shore, 5)).max() < 0.01
    gap = Q[(offshore(Q) > 0) & (offshore(Q) < 0.06)]
    value, std = model.predict(gap, return_std=True)
    assert rms(value - depth(gap)) < 0.3
    assert np.mean(np.abs(value - depth(gap)) < 2 * std) > 0.85


def test_a_lake_is_level_with_its_shore_and_its_island_is_not():
    def ground(X):
        return 7 + lake.distance(shapely.points(X)) * (3 + waves(X))

    lake = DISC - shapely.Point(0.55, 0.5).buffer(0.1)
    X, y = scatter(2500, 0.01, ground)
    is_dry = ~shapely.contains_xy(lake, *X.T)
    model, wet = (
        SurfaceRegressor(flatten=lake).fit(X[is_dry], y[is_dry]),
        Q[shapely.contains_xy(lake, *Q.T)],
    )
    value, std = model.predict(wet, return_std=True)
    assert (np.ptp(value), np.abs(model.gradient(wet)).max()) == (0, 0)
    assert abs(value[0] - 7) < 2 * std[0] < 0.04
    np.testing.assert_allclose(np.ptp(model.draws(wet[:50], 3), axis=0), 0, atol=1e-12)
    found = model.integrate(lake.buffer(-0.01))
    assert (found.mean, found.mean_std) == pytest.approx((value[0], std[0]), rel=1e-3)
    assert rms(model.predict(Q) - ground(Q)) < 0.01
    assert model.predict([[0.55, 0.5]])[0] > 7.2


def test_the_ground_beside_a_raised_pad_follows_its_own_samples():
    def ground(X):
        return np.where(shapely.contains_xy(DISC, *X.T), 2, waves(X))

    model = SurfaceRegressor(flatten=shapely.force_3d(DISC, 2)).fit(*scatter(1000, 0.01, ground))
    assert np.all(model.predict(Q[shapely.contains_xy(DISC, *Q.T)]) == 2)
    assert rms(model.predict(Q) - ground(Q)) < 0.01


def test_real_lakes_are_level_within_a_decimetre_though_roughly_outlined(data_dir):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.read(data_dir / "Topography.laz")
    water = np.c_[cloud.x, cloud.y, cloud.z][cloud.classification == 9]
    outlines = shapely.union_all(
        shapely.buffer(shapely.points(water[:, :2]), 8, quad_segs=2)
    ).buffer(-7.5, quad_segs=2)
    small, large = sorted(outlines.geoms, key=shapely.area)[-2:]
    lakes = [small.convex_hull, large.buffer(-1.5)]
    columns = {"inputs": ["x", "y"], "target": "z", "where": "classification == 2"}
    ground = open_samples(data_dir / "Topography.laz", **columns)
    model = SurfaceRegressor(flatten=lakes).fit(ground)
    for lake in lakes:
        own = water[shapely.contains_xy(lake, *water.T[:2])]
        (level,) = np.unique(model.predict(own[:, :2]))
        assert level == pytest.approx(np.median(own[:, 2]), abs=0.1)
