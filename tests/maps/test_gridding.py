import numpy as np
import pytest

from dask_uat import SurfaceRegressor, denoise
from tests.surface.fields import scatter


@pytest.fixture(scope="module")
def model():
    X, y = scatter(1500, 0.1)
    return SurfaceRegressor().fit(X * [900, 400] + [1003, 57], y)


def assert_predicted(grid, model):
    points = np.stack(np.meshgrid(grid["x0"], grid["x1"], indexing="ij"), axis=-1).reshape(-1, 2)
    found = [grid[name].values.ravel() for name in ("prediction", "std")]
    np.testing.assert_allclose(found, model.predict(points, return_std=True), rtol=1e-12)


def test_the_default_cells_are_square_and_round(model):
    grid = model.to_xarray()
    steps = [np.diff(grid[axis]) for axis in ("x0", "x1")]
    np.testing.assert_allclose(np.concatenate(steps), 5)
    assert_predicted(grid, model)


def test_edges_lie_on_the_spacings_multiples_or_start_at_the_bounds(model):
    assert model.to_xarray(spacing=100)["x0"][[0, -1]].values.tolist() == [1050, 1950]
    assert model.to_xarray(spacing=100, align="centers")["x0"][0] == 1000
    grid = model.to_xarray(spacing=10, bounds=[(1, 31), (102, 122)], max_distance=50)
    assert grid["x0"].values.tolist() == [6, 16, 26]
    assert grid.isnull().all().to_dataarray().all()


def test_a_large_grid_is_lazy_and_a_huge_one_refused(model):
    grid = model.to_xarray(spacing=0.02)
    assert grid["prediction"].chunks is not None
    assert_predicted(grid.isel(x0=slice(1020, 1030), x1=slice(0, 5)), model)
    with pytest.raises(ValueError, match="a spacing of at least"):
        model.to_xarray(spacing=1e-4)


def test_default_cells_follow_the_gaps_between_lines():
    x, y = np.meshgrid(np.arange(0, 8000, 200.0), np.arange(0, 20_000, 20.0))
    values = np.random.default_rng(0).normal(np.sin(x / 2000 + y / 3000), 0.3)
    table = denoise(np.c_[x.ravel(), y.ravel()], values.ravel(), spacing=10, align="centers")
    grid = SurfaceRegressor().fit(table).raster(variable="prediction").grid
    assert grid.sides.tolist() == [50, 50]
