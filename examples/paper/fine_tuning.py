"""Theorem 5.2: the noisy samples and trained parameters of a new task, against κ and q."""

import itertools

import numpy as np

from dask_uat import denoise
from dask_uat.symmetry import make_function
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import exponent, fit_paper, noisy_samples

SIGMA = 0.5
TARGET = 0.15


def least_samples(learn, task, first, seed):
    """The first N, on a ladder of half octaves, whose worst error is within the target."""
    for step in itertools.count():
        n_samples = round(first * 2 ** (step / 2))
        values = learn(*noisy_samples(task, n_samples, 2, SIGMA, seed=[seed, step]))
        if len(values) == task.labels.size and np.abs(values - task(task.centers)).max() <= TARGET:
            return n_samples


def costs(n_classes, q, seed):
    """Samples, then parameters: each for fine-tuning, and for a fit from nothing."""
    first = make_function(n_classes, q=q, d=2, random_state=seed)
    model, task = fit_paper(first.centers, first(first.centers), q, eps=1), first.new_task()

    def tuned(X, y):
        return model.fine_tune(X, y, unseen="nan").predict(task.centers)

    def afresh(X, y):
        return denoise(X, y, q=q, bounds=[(0, 1)] * 2).mean

    # A mean of fewer samples than this has a standard error above the target.
    least = (SIGMA / TARGET) ** 2
    return (
        least_samples(tuned, task, least * n_classes, seed),
        least_samples(afresh, task, least * q * q, seed),
        len(model.design_),
        len(model.design_) + len(model.keys_),
    )


def run(small):
    seeds = range(5 if small else 9)
    classes, scales = ([4, 16, 64], [8, 16, 32]) if small else ([4, 16, 64, 256], [8, 16, 32, 64])
    sweeps = {
        "κ": (classes, [(k, 32) for k in classes], "q = 32"),
        "q": (scales, [(12, q) for q in scales], "κ = 12"),
    }
    figure, axes = panels(2, 2, height=2.8)
    numbers = {}
    for (name, (x, settings, title)), column in zip(sweeps.items(), axes.T, strict=True):
        table = np.median([[costs(*setting, seed) for seed in seeds] for setting in settings], 1).T
        numbers[name] = {"x": x, "exponent": exponent(x, table[0])}
        for axis, cost, (tuned, afresh) in zip(
            column, ("samples", "parameters"), table.reshape(2, 2, -1), strict=True
        ):
            axis.loglog(x, tuned, "o-", label="fine-tuned")
            axis.loglog(x, afresh, "s-", label="from nothing")
            axis.set(xlabel=name, ylabel=cost, title=title)
            axis.set_xticks(x, map(str, x))
            numbers[name][cost] = {"tuned": tuned, "afresh": afresh}
    follows_classes = numbers["κ"]["exponent"] > 0.8 and abs(numbers["q"]["exponent"]) < 0.6
    claim = "Theorem 5.2: fine-tuning costs follow κ, not q^d"
    return Result(figure, numbers, {claim: verdict(follows_classes)})
