from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_uat import load
from tests.command.running import facts, refused, run
from tests.wide.conftest import quick  # noqa: F401
from tests.wide.tables import rmse, sales

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def truth():
    """Of the rows of sales.csv, which was saved with its index."""
    frame, y, truth = sales(1500)
    frame.assign(shop="s" + frame["shop"].astype(str), takings=y).to_csv("sales.csv")
    return truth


def test_a_table_goes_from_a_file_to_predictions(truth):
    said = run("network sales.csv --target takings --width 2e3 --out model.zarr").stderr
    assert "1,500 samples of 7 inputs, width 2,000" in said
    run("predict model.zarr sales.csv --std --residual --keep takings --out found.csv")
    found = pd.read_csv("found.csv")
    assert rmse(found["prediction"], truth) < 0.06
    assert {"colour", "size", "std", "residual"} < set(found)

    assert facts("info model.zarr") == load("model.zarr").summary()
    assert "colour" in run("info model.zarr").stdout.partition("importances")[2]
    run("plot model.zarr --out path.png")
    assert Path("path.png").stat().st_size > 10_000
    for line, message in {
        "grid model.zarr --out a.nc": "no grid",
        "plot model.zarr --out a.png --mask hull": "settings of a map",
        "info model.zarr --lipschitz 1": "no worst-case bound",
        "predict model.zarr sales.csv --max-distance 1 --out a.csv": "std grows",
        "finetune model.zarr sales.csv --target takings --out a.zarr": "is a network",
    }.items():
        assert message in refused(line)


def test_check_takes_a_network(truth):
    report = facts("check sales.csv --model network --target takings --folds 2 --out report.png")
    assert (report["by"], report["n_samples"]) == ("samples", 1500)
    assert report["rmse"] < 0.12
    assert "--tension does not apply" in refused("check sales.csv --model network --tension 1")
    assert "--width does not apply" in refused("check sales.csv --width 9")


def test_a_scale_test_shows_what_width_buys():
    trials = facts("scale-test --rows 2e4 --inputs 3 --width 0,2e4 --out widths.png")["widths"]
    assert [trial["width"] for trial in trials] == pytest.approx([0, 2e4], rel=0.01)
    assert trials[1]["error"] < 0.7 * trials[0]["error"]
    assert np.all([(trial["seconds"], trial["peak_memory"] > 1e7) for trial in trials])
    assert Path("widths.png").stat().st_size > 10_000
    assert "peak memory" in run("scale-test --rows 100 --width 128").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rows 1e3 --width 1e2,1e9", "at most 12,000"),
        ("--width 1e3,1e4", "only with --rows"),
        ("--width 1e3 --inputs 4", "--inputs does not apply"),
        ("--rows 1e3 --width 1 --clusters 4", "--clusters does not apply"),
        ("--rows 1e9 --width 1 --out a.txt", ".png"),
    ],
)
def test_a_scale_test_refuses_at_once(flags, message):
    assert message in refused(f"scale-test {flags}")
