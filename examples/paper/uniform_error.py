"""Theorem 5.1: the worst-case error against the samples and the trained parameters."""

import numpy as np

from examples.paper.result import Result, panels, verdict
from examples.paper.trials import exponent, fit_paper, noisy_samples, worst_error

SIGMA = 0.5
LIPSCHITZ = 6


def waves(X):
    """sin(6x) cos(5y) cos(4z), as far as there are inputs."""
    return np.sin(6 * X[:, 0]) * np.cos(X[:, 1:] * [5, 4][: X.shape[1] - 1]).prod(axis=1)


def trial(n_samples, d, seed):
    """The worst error, its bound, the number of keys and the readout's residual."""
    # This q keeps the error of resolution and that of noise in step.
    q = round(2.5 * (n_samples / np.log(n_samples)) ** (1 / (d + 2)))
    model = fit_paper(*noisy_samples(waves, n_samples, d, SIGMA, seed), q=q, eps=4 / q)
    bound = model.error_bound(lipschitz=LIPSCHITZ, sigma=SIGMA)
    return worst_error(model, waves), bound, len(model.keys_), model.diagnostics_["residual"]


def run(small):
    sizes, seeds = (np.logspace(4, 6, 3), [0]) if small else (np.logspace(4, 7, 7), range(3))
    figure, (left, right) = panels(2)
    numbers = {"samples": sizes}
    for d in (1, 2, 3):
        trials = np.array([[trial(n, d, seed) for seed in seeds] for n in sizes])
        errors, bounds, keys, _ = np.median(trials, axis=1).T
        numbers[f"d={d}"] = found = {
            "error": errors,
            "rate": exponent(sizes / np.log(sizes), errors),
            "keys_exponent": exponent(1 / errors, keys),
            "error_over_bound": (trials[..., 0] / trials[..., 1]).max(),
            "residual": trials[..., 3].max(),
        }
        style = {"color": f"C{d - 1}"}
        left.loglog(sizes, errors, "o-", label=f"d = {d}: rate {found['rate']:.2f}", **style)
        left.loglog(sizes, bounds, ":", label="error_bound" if d == 3 else None, **style)
        right.loglog(1 / errors, keys, "o-", label=f"d = {d}: slope {found['keys_exponent']:.2f}")
    left.set(xlabel="samples N", ylabel="worst error", title="Rates are powers of N / ln N")
    right.set(xlabel="1 / worst error", ylabel="trained keys", title="Trained parameters")
    found = {d: numbers[f"d={d}"] for d in (1, 2, 3)}
    converges = all(abs(f["rate"] + 1 / (d + 2)) < 0.07 for d, f in found.items())
    is_minimax = all(abs(f["keys_exponent"] / d - 1) < 0.25 for d, f in found.items())
    verdicts = {
        "Theorem 5.1: the worst-case error vanishes as N grows": verdict(converges),
        "Section 5: an error ε takes O(ε^−d) trained parameters": verdict(is_minimax),
    }
    return Result(figure, numbers, verdicts)
