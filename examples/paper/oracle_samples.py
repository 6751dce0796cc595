"""Proposition 5.1 and Corollary 5.1: fine-tuning from one noise-free sample of each class."""

import numpy as np

from dask_uat.symmetry import make_function
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers, exponent, fit_paper, worst_error

#: The Cantor function is Hölder with this exponent, and has O(q^r) classes with r equal to it.
CANTOR = np.log(2) / np.log(3)


def cantor(X):
    x, value, is_open = X[:, 0], 0.0, True
    for place in range(1, 31):
        digit, x = np.divmod(3 * x, 1)
        value = value + is_open * (digit > 0) * 0.5**place
        is_open = is_open & (digit != 1)
    return value


def tuned_error(first, task, q, d):
    """The number of classes of the first task, and the worst error on the second."""
    X = centers(q, d)
    model = fit_paper(X, first(X), q, eps=1e-6)
    points = model.representatives_
    return len(points), worst_error(model.fine_tune(points, task(points)), task)


def tilted_plane(q):
    """No two centres share a value, so κ = q². Its Lipschitz constant is below √2."""
    return lambda X: X[:, 0] + X[:, 1] / q


def run(small):
    steps = make_function(12, q=64, d=2)
    exact = tuned_error(steps, steps.new_task(), 64, 2)[1]

    scales = np.array([4, 8, 16] if small else [4, 8, 16, 32])
    planes = [tuned_error(tilted_plane(q), tilted_plane(q), q, 2) for q in scales]
    classes, errors = np.transpose(planes)
    printed, corrected = 2 / classes, 2 / scales
    figure, (left, right) = panels(2)
    left.loglog(classes, errors, "o-", label="worst error")
    left.loglog(classes, printed, "k--", label="as printed: ω(√d / κ)")
    left.loglog(classes, corrected, "k:", label="corrected: ω(√d / q)")
    left.set(xlabel="samples = κ", title="Proposition 5.1: a tilted plane")

    powers = range(2, 7 if small else 10)
    stairs = [tuned_error(cantor, lambda X: 1 - cantor(X), 3**k, 1) for k in powers]
    n_samples, misses = np.transpose(stairs)
    rate = exponent(n_samples, misses)
    promised = misses[0] * (n_samples / n_samples[0]) ** (-1 / CANTOR)
    right.loglog(n_samples, misses, "o-", label=f"worst error: rate {rate:.2f}")
    right.loglog(n_samples, promised, "k--", label=f"as printed: rate {-1 / CANTOR:.2f}")
    right.set(xlabel="samples = κ", title="Corollary 5.1: the Cantor function")

    numbers = {
        "error_on_steps": exact,
        "plane": {"classes": classes, "error": errors, "printed": printed, "corrected": corrected},
        "cantor": {"classes": n_samples, "error": misses, "rate": rate},
    }
    verdicts = {
        "Proposition 5.1: κ noise-free samples are enough": verdict(
            np.all(errors <= printed), np.all(errors <= corrected) and exact < 1e-9
        ),
        "Corollary 5.1: the error falls faster than 1 / N": verdict(rate < -1.2),
    }
    return Result(figure, numbers, verdicts)
