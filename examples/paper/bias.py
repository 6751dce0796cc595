"""Algorithm 3: the equation of the bias, and the first layer's p."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from dask_uat import Encoder
from dask_uat.encoding import spread_codes
from examples.paper.result import Result, panels, verdict


def printed_moment(b):
    return b**2 * norm.sf(b) - b * norm.pdf(b)


def printed_first_p(n_classes, width):
    """With its unspecified constants at their kindest: C = 1 and α = 0."""
    return np.log(2 * n_classes * width) ** 2 * n_classes**2 / width


def run(small):
    width = 10**5 if small else 10**6
    p, codes = width**-0.5, spread_codes(8, 0)
    root = brentq(lambda b: printed_moment(b) - p, -5, 5)
    weights = np.random.default_rng(0).standard_normal((width, codes.shape[1]))
    layers = {
        "printed": np.maximum(weights @ codes.T + root, 0) / np.sqrt(width * p),
        "corrected": Encoder(width).features(codes, layer=1).compute(),
    }
    numbers = {"root_over_p": root / p}
    for name, features in layers.items():
        length = np.linalg.norm(features, axis=0).mean()
        numbers[name] = {"firing": np.mean(features > 0), "length": length}

    figure, (left, right) = panels(2)
    b = np.linspace(-0.5, 3, 200)
    left.plot(b, printed_moment(b), "C3", label="as printed")
    left.plot(b, printed_moment(b) + norm.sf(b), "C0", label="corrected: add 1 − Φ(b)")
    left.axhline(0, color="k", linewidth=0.5)
    left.set(xlabel="bias b", ylabel="p", title="The equation of the bias")
    widths, numbers["width_for_p_below_half"] = np.logspace(2, 10, 801), {}
    for k, style in ((8, ":"), (32, "--"), (256, "-")):
        first_p = printed_first_p(k, widths)
        right.loglog(widths, first_p, "C3" + style, label=f"as printed, κ = {k}")
        numbers["width_for_p_below_half"][k] = widths[np.argmax(first_p < 0.5)]
    right.loglog(widths, widths**-0.5, "C0", label="corrected: F^(−1/2)")
    right.axhline(0.5, color="k", linewidth=0.5)
    right.set(xlabel="width F", ylabel="p", title="The first layer's p; the line is 1/2")

    works = [numbers[n]["firing"] < 0.1 and abs(numbers[n]["length"] - 1) < 0.1 for n in layers]
    verdicts = {
        "Algorithm 3: the bias gives sparse features of length 1": verdict(*works),
        "Algorithm 3: the first layer's p is small": verdict(
            printed_first_p(256, width) < 0.5, works[1]
        ),
    }
    return Result(figure, numbers, verdicts)
