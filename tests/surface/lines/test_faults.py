"""Faults and breaklines, as a user meets them."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dask_uat import SurfaceRegressor, check, load, open_samples
from dask_uat.surface import fitting
from dask_uat.surface.effects import tracing
from tests.export.polygons import shapely, write_shapes
from tests.surface.fields import queries, rms, scatter, waves

ALONG, Q = np.linspace(0, 1, 100), queries(20_000)
TRACE = shapely.LineString(np.c_[0.5 + 0.12 * np.sin(5 * ALONG), 0.1 + 0.8 * ALONG])
CLIFF = shapely.LineString([(0.5, 0), (0.5, 1)])
COLUMNS = {"inputs": ["x", "y"], "target": "z"}


def faulted(X):
    u = np.clip((X[:, 1] - 0.1) / 0.8, 0, 1)
    s = X[:, 0] - 0.5 - 0.12 * np.sin(5 * u)
    return waves(X) + np.sin(np.pi * u) ** 2 * np.sign(s) * np.exp(-abs(s) / 0.3)


def stepped(X):
    return waves(X) + 2 * (X[:, 0] > 0.5)


def beside(lines):
    return Q[shapely.dwithin(lines, shapely.points(Q), 0.02)]


def frame_of(X, y):
    return pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": y})


@pytest.fixture(scope="module")
def model():
    return SurfaceRegressor(faults=TRACE, bounds=[(0, 1)] * 2).fit(*scatter(1500, 0.02, faulted))


def test_the_surface_jumps_by_a_throw_that_varies_and_dies_out(model):
    value, std = model.predict(near := beside(TRACE), return_std=True)
    assert rms(value - faulted(near)) < 0.03
    assert np.mean(np.abs(value - faulted(near)) < 2 * std) > 0.8
    assert rms(std) < 0.05
    throws = model.throws_
    # It is the left less the right, in the order of the rows.
    way = np.sign(throws.x1.iloc[0] - throws.x1.iloc[-1])
    errors = throws.throw - way * 2 * np.sin(np.pi * (throws.x1 - 0.1) / 0.8) ** 2
    assert np.all(np.abs(errors) < 3 * throws["std"] + 1e-3)
    assert throws["std"].max() < 0.1
    np.testing.assert_allclose(throws.throw.iloc[[0, -1]], 0, atol=1e-3)


def test_slopes_draws_and_volumes_respect_a_fault(model):
    near, steps = beside(TRACE), 1e-7 * np.eye(2)
    slopes = np.column_stack([faulted(near + s) - faulted(near - s) for s in steps]) / 2e-7
    assert rms(model.gradient(near) - slopes) < 0.3 * rms(slopes)
    assert model.to_xarray(spacing=0.02, variable="slope")["slope"].max() < 86
    value, std = model.predict(near[:200], return_std=True)
    draws = model.draws(near[:200], 200)
    assert np.abs(draws.mean(axis=1) - value).max() < std.max() / 2
    assert rms(draws.std(axis=1) / std - 1) < 0.1
    found = model.integrate(shapely.box(0.55, 0.3, 0.65, 0.5), spacing=0.002)
    truth = faulted([0.55, 0.3] + Q * [0.1, 0.2]).mean()
    assert abs(found.mean - truth) < 0.02


def test_a_stored_model_keeps_its_lines(model, tmp_path):
    model.save(tmp_path / "a.zip")
    for copy in (load(tmp_path / "a.zip"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(*(each.predict(Q, return_std=True) for each in (copy, model)))
        pd.testing.assert_frame_equal(copy.throws_, model.throws_)
    report = check(
        clone(load(tmp_path / "a.zip")), *scatter(400, 0.02, faulted), folds=2, by="samples"
    )
    assert report.rmse < 0.1


def test_lines_may_cross_branch_close_and_leave_the_map():
    def field(X):
        (x, y), is_in = X.T, shapely.contains_xy(ring, *X.T)
        return stepped(X) + (y > 0.3) * (1 + x) - (y > 0.7) * (x > 0.5) + is_in

    ring = shapely.Point(0.25, 0.7).buffer(0.15)
    others = [[(-3, 0.3), (3, 0.3)], [(0.502, 0.7), (1, 0.7)]]
    lines = [CLIFF, ring.exterior, *map(shapely.LineString, others)]
    model = SurfaceRegressor(faults=lines).fit(*scatter(1500, 0.02, field))
    near = beside(shapely.union_all(lines))
    assert np.quantile(np.abs(model.predict(near) - field(near)), 0.99) < 0.06


def test_a_breakline_gives_a_valley_a_sharp_floor_up_to_the_edge():
    def field(X):
        return 0.3 * waves(X) + (2 + 2 * X[:, 1]) * floor.distance(shapely.points(X))

    floor = shapely.LineString(np.c_[0.5 + 0.12 * np.sin(5 * ALONG), ALONG])
    model = SurfaceRegressor(breaklines=floor).fit(*scatter(600, 0.005, field, seed=3))
    assert rms(model.predict(beside(floor)) - field(beside(floor))) < 0.005


def test_in_tiles_on_a_cluster_from_some_of_the_samples(client, monkeypatch):
    monkeypatch.setattr(tracing, "MOST_ROWS", 1000)
    rows = dd.from_pandas(frame_of(*scatter(8000, 0.02, stepped)), 3)
    with dask.config.set({"uat.max-cubes": 4096}):
        model = SurfaceRegressor(0.01, faults=CLIFF).fit(open_samples(rows, **COLUMNS))
    assert model.summary()["n_tiles"] > 1
    near = beside(CLIFF)
    value = model.predict(dd.from_pandas(frame_of(near, 0)[["x", "y"]], 2)).compute()
    assert rms(np.ravel(value) - stepped(near)) < 0.015


def test_samples_beside_a_fault_are_no_blunders_and_covariates_are_still_found():
    X, y = scatter(1000, 0.02, stepped)
    rows = frame_of(X, y).assign(h=np.random.default_rng(1).random(1000))
    rows["z"] += 0.5 * rows.h + 3 * (rows.index < 10)
    samples = open_samples(rows, **COLUMNS, covariates="h")
    model = SurfaceRegressor(faults=CLIFF, robust=True).fit(samples)
    assert 10 <= len(model.suspects_) <= 13
    assert model.coefficients_.value["h"] == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(model.throws_.throw.abs(), 2, atol=0.06)


def test_samples_on_a_fault_are_left_out():
    X = np.indices((21, 21)).reshape(2, -1).T / 20
    y = stepped(X) + np.random.default_rng(0).normal(0, 0.02, len(X))
    model = SurfaceRegressor(faults=CLIFF, robust=True).fit(X, y)
    assert model.diagnostics_["dropped"]["missing"] == 21
    assert rms(model.predict(beside(CLIFF)) - stepped(beside(CLIFF))) < 0.05


def test_lines_in_another_system_are_projected(tmp_path):
    from pyproj import Transformer

    X, y = scatter(500, 0.02, stepped)
    corner, degrees = np.array([5e5, 4e6]), Transformer.from_crs(32610, 4326, always_xy=True)
    line = np.transpose(degrees.transform(*(corner + 1e3 * np.array(CLIFF.coords)).T))
    path = write_shapes(tmp_path / "a.gpkg", [shapely.LineString(line)], "EPSG:4326")
    # North comes first, so the lines must follow the axes' names.
    rows = frame_of(corner + 1e3 * X, y)
    samples = open_samples(rows, inputs=["y", "x"], target="z", crs=32610)
    near = beside(CLIFF)
    value = SurfaceRegressor(faults=path).fit(samples).predict((corner + 1e3 * near)[:, ::-1])
    assert rms(value - stepped(near)) < 0.03


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"faults": shapely.points(Q[:3])}, r"faults \(the geometry\) must hold lines.*points"),
        ({"flatten": CLIFF}, "flatten .* must hold polygons, but holds only lines"),
        ({"breaklines": shapely.LineString(Q[:2] + 9)}, "breaklines .* misses the map"),
        ({"faults": "absent.gpkg"}, r"faults \(absent.gpkg\) does not exist"),
        ({"faults": {CLIFF: 0}}, "faults take no heights"),
        ({"faults": [CLIFF] * 2001}, "2,001 lines .* limit is 2,000"),
        ({"faults": CLIFF.segmentize(4e-6)}, "250,001 vertices .* limit is 200,000"),
        ({"breaklines": {CLIFF: 0}, "transform": "log"}, "heights of breaklines .*'log'"),
        ({"reference": "old"}, "reference is 'old', but the samples have no group"),
    ],
)
def test_what_cannot_be_used_is_named_before_any_fit(settings, message, monkeypatch):
    monkeypatch.setattr(fitting, "fit", None)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        SurfaceRegressor(**settings).fit(*scatter(100, 0.02))
