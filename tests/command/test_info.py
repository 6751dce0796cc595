import pytest

from dask_uat import load
from tests.command.running import facts, refused, run
from tests.export.models import series, surface


def test_a_model_shows_its_automatic_choice_and_estimated_error(frame):
    run("fit survey.parquet --inputs east,north --target depth --eps 0.1 --out auto.zarr")
    model, shown = load("auto.zarr"), facts("info auto.zarr")
    assert (shown["q"], shown["smoothing"]) == (model.q_.tolist(), model.smoothing_.tolist())
    assert shown["estimated_error"] == pytest.approx([0.1], rel=0.5)
    lines = dict(line.split("  ", 1) for line in run("info auto.zarr").stdout.splitlines())
    assert lines["q"].strip() == f"{model.q_[0]} x {model.q_[1]} (automatic)"
    assert lines["eps"].strip() == "0.1"
    assert "leave-one-out" in lines["estimated error"]
    noise, own = (float(lines[label].split()[0]) for label in ("noise", "model's own error"))
    assert own < noise == pytest.approx(0.1, rel=0.3)
    assert "not grow in gaps" in lines["std"]


def test_a_slope_adds_the_bound(frame):
    shown = facts("info model.zarr --lipschitz 0.1,1 --sigma 0.1 --delta 0.01")
    expected = surface().error_bound(lipschitz=[0.1, 1], sigma=0.1, delta=0.01)
    assert shown["error_bound"]["bound"] == pytest.approx(expected)
    assert "sigma estimated" in run("info model.zarr --lipschitz 1").stdout
    assert "--lipschitz" in refused("info model.zarr --sigma 1")


def test_a_table_shows_its_dates():
    series().table_.save("table.zarr")
    assert facts("info table.zarr") == {
        "kind": "table",
        "inputs": ["when", "x"],
        "outputs": ["level"],
        "bounds": [["2021-03-01", "2021-03-11"], [0, 2]],
        "n_samples": 723,
        "dropped": {"missing": 0, "outside": 0},
        "n_cubes": 30,
        "q": [10, 3],
    }
    assert "2021-03-01 to 2021-03-11, 0 to 2" in run("info table.zarr").stdout


def test_names_do_not_drive_the_terminal():
    surface(("\x1b]0;a\x07", "b\nc")).save("model.zarr")
    assert r"\x1b]0;a\x07, b\nc" in run("info model.zarr").stdout
