"""The flags that choose rows, and tables with more than a mean."""

from pathlib import Path

import dask
import netCDF4
import numpy as np
import pandas as pd
import pytest

from dask_uat import load
from dask_uat.command import main
from tests.command.running import facts, refused, run
from tests.export.models import surface

COLUMNS = "--inputs east,north --target depth"


@pytest.mark.parametrize("command", ["surface", "denoise", "fit", "finetune", "predict"])
def test_every_reader_of_samples_can_choose_rows(command):
    assert {"where", "nodata", "crs"} <= {flag.name for flag in main.commands[command].params}


def test_filtered_and_missing_rows_are_reported_apart(frame):
    frame.loc[:9, ["north", "depth"]] = 1, -9999
    frame.to_csv("a.csv")
    flags = "--where 'north > 0' --nodata -9999,1e20 --nodata 7 --crs EPSG:32610 --q 2"
    said = run(f"denoise a.csv {COLUMNS} {flags} -o a.zip").stderr
    n_filtered = int((frame["north"] <= 0).sum())
    assert f"filtered out {n_filtered:,} rows" in said
    assert "dropped 10 rows with a missing" in said
    shown = facts("info a.zip")
    assert shown["dropped"] == {"missing": 10, "outside": 0, "filtered": n_filtered}
    assert shown["crs"] == "EPSG:32610"
    assert f"{n_filtered:,} filtered" in run("info a.zip").stdout
    assert "Leave out --where" in refused("fit a.zip --where 'north > 1' -o b.zip")
    assert "32611" in refused("fit a.zip --crs EPSG:32611 -o b.zip")


def test_rows_that_where_excludes_stay_in_place(frame):
    # Sorted, so that whole row groups are ruled out.
    frame = frame.sort_values("north", ignore_index=True)
    frame.to_parquet("sorted.parquet", row_group_size=500)
    result = run("predict model.zarr sorted.parquet --where 'north > 5' -o rows.parquet")
    X = frame[["east", "north"]]
    expected = X.assign(prediction=np.where(X["north"] > 5, surface().predict(X), np.nan))
    pd.testing.assert_frame_equal(pd.read_parquet("rows.parquet"), expected)
    assert f"filtered out {(X['north'] <= 5).sum():,} rows" in result.stderr
    assert "Warning" not in result.stderr


def test_a_system_that_cannot_be_right_is_refused_at_once(frame):
    assert "east runs from 1000" in refused(
        f"denoise survey.parquet {COLUMNS} --q 2 --crs EPSG:4326 -o a.zip"
    )


def test_an_axis_wraps_and_cubes_are_centred():
    Path("a.csv").write_text("turn,n,z\n350,1,5\n-10,1,7\n10,2,9\n")
    run(
        "denoise a.csv --inputs turn,n --target z --spacing 10,1 --period 360,none "
        "--align centers -o a.zip"
    )
    table = load("a.zip")
    assert (table.centers % [360, 9]).tolist() == [[350, 1], [10, 2]]
    assert table.mean.tolist() == [6, 9]


@pytest.mark.parametrize("max_cubes", [10**6, 100])
def test_a_statistic_reaches_the_grid_even_of_a_table_in_parts(frame, max_cubes):
    with dask.config.set({"uat.max-cubes": max_cubes}):
        run(f"denoise survey.parquet {COLUMNS} --spacing 1 --statistics max,p95 -o a.zip")
        run("grid a.zip --variable p95 -o a.nc")
        run("plot a.zip --variable max -o a.png")
        assert "count, mean, variance, max, p95" in run("info a.zip").stdout
        assert "--statistics" in refused("grid a.zip --variable p5 -o b.nc")
    cells = frame.groupby([frame["north"] // 1, frame["east"] // 1])["depth"]
    with netCDF4.Dataset("a.nc") as file:
        np.testing.assert_allclose(file["p95"][:], cells.quantile(0.95).unstack())
        assert file["p95"].long_name == "percentile 95 of depth"


@pytest.mark.parametrize("name", ["a::b", "~", "[1]", "x!y"])
def test_local_paths_are_literal(frame, name):
    frame.to_csv(Path(f"{name}.csv").absolute().open("w"))
    run(f"denoise '{name}.csv' {COLUMNS} --q 4 -o '{name}.table'")
    for suffix in (".nc", ".zarr"):
        run(f"grid '{name}.table' -o '{name}{suffix}'")
        assert Path(name + suffix).exists()
    assert "the input" in refused(f"predict model.zarr '{name}.csv' -o '{name}.csv' --overwrite")
