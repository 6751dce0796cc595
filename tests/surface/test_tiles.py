import gc
import os
import pickle
import weakref
from unittest.mock import Mock

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event

from dask_uat import SurfaceRegressor, load
from dask_uat.cubes import denoise_any
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime.graph import Graph
from dask_uat.samples import as_samples
from dask_uat.store import Part as StoredPart
from dask_uat.surface import fitting
from dask_uat.surface.multilevel.descent import Settings
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.table.memory import check_tiles_fit, tile_rows
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.table.source import RowPart
from dask_uat.surface.tiles import bands as tiles
from dask_uat.surface.tiles.plan import plan_bands
from tests.surface.fields import hills, queries, rms, scatter

Q = queries(20_000)
SMALL = {"uat.max-cubes": 10_000}


@pytest.fixture(scope="module")
def samples():
    return scatter(30_000, 0.01, hills)


@pytest.fixture(scope="module")
def tiled(samples):
    with dask.config.set(SMALL):
        return SurfaceRegressor(smoothing=1).fit(*samples)


def test_tiles_cost_no_accuracy_and_leave_no_seams(samples, tiled):
    whole = SurfaceRegressor(smoothing=1).fit(*samples)
    assert (whole.summary()["n_tiles"], tiled.summary()["n_tiles"] >= 6) == (1, True)
    errors = [rms(model.predict(Q) - hills(Q)) for model in (whole, tiled)]
    assert errors[1] < 1.03 * errors[0]
    fitted = tiled._fitted
    corners = fitted.frame.origin + fitted.tiles.boxes.lower * fitted.frame.unit
    for axis, step in enumerate(1e-10 * np.eye(2)):
        edges = Q[:3000].copy()
        edges[:, axis] = np.resize(corners[corners[:, axis] > 0.01, axis], 3000)
        before, after = (tiled.predict(edges + way * step, return_std=True) for way in (-1, 1))
        np.testing.assert_allclose(before, after, atol=1e-7)
        assert rms(after[0] - hills(edges)) < 1.1 * rms(whole.predict(edges) - hills(edges))


def test_a_tiled_model_answers_everything(samples, tiled):
    X, assumed = samples[0][:500], {"lipschitz": 25, "sigma": 0.01}
    bounds = tiled.error_bound(X, **assumed)
    assert np.all(np.abs(tiled.predict(X) - hills(X)) <= bounds)
    assert bounds.max() <= tiled.error_bound(**assumed) < 2
    near = tiled.predict([[0.5, 1.04], [0.5, 1.1], [0.3, 0.3]], max_distance=0.05)
    assert np.isnan(near).tolist() == [False, True, False]


def test_tiles_follow_the_data():
    X, _ = scatter(30_000, 0)
    X[3000:] = 0.1 + 0.1 * X[3000:]
    with dask.config.set(SMALL):
        fitted = SurfaceRegressor(smoothing=1).fit(X, hills(10 * X))._fitted
    points = fitted.lattices.inside(fitted.frame.positions(X.T))
    counts = [len(rows) for _, rows in fitted.tiles.under(fitted.lattices, points)]
    assert sum(counts) == len(X)
    assert max(counts) < 7000
    assert len(counts) <= 12


def test_tiles_meet_round_a_period():
    def field(X):
        return np.sin(12 * np.pi * X[:, 0]) * np.cos(30 * X[:, 1])

    with dask.config.set(SMALL):
        model = SurfaceRegressor(period=[1, None], smoothing=1).fit(*scatter(25_000, 0.01, field))
    before, after = (np.column_stack([np.full(500, x), Q[:500, 1]]) for x in (1 - 1e-10, 1e-10))
    np.testing.assert_allclose(
        *(model.predict(X, return_std=True) for X in (before, after)), atol=1e-7
    )
    assert rms(model.predict(after) - field(after)) < 1.3 * rms(model.predict(Q) - field(Q))


def die_once(marker, function):
    def dying(*arguments):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return function(*arguments)
        os._exit(1)

    return dying


def test_a_cluster_fits_the_same_model_though_a_worker_dies(
    samples, tiled, client, tmp_path, monkeypatch
):
    lazy = da.from_array(samples[0], (7000, 2)), da.from_array(samples[1], 7000)
    pickled = pickle.dumps(tiles._border)

    def border(*arguments):
        return pickle.loads(pickled)(*arguments)

    monkeypatch.setattr(tiles, "_border", die_once(tmp_path / "died", border))
    with dask.config.set(SMALL):
        model = SurfaceRegressor(smoothing=1).fit(*lazy)
    assert (tmp_path / "died").exists()
    expected = tiled.predict(Q)
    np.testing.assert_allclose(model.predict(Q), expected, atol=1e-9)
    assert len(pickle.dumps(model.predictor())) < len(pickle.dumps(model)) / 2
    np.testing.assert_allclose(
        model.predict(da.from_array(Q, (9000, 2))).compute(), expected, atol=1e-9
    )
    client.wait_for_workers(2)


