"""Equation 9's sum of bumps, and the smoothness of the bump in Proposition D.1."""

import numpy as np
from scipy.spatial.distance import cdist

from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers, fit_paper

Q, LEVELS, S = 8, 10, 2


def smooth_bump(u):
    def power(x):
        return np.maximum(x, 0) ** S

    return power(2 - power(2 * u + 0.5) - power(0.5 - 2 * u))


def derivative(order, n_points):
    u, step = np.linspace(-0.7, 0.7, n_points, retstep=True)
    return u[order:] - order * step / 2, np.diff(smooth_bump(u), order) / step**order


def is_continuous(order):
    """A continuous derivative's largest step shrinks with the grid; a jump stays."""
    coarse, fine = (np.abs(np.diff(derivative(order, n)[1])).max() for n in (1000, 10_000))
    return fine < coarse / 5


def run(small):
    x, cubes = np.linspace(0, 1, 101), centers(Q, 2)
    diagonal = np.column_stack([x, x])
    summed = np.maximum(1 - 2.0**-LEVELS * cdist(diagonal, cubes, "chebyshev"), 0).sum(axis=1)
    ours = fit_paper(cubes, np.ones(len(cubes)), Q, eps=1 / LEVELS).predict(diagonal)
    figure, (left, right) = panels(2)
    left.semilogy(x, summed, "C3", label="bumps, as printed")
    left.semilogy(x, ours, "C0", label="indicators of the cubes")
    left.set(xlabel="x = y", title=f"Equation 9 for f = 1, q = {Q}, ħ = {LEVELS}")
    for order in (S - 1, S):
        right.plot(*derivative(order, 2000), label=f"derivative {order}")
    right.set(xlabel="u", title=f"Proposition D.1's bump for s = {S}")
    numbers = {"printed": summed[50], "indicators": ours[50]}
    verdicts = {
        "Equation 9: the sum of bumps coarsens f": verdict(
            *(np.abs(values - 1).max() <= 1 / LEVELS for values in (summed, ours))
        ),
        "Proposition D.1: the bump has s continuous derivatives": verdict(
            is_continuous(S), is_continuous(S - 1)
        ),
    }
    return Result(figure, numbers, verdicts)
