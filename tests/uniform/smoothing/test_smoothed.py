from pathlib import Path

import dask
import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from dask_uat.uniform.smoothing.choosing.scoring import score
from dask_uat.uniform.smoothing.convolving import dense, merged_lines, searched_windows
from dask_uat.uniform.smoothing.convolving.smoothed import smooth
from tests.reference import UNIT, kernel_weights, nearest_rows, noisy_waves
from tests.test_architecture import imports

CASES = [
    ((40,), (2.5,)),
    ((9, 12), (1.0, 2.0)),
    ((70, 90), (1.41, 0.71)),
    ((5, 1, 60), (1.0, 3.0, 0.0)),
    ((30, 25, 20), (2.0, 1.5, 1.0)),
]


def samples(q, n_rows=150):
    rng = np.random.default_rng(len(q))
    return rng.random((n_rows, len(q))), 1e6 + rng.standard_normal((n_rows, 2)), rng


@pytest.mark.parametrize(("q", "smoothing"), CASES)
def test_three_ways_to_convolve_agree_with_numpy(q, smoothing):
    X, y, rng = samples(q)
    table = denoise(X, y, q=q, bounds=UNIT * len(q))
    radii = [min(int(3 * s), n - 1) for s, n in zip(smoothing, q, strict=True)]
    taps = [rng.random((2, 2 * radius + 1)) for radius in radii]
    ids = np.arange(0, table.grid.n_cells, 1 + table.grid.n_cells // 999)
    expected = np.broadcast_to(table.mean, (len(ids), *table.mean.shape))
    for axis, radius in enumerate(radii):
        steps = table.index[None, :, axis] - table.grid.index(ids)[:, None, axis]
        weights = taps[axis].T[np.clip(steps + radius, 0, 2 * radius)]
        expected = expected * weights * (np.abs(steps) <= radius)[..., None]
    for module in (dense, merged_lines, searched_windows):
        found = module.convolve_at(table.grid, table.ids, table.mean, taps, ids)
        np.testing.assert_allclose(found, expected.sum(axis=1))


@pytest.mark.parametrize(("q", "smoothing"), CASES)
def test_values_and_errors_are_kernel_weighted(q, smoothing):
    X, y, rng = samples(q)
    X[:20], weight = X[20:40], rng.random(len(X)) + 0.1
    table = denoise(X, y, q=q, bounds=UNIT * len(q), sample_weight=weight)
    surface = smooth(table, smoothing, table.moments.pooled_variance)
    cells = table.grid.index(np.arange(table.grid.n_cells))
    reach = np.floor(2 * np.array(smoothing) + 0.5)
    in_reach = (np.abs(cells[:, None] - table.index) <= reach).all(axis=2).any(axis=1)
    assert surface.ids.tolist() == np.flatnonzero(in_reach).tolist()
    k = kernel_weights(cells[in_reach], table.index, smoothing)
    totals = (k @ table.weight)[:, None]
    np.testing.assert_allclose(surface.values, k * table.weight @ table.mean / totals, rtol=1e-14)
    variance = np.where(np.isnan(table.variance), table.moments.pooled_variance, table.variance)
    squares = table.weight * table.moments.typical_weight
    np.testing.assert_allclose(surface.errors, np.sqrt(k**2 * squares @ variance) / totals)


@pytest.mark.parametrize(("q", "smoothing"), [*CASES, ((20, 20), (0, 0)), ((300, 300), (1, 1))])
def test_the_score_is_the_leave_one_out_error(q, smoothing):
    X, y, _ = samples(q)
    index = np.floor(X * q)
    order = np.lexsort(index.T[::-1])
    index, X, y = index[order], X[order], y[order] - 1e6
    k = kernel_weights(index, index, smoothing) - np.eye(len(X))
    for row in np.flatnonzero(k.sum(axis=1) == 0):
        others = np.delete(index, row, axis=0)
        k[row] = (index == others[nearest_rows(others, index[[row]])]).all(axis=1)
    expected = np.mean((k @ y / k.sum(axis=1, keepdims=True) - y) ** 2, axis=0)
    found = score(denoise(X, y, q=q, bounds=UNIT * len(q)), smoothing, 10**6)
    np.testing.assert_allclose(found.errors, expected)


def test_many_outputs_score_as_each_does_alone():
    X, y = noisy_waves(300)
    outputs = y[:, None] * np.arange(1, 31) + np.random.default_rng(0).normal(size=(300, 30))
    tables = [denoise(X, each, q=16) for each in (outputs, *outputs.T)]
    together, *alone = (score(table, (1, 1), 10**6).errors for table in tables)
    np.testing.assert_allclose(together, np.concatenate(alone))


def test_one_heavy_sample_does_not_swamp_the_score():
    table = denoise([[0.1], [0.2]], [0, 1], q=1, sample_weight=[1, 1e-6])
    assert score(table, [0], 10).errors[0] < 3


def test_past_max_cubes_only_occupied_cubes_are_keys():
    X, y = noisy_waves(300)
    settings = {"q": 200, "smoothing": 9, "eps": 0.1}
    full = UniformRegressor(**settings).fit(X, y)
    with dask.config.set({"uat.max-cubes": 1000}), pytest.warns(UserWarning, match="max-cubes"):
        model = UniformRegressor(**settings).fit(X, y)
    np.testing.assert_array_equal(model.keys_, model.table_.centers)
    np.testing.assert_allclose(model.predict(X), full.predict(X), atol=0.05)


def test_a_kernel_too_wide_to_compute_is_refused():
    X, y = noisy_waves(100_000)
    with pytest.raises(ValueError, match="too wide"):
        UniformRegressor(q=10**7, smoothing=1e6).fit(X[:, 0], y)


def test_convolving_never_imports_choosing():
    for path in Path(dense.__file__).parent.glob("*.py"):
        assert not [name for name in imports(path) if "choosing" in name], path
