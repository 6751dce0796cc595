import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.command.running import refused, run
from tests.export.killing import contents
from tests.export.models import series, surface


@pytest.mark.parametrize(
    ("names", "flags"), [(["EAST", "North"], ""), (["e", "n"], "--inputs e,n")]
)
def test_predict_finds_the_inputs_by_name(frame, names, flags):
    X = frame[["east", "north"]]
    X.set_axis(names, axis=1)[names[::-1]].assign(note="text").to_csv("route.csv")
    result = run(f"predict model.zarr route.csv --out rows.parquet --std {flags}")
    assert "not grow in gaps" in result.stderr
    expected = np.column_stack([X, *surface().predict(X, return_std=True)])
    np.testing.assert_array_equal(pd.read_parquet("rows.parquet"), expected)


def test_predict_takes_a_duration_and_counts_unanswered_rows():
    series().save("model.zarr")
    Path("days.csv").write_text("when,x\n2021-03-11 05:00,1\n2021-03-11 07:00,1\n")
    result = run("predict model.zarr days.csv --out rows.csv --max-distance 6h,1")
    near, far = Path("rows.csv").read_text().splitlines()[1:]
    assert near.startswith("2021-03-11 05:00:00,1,11.")
    assert far == "2021-03-11 07:00:00,1,"
    assert "Warning: no prediction for 1 row:" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "predict model.zarr survey.parquet --out survey.parquet",
        "predict model.zarr link.parquet --out survey.parquet",
        "predict model.zarr 'sur*.parquet' --out ./survey.parquet",
        "predict model.zarr parts --out parts/survey.parquet",
        "predict model.zarr rows.zarr --out rows.zarr/",
        "predict model.zarr survey.parquet --out model.zarr",
        "grid model.zarr --out model.zarr",
    ],
)
def test_overwrite_never_replaces_an_input(frame, folder, line):
    Path("link.parquet").symlink_to("survey.parquet")
    Path("parts").mkdir()
    shutil.copy("survey.parquet", "parts")
    run("predict model.zarr survey.parquet --out rows.zarr")
    before = contents(folder)
    assert "would replace the input" in refused(f"{line} --overwrite")
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict model.zarr survey.parquet --out a.xlsx", ".parquet, .csv, .zarr"),
        ("predict model.zarr survey.parquet --out a.csv --inputs heat", "the model has 2"),
        ("predict model.zarr survey.parquet --out a.csv --max-distance 2h", "holds no dates"),
        ("predict survey.parquet model.zarr --out a.csv", "not a table or model"),
        ("predict model.zarr survey.parquet --out survey.parquet/a.csv", "Cannot write in"),
        ("predict model.zarr cut.parquet --out a.csv", "cut.parquet"),
        ("plot model.zarr --out a.png --outputs heat", "It has depth"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing(frame, folder, line, message):
    Path("cut.parquet").write_bytes(Path("survey.parquet").read_bytes()[:-100])
    before = sorted(folder.iterdir())
    assert message in refused(line)
    assert sorted(folder.iterdir()) == before


def test_grid_and_plot_write_their_files(frame):
    run("grid model.zarr --out GRID.NC --max-distance 1 --variable prediction")
    expected = surface().to_xarray(max_distance=1)[["prediction"]].transpose()
    xr.testing.assert_equal(xr.load_dataset("GRID.NC"), expected)
    run("plot model.zarr --out map.png")
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in refused("plot model.zarr --out map.png")
