"""The lecture: excess risk as approximation, estimation and optimisation errors.

The class is the step functions on q cubes. Its empirical minimiser is the table of ``denoise``,
and the predictor is what a fixed number of gradient steps from zero reach.
"""

import numpy as np

from dask_uat import denoise
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers, noisy_samples

N_SAMPLES, SIGMA, STEPS = 4000, 0.5, 200


def wave(X):
    return np.sin(12 * X[:, 0])


def parts(q, seed):
    """The excess risk, and the lecture's three terms that bound it."""
    truth = wave(centers(2**14, 1)).reshape(q, -1)
    table = denoise(*noisy_samples(wave, N_SAMPLES, 1, SIGMA, seed), q=q, bounds=[(0, 1)])
    best, reached, shares = truth.mean(axis=1), np.zeros(q), table.count / N_SAMPLES
    for _ in range(STEPS):
        reached[table.ids] += shares * (table.mean - reached[table.ids])

    def risk(values):
        return np.mean((truth - values[:, None]) ** 2)

    def empirical(values):
        """Less the minimiser's, which cancels in every term."""
        return shares @ (table.mean - values[table.ids]) ** 2

    estimation = risk(reached) - empirical(reached) + empirical(best) - risk(best)
    return risk(reached), risk(best), estimation, empirical(reached)


def run(small):
    scales, seeds = 2 ** np.arange(2, 9), range(3 if small else 50)
    trials = np.array([[parts(q, seed) for seed in seeds] for q in scales])
    names = ("excess risk", "approximation", "estimation", "optimisation")
    numbers = dict(zip(names, trials.mean(axis=1).T, strict=True))
    figure, axis = panels(1)
    for name, style in zip(names, ("ko-", "C0.--", "C1.--", "C2.--"), strict=True):
        axis.loglog(scales, numbers[name], style, label=name)
    axis.set(xlabel="cubes q", ylabel="mean squared error", ylim=(1e-5, 1))
    axis.set_xticks(scales, map(str, scales))
    is_bounded = np.all(trials[..., 0] <= trials[..., 1:].sum(axis=2))
    grows = [numbers[name][-1] > numbers[name][0] for name in names[1:]]
    claim = "Lecture: three competing errors bound the excess risk"
    verdicts = {claim: verdict(is_bounded and grows == [False, True, True])}
    return Result(figure, {"q": scales, **numbers}, verdicts)
