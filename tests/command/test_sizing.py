import numpy as np
import pandas as pd

from dask_uat import load, plan
from tests.command.running import facts, refused, run

GOAL = "plan --error 0.5 --lipschitz 2 --sigma 0.3 --d 1 --bounds=-1:1"


def test_the_flags_of_a_plan_meet_its_error():
    n_samples = facts(GOAL)["n_samples"]
    assert n_samples == plan(error=0.5, lipschitz=2, sigma=0.3, d=1, bounds=[(-1, 1)]).n_samples
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, n_samples)
    pd.DataFrame({"x": x, "y": np.sin(2 * x) + random.normal(0, 0.3, n_samples)}).to_csv("a.csv")
    flags = run(GOAL).stdout.partition("fit with")[2]
    run(f"fit a.csv --inputs x --target y --out model.zarr {flags}")
    assert np.abs(load("model.zarr").predict(pd.DataFrame({"x": x})) - np.sin(2 * x)).max() < 0.5


def test_an_impossible_plan_is_refused():
    assert "error" in refused("plan --error 0 --lipschitz 2 --sigma 0.3 --d 1")


def test_scale_test_reports_its_measurements():
    report = facts("scale-test --width 1e4 --clusters 8 --method dense")
    assert (report["width"], report["clusters"], report["method"]) == (10_000, 8, "dense")
    assert report["residual"] < 1e-9
    text = run("scale-test --width 1e4").stdout
    for label in ("time", "normals per second", "peak memory", "condition", "residual", "singular"):
        assert label in text
