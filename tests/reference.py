"""Fields to sample, and plain NumPy and pandas versions of the fast paths."""

import numpy as np
import pandas as pd

UNIT = [(0, 1)]


def waves(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])


def noisy_waves(n_rows, seed=0, sigma=0.5):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    return X, waves(X) + sigma * rng.standard_normal(n_rows)


def lattice(n_steps, d=2):
    """Points that cover the unit cube, its faces included."""
    axes = np.meshgrid(*[np.linspace(0, 1, n_steps)] * d, indexing="ij")
    return np.column_stack([axis.ravel() for axis in axes])


def cube_numbers(x, lo, hi, q):
    edges = lo + (hi - lo) * np.arange(q) / q
    return np.searchsorted(edges, np.asarray(x, float), side="right") - 1


def grouped(X, y, q, bounds):
    """The count, mean and variance by cube, from a pandas group-by."""
    numbers = [cube_numbers(x, *ends, n) for x, ends, n in zip(X.T, bounds, q, strict=True)]
    return pd.Series(np.asarray(y, float)).groupby(numbers).agg(["count", "mean", "var"])


def assert_matches_group_by(table, X, y):
    expected = grouped(X, y, table.q, table.bounds)
    np.testing.assert_array_equal(table.index, expected.index.to_frame().to_numpy())
    np.testing.assert_array_equal(table.count, expected["count"])
    np.testing.assert_allclose(table.mean, expected["mean"], rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(table.variance, expected["var"], rtol=1e-7, atol=1e-9)


def assert_same_table(table, other):
    assert table.dropped == other.dropped
    for name in ("bounds", "q", "index", "count"):
        np.testing.assert_array_equal(getattr(table, name), getattr(other, name))
    for name in ("weight", "mean", "variance"):
        np.testing.assert_allclose(getattr(table, name), getattr(other, name), rtol=1e-8, atol=1e-9)


def kernel_weights(at, index, smoothing):
    """The truncated Gaussian between two sets of cubes, given by their numbers."""
    steps, sigma = at[:, None] - index[None], np.asarray(smoothing, float)
    gaussian = np.exp(-0.5 * (steps / np.where(sigma > 0, sigma, 1)) ** 2)
    return np.prod(gaussian * (np.abs(steps) <= np.floor(3 * sigma + 0.5)), axis=2)


def nearest_rows(keys, queries):
    """By the max-norm, then the Euclidean distance, then the row."""
    gaps = np.abs(queries[:, None] - keys[None])
    return np.array([np.lexsort(((g**2).sum(axis=1), g.max(axis=1)))[0] for g in gaps])
