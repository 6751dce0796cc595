"""Small inputs that trip other tools."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from dask_uat import UniformRegressor, denoise
from tests.reference import UNIT, assert_same_table, cube_numbers


def column(*values):
    return np.array(values, float)[:, None]


def one_cube(y, **options):
    return denoise(np.full((len(y), 1), 0.5), y, q=1, bounds=UNIT, **options)


def unreadable(n_inputs):
    def fail(block):
        raise AssertionError("a sample was read")

    X = da.zeros((4, n_inputs)).map_blocks(fail, meta=np.empty((0, 0)))
    return X, X[:, 0]


def test_a_point_on_an_edge_is_in_the_cube_to_its_right():
    X, y = column(0.29, 0.58, 0.35, 0.57), np.arange(4.0)
    assert denoise(X, y, q=100, bounds=UNIT).index[:, 0].tolist() == [29, 35, 57, 58]
    centers = (np.arange(100)[:, None] + 0.5) / 100
    model = UniformRegressor(q=100, bounds=UNIT, smoothing=0).fit(centers, np.arange(100.0))
    np.testing.assert_allclose(model.predict(X), [29, 58, 35, 57], atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("lo", "hi", "q"),
    [(0, 1, 100), (-180, 180, 360), (636e3, 636.001e3, 977), (1e15, 1e15 + 9, 400)],
)
def test_every_edge_and_its_neighbours_follow_the_edge_rule(lo, hi, q, dtype):
    edges = (lo + (hi - lo) * np.arange(q + 1) / q).astype(dtype)
    x = np.concatenate([np.nextafter(edges, dtype(way)) for way in (-np.inf, np.inf)] + [edges])
    x = np.append(x.astype(float), lo)
    x = x[(x >= lo) & (x <= hi)]
    numbers, counts = np.unique(cube_numbers(x, lo, hi, q), return_counts=True)
    exact = x.astype(dtype) if (x.astype(dtype) == x).all() else x
    table = denoise(exact[:, None], x, q=q, bounds=[(lo, hi)])
    assert table.index[:, 0].tolist() == numbers.tolist()
    assert table.count.tolist() == counts.tolist()


def test_the_upper_bound_is_in_the_last_cube():
    table = denoise(column(180, np.nextafter(180, 0)), [1, 2], q=360, bounds=[(-180, 180)])
    assert (table.index.tolist(), table.count.tolist()) == ([[359]], [2])


def test_a_point_just_outside_is_counted():
    table = denoise(column(1, 1 + 1e-9), [1, 2], q=4, bounds=UNIT)
    assert (table.mean.tolist(), table.dropped) == ([1], {"missing": 0, "outside": 1})


def test_an_axis_with_no_spread_has_one_cube():
    table = denoise([[0, 5], [1, 5]], [2, 4], q=2)
    assert table.centers.tolist() == [[0.25, 5], [0.75, 5]]
    assert (table.q.tolist(), table.mean.tolist()) == ([2, 1], [2, 4])


@pytest.mark.parametrize("q", [2048, 2**21])
def test_large_ids(q):
    assert denoise([[1, 1, 1]], [0], q=q, bounds=UNIT * 3).index.tolist() == [[q - 1] * 3]


def test_ids_past_int64_are_refused_before_any_read():
    with pytest.raises(ValueError, match=r"int64.*2\*\*63"):
        denoise(*unreadable(19), q=10)


def test_a_huge_empty_grid_costs_only_its_occupied_cubes():
    X = np.array([[0.0] * 4, [0.5] * 4, [1.0] * 4])
    table = denoise(X, [1, 2, 3], q=1000)
    assert table.index[:, 0].tolist() == [0, 500, 999]
    model = UniformRegressor(q=1000, smoothing=0).fit(X, [1, 2, 3])
    np.testing.assert_allclose(model.predict(X + 0.1), [1, 2, 3])
    with pytest.raises(ValueError, match="TiB"):
        table.to_xarray()


def test_narrow_types_are_summed_in_float64():
    assert one_cube(np.array([2**24, 1, 1, 1, 1], np.float32)).mean.tolist() == [3355444]


@pytest.mark.parametrize("weights", [None, [2.0, 2.0, 2.0]])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_large_offset_costs_no_digits(rows, weights):
    table = one_cube(da.from_array(1e9 + np.array([1, 2, 3]), rows), sample_weight=weights)
    assert (table.mean.tolist(), table.variance.tolist()) == ([1e9 + 2], [1])


def test_merging_in_either_order():
    low, high = one_cube([0, 2]), one_cube([10, 12])
    for table in (low.merge(high), high.merge(low)):
        assert (table.count.tolist(), table.mean.tolist()) == ([4], [6])
        assert table.variance == pytest.approx([104 / 3])


def test_tables_of_other_grids_or_columns_do_not_merge():
    with pytest.raises(ValueError, match="different grids"):
        one_cube([1]).merge(denoise(column(0.5), [1], q=2, bounds=UNIT))
    with pytest.raises(ValueError, match="different columns"):
        one_cube(pd.Series([1], name="depth")).merge(one_cube(pd.Series([1], name="height")))


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_missing_values_are_counted(missing):
    table = denoise(column(0.1, 0.1, 0.1, 0.9), [4, missing, 8, missing], q=2, bounds=UNIT)
    assert (table.count.tolist(), table.mean.tolist()) == ([2], [6])
    assert table.dropped == {"missing": 2, "outside": 0}


def test_automatic_bounds_are_those_of_the_usable_rows():
    X, y = column(0, 1, 50, 60, np.nan), [1, 2, np.nan, 3, 4]
    table = denoise(X, y, q=2, sample_weight=[1, 1, 1, 0, 1])
    assert (table.bounds.tolist(), table.dropped["missing"]) == ([[0, 1]], 2)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_weights_are_reliabilities(scale):
    table = one_cube([1, 5, np.nan, 9], sample_weight=scale * np.array([1, 3, 10, 0]))
    assert table.count.tolist() == [2]
    assert (table.mean, table.variance) == (pytest.approx([4]), pytest.approx([8]))


def test_a_negative_weight_is_an_error():
    with pytest.raises(ValueError, match=r"negative \(-2\)"):
        one_cube([1, 2], sample_weight=[1, -2])


def test_big_endian_arrays_are_read_and_left_alone():
    X, y = column(0.1, 0.7, 0.8), np.array([1.0, 2, 4])
    swapped = X.astype(">f8"), y.astype(">f4")
    before = [array.tobytes() for array in swapped]
    assert_same_table(denoise(*swapped, q=2), denoise(X, y, q=2))
    assert [array.tobytes() for array in swapped] == before


def test_chunks_need_not_match_but_lengths_must():
    X, y = column(0.1, 0.2, 0.8, 0.9), np.array([1.0, 2, 4, 8])
    lazy = da.from_array(X, ((2, 2), 1)), da.from_array(y, ((3, 1),))
    assert_same_table(denoise(*lazy, q=2), denoise(X, y, q=2))
    with pytest.raises(ValueError, match=r"4.*3"):
        denoise(lazy[0], lazy[1][:3], q=2)


def test_whole_number_outputs_get_the_same_classes_on_any_chunking():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 1))
    y = np.floor(64 * X[:, 0]) % 41
    model = UniformRegressor(q=64, eps=8, smoothing=0, bounds=UNIT)
    labels = [model.fit(da.from_array(X, n), da.from_array(y, n)).labels_ for n in (97, 500, 3000)]
    assert model.n_clusters_ == 41
    assert labels[0].tolist() == labels[1].tolist() == labels[2].tolist()


@pytest.mark.parametrize("bounds", [None, UNIT])
def test_nothing_usable_says_why(bounds):
    with pytest.raises(ValueError, match="no rows"):
        denoise(np.empty((0, 1)), [], q=2, bounds=bounds)
    with pytest.raises(ValueError, match="2 have a missing"):
        denoise(column(0.1, np.nan), [np.nan, 1], q=2, bounds=bounds)


@pytest.mark.parametrize("settings", [{}, {"q": 8}, {"q": 8, "smoothing": 1.5}, {"q": None}])
def test_a_constant_output_is_one_class(settings):
    X = np.random.default_rng(0).random((200, 2))
    model = UniformRegressor(**settings).fit(X, np.full(200, 7))
    assert model.n_clusters_ == 1
    assert model.predict(X + 0.01).tolist() == [7] * 200


@pytest.mark.parametrize(
    ("x", "spacing", "given", "bounds", "q"),
    [
        ((0.3, 9.2), 2, None, (0, 10), 5),
        ((-3, 4), 2, None, (-4, 4), 4),
        ((0.3, 1.1), 0.1, None, (0.3, 1.1), 8),
        ((1, 2), 2, [(0.5, 5)], (0.5, 6.5), 3),
        ((0, 1.1), 0.1, [(0, 1.1)], (0, 1.1), 11),
    ],
)
def test_a_spacing_is_exact(x, spacing, given, bounds, q):
    table = denoise(column(*x), [1, 2], spacing=spacing, bounds=given)
    assert (table.q.tolist(), table.n_samples) == ([q], 2)
    assert table.bounds[0] == pytest.approx(bounds, abs=1e-12)


def test_a_time_axis_takes_dates_and_durations():
    times = pd.DataFrame({"t": pd.to_datetime(["2020-01-01 12:00", "2020-01-02 12:00", None])})
    table = denoise(
        times, [1, 2, 3], spacing=pd.Timedelta("1D"), bounds=[("2020-01-01", "2020-01-03")]
    )
    assert (table.index.tolist(), table.dropped["missing"]) == ([[0], [1]], 1)
    np.testing.assert_array_equal(table.to_xarray()["t"], times["t"][:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give q"),
        ({"q": 2, "spacing": 1}, "Give one of them"),
        ({"q": 0}, "whole number"),
        ({"q": 2.5}, "whole number"),
        ({"q": [1, 2, 3]}, "3 values"),
        ({"spacing": -1}, "above 0"),
        ({"q": 2, "bounds": [(1, 0), (0, 1)]}, "lo <= hi"),
        ({"q": 2, "bounds": [(0, np.inf), (0, 1)]}, "finite"),
        ({"q": 2, "bounds": UNIT}, "each of 2 inputs"),
    ],
)
def test_a_bad_grid_is_refused_before_any_read(options, message):
    with pytest.raises(ValueError, match=message):
        denoise(*unreadable(2), **options)
