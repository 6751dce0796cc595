"""Equation 2: averaging the values of tied keys, beside taking one of them."""

import numpy as np
from scipy.spatial.distance import cdist

from dask_uat.symmetry import make_function
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import fit_paper

Q = 16


def forward(weights, codes):
    hidden = np.maximum(codes @ weights["W1"].T + weights["b1"], 0)
    hidden = np.maximum(hidden @ weights["W2"].T + weights["b2"], 0)
    return hidden @ weights["projection"].T @ weights["readout"][0] + weights["intercept"]


def trial(empty_share, n_queries):
    """The share of queries that tie, and how far each rule strays from the tied keys' values."""
    field, random = make_function(12, q=Q, d=2), np.random.default_rng(0)
    X = random.permutation(field.centers)[round(empty_share * Q * Q) :]
    model = fit_paper(X, field(X), Q, eps=1, width=512)
    queries = random.random((n_queries, 2))
    distances = cdist(queries, model.keys_, "chebyshev")
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    ties = is_nearest.sum(axis=1) > 1
    if not ties.any():
        return 0.0, 0.0, 0.0
    is_nearest, weights = is_nearest[ties], model.network()
    codes = is_nearest @ weights["values"] / is_nearest.sum(axis=1, keepdims=True)
    values = np.where(is_nearest, field(model.keys_), np.nan)
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    answers = np.array([forward(weights, codes), model.predict(queries[ties])])
    strays = np.abs(answers - answers.clip(low, high)).max(axis=1) / np.ptp(field.values)
    return ties.mean(), *strays


def run(small):
    empty = [0, 0.1, 0.5] if small else [0, 0.05, 0.1, 0.2, 0.35, 0.5]
    tied, averaged, taken = np.transpose([trial(e, 4000 if small else 40_000) for e in empty])
    figure, (left, right) = panels(2)
    left.plot(empty, tied, "ko-")
    left.set(xlabel="share of cubes that are empty", ylabel="share of queries that tie")
    right.plot(empty, averaged, "C3o-", label="average the codes, as printed")
    right.plot(empty, taken, "C0s-", label="take one key")
    right.set(xlabel="share of cubes that are empty", ylabel="share of the field's range")
    right.set_title("Farthest answer outside the tied keys' values")
    numbers = {"empty": empty, "tied": tied, "averaged": averaged, "taken": taken}
    claim = "Equation 2: tied keys may be averaged"
    return Result(figure, numbers, {claim: verdict(averaged.max() < 1e-6, taken.max() < 1e-6)})
