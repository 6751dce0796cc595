"""Stores and checkpoints that a release wrote. Never rewrite them: add a folder per version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyproj import CRS

from dask_uat import denoise, load
from dask_uat.cubes.passes import passes
from dask_uat.cubes.passes.checkpoint import Checkpoint
from dask_uat.store import FORMAT_VERSION, peek
from tests.store.examples import (
    PLACES,
    STATISTICS,
    WEIGHT,
    X,
    Y,
    answers,
    line_answers,
    network_answers,
    resumable_table,
    station_answers,
    surface_answers,
)

FORMATS = Path(__file__).parent / "formats"
VERSIONS = [FORMATS / f"v{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["model", "memoriser"])
def test_saved_models_give_the_same_answers(folder, name):
    model = load(folder / f"{name}.zarr")
    expected = json.loads((folder / "answers.json").read_text())[name]
    for what, values in answers(model).items():
        np.testing.assert_allclose(values, expected[what], rtol=1e-9, atol=1e-12)
    # The weights are drawn again from the seed, and must still meet the stored readout.
    w = model.network()
    h = np.maximum(np.maximum(w["values"] @ w["W1"].T + w["b1"], 0) @ w["W2"].T + w["b2"], 0)
    by_hand = (h @ w["projection"].T @ w["readout"].T + w["intercept"])[model.nearest_key(X)]
    np.testing.assert_allclose(by_hand.squeeze(), model.predict(X), atol=1e-7)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_saved_tables_and_checkpoints_open(folder, tmp_path, monkeypatch):
    table = load(folder / "table.zarr")
    np.testing.assert_allclose(table.variance, denoise(X, Y, q=3, sample_weight=WEIGHT).variance)
    monkeypatch.setattr(passes, "bin_cubes", lambda *_, **__: pytest.fail("samples were read"))
    checkpoint = shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint")
    resumed = denoise(X, Y, q=3, sample_weight=WEIGHT, checkpoint=checkpoint)
    np.testing.assert_array_equal(resumed.mean, table.mean)


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["full.zip", "sharded.zip"])
def test_saved_tables_keep_their_statistics_and_what_their_columns_mean(folder, name):
    table = load(folder / name)
    assert peek(folder / name).summary["n_samples"] == table.n_samples == len(PLACES)
    if name == "sharded.zip":
        assert len(table.shards) > 1
        table = table.collect()
    assert CRS(table.crs) == CRS("EPSG:4326")
    assert (table.schema.output_units, table.schema.periods) == (("m",), (360, None))
    places = PLACES.assign(lon=PLACES["lon"] % 360)
    lower, upper = table.bounds.T
    cubes = np.minimum((places[["lon", "lat"]] - lower) / (upper - lower) * 4 // 1, 3)
    groups = places.groupby([cubes["lon"], cubes["lat"]])
    np.testing.assert_allclose(table["max"], groups["z"].max())
    np.testing.assert_allclose(table["p25"], groups["z"].quantile(0.25))
    np.testing.assert_allclose(table["centroid"], groups[["lon", "lat"]].mean())


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_checkpoint_of_statistics_resumes(folder, tmp_path, monkeypatch):
    checkpoint = shutil.copytree(folder / "statistics-checkpoint", tmp_path / "checkpoint")
    monkeypatch.setattr(Checkpoint, "_save", lambda *_: pytest.fail("samples were read"))
    resumed, saved = resumable_table(checkpoint), load(folder / "statistics.zip")
    for name in STATISTICS:
        np.testing.assert_array_equal(resumed[name], saved[name])


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["surface", "tiled-surface"])
def test_saved_surfaces_give_the_same_answers(folder, name):
    model = load(folder / f"{name}.zip")
    assert (model.summary()["n_tiles"] > 1) == name.startswith("tiled")
    expected = json.loads((folder / "surface-answers.json").read_text())[name]
    for what, values in surface_answers(model).items():
        np.testing.assert_allclose(values, expected[what], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_saved_networks_give_the_same_answers(folder):
    expected = json.loads((folder / "network-answers.json").read_text())
    for what, values in network_answers(load(folder / "network.zip")).items():
        # It computes in float32, whose last digits depend on the processor.
        np.testing.assert_allclose(values, expected[what], rtol=1e-3, atol=3e-4)


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_saved_stations_keep_their_lasting_part_and_their_bends(folder):
    model = load(folder / "stations.zip")
    assert (model.summary()["lasting"]["n_places"], model.summary()["bent"]) == (12, ["h"])
    expected = json.loads((folder / "station-answers.json").read_text())
    for what, values in station_answers(model).items():
        np.testing.assert_allclose(values, expected[what], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_a_saved_surface_keeps_its_lines_and_its_suspects(folder):
    expected = json.loads((folder / "line-answers.json").read_text())
    for what, values in line_answers(load(folder / "lines.zip")).items():
        np.testing.assert_allclose(values, expected[what], rtol=1e-9, atol=1e-10)
