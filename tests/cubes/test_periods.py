import warnings
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_uat import denoise, load
from dask_uat.cubes.geometry.periods import unwrapped_bounds
from dask_uat.samples import Schema, as_samples
from tests.cubes.test_numbers import unreadable

RNG = np.random.default_rng(0)


def along(x, **options):
    return denoise(np.array(x, float), np.arange(len(x)), **options)


def parts_of_dates(values, period):
    samples = as_samples(np.array(values, float), np.arange(len(values)), None)
    samples.schema = replace(samples.schema, periods=(period,), date_parts=(0,))
    return samples


@pytest.mark.parametrize(
    ("x", "bounds"),
    [
        (np.r_[170:181, -180:-169], [170, 190]),
        ([-115.123, -110, -105.7], [-115.123, -105.7]),
        ([-110, 251, 255], [-110, -105]),
        ([355, 5, 359], [355, 365]),
        ([7.5], [7.5, 7.5]),
        (np.r_[0:100:0.5, 110:360:0.5], [110, 459.5]),
        (RNG.uniform(-180, 180, 2000), [-180, 180]),
        (RNG.uniform(0, 360, 200_000), [0, 360]),
        (RNG.uniform(-1000, 1000, 2000), [0, 360]),
        (np.r_[-180:181:2], [-180, 180]),
        (np.r_[20.5:380], [20.5, 380.5]),
    ],
)
def test_a_periodic_axis_is_cut_at_its_widest_gap(x, bounds):
    table = along(x, q=4, period=360)
    assert (table.bounds.tolist(), table.n_samples) == ([bounds], len(x))


@given(
    st.integers(0, 2**32), st.sampled_from([360, 2 * np.pi, 86_400]), st.sampled_from([1, 10**6])
)
def test_whole_turns_change_nothing_and_lose_no_sample(seed, period, most_turns):
    rng = np.random.default_rng(seed)
    x = period * (rng.random() + rng.random(50) / 3)
    turned = x + period * rng.integers(-most_turns, most_turns + 1, 50)
    plain = along(x, q=5, statistics="centroid")
    table = denoise(
        da.from_array(turned, 20), np.arange(50), q=5, period=period, statistics="centroid"
    )
    assert table.count.tolist() == plain.count.tolist()
    np.testing.assert_allclose(
        table["centroid"] - table.bounds[0, 0], plain["centroid"] - x.min(), atol=1e-8 * period
    )


def test_both_ends_of_a_whole_period_are_one_place(tmp_path):
    along([0, 360, -0.5, 720.5], spacing=90, bounds=[(0, 360)], period=360).save(tmp_path / "t")
    table = load(tmp_path / "t")
    assert (table.index.tolist(), table.count.tolist()) == ([[0], [3]], [3, 1])
    assert table.summary()["periods"] == [360]


@pytest.mark.parametrize("bounds", [(170, 190), (170, -170), (-190, -170)])
def test_given_bounds_may_cross_the_seam(bounds):
    table = along([175, -175, 0], q=2, bounds=[bounds], period=[360])
    assert (table.mean.tolist(), table.dropped["outside"]) == ([0, 1], 1)


@pytest.mark.parametrize(("name", "n_used"), [("longitude", 3), ("x", 1)])
def test_a_longitude_in_the_other_convention_is_inside_given_bounds(name, n_used):
    frame = pd.DataFrame({name: [-114.0, -106, 246, 0, 610]})
    assert denoise(frame, np.ones(5), q=2, bounds=[(245, 255)]).n_samples == n_used


