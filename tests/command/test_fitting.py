from pathlib import Path

import numpy as np
import pytest
import zarr

from dask_uat import UniformRegressor, denoise, load
from dask_uat.command import main
from tests.command.running import refused, run
from tests.export.killing import contents
from tests.export.models import BOUNDS, diary, surface

COLUMNS = "--inputs east,north --target depth"
GRID = "--q 6,5 --bounds=1000:1030,-7:13"
SETTINGS = f"{GRID} --eps 0.5 --smoothing 0"


def test_every_setting_is_a_flag_with_the_same_default():
    with main.commands["fit"].make_context("fit", ["a", "--out", "b"]) as context:
        assert UniformRegressor().get_params().items() <= context.params.items()


def test_fit_gives_the_model_that_python_gives(frame):
    frame.assign(trust=np.arange(len(frame)) % 3).to_csv("survey.csv")
    run(
        f"fit survey.csv {COLUMNS} --weight trust --out new.zarr {GRID} --eps 2 --smoothing 1,0.5 "
        "--max-clusters 1e2 --width 2e3 --method dense --codes position --seed 5 --checkpoint parts"
    )
    settings = {"q": [6, 5], "bounds": BOUNDS, "eps": 2, "smoothing": [1, 0.5], "random_state": 5}
    settings |= {"max_clusters": 100, "width": 2000, "method": "dense", "codes": "position"}
    X = frame[["east", "north"]]
    expected = UniformRegressor(**settings).fit(X, frame["depth"], np.arange(len(frame)) % 3)
    model = load("new.zarr")
    np.testing.assert_allclose(model.design_, expected.design_, atol=1e-9)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)
    assert any(Path("parts").iterdir())


def test_a_zarr_group_of_x_and_y_needs_no_names(frame):
    X = frame[["east", "north"]].to_numpy()
    zarr.save_group("samples.zarr", X=X, y=frame["depth"].to_numpy())
    run(f"fit samples.zarr --out new.zarr {SETTINGS}")
    run("finetune new.zarr samples.zarr --out tuned.zarr")
    run("predict new.zarr samples.zarr --out rows.zarr")
    rows = zarr.open_group("rows.zarr")
    np.testing.assert_array_equal(rows["x1"], X[:, 1])
    np.testing.assert_allclose(rows["prediction"], surface().predict(frame[["east", "north"]]))


def test_no_grid_memorises_the_points(frame):
    frame[:30].to_csv("few.csv")
    run(f"fit few.csv {COLUMNS} --q none --eps 1e-6 --out new.zarr")
    predicted = load("new.zarr").predict(frame[["east", "north"]][:30])
    np.testing.assert_allclose(predicted, frame["depth"][:30], atol=1e-6)
    assert "distinct points  30" in run("info new.zarr").stdout
    assert "Error" in refused("grid new.zarr --out grid.nc")


def test_denoise_reports_dropped_rows(frame):
    frame.loc[:2, "depth"], frame.loc[3, "east"] = np.nan, 0
    frame.to_csv("holes.csv")
    result = run(f"denoise holes.csv {COLUMNS} {GRID} --out table.zarr")
    assert result.stderr.splitlines()[0] == (
        "Warning: dropped 3 rows with a missing or infinite value and 1 row outside the bounds."
    )
    expected = denoise(frame[["east", "north"]], frame["depth"], q=[6, 5], bounds=BOUNDS)
    np.testing.assert_allclose(load("table.zarr").mean, expected.mean)


def test_bounds_and_spacing_take_dates_and_durations():
    diary().to_csv("diary.csv", index=False)
    run(
        "denoise diary.csv --inputs when,x --target level --out table.zarr --spacing 12h,1 "
        "--bounds=2021-03-02:2021-03-03T12:00,0:2"
    )
    when = load("table.zarr").to_xarray()["when"].to_numpy()
    expected = ["2021-03-02T06", "2021-03-02T18", "2021-03-03T06"]
    np.testing.assert_array_equal(when, np.array(expected, "datetime64[us]"))


