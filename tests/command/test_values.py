import click
import pandas as pd
import pytest

from dask_uat.command.values import BOUNDS, LENGTHS, NAMES, STORAGE_OPTION, WHOLE, WHOLES


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (WHOLE, "1e9", 10**9),
        (WHOLE, "9007199254740993", 2**53 + 1),
        (WHOLES, "4, 8", [4, 8]),
        (WHOLES.or_words(none=None), "None", None),
        (LENGTHS, "30D,0.5", [pd.Timedelta(days=30), 0.5]),
        (BOUNDS, "-1e3:-5, 0:1", [(-1000, -5), (0, 1)]),
        (BOUNDS, "2020-01:2021-06-01", [("2020-01", "2021-06-01")]),
        (
            BOUNDS,
            "2020-01-01T06:30:2020-01-02 12:00:01",
            [("2020-01-01T06:30", "2020-01-02 12:00:01")],
        ),
        (NAMES, 'a b, "depth, m"', ["a b", "depth, m"]),
        (STORAGE_OPTION, "anon=True", ("anon", True)),
        (STORAGE_OPTION, "secret=0123=", ("secret", "0123=")),
        (STORAGE_OPTION, 'client_kwargs={"a": 1}', ("client_kwargs", {"a": 1})),
    ],
)
def test_values_are_read(kind, text, expected):
    assert kind.convert(text, None, None) == expected


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *[(WHOLE, text) for text in ("2.5", "nan", "inf", "1e999999999", "")],
        *[(LENGTHS, text) for text in ("1M", "far", "NaT", "1,")],
        *[(BOUNDS, text) for text in ("0,1", "0:1:2", "0:2020-01-01", "01/02/2020:01/03/2020")],
        (NAMES, "a,,b"),
    ],
)
def test_bad_values_are_named(kind, text):
    with pytest.raises(click.BadParameter, match=f"'{text}' is not"):
        kind.convert(text, None, None)
