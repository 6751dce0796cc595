from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_uat import denoise
from tests.reference import assert_same_table


def assert_merges_as_one(X, first, **options):
    y, options = X.sum(axis=1), {**options, "statistics": ["centroid", "min"]}
    a, b = (denoise(X[rows], y[rows], **options) for rows in (first, ~first))
    whole = denoise(X, y, **options)
    for table in (a.merge(b), b.merge(a)):
        assert_same_table(table, whole)
        np.testing.assert_allclose(table["centroid"], whole["centroid"], rtol=1e-13)
        np.testing.assert_array_equal(table["min"], whole["min"])


@given(
    st.integers(0, 2**32),
    st.sampled_from([0.1, 1 / 3, 7, 1e-3]),
    st.sampled_from([0, -50, 636e3, 1.7e9]),
    st.sampled_from([2, 30, 10**5]),
    st.sampled_from(["edges", "centers"]),
    st.integers(1, 29),
)
def test_tables_of_one_spacing_merge_whatever_their_bounds(seed, side, origin, q, align, n_first):
    rng = np.random.default_rng(seed)
    cubes = round(origin / side) + rng.integers(q, size=(30, 2)) + rng.uniform(0.1, 0.4, (30, 2))
    assert_merges_as_one(cubes * side, np.arange(30) < n_first, spacing=side, align=align)


@pytest.mark.parametrize("align", ["edges", "centers"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((170, 180), (-180, -170)),
        ((-115, -105), (250, 260)),
        ((0, 10), (340, 350)),
        ((-180, 0), (0, 180)),
        ((0, 360), (10, 20)),
    ],
)
def test_tables_meet_round_a_circle(first, second, align):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(*first, 3000), rng.uniform(*second, 3000)])
    options = {"spacing": 2, "period": [360, None], "align": align}
    assert_merges_as_one(np.c_[x, 5 * rng.random(6000)], np.arange(6000) < 3000, **options)


def table_with(schema=(), x=(0.3, 2.2), **options):
    table = denoise(np.array(x), [1, 2], **{"spacing": 1, **options})
    return replace(table, schema=replace(table.schema, **dict(schema)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"spacing": 2}, "different grids"),
        ({"spacing": 1.001}, "different grids"),
        ({"align": "centers"}, "different grids.*same spacing and align"),
        ({"period": 360}, "different periods"),
        ({"statistics": "max"}, "Only some of the tables hold max"),
    ],
)
def test_tables_that_disagree_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        table_with().merge(table_with(**other))


def test_coordinate_systems_and_units_are_kept_and_must_agree():
    known = table_with({"crs": "EPSG:32610", "output_units": ("m",)})
    for table in (known.merge(table_with()), table_with().merge(known)):
        assert (table.crs, table.summary()["output_units"]) == ("EPSG:32610", ["m"])
    with pytest.raises(ValueError, match="coordinate system"):
        known.merge(table_with({"crs": "EPSG:32611"}))
    with pytest.raises(ValueError, match=r"'m'.*'ft'"):
        known.merge(table_with({"output_units": ("ft",)}))


def test_turns_that_the_spacing_does_not_divide_are_refused():
    west, east = (table_with(x=x, spacing=7, period=360) for x in ((-179, -170), (170, 179)))
    with pytest.raises(ValueError, match="period 360, which their spacing of 7 does not divide"):
        west.merge(east)
