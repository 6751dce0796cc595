"""Stores and checkpoints that a release wrote. Never rewrite them: add a folder per version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_uat import denoise, load
from dask_uat.cubes import passes

FORMATS = Path(__file__).parent / "formats"
VERSIONS = sorted(FORMATS.glob("v*"))
ROWS = np.arange(40)
X = pd.DataFrame({"east": ROWS * 7 % 40 / 40, "north": ROWS * 11 % 37 / 37})
Y = pd.DataFrame({"u": 9 * X["east"] + ROWS % 2, "v": 5 * X["north"] + ROWS % 3})
WEIGHT = 1 + ROWS % 4


def answers(model):
    prediction, std = model.predict(X[::5] + 0.1, return_std=True)
    return {
        "prediction": prediction.tolist(),
        "std": std.tolist(),
        "bound": model.error_bound(X[::5], lipschitz=2, sigma=1).tolist(),
        "mean": model.table_.mean.tolist(),
    }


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
