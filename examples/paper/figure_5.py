"""Figure 5: distinct grey levels per superpixel in digits, beside what pigeonholes force."""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from dask_uat import denoise
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers


def digits():
    """A name, and square images with values from 0 to 1."""
    path = Path(os.environ.get("DASK_UAT_DATA", "")) / "mnist_5k.npz"
    if path.exists():
        with np.load(path) as arrays:
            return "MNIST", arrays["images"] / 255
    return "scikit-learn's digits", load_digits().images / 16


def mean_classes(means, levels):
    """The mean number of distinct values in a column, after Equation 8's rounding."""
    # A mean that lies on a level must not fall below it by rounding.
    rounded = np.sort(np.floor(means * levels + 1e-9), axis=0)
    return 1 + np.count_nonzero(np.diff(rounded, axis=0), axis=0).mean()


def run(small):
    name, images = digits()
    images = images[:: 10 if small else 1]
    side = images.shape[1]
    scales = np.array([q for q in range(2, side + 1) if side % q == 0])
    # Each image is one output of a function on the unit square.
    pixels = centers(side, 2), images.reshape(len(images), -1).T
    means = [denoise(*pixels, q=q, bounds=[(0, 1)] * 2).mean for q in scales]
    figure, axes = panels(2)
    numbers = {"data": name, "q": scales}
    for levels, axis in zip((10, 50), axes, strict=True):
        ratios = np.array([mean_classes(table, levels) for table in means]) / scales**2
        most = np.minimum(1, (levels + 1) / scales**2)
        axis.plot(scales, most, "k--", label="the most that pigeonholes allow")
        axis.plot(scales, ratios, "o-", label=f"mean of {len(images):,} images")
        axis.set(title=f"{name}, ħ = {levels}", xlabel="q", ylabel="κ / q²", yscale="log")
        axis.set_xticks(scales)
        numbers[f"ratio_{levels}"], numbers[f"share_of_most_{levels}"] = ratios, ratios / most
    falls = all(numbers[f"ratio_{h}"][-1] < numbers[f"ratio_{h}"][0] / 2 for h in (10, 50))
    far_below = all(np.all(numbers[f"share_of_most_{h}"] < 0.5) for h in (10, 50))
    verdicts = {
        "Figure 5: κ / q² falls towards 0": verdict(falls),
        "Section 3.1: far fewer values than pigeonholes allow": verdict(far_below),
    }
    return Result(figure, numbers, verdicts)