@pytest.mark.parametrize("tables", ["week1.zarr week2.zarr", "'week*.zarr'"])
def test_saved_tables_are_merged(frame, tables):
    for week, rows in enumerate([frame[:900], frame[900:]], 1):
        rows.to_csv(f"week{week}.csv")
        run(f"denoise week{week}.csv {COLUMNS} {GRID} --out week{week}.zarr")
    run(f"fit {tables} --out new.zarr --q 6,5 --eps 0.5 --smoothing 0")
    X = frame[["east", "north"]]
    np.testing.assert_allclose(load("new.zarr").predict(X), surface().predict(X))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit survey.parquet --inputs east,north --target dept", "'east', 'north', 'depth'"),
        ("fit survey.parquet --inputs east,north", "--target"),
        (f"fit absent.csv {COLUMNS}", "absent.csv"),
        (f"fit survey.parquet {COLUMNS} --q 4 --spacing 1", "spacing"),
        (f"fit survey.parquet {COLUMNS} --q 4,4,4", "3 values"),
        (f"denoise survey.parquet {COLUMNS}", "--q or --spacing"),
        ("fit a.zarr b.zarr", "Cannot merge b.zarr with a.zarr"),
        ("fit a.zarr ./a.zarr/", "named twice"),
        ("fit a.zarr model.zarr", "model.zarr is a model"),
        ("fit a.zarr survey.parquet", "survey.parquet is not a table"),
        ("fit a.zarr --target heat", "Leave out"),
        ("fit model.zarr", "saved model"),
        ("finetune a.zarr survey.parquet --target heat", "is a table, not a model"),
        ("finetune model.zarr survey.parquet", "--target"),
    ],
)
def test_mistakes_are_explained(frame, line, message):
    surface().table_.save("a.zarr")
    denoise(frame[["east", "north"]], frame["depth"], q=3).save("b.zarr")
    assert message in refused(f"{line} --out new.zarr")
    assert not Path("new.zarr").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        # The source does not exist, so these must come before any attempt to read it.
        ("fit absent.csv --out model.zarr", "--overwrite"),
        ("fit absent.csv --out survey.parquet/a.zarr", "not a writable folder"),
        ("fit absent.csv --out . --overwrite", "Choose another path"),
        ("denoise absent.csv --q 2 --out model.zarr --overwrite", "holds a model"),
        ("finetune model.zarr absent.csv --out model.zarr --overwrite", "the input model.zarr"),
    ],
)
def test_a_taken_output_is_refused_before_the_work(frame, folder, line, message):
    before = contents(folder)
    assert message in refused(line)
    assert contents(folder) == before


def test_overwrite_replaces_a_model(frame):
    run("fit survey.parquet --inputs east --target depth,heat --q 3 --out model.zarr --overwrite")
    assert load("model.zarr").predict(frame[["east"]]).shape == (len(frame), 2)


@pytest.mark.parametrize("flags", ["", "--inputs north,east", "--inputs e,n"])
def test_finetune_learns_a_new_target(frame, flags):
    frame.assign(e=frame["east"], n=frame["north"]).to_csv("new.csv")
    run(f"finetune model.zarr new.csv --target heat --out tuned.zarr {flags}")
    X = frame[["east", "north"]]
    np.testing.assert_allclose(load("tuned.zarr").predict(X), -2 * surface().predict(X))


def test_finetune_on_too_few_samples_needs_a_flag(frame):
    frame[:2].to_csv("few.csv")
    assert "unseen" in refused("finetune model.zarr few.csv --target heat --out tuned.zarr")
    run("finetune model.zarr few.csv --target heat --out tuned.zarr --unseen nan")
    assert np.isnan(load("tuned.zarr").predict(frame[["east", "north"]])).any()


def test_the_librarys_warning_is_one_line(frame):
    frame.assign(other=np.sin(frame["east"] / 3)).to_csv("new.csv")
    run(f"fit survey.parquet {COLUMNS} --q 12 --eps 20 --smoothing 0 --out coarse.zarr")
    result = run("finetune coarse.zarr new.csv --target other --out tuned.zarr")
    warning, summary = result.stderr.splitlines()
    assert warning.startswith("Warning: ")
    assert summary.startswith("Wrote tuned.zarr")
