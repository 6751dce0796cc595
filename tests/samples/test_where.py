import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from dask_uat.samples.where import parse_where

COLUMNS = {
    "class": np.array([1, 2, 9, 2], np.uint8),
    "z": np.array([0.1, -2.5, np.nan, 7], np.float32),
    "id": np.array([2**53, 2**53 + 1, 2**63 - 1, -1]),
    "flag": np.array([True, False, True, False]),
    "n": np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0]),
    "time": np.array(["2019-12-31T23", "2020-01-01", "NaT", "2021-06-01"], "M8[ns]"),
    "time.month": np.array([12, 1, np.nan, 6]),
    "site name": pa.array(["a", "it's", None, "é"]).dictionary_encode(),
    "PRODUCT/mode": np.array([b"a", b"b", b"a", b"c"]),
    "label": np.array(["a", None, np.nan, "c"], object),
}
KINDS = dict.fromkeys(COLUMNS, "number") | {"time": "date"}
KINDS |= dict.fromkeys(["site name", "PRODUCT/mode", "label"], "text")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("class == 2", [1, 3]),
        ("class in (2, 9) AND z > -3", [1, 3]),
        ("class not in [2, 300, -1, 1.5,]", [0, 2]),
        ("class < 300 and class > 1.5", [1, 2, 3]),
        ("class == 1 or class == 2 and z > 1", [0, 3]),
        ("(class == 1 or class == 2) and z > 1", [3]),
        ("-3 < z <= 0.1", [0, 1]),
        ("z in (0.1, 7)", [0, 3]),
        ("z < 1e300", [0, 1, 3]),
        ("not z > 0", [1]),
        ("z != 7 or class == 9", [0, 1]),
        ("not (z > 0 and class == 2)", [0, 1]),
        ("z > class", [3]),
        ("id == 9007199254740993", [1]),
        ("id in (9007199254740993.0, 1e30)", [1]),
        ("flag", [0, 2]),
        ("not flag or flag == True and class > 1_0", [1, 3]),
        ("n != 1", [2, 3]),
        ("time >= '2020-01-01'", [1, 3]),
        ("'1500' < time < '2020-01'", [0]),
        ("time in ('2020-01-01T01:00+02:00', '2021-06-01T00:00Z')", [0, 3]),
        ("time.month in (12, 1, 2)", [0, 1]),
        ("`site name` != 'a'", [1, 3]),
        ("`site name` in ('it''s', \"é\")", [1, 3]),
        ("PRODUCT/mode > 'a'", [1, 3]),
        ("label == PRODUCT/mode", [0, 3]),
        ('label == "\'; DROP TABLE t; --"', []),
    ],
)
def test_the_rows_that_are_kept(text, rows):
    where = pickle.loads(pickle.dumps(parse_where(text).typed(KINDS)))
    assert list(np.flatnonzero(where.holds(COLUMNS))) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", r"__import__\(...\) is a call"),
        ("abs(z) > 1", "is a call"),
        ("z.real > 1", "z.real is an attribute"),
        ("time.month.__class__", "is an attribute"),
        ("z[0] > 1", r"has '\['"),
        ("z + 1 > 2", "no arithmetic"),
        ("time > 2020-01-01", "date goes in quotes"),
        ("z = 1", "Write =="),
        ("(z > 1) & (z < 2)", "words and, or"),
        ("class == 2 or 9", "9 is a value"),
        ("'site name' == 'a'", "backticks"),
        ("label == 'a", "never closed"),
        ("class in 2", "a list"),
        ("class in (2, z)", "has 'z'"),
        ("(z > 1", "ends where"),
        (" ", "ends where"),
        ("(" * 5000 + "z" + ")" * 5000, "50 deep"),
        ("not " * 5000 + "z", "50 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_the_cause_and_the_columns(text, message):
    with pytest.raises(ValueError, match=f"{message}.*It has 'z'"):
        parse_where(text, lambda: "It has 'z'.")


def test_what_is_too_long_or_not_text_is_refused():
    with pytest.raises(ValueError, match="limit is 100,000"):
        parse_where("z > 1 or " * 20_000)
    with pytest.raises(TypeError, match="must be text"):
        parse_where(COLUMNS["flag"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z == '1'", "'z', which holds numbers, with '1'"),
        ("label in ('a', 2)", "holds text, with 2"),
        ("time > 2020", "holds dates, with 2020"),
        ("time > '01/02/2020'", "such as '2024-01-31'"),
        ("time > z", "'z', which holds numbers"),
    ],
)
def test_types_are_checked_without_data(text, message):
    with pytest.raises(ValueError, match=message):
        parse_where(text).typed(KINDS)


def test_its_names_and_its_spelling():
    where = parse_where("b>a AND  `c d`=='x' or time.hour<b")
    assert (where.names, where.text_names) == (("b", "a", "c d", "time.hour"), {"c d"})
    assert repr(where) == """Where("b > a and `c d` == 'x' or time . hour < b")"""


def random_condition(rng, depth):
    if depth:
        first, second = (random_condition(rng, depth - 1) for _ in range(2))
        return f"{rng.choice(['', 'not '])}({first} {rng.choice(['and', 'or'])} {second})"
    operator = rng.choice(["==", "!=", "<", "<=", ">", ">=", "in", "not in"])
    other = f"[{rng.integers(4)}, 2]" if "in" in operator else rng.choice(["b", "1", "2", "1.5"])
    return f"{rng.choice(['a', 'b'])} {operator} {other}"


def test_it_equals_pandas_and_never_rules_out_a_row_that_holds():
    rng, n_ruled_out = np.random.default_rng(0), 0
    for _ in range(200):
        text = random_condition(rng, rng.integers(3))
        where = parse_where(text).typed({"a": "number", "b": "number"})
        columns = {
            name: rng.integers(3) + rng.integers(rng.integers(1, 4), size=6) for name in "ab"
        }
        kept = where.holds(columns)
        assert_array_equal(kept, pd.DataFrame(columns).eval(text), text)
        if not where.may_hold({n: np.array([c.min(), c.max()]) for n, c in columns.items()}):
            n_ruled_out += 1
            assert not kept.any(), text
    assert n_ruled_out > 40


@pytest.mark.parametrize(
    ("text", "ranges", "expected"),
    [
        ("z <= 0.1", {"z": np.array([0.1, 1], np.float32)}, True),
        ("z < 0.1", {"z": np.array([0.1, 1], np.float32)}, False),
        ("z < 0.1", {"z": np.array([np.nan, 1])}, True),
        ("z < 0.1", {}, True),
        ("time < '2020'", {"time": np.array(["2020", "2021"], "M8[D]")}, False),
        ("label == 'd'", {"label": pa.array(["a", "c"])}, False),
        ("label == PRODUCT/mode", dict.fromkeys(KINDS, pa.array(["a", "c"])), True),
    ],
)
def test_ranges(text, ranges, expected):
    assert parse_where(text).typed(KINDS).may_hold(ranges) == expected