def test_a_lazy_result_outlives_its_model(samples, tiled, client):
    with dask.config.set(SMALL):
        model = SurfaceRegressor(smoothing=1).fit(*map(da.from_array, samples))
    parts = {each.future.key for each in model._fitted.tiles.holders}
    gate, cells = Event(), {"spacing": 0.05, "bounds": [(0, 1)] * 2}
    waiting = da.from_array(Q, (9000, 2)).map_blocks(lambda X: (gate.wait(60), X)[1], meta=Q[:0])
    lazy, grid = model.predict(waiting).persist(), model.raster(**cells).variables["prediction"]
    assert parts <= set().union(*(task.dependencies for task in grid.__dask_graph__().values()))
    del model
    gc.collect()
    gate.set()
    np.testing.assert_allclose(lazy.compute(), tiled.predict(Q), atol=1e-9)
    np.testing.assert_allclose(grid, tiled.raster(**cells).variables["prediction"], atol=1e-9)


def test_a_fit_lets_go_of_its_own_table_before_the_tiles_run(samples, monkeypatch):
    tables, inspect, run = [], fitting.inspected, fitting.Build.run

    def inspected(*arguments):
        tables.append(weakref.ref((found := inspect(*arguments)).table))
        return found

    def run_alone(build):
        assert tables[0]() is None
        return run(build)

    monkeypatch.setattr(fitting, "inspected", inspected)
    monkeypatch.setattr(fitting.Build, "run", run_alone)
    for config in ({}, SMALL):
        tables.clear()
        with dask.config.set(config):
            assert SurfaceRegressor(smoothing=1).fit(*samples).summary()["n_samples"] == 30_000


def test_a_large_model_is_saved_by_the_workers_and_read_by_the_tile(
    samples, cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr("dask_uat.models.parts._MOST_OF_DISK", 0)
    with dask.config.set(SMALL), Client(cluster):
        table = denoise_any(as_samples(*samples), spacing=0.004, statistics=["centroid"])
        table.save(tmp_path / "table.zarr")
        with monkeypatch.context() as patch:
            patch.setattr("dask_uat.models.parts.settings", Mock(task_memory=lambda: 1))
            model = SurfaceRegressor(smoothing=1).fit(load(tmp_path / "table.zarr"))
        model.save(tmp_path / "model.zip")
        loaded, expected = load(tmp_path / "model.zip"), model.predict(Q)
        np.testing.assert_array_equal(loaded.predict(da.from_array(Q)).compute(), expected)
    read, original = [], StoredPart.load
    monkeypatch.setattr(StoredPart, "load", lambda part: read.append(part) or original(part))
    assert loaded.predict(Q[:1]) == expected[0]
    assert len(read) == 1
    with pytest.raises(ValueError, match="save it before closing"):
        model.save(tmp_path / "late.zip")


def test_a_tiled_fit_resumes_from_its_checkpoint(samples, tiled, tmp_path, monkeypatch):
    model = SurfaceRegressor(smoothing=1, checkpoint=tmp_path / "checkpoint")
    with dask.config.set(SMALL):
        with monkeypatch.context() as patch:
            patch.setattr("dask_uat.surface.fitting.analyse", None)
            with pytest.raises(TypeError):
                model.fit(*samples)
        monkeypatch.setattr("dask_uat.cubes.binning.mapping.small_blocks", None)
        model.fit(*samples)
    np.testing.assert_allclose(model.predict(Q), tiled.predict(Q), atol=1e-9)


def test_a_job_that_cannot_fit_is_refused_with_a_spacing_that_would(client):
    grid = Grid((0.0, 0.0), (1.0, 1.0), (10**7, 10**7))
    with pytest.raises(ValueError, match=r"A tile .* spacing of (\S+),") as caught:
        check_tiles_fit(grid, 10**15, 1)
    spacing = float(str(caught.value).partition("spacing of ")[2].partition(",")[0])
    check_tiles_fit(Grid((0.0, 0.0), (1.0, 1.0), (int(1 / spacing),) * 2), 10**15, 1)


def test_the_graph_of_1e10_cubes_is_built_without_running_it():
    """The table is 100,000 cubes a side, in 64 × 64 shards."""
    lattices, side = Lattices((1e5, 1e5), (False, False), (0, 0)), 1e5 / 64
    corners = side * np.indices((64, 64)).reshape(2, -1).T
    places = (corners[:, None] + side * (np.indices((4, 4)).reshape(2, -1).T + 0.5) / 4).reshape(
        -1, 2
    )
    cubes = 1e10 / 2.0 ** np.maximum(34 - np.arange(KEY_BITS + 1), 0)
    counts = np.tile(np.ceil(cubes / len(places)).astype(np.int64), (len(places), 1))
    scales = Scales(lattices, np.ceil(cubes).astype(np.int64)[None], places, counts, *[None] * 3)
    most_rows = tile_rows(10**10, 2, 1, is_local=False)
    bands, graph = plan_bands(scales, lattices.finest + 1, most_rows), Graph()
    parts = [RowPart(Box(corner, corner + side), graph.call(list)) for corner in corners]
    *_, splines = tiles.add_bands(graph, parts, bands, Settings(lattices, None, None, None, 0))
    assert len(splines) == len(bands[-1].tiles) < 6000
    assert len(graph.layer) < 200_000
    assert scales.count(bands[0].bits) <= most_rows
