"""Proposition 4.1: does Equation 11's N denoise every cube? And does the N of ``plan``?"""

import numpy as np

from dask_uat import denoise, plan
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import noisy_samples

D, Q, LIPSCHITZ, SIGMA, DELTA = 2, 32, 1.0, 1.0, 0.05
CUBES = Q**D
#: Equation 30's promise for this N. Equation 12's, L / q, is stricter still.
PROMISE = 2 * LIPSCHITZ * D**0.5 / Q


def printed_size():
    tail = np.log(CUBES / DELTA)
    noise = 8 * SIGMA**2 * Q**2 * np.log(CUBES / (2 * DELTA)) / (LIPSCHITZ**2 * D)
    return int(np.ceil(CUBES / 4 * (np.sqrt(tail * (8 * noise + tail)) + tail) + noise))


def worst_means(n_samples, n_runs):
    """Each run's worst cube for f = 0, drawn from the exact law of the counts and the means."""
    random = np.random.default_rng(n_samples)
    counts = random.multinomial(n_samples, np.full(CUBES, 1 / CUBES), n_runs)
    return np.abs(random.normal(0, SIGMA / np.sqrt(counts))).max(axis=1)


def denoised_worst(n_samples):
    """The same for one run with real samples."""
    X, y = noisy_samples(lambda X: 0, n_samples, D, SIGMA)
    return np.abs(denoise(X, y, q=Q, bounds=[(0, 1)] * D).mean).max()


def run(small):
    # A plan keeps a twentieth of its error for clustering, which plays no part here.
    planned = plan(error=PROMISE / 0.94999, lipschitz=LIPSCHITZ, sigma=SIGMA, d=D, delta=DELTA)
    figure, (left, right) = panels(2)
    sizes = np.geomspace(2e5, 3e7, 8 if small else 40).astype(int)
    left.semilogx(sizes, [np.mean(worst_means(n, 400) <= PROMISE) for n in sizes], "k.-")
    left.set(xlabel="samples N", ylabel="share of runs within the promise")
    numbers = {"promise": PROMISE, "planned_q": planned.q}
    for name, n, color in (("printed", printed_size(), "C3"), ("planned", planned.n_samples, "C0")):
        worst = worst_means(n, 400)
        numbers[name] = {"samples": n, "met": np.mean(worst <= PROMISE), "median": np.median(worst)}
        if not small or name == "printed":
            numbers[name]["real_run"] = denoised_worst(n)
        left.axvline(n, color=color, label=f"{name}: {n:,}")
        right.hist(worst, np.linspace(0, 0.25, 100), color=color, label=name)
    right.axvline(PROMISE, color="k", linestyle="--", label="promise")
    right.set(xlabel="error of the worst cube", ylabel="runs")
    met = (numbers[name]["met"] >= 1 - DELTA for name in ("printed", "planned"))
    claim = "Proposition 4.1: Equation 11's N denoises every cube"
    return Result(figure, numbers, {claim: verdict(*met)})
