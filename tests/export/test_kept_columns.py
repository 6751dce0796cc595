import datetime
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

from dask_uat import open_samples
from dask_uat.export import write_predictions
from tests.export.models import diary, fit, series, surface, survey
from tests.export.test_predictions import SUFFIXES, read


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It is fitted before any test lowers the memory budget.
    surface()


def written(source, model=None, **settings):
    write_predictions(model or surface(), open_samples(source), "out.parquet", **settings)
    return pq.read_table("out.parquet")


def test_parquet_columns_keep_their_types_and_values():
    table = pa.table(
        {
            "east": pa.array([1001, 1002, None], pa.int16()),
            "north": pa.array([0.1, 1, 2], pa.float32()),
            "id": pa.array([2**63 + 1, None, 2**63 + 2], pa.uint64()),
            "site": pa.array(["007", "=1", None]).dictionary_encode(),
            "ok": [True, None, False],
            "day": [datetime.date(2020, 2, 29)] * 3,
            "seen": pa.array([1, 2, None], pa.timestamp("ns", "Asia/Kolkata")),
            "cost": [Decimal("0.29")] * 3,
            "tags": [[1], [], None],
            "blob": [b"\0", b"", None],
        }
    )
    pq.write_table(table, "in.parquet", row_group_size=2)
    out = written("in.parquet", keep="all").drop_columns("prediction")
    assert out.schema == pq.read_schema("in.parquet")
    assert out.to_pylist() == table.to_pylist()
    with pytest.raises(ValueError, match=r"'tags' has type list.*CSV cannot hold"):
        write_predictions(surface(), open_samples("in.parquet"), "out.csv", keep="all")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_kept_columns_and_residuals_stay_with_their_rows(tmp_path, suffix):
    frame = survey(1500).assign(id=np.arange(1500) + 2**60, name=lambda f: "n" + f.id.astype(str))
    frame.loc[3, "depth"] = -9999
    frame.to_parquet("in.parquet", row_group_size=400)
    source = open_samples("in.parquet", where="heat < 5", nodata=-9999)
    with dask.config.set({"uat.task-memory": "32KiB"}):
        write_predictions(surface(), source, f"out{suffix}", keep=["NAME", "id"], residual=True)
    prediction = np.where(frame.heat < 5, surface().predict(frame[["east", "north"]]), np.nan)
    expected = frame[["east", "north", "name", "id"]].assign(
        prediction=prediction, residual=frame.depth.where(frame.index != 3) - prediction
    )
    out = read(tmp_path / f"out{suffix}").astype({"name": expected.name.dtype})
    pd.testing.assert_frame_equal(out, expected, check_like=suffix == ".zarr", check_exact=True)


def test_a_column_of_text_gets_its_type_from_all_its_rows(tmp_path):
    plain, last = "1001,1,5,5,5,5,2020-01-01T01:00+01:00,", "1002,2,6,007,A12,NA,,"
    lines = ["east,north,count,code,well,gap,at,blank", *[plain] * 9000, last]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    with dask.config.set({"uat.task-memory": "1MiB"}):
        out = written("in.csv", keep="all").drop_columns(["east", "north", "prediction"])
    midnight = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    assert [list(row.values()) for row in out.take([0, 9000]).to_pylist()] == [
        [5, "5", "5", 5, midnight, None],
        [6, "007", "A12", None, None, None],
    ]
    assert out["count"].type == pa.int64()


def test_kept_numbers_follow_the_files_decimal_mark(tmp_path):
    (tmp_path / "in.csv").write_text("east;north;ph;cost\n1001,5;1;6,5;1.200,5\n1002;2;7;3\n")
    out = written("in.csv", keep="all")
    assert (out["ph"].to_pylist(), out["cost"].to_pylist()) == ([6.5, 7], [1200.5, 3])


def test_kept_text_is_no_formula(tmp_path):
    notes = ["=1+1", " @a", "-5", "-x", "plain"]
    survey(5).assign(note=notes, prediction=1).to_parquet("in.parquet")
    write_predictions(surface(), open_samples("in.parquet"), "a.csv", keep=["note", "prediction"])
    out = read(tmp_path / "a.csv")
    assert list(out) == ["east", "north", "note", "prediction_", "prediction"]
    assert list(out["note"]) == ["'=1+1", "' @a", "-5", "'-x", "plain"]


def test_files_that_type_a_column_differently_share_one_type():
    survey(1).assign(a=1, b=2).to_parquet("1.parquet")
    survey(1).assign(a=1.5, b="two").to_parquet("2.parquet")
    out = written(["1.parquet", "2.parquet"], keep=["a", "b"])
    assert (out["a"].to_pylist(), out["b"].to_pylist()) == ([1, 1.5], ["2", "two"])


def test_all_of_a_grid_is_what_lies_on_it():
    east, north = np.arange(1001.0, 1005), np.arange(3.0)
    grid = xr.Dataset(coords={"east": east, "north": north})
    grid["depth"] = (grid.north + grid.east / 1000).assign_attrs(units="m")
    grid["row"], grid["edges"] = ("north", ["a", "b", "c"]), (("east", "side"), np.ones((4, 2)))
    grid.to_netcdf("in.nc")
    out = written("in.nc", keep="all", residual=True).to_pandas()
    assert sorted(out) == ["depth", "east", "north", "prediction", "residual", "row"]
    assert len(out) == 12
    np.testing.assert_array_equal(out.depth, out.north + out.east / 1000)
    np.testing.assert_array_equal(out.residual, out.depth - out.prediction)
    assert list(out.row) == ["abc"[int(each)] for each in out.north]


