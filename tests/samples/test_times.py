import datetime as dt

import cftime
import numpy as np
import pandas as pd
import pytest

from dask_uat.samples.times import to_dates, to_seconds

NOON = 1704110400.0


@pytest.mark.parametrize(
    "values",
    [
        *(np.array(["2024-01-01T12", "NaT"], f"M8[{u}]") for u in ("h", "s", "ms", "us", "ns")),
        np.array(["2024-01-01T12", "NaT"], ">M8[s]"),
        pd.Series(pd.to_datetime(["2024-01-01 13:00", None])).dt.tz_localize("Europe/Paris"),
        [dt.datetime(2024, 1, 1, 12), None],
        [dt.datetime(2024, 1, 1, 14, tzinfo=dt.timezone(dt.timedelta(hours=2))), pd.NaT],
        ["2024-01-01T13:00+01:00", "NaT"],
        [cftime.DatetimeNoLeap(2024, 1, 1, 12), None],
    ],
)
def test_every_kind_of_date_gives_the_same_seconds(values):
    np.testing.assert_array_equal(to_seconds(values), [NOON, np.nan])


def test_an_instant_is_the_same_float_in_any_unit():
    dates = np.random.default_rng(0).integers(-(2**41), 2**41, 1000).astype("M8[ms]")
    np.testing.assert_array_equal(to_seconds(dates), to_seconds(dates.astype("M8[ns]")))


def test_dates_come_back():
    dates = np.array(["1500-06-01", "1969-12-31T23:59:59.25", "2024-02-29T01:02:03.000004", "NaT"])
    dates = dates.astype("M8[us]")
    np.testing.assert_array_equal(to_dates(to_seconds(dates)), dates)


def test_a_360_day_calendar_keeps_its_order():
    days = cftime.num2date(np.arange(720), "days since 2000-01-01", "360_day")
    assert (np.diff(to_seconds(days)) > 0).all()


def test_other_text_is_refused():
    with pytest.raises(ValueError, match=r"01/02/2024.*2024-01-31"):
        to_seconds(["01/02/2024"])
