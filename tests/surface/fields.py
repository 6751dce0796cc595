"""Known fields, and cubic B-splines written out plainly."""

import numpy as np
from scipy.interpolate import BSpline

CUBIC = BSpline.basis_element([-2, -1, 0, 1, 2], extrapolate=False)


def waves(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])


def hills(X):
    """Detail at several scales."""
    x, y = X.T
    return waves(X) + 0.3 * np.sin(31 * x + 17 * y) + 0.1 * np.cos(70 * y) * np.sin(55 * x)


def scatter(n, sigma, field=waves, d=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.random((n, d))
    return X, field(X) + sigma * random.standard_normal(n)


def queries(n=5000, d=2):
    return np.random.default_rng(99).random((n, d))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def assert_honest(errors, reported):
    """Right errors pass, and those that are half or three times as large do not."""
    sizes = np.abs(errors) / reported
    assert np.mean(sizes <= 2) >= 0.88
    assert 0.33 <= np.median(sizes) <= 0.8
    assert 0.7 <= rms(reported) / rms(errors) <= 2


def design(lattices, level, ids, points):
    """n × K: the spline of each knot at each point."""
    index = np.column_stack(np.unravel_index(ids, lattices.shape(level)))
    steps = points[:, None] / lattices.spacing(level) - (index - 1)
    turns = np.arange(-4, 5)[:, None, None, None] * lattices.intervals(level)
    values = np.nan_to_num(CUBIC(steps + turns))
    return np.where(lattices.periodic, values.sum(axis=0), values[4]).prod(axis=2)
