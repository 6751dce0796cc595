import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from dask_uat.samples import as_queries, open_samples
from dask_uat.samples.date_parts import PART_NAMES
from tests.samples.reading import read

TIMES = pd.to_datetime(["1969-12-31T23:59:59.999999999", "2020-01-31T23:59:59.999999999", None])
TIMES = TIMES.append(pd.date_range("1895", "2105", freq="1000003min", unit="ns"))
FRAME = pd.DataFrame({"time": TIMES, "x": np.arange(len(TIMES))})


@pytest.fixture
def file(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


def test_each_part_is_what_pandas_gives(file):
    samples = open_samples(file, inputs=[f"time.{part}" for part in PART_NAMES], target="x")
    expected = np.column_stack(
        [getattr(FRAME.time.dt, part.replace("of", "_of_")) for part in PART_NAMES]
    )
    assert_array_equal(read(samples)[:, :-1], expected)


def test_the_schema(file):
    schema = open_samples(file, inputs=["Time.Month", "x", "time", "time.year"]).schema
    assert schema.input_names == ("time.month", "x", "time", "time.year")
    assert (schema.periods, schema.date_parts) == ((12, None, None, None), (0, 3))
    assert schema.time_inputs == (2,)


@pytest.mark.parametrize(
    ("calendar", "n_days"), [("360_day", 360), ("noleap", 365), ("all_leap", 366), ("julian", 366)]
)
def test_model_calendars_keep_their_own_days_and_hours(tmp_path, calendar, n_days):
    times = xr.date_range("1899-12-25", "1900-03-05", freq="19h", calendar=calendar)
    times = times.append(xr.date_range("1904-02-25", periods=12, freq="19h", calendar=calendar))
    data = xr.Dataset({"z": ("time", np.zeros(len(times)))}, {"time": times})
    data.to_netcdf(tmp_path / "a.nc")
    names = [f"time.{part}" for part in ("dayofyear", "year", "month", "day", "hour", "minute")]
    expected = np.column_stack([data[name] for name in names])
    for source in (data, tmp_path / "a.nc"):
        samples = open_samples(source, inputs=names, target="z")
        assert_array_equal(read(samples)[:, :-1], expected)
        assert samples.schema.periods[0] == n_days
    assert_array_equal(read(as_queries(pd.DataFrame({"time": times}), samples.schema)), expected)


def test_queries_need_only_the_date(file):
    schema = open_samples(file, inputs=["time.month", "x", "time.hour"]).schema
    expected = np.c_[FRAME.time.dt.month, FRAME.x, FRAME.time.dt.hour]
    for queries in (
        FRAME,
        FRAME.assign(time=FRAME.time.dt.strftime("%Y-%m-%d %H:%M")),
        dd.from_pandas(FRAME, 2),
        pd.DataFrame(expected, columns=list(schema.input_names)),
        expected,
        open_samples(file),
        open_samples(file, inputs=["x", "time"]),
    ):
        assert_array_equal(read(as_queries(queries, schema)), expected)
    schema = open_samples(file, inputs="time.month").schema
    for queries in (FRAME.time, TIMES.to_numpy()):
        assert_array_equal(read(as_queries(queries, schema)), expected[:, :1])


def test_a_real_column_wins_and_a_number_has_no_month(file):
    FRAME.assign(**{"time.month": 77}).to_parquet(file)
    samples = open_samples(file, inputs="time.month")
    assert (set(read(samples).ravel()), samples.schema.date_parts) == ({77}, ())
    with pytest.raises(ValueError, match="'x' does not hold dates"):
        open_samples(file, inputs="x.month")
