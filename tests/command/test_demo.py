import re
from pathlib import Path

import numpy as np
from matplotlib.image import imread

from dask_uat import load
from dask_uat.command.terrain import Terrain
from tests.command.running import refused, run


def test_the_demo_beats_the_noise_and_keeps_within_its_bound():
    Path("dask-uat-demo").mkdir()
    text = run("demo --samples 1e5").stdout
    for name in ("surface", "network", "uniform"):
        errors = re.search(rf"{name} error +([\d.]+) m RMSE and (\d+) m at worst", text)
        rmse, worst = map(float, errors.groups())
        assert rmse < min(25, worst)
        if name != "network":
            assert worst < float(re.search(rf"{name} error bound +(\d+) m", text)[1])
        assert re.search(rf"{name} size +[\d.]+ [kM]iB", text)
    for kind in ("surface", "network"):
        assert load(f"dask-uat-demo-2/{kind}.zarr").summary()["kind"] == kind
    assert {"q", "smoothing"} <= set(load("dask-uat-demo-2/model.zarr").diagnostics_["automatic"])
    assert imread("dask-uat-demo-2/demo.png").std() > 0
    assert "--overwrite" in refused("demo --out dask-uat-demo-2")


def test_the_stated_slope_is_the_terrains_steepest():
    terrain, random = Terrain.jacksboro(), np.random.default_rng(0)
    points = terrain.scatter(1_000_000, random)
    heights = terrain.height(points)
    slopes = np.hypot(*(terrain.height(points + step) - heights for step in np.eye(2) * 1e-3)) * 1e3
    assert 0.85 * terrain.steepest_slope < slopes.max() <= terrain.steepest_slope
