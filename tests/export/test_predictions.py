import csv
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import xarray as xr
from fsspec.implementations.local import LocalFileSystem

from dask_uat import open_samples
from dask_uat.export import write_predictions
from dask_uat.export.spool import Spool
from tests.export.models import diary, series, surface, survey

SUFFIXES = [".parquet", ".csv", ".zarr"]


def read(path):
    if path.suffix == ".zarr":
        return xr.open_zarr(path).to_dataframe().reset_index(drop=True)
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(path).to_pandas()
    return pd.read_parquet(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_keep_their_order_across_pieces_and_batches(tmp_path, suffix):
    queries = survey(3000, seed=1)[["east", "north"]]
    queries.loc[[0, 1500], "north"] = np.nan
    queries[["north", "east"]].to_parquet(tmp_path / "in.parquet", row_group_size=700)
    source = open_samples(tmp_path / "in.parquet", inputs=["north", "east"])
    with dask.config.set({"uat.task-memory": "64KiB"}):
        written = write_predictions(surface(), source, tmp_path / f"out{suffix}", return_std=True)
    prediction, std = surface().predict(queries, return_std=True)
    expected = queries.assign(prediction=prediction, std=std)
    pd.testing.assert_frame_equal(
        read(tmp_path / f"out{suffix}"), expected, check_like=suffix == ".zarr", check_exact=True
    )
    assert (written.n_rows, written.n_unanswered) == (3000, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", f"out{suffix}"]


def test_several_outputs_are_named(tmp_path):
    model, queries = surface(target=("depth", "heat")), survey(20)[["east", "north"]]
    write_predictions(model, queries, tmp_path / "out.csv", return_std=True)
    frame = read(tmp_path / "out.csv")
    assert list(frame)[2:] == ["prediction_depth", "prediction_heat", "std_depth", "std_heat"]
    np.testing.assert_array_equal(
        frame.iloc[:, 2:], np.hstack(model.predict(queries, return_std=True))
    )


def test_rows_far_from_the_samples_stay_without_a_value(tmp_path):
    queries = pd.DataFrame({"east": [1010.0, 1029.0], "north": [0.0, 0.0]})
    write_predictions(surface(), queries, tmp_path / "out.csv", max_distance=1)
    near, far = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert far == "1029,0,"
    assert float(near.split(",")[2]) == surface().predict(queries)[0]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("shift", ["0s", "123456us"])
def test_dates_come_back_as_dates(tmp_path, suffix, shift):
    queries = diary()[["when", "x"]]
    queries["when"] += pd.Timedelta(shift)
    queries.loc[3, "when"] = pd.NaT
    write_predictions(series(), queries, tmp_path / f"out{suffix}")
    frame = read(tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(frame["when"].to_numpy(), queries["when"].to_numpy())
    np.testing.assert_array_equal(frame["prediction"], series().predict(queries))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_give_an_empty_table(tmp_path, suffix):
    survey()[:0].to_parquet(tmp_path / "in.parquet")
    source = open_samples(tmp_path / "in.parquet", inputs=["east", "north"])
    write_predictions(surface(), source, tmp_path / f"out{suffix}")
    frame = read(tmp_path / f"out{suffix}")
    assert (len(frame), sorted(frame)) == (0, ["east", "north", "prediction"])


@pytest.mark.parametrize(
    ("suffix", "names", "expected"),
    [
        (".parquet", ("prediction", "Prediction_"), ["prediction_", "Prediction__"]),
        (".zarr", ("../up", "row"), ["_._up", "row"]),
        (".zarr", (".zgroup", "m/s"), ["_zgroup", "m_s"]),
        (".csv", ("=1+1", 'a,"b"\n=2'), ["'=1+1", 'a,"b"\n=2']),
        (".csv", ("@SUM(A1)", "\t-x"), ["'@SUM(A1)", "'\t-x"]),
    ],
)
def test_awkward_names_stay_text(tmp_path, suffix, names, expected):
    queries = survey(5)[["east", "north"]].set_axis(list(names), axis=1)
    path = tmp_path / f"out{suffix}"
    write_predictions(surface(names), queries, path)
    frame = read(path)
    np.testing.assert_array_equal(frame[expected], queries)
    np.testing.assert_array_equal(frame["prediction"], surface(names).predict(queries))
    if suffix == ".csv":
        with path.open(newline="") as file:
            assert next(csv.reader(file)) == [*expected, "prediction"]


def test_memory_follows_the_budget_and_not_the_rows(tmp_path):
    queries = da.full((4_000_000, 2), 1005.0, chunks=(50_000, 2))
    write_predictions(surface(), queries[:10], tmp_path / "warm.parquet")
    pool = pa.proxy_memory_pool(original := pa.default_memory_pool())
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        with dask.config.set({"uat.task-memory": "8MiB", "num_workers": 2}):
            written = write_predictions(surface(), queries, tmp_path / "out.parquet")
        peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(original)
    assert written.n_rows == 4_000_000
    assert peak < queries.nbytes / 2


def test_workers_in_another_folder_write_the_same_rows(tmp_path, client, monkeypatch):
    queries = survey(2000, seed=2)[["east", "north"]]
    monkeypatch.chdir(tmp_path)
    queries.to_parquet("in.parquet", row_group_size=300)
    write_predictions(surface(), open_samples("in.parquet", inputs=list(queries)), "out.parquet")
    expected = queries.assign(prediction=surface().predict(queries))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


def test_a_worker_that_cannot_see_the_output_says_so(tmp_path):
    spool = Spool(LocalFileSystem(), str(tmp_path / "not mounted"), None, 1)
    with pytest.raises(FileNotFoundError, match="storage that the workers share"):
        spool.write(None, None)
