"""Samples, the paper's model, and measures of error on the unit cube."""

import itertools

import numpy as np

from dask_uat import UniformRegressor


def noisy_samples(function, n_samples, d, sigma, seed=0):
    random = np.random.default_rng(seed)
    X = random.random((int(n_samples), d))
    return X, function(X) + sigma * random.standard_normal(len(X))


def fit_paper(X, y, q, eps, **settings):
    """The paper's method is the estimator with a given q and ε, and no smoothing."""
    bounds = [(0, 1)] * X.shape[1]
    return UniformRegressor(q, eps=eps, smoothing=0, bounds=bounds, **settings).fit(X, y)


def centers(q, d):
    return np.indices((q,) * d).reshape(d, -1).T / q + 0.5 / q


def worst_error(model, function):
    """The largest error at the centres and corners of all cubes, where a smooth field has it."""
    q, d = model.q_[0], model.n_features_in_
    offsets = [(0,) * d, *itertools.product((-0.499999 / q, 0.499999 / q), repeat=d)]
    X = (centers(q, d)[:, None] + offsets).reshape(-1, d)
    return np.abs(model.predict(X) - function(X)).max()


def exponent(x, y):
    """The a of the power law y = c xᵃ that fits best."""
    return np.polyfit(np.log(x), np.log(y), 1)[0]
