"""The lecture: a Barron function against width and dimension.

The target is sin(C t), where t is the position along the diagonal of [-1, 1]^d. Its Barron norm
is C in every dimension. Barron's neurons are drawn with the target in hand; random features are
a fixed basis.
"""

import numpy as np

from dask_uat import RandomFeatureRegressor
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import exponent

BARRON_NORM = 3.0


def along(X):
    return X.sum(axis=1) / np.sqrt(X.shape[1])


def target(X):
    return np.sin(BARRON_NORM * along(X))


def sampled_network(X, width, random):
    """Maurey's sample of f(t) = ∫ f′(b) db from 0 to t, with a threshold neuron for each b."""
    radius = np.sqrt(X.shape[1])
    b = random.uniform(-radius, radius, width)
    fires = np.sign(b) * (along(X)[:, None] - b) > 0
    return fires @ (np.sign(b) * BARRON_NORM * np.cos(BARRON_NORM * b)) * 2 * radius / width


def errors(d, width, n_samples):
    """The mean squared errors of Barron's neurons and of random features."""
    random = np.random.default_rng(d)
    train, test = random.uniform(-1, 1, (n_samples, d)), random.uniform(-1, 1, (1000, d))
    networks = np.array([sampled_network(test, width, random) for _ in range(n_samples // 400)])
    fitted = RandomFeatureRegressor(width, ridge=1e-12).fit(train, target(train)).predict(test)
    return np.mean((networks - target(test)) ** 2), np.mean((fitted - target(test)) ** 2)


def run(small):
    widths = np.array([16, 64, 256] if small else [16, 64, 256, 1024])
    dimensions, n_samples = ((2, 16), 8000) if small else ((2, 4, 8, 16), 20_000)
    figure, axes = panels(2)
    numbers = {"widths": widths, "barron": {}, "random": {}}
    for d in dimensions:
        table = np.transpose([errors(d, width, n_samples) for width in widths])
        bound = (2 * np.sqrt(d) * BARRON_NORM) ** 2 / widths
        for name, found, axis in zip(("barron", "random"), table, axes, strict=True):
            rate = exponent(widths, found)
            numbers[name][d] = {"error": found, "rate": rate, "over_bound": (found / bound).max()}
            axis.loglog(widths, found, "o-", label=f"d = {d}: rate {rate:.2f}")
        axes[0].loglog(widths, bound, ":", color=axes[0].lines[-1].get_color())
    titles = "Barron's neurons, with his bound dotted", "Random features"
    for axis, title in zip(axes, titles, strict=True):
        axis.set(xlabel="width", ylabel="mean squared error", title=title)
    barron, fixed = (list(numbers[name].values()) for name in ("barron", "random"))
    verdicts = {
        "Lecture: Barron's error is O(1 / width) in any dimension": verdict(
            all(found["over_bound"] <= 1 and found["rate"] < -0.8 for found in barron)
        ),
        "Lecture: a fixed basis slows down as d grows": verdict(
            fixed[0]["rate"] < -1 and fixed[-1]["rate"] > -0.5
        ),
    }
    return Result(figure, numbers, verdicts)