def test_several_residuals_are_named_and_a_target_may_go_by_another_name():
    frame = survey(9)
    frame.rename(columns={"depth": "d", "heat": "h"}).to_parquet("in.parquet")
    model, source = surface(target=("depth", "heat")), open_samples("in.parquet", target=["d", "h"])
    write_predictions(model, source, "out.parquet", residual=True)
    np.testing.assert_array_equal(
        pd.read_parquet("out.parquet")[["residual_depth", "residual_heat"]],
        frame[["depth", "heat"]] - model.predict(frame[["east", "north"]]),
    )


def test_what_cannot_be_kept_is_refused():
    frame = survey(50)
    frame.assign(depth="deep").to_parquet("in.parquet")
    with pytest.raises(ValueError, match="no column 'haet'"):
        written("in.parquet", keep="haet")
    with pytest.raises(ValueError, match="'depth' holds text"):
        written("in.parquet", residual=True)
    with pytest.raises(ValueError, match="target= in open_samples"):
        written("in.parquet", fit(frame[["east", "north"]], frame.depth.to_numpy()), residual=True)
    with pytest.raises(TypeError, match="X is a ndarray"):
        write_predictions(surface(), np.ones((2, 2)), "out.csv", residual=True)


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "+05:30"])
def test_times_keep_their_zone_and_their_nanoseconds(zone):
    when = pa.array(diary()["when"][:5].astype("M8[ns]") + pd.Timedelta(1, "ns"))
    table = pa.table({"when": when.cast(pa.timestamp("ns", zone)), "x": np.arange(5.0)})
    pq.write_table(table, "in.parquet")
    assert written("in.parquet", series()).drop_columns("prediction").equals(table)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_times_with_offsets_in_text_come_back_in_utc(tmp_path, suffix):
    (tmp_path / "in.csv").write_text("when,x\n2021-03-02T06:00+01:00,1\n2021-03-02T06:00Z,1\n")
    write_predictions(series(), open_samples("in.csv"), f"out{suffix}")
    # CF times with no zone are in UTC.
    expected = pd.to_datetime(["2021-03-02 05:00", "2021-03-02 06:00"], utc=suffix != ".zarr")
    assert list(read(tmp_path / f"out{suffix}")["when"]) == list(expected)


def test_workers_keep_columns(client):
    frame = survey(600).assign(name="well")
    frame.to_parquet("in.parquet", row_group_size=200)
    out = written("in.parquet", keep="all", residual=True).to_pandas()
    pd.testing.assert_frame_equal(out[list(frame)], frame)
    np.testing.assert_array_equal(out.residual, frame.depth - out.prediction)


@pytest.mark.parametrize("kind", ["pandas", "dask", "arrow"])
def test_a_frame_keeps_its_types_and_its_time_zone(kind):
    frame = diary()[:40].assign(
        when=lambda f: f.when.dt.tz_localize("Europe/Paris"),
        id=pd.array([2**62 + 1, None] * 20, "Int64"),
        site=pd.Categorical(["a", "b"] * 20),
        ok=True,
    )
    forms = {"pandas": pd.DataFrame, "dask": lambda f: dd.from_pandas(f, 3), "arrow": pa.table}
    write_predictions(series(), forms[kind](frame), "all.parquet", keep="all", residual=True)
    out = pq.read_table("all.parquet")
    assert out.select(list(frame)).to_pylist() == pa.table(frame).to_pylist()
    np.testing.assert_array_equal(
        out["residual"], frame.level - series().predict(frame[["when", "x"]])
    )
    write_predictions(series(), forms[kind](frame[["when", "x"]]), "plain.parquet")
    for name in ("all.parquet", "plain.parquet"):
        assert pq.read_schema(name).field("when").type == pa.table(frame)["when"].type


def test_the_columns_of_a_shuffled_frame_stay_together():
    frame = survey(200).assign(id=np.arange(200))
    shuffled = dd.from_pandas(frame, 4).shuffle("id")
    write_predictions(surface(), shuffled, "out.parquet", keep="all", residual=True)
    out = pd.read_parquet("out.parquet").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(out[list(frame)], frame)
    np.testing.assert_array_equal(
        out.residual, frame.depth - surface().predict(frame[["east", "north"]])
    )


def test_projected_positions_do_not_replace_the_sources():
    frame = diary()[:9].assign(x=np.linspace(2, 4, 9), y=np.linspace(50, 51, 9))
    frame["when"] = frame["when"].dt.tz_localize("UTC")
    options = {"inputs": ["when", "x", "y"], "target": "level", "crs": 4326, "to_crs": 32631}
    samples = open_samples(frame, **options)
    write_predictions(fit(samples, None, q=1), samples, "out.parquet", keep="all")
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["x", "y", "when", "x_", "level", "y_", "prediction"]
    assert out.x[4] == pytest.approx(500_000)
    np.testing.assert_array_equal(out[["x_", "y_", "when"]], frame[["x", "y", "when"]])
