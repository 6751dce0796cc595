"""The lecture: a small penalty overfits and a large one underfits."""

import numpy as np

from dask_uat import RandomFeatureRegressor
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers, noisy_samples

SIGMA = 0.3
GRID = centers(50, 2)


def field(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])


def errors(ridge, seed):
    """The mean squared error on the samples, and that expected on new noisy ones."""
    X, y = noisy_samples(field, 100, 2, SIGMA, seed)
    model = RandomFeatureRegressor(256, ridge=ridge, random_state=seed).fit(X, y)
    excess = np.mean((model.predict(GRID) - field(GRID)) ** 2)
    return np.mean((model.predict(X) - y) ** 2), excess + SIGMA**2


def run(small):
    ridges, seeds = np.logspace(-12, 0, 7 if small else 13), range(1 if small else 9)
    train, test = np.median([[errors(ridge, seed) for seed in seeds] for ridge in ridges], axis=1).T
    figure, axis = panels(1)
    axis.loglog(ridges, test, "o-", label="new samples")
    axis.loglog(ridges, train, "s-", label="training samples")
    axis.axhline(SIGMA**2, color="k", linestyle=":", label="noise")
    axis.set(xlabel="ridge λ", ylabel="mean squared error", ylim=(1e-3, None))
    has_valley = min(test[0], test[-1]) > 1.5 * test.min() and np.all(np.diff(train) > 0)
    claim = "Lecture: a ridge trades overfitting against underfitting"
    numbers = {"ridge": ridges, "train": train, "test": test}
    return Result(figure, numbers, {claim: verdict(has_valley)})
