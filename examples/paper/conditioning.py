"""Proposition 4.3 and Equation 21: the design's conditioning against F and κ."""

import numpy as np

from dask_uat import Encoder
from dask_uat.encoding import spread_codes
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import exponent


def measures(n_classes, width, seeds):
    """For each seed: the least singular value, the condition, and ‖β‖ and its miss on ±1."""
    values, rows = (-1.0) ** np.arange(n_classes), []
    for seed in seeds:
        design = Encoder(width, random_state=seed).design(spread_codes(n_classes, seed))
        readout, _, _, singular = np.linalg.lstsq(design, values)
        miss = np.abs(design @ readout - values).max()
        rows.append((singular[-1], singular[0] / singular[-1], np.linalg.norm(readout), miss))
    return np.transpose(rows)


def run(small):
    seeds = range(3 if small else 9)
    figure, (left, middle, right) = panels(3)

    widths = 4 ** np.arange(5, 9 if small else 12)
    least, condition, _, _ = np.stack([measures(8, width, seeds) for width in widths], axis=1)
    left.loglog(widths, least, ".", color="C0", alpha=0.4)
    left.loglog(widths, np.median(least, axis=1), label="least singular value")
    left.loglog(widths, np.median(condition, axis=1), "s-", label="condition")
    left.set(xlabel="width F", title="κ = 8", ylim=(1e-3, 3e3))
    numbers = {"widths": widths, "least": np.median(least, axis=1)}
    numbers |= {"least_range": [least.min(), least.max()], "condition": np.median(condition, 1)}

    classes = np.array([4, 6, 8, 12] if small else [4, 6, 8, 12, 16])
    wide = np.array([measures(k, 2 * k**5, seeds) for k in classes])
    least, _, norm, _ = np.median(wide, axis=2).T
    middle.loglog(classes, classes**2 / 2, "k--", label="printed floor, κ² / 2")
    middle.loglog(classes, classes**0.5, "k:", label="ceiling, √κ")
    middle.loglog(classes, least, "o-", label="least singular value")
    middle.loglog(classes, norm, "s-", color="C2", label="‖β‖")
    middle.set(xlabel="κ", title="F = 2κ⁵", ylim=(1e-2, 3e4))
    middle.set_xticks(classes, map(str, classes))
    numbers |= {"classes": classes, "least_by_class": least, "norm": norm}
    numbers |= {
        "least_exponent": exponent(classes, least),
        "norm_exponent": exponent(classes, norm),
    }

    many = 4 ** np.arange(2, 5 if small else 6)
    _, condition, _, miss = np.max([measures(k, 4 * k, seeds[:3]) for k in many], axis=2).T
    right.loglog(many, condition, "s-", color="C1", label="condition")
    right.loglog(many, miss, "o-", color="C3", label="largest miss")
    right.set(xlabel="κ", title="F = 4κ")
    numbers["narrow"] = {"classes": many, "condition": condition, "miss": miss}

    verdicts = {
        "Theorem 5.1: the design is invertible if F > κ⁵": verdict(wide[:, 3].max() < 1e-9),
        "Proposition 4.3: its least singular value grows like κ²": verdict(
            numbers["least_exponent"] > 1
        ),
        "Equation 21: the readout's norm shrinks as κ grows": verdict(
            numbers["norm_exponent"] < -1
        ),
    }
    return Result(figure, numbers, verdicts)
