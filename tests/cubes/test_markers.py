import warnings

import dask.array as da
import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from tests.reference import UNIT

RNG = np.random.default_rng(0)
X = RNG.random((1000, 2))
DEPTH = 50 + RNG.standard_normal(1000)


def marked(values, marker, dtype=float):
    values = values.astype(dtype)
    values[::50] = marker
    return values


@pytest.mark.parametrize(
    ("marker", "dtype", "text"),
    [
        (-9999, float, "-9999"),
        (1e20, np.float32, r"1e\+20"),
        (-999.9, np.float32, "-999.9"),
        (9.969209968386869e36, float, r"9.96921e\+36"),
        (-32768, np.int16, "-32768"),
        (-32766, np.int16, "-32766"),
        (-9998, float, "-9998"),
        (-888, float, "-888"),
        (-99990, float, "-99990"),
        (9.9e37, float, r"9.9e\+37"),
    ],
)
def test_a_marker_among_good_values_is_named_once(marker, dtype, text):
    y = da.from_array(marked(DEPTH, marker, dtype), 130)
    with pytest.warns(UserWarning, match=f"'y0' is {text} in 20 of 1,000.*nodata={text} ") as seen:
        denoise(X, y, q=2, statistics="median")
    assert len(seen) == 1


def test_a_marker_that_was_widened_from_float32_is_given_in_full():
    with pytest.warns(UserWarning, match=r"float64 or text, give nodata=1.0000000200408773e\+20"):
        denoise(X, marked(DEPTH, 1e20, np.float32).astype(float), q=2)


def test_several_markers_beside_missing_values_are_all_named():
    y = marked(DEPTH, -9999)
    y[1:3], y[3], y[4] = -999, np.nan, np.inf
    with pytest.warns(UserWarning, match="nodata") as seen:
        denoise(X, y, q=1000, bounds=UNIT * 2)
    assert [str(each.message).split()[4] for each in seen] == ["-9999", "-999"]


@pytest.mark.parametrize(
    "options", [{}, {"period": [360, None], "bounds": [(0, 360), (0, 1)]}, {"q": None}]
)
def test_a_marker_in_an_input_reaches_an_estimator(options):
    points = np.c_[marked(X[:, 0], -9999), X[:, 1]]
    with pytest.warns(UserWarning, match="nodata") as seen:
        UniformRegressor(**{"q": 2, **options}).fit(points, np.round(DEPTH))
    assert sum("input 'x0' is -9999" in str(each.message) for each in seen) == 1


def test_a_resumed_job_still_warns(tmp_path):
    for _ in range(2):
        with pytest.warns(UserWarning, match="nodata=-9999"):
            denoise(X, marked(DEPTH, -9999), q=2, checkpoint=tmp_path)


@pytest.mark.parametrize(
    "y",
    [
        np.round(np.linspace(-10_500, -9501, 1000)),
        np.round(np.linspace(-9999, -9000, 1000)),
        np.maximum(np.round(RNG.normal(-9990, 10, 1000)), -9999),
        np.resize(np.linspace(0, 999, 1000), 1000),
        np.full(1000, 999),
        np.resize(np.arange(-9999, -9990), 1000),
    ],
)
def test_real_values_that_reach_a_marker_draw_no_warning(y):
    with warnings.catch_warnings(action="error"):
        denoise(da.from_array(X, (7, 2))[:300], da.from_array(y, 7)[:300], q=2)
        denoise(X, y, q=2)


def test_a_marker_in_rows_that_are_left_out_draws_no_warning():
    with warnings.catch_warnings(action="error"):
        denoise(X, marked(DEPTH, -9999), q=2, sample_weight=marked(np.ones(1000), 0))
