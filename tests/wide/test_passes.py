"""Rows that do not fit in memory: on threads, on a cluster, and after an interruption."""

import os
import threading
import time

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import NetworkRegressor, load, open_samples
from dask_uat.wide import fitting, widening
from dask_uat.wide.embedding import embedding
from dask_uat.wide.scaling import swell
from tests.wide.tables import numbers, rmse

POINTS = numbers(2000, seed=1)[0]
X, Y = numbers(52_000, function=swell)


@pytest.fixture(scope="module", autouse=True)
def _small_memory():
    """The sample is then half of the rows, and they make 32 regions."""
    with dask.config.set({"uat.task-memory": "2MiB"}), pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "_FIRST_ROUND", 120)
        yield


def stored(path, X, y, n_chunk_rows=4000):
    group = zarr.open_group(path, mode="w")
    group.create_array("X", data=X, chunks=(n_chunk_rows, X.shape[1]))
    group.create_array("y", data=y, chunks=(n_chunk_rows,))
    return open_samples(path)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("rows") / "rows.zarr", X, Y)


@pytest.fixture(scope="module")
def on_threads(samples):
    model = NetworkRegressor(3e4).fit(samples)
    assert model.summary()["n_regions"] > 8
    assert model.path_["rmse"].iloc[-1] < 0.9 * model.path_["rmse"].iloc[0]
    return model.predict(POINTS)


def error_of(values):
    return rmse(values, swell(POINTS))


def test_a_cluster_gives_the_model_of_threads(samples, on_threads, client, tmp_path):
    model = NetworkRegressor(3e4).fit(samples)
    model.save(tmp_path / "model.zarr")
    lazy = model.predict(da.from_array(POINTS, chunks=(700, 5))).compute()
    for values in (lazy, load(tmp_path / "model.zarr").predict(POINTS)):
        assert rmse(values, on_threads) < 0.01 * error_of(on_threads)


def test_the_chunks_change_nothing(on_threads, tmp_path):
    model = NetworkRegressor(3e4).fit(stored(tmp_path / "rows.zarr", X, Y, 1700))
    assert_array_equal(model.predict(POINTS), on_threads)


def test_a_file_sorted_by_its_target_gives_as_good_a_model(on_threads, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=Y).sort_values("y")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    samples = open_samples(tmp_path / "rows.csv", inputs=list("abcde"), target="y")
    assert error_of(NetworkRegressor(3e4).fit(samples).predict(POINTS)) < 1.15 * error_of(
        on_threads
    )


def test_an_outlier_that_the_sample_missed_is_left_out(tmp_path):
    y = np.where(np.arange(len(Y)) % 20_000 == 7, 1e7, Y)
    with (
        dask.config.set({"uat.task-memory": "200kiB"}),
        pytest.warns(UserWarning, match="3 in all"),
    ):
        model = NetworkRegressor(500).fit(stored(tmp_path / "rows.zarr", X, y, 1000))
    assert model.diagnostics_["error"][0] < 1


def test_an_interrupted_fit_resumes(samples, on_threads, tmp_path, monkeypatch):
    grow, calls = widening.grow, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 10:
            raise KeyboardInterrupt
        return grow(*arguments)

    monkeypatch.setattr(widening, "grow", counted)
    model = NetworkRegressor(3e4, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(KeyboardInterrupt):
        model.fit(samples)
    monkeypatch.delattr(fitting, "learn")
    assert_array_equal(model.fit(samples).predict(POINTS), on_threads)
    # Only the regions that were under way are fitted twice.
    assert len(calls) <= model.summary()["n_regions"] + 1 + os.cpu_count()
    with pytest.raises(ValueError, match="other data"):
        model.fit(X, -Y)


def test_a_fit_survives_a_killed_worker(samples, on_threads, client):
    def n_fitted(dask_scheduler):
        tasks = dask_scheduler.tasks.values()
        return sum(task.prefix.name == "report" and task.state == "memory" for task in tasks)

    def kill():
        while not done.is_set() and client.run_on_scheduler(n_fitted) < 4:
            time.sleep(0.01)
        if not done.is_set():
            killed.append(max(client.run(os.getpid).values()))
            os.kill(killed[0], 9)

    done, killed, killer = threading.Event(), [], threading.Thread(target=kill)
    killer.start()
    try:
        model = NetworkRegressor(3e4).fit(samples)
    finally:
        done.set()
        killer.join()
        client.wait_for_workers(2)
    assert killed
    assert_allclose(model.predict(POINTS), on_threads, atol=0.01 * error_of(on_threads))
