from dataclasses import replace

import numpy as np
import pytest

from dask_uat import SurfaceRegressor, load, store
from tests.surface.fields import scatter


@pytest.fixture(scope="module")
def model():
    return SurfaceRegressor().fit(*scatter(300, 0.1))


@pytest.fixture(scope="module")
def line():
    x = np.linspace(0, 1, 200)
    return SurfaceRegressor().fit(np.column_stack([x, np.full(200, -1e300)]), np.sin(6 * x))


def test_the_bound_covers_an_axis_with_no_spread(line):
    x = np.linspace(0, 1, 1001)
    errors = line.predict(np.column_stack([x, np.full(1001, -1e300)])) - np.sin(6 * x)
    assert np.abs(errors).max() <= line.error_bound(lipschitz=[6, 0], sigma=0) < 0.2


def test_a_query_that_overflows_an_axis_with_no_spread_gets_the_nearest_value(line):
    assert line.predict([[0.5, np.finfo(float).max]]) == line.predict([[0.5, -1e300]])


def test_std_grows_off_an_axis_with_no_spread(line):
    values, std = line.predict([[0.5, -1e300], [0.5, 0]], return_std=True)
    assert values[0] == values[1]
    assert std[0] < 0.01 < 0.3 < std[1] < 10


def test_one_sample_has_a_bound_and_a_cell_centred_on_it():
    model = SurfaceRegressor().fit([[1.0, 2.25]], [3.0])
    assert model.error_bound(lipschitz=1, sigma=0) == pytest.approx(0, abs=1e-9)
    grid = model.to_xarray(max_distance=0)
    assert (grid["x0"].item(), grid["x1"].item(), grid["prediction"].item()) == (1, 2.25, 3)


def test_rows_that_are_all_missing_have_no_slope(model):
    np.testing.assert_array_equal(model.gradient([[np.nan, 0.5]]), [[np.nan, np.nan]])


def test_std_grows_beyond_the_bounds_of_a_plane():
    X = scatter(300, 0.0)[0]
    model = SurfaceRegressor().fit(X, X @ [3, -2])
    queries = np.array([[0.5, 0.5], [1.5, 0.5], [0.5, -4], [2, -1]])
    values, std = model.predict(queries, return_std=True)
    np.testing.assert_allclose(std, np.abs(values - queries @ [3, -2]), rtol=0.01, atol=1e-9)


def test_the_scatter_of_a_statistic_is_not_taken_for_sigma():
    model = SurfaceRegressor(0.25, statistic="median").fit(*scatter(300, 0.1))
    with pytest.raises(ValueError, match="Give sigma"):
        model.error_bound(lipschitz=8)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_default_grid_follows_the_inputs_scale(model, scale):
    X, y = scatter(300, 0.1)
    assert SurfaceRegressor().fit(X * scale, y).to_xarray().sizes == model.to_xarray().sizes


@pytest.mark.parametrize("width", [1e6, 1e8])
def test_bounds_that_leave_the_samples_few_cubes_draw_a_warning(width):
    with pytest.warns(UserWarning, match="bounds are so much wider"):
        SurfaceRegressor(bounds=[(-width, width)] * 2).fit(*scatter(300, 0.1))


@pytest.mark.parametrize(
    ("part", "name", "alter"),
    [
        ("head", "frame", lambda a: a * [[np.nan], [1], [1]]),
        ("head", "frame", lambda a: a * [[1], [0], [1]]),
        ("head", "frame", lambda a: a * [[1], [1], [64]]),
        ("head", "tiles", lambda a: a / 64),
        ("head", "tiles", lambda a: a[:, :, :1]),
        ("head", "regions", lambda a: a * np.nan),
        ("head", "steps", lambda a: np.hstack([a, a])),
        ("region-0", "occupied", lambda a: a + 2**50),
        ("region-0", "cubes", lambda a: a[::-1]),
        ("region-0", "worth", lambda a: a[1:]),
    ],
)
def test_an_altered_store_is_refused(model, tmp_path, part, name, alter):
    model.save(tmp_path / "good")
    kind, record = store.read(tmp_path / "good", None)
    parts = store.load_parts(dict(record.parts))
    arrays = parts[part].arrays | {name: alter(parts[part].arrays[name])}
    parts[part] = replace(parts[part], arrays=arrays)
    store.write(
        tmp_path / "bad", kind, replace(record, parts=parts), overwrite=False, storage_options=None
    )
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "bad").predict([[0.5, 0.5]], max_distance=1)