def test_readers_may_skip_only_what_no_wrapping_brings_inside():
    schema = Schema(4, 1, input_names=("lon", "lon_2", "a", "b"), periods=(None, None, 24, None))
    bounds = unwrapped_bounds(np.array([(10, 20), (245, 255), (1, 2), (3, 4)]), schema)
    assert bounds.tolist() == [[10, 20], [-115, 255], [-np.inf, np.inf], [3, 4]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_lattice_is_centred_or_draws_a_warning(dtype):
    X = np.stack(np.meshgrid(*[np.arange(39) * 0.1] * 2, indexing="ij"), axis=-1).reshape(-1, 2)
    with warnings.catch_warnings(action="error"):
        table = denoise(X.astype(dtype), X[:, 0], spacing=0.1, align="centers")
        denoise(X.astype(dtype), X[:, 0], spacing=0.3)
    assert table.q.tolist() == [39, 39]
    np.testing.assert_allclose(table.centers, X, atol=1e-12)
    with pytest.warns(UserWarning, match="'x0' lie on the edges.*align='centers'"):
        denoise(X.astype(dtype), X[:, 0], spacing=0.1)
    with pytest.warns(UserWarning, match="align='edges'"):
        denoise(X + 0.05, X[:, 0], spacing=0.1, align="centers")


@pytest.mark.parametrize("period", [None, 12])
def test_whole_numbers_get_a_cube_each(period):
    table = along(range(1, 13), spacing=1, align="centers", period=period)
    assert table.centers[:, 0].tolist() == list(range(1, 13))


def test_centred_cubes_all_round_a_circle_meet_once():
    table = along(RNG.uniform(0, 360, 5000), spacing=10, align="centers", period=360)
    assert (table.bounds.tolist(), table.n_samples) == ([[-5, 355]], 5000)


@pytest.mark.parametrize(
    ("values", "period", "grid"),
    [
        (range(1, 13), 12, {"spacing": 1}),
        (range(1, 13), 12, {"q": 12}),
        (range(1, 13), 12, {"spacing": 1, "bounds": [(1, 12)]}),
        (range(24), 24, {"spacing": 1, "bounds": [(0, 24)]}),
        (range(24), 24, {"spacing": 1}),
        (range(1, 366), 366, {"spacing": 1}),
        (range(1990, 2000), None, {"spacing": 1}),
    ],
)
def test_parts_of_dates_are_centred_unasked(values, period, grid):
    with warnings.catch_warnings(action="error"):
        table = denoise(parts_of_dates(values, period), **grid)
    assert table.centers[:, 0].tolist() == list(values)


def test_a_winter_is_one_season():
    table = denoise(parts_of_dates([1, 2, 12], 12), spacing=1)
    assert (table.centers[:, 0].tolist(), table.mean.tolist()) == ([12, 13, 14], [2, 0, 1])


def test_durations_may_be_text():
    times = pd.DataFrame({"t": pd.to_datetime(["2020-01-01 03:10", "2020-03-05 04:20"]), "x": 0.5})
    assert denoise(times, [1, 2], spacing=("30D", 2)).grid.sides.tolist() == [30 * 86_400, 2]
    assert len(denoise(times, [1, 2], spacing=("6h", "2"), period=("1D", None))) == 1
    with pytest.raises(ValueError, match="'1M', which is no number and no duration"):
        denoise(times, [1, 2], spacing=("1M", 2))
    with pytest.raises(ValueError, match="'x' holds no dates"):
        denoise(times, [1, 2], spacing="30D")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": [360, 0]}, "period.*above 0"),
        ({"period": [1, 2, 3]}, "period has 3 values"),
        ({"align": "middle"}, "'edges' or 'centers'"),
    ],
)
def test_bad_settings_are_refused_before_any_read(options, message):
    with pytest.raises(ValueError, match=message):
        denoise(*unreadable(2), spacing=1, **options)


@pytest.mark.parametrize("other", [{"period": 180}, {"align": "centers"}])
def test_a_checkpoint_knows_its_period_and_alignment(other, tmp_path):
    options = {"spacing": 7, "period": 360, "checkpoint": tmp_path}
    for _ in range(2):
        assert along([-171, 171], **options).bounds.tolist() == [[168, 189]]
    with pytest.raises(ValueError, match="another grid"):
        along([-171, 171], **options | other)
