"""Propositions B.2 and B.3, behind 4.3: the singular values of the hidden layers against F."""

import numpy as np

from dask_uat import Encoder
from dask_uat.encoding import spread_codes
from examples.paper.result import Result, panels, verdict

N_CLASSES = 8
#: Nearer than this to 1 or to 1/2 is nearer to it than to the other.
NEAR = 0.25


def run(small):
    widths = np.logspace(2, 6, 5) if small else np.logspace(2, 8, 7)
    codes = spread_codes(N_CLASSES, 0)
    spectra = np.array([Encoder(round(width)).spectra(codes) for width in widths])
    figure, axes = panels(2)
    for layer, axis in enumerate(axes):
        axis.semilogx(widths, spectra[:, layer], ".-", color="C0", linewidth=1)
        axis.axhline(1, color="k", linestyle=":")
        axis.set(xlabel="width F", ylabel="singular values", ylim=(0, 2.2))
        axis.set_title(f"Ψ{layer + 1}, κ = {N_CLASSES}")
    axes[1].axhline(0.5, color="k", linestyle="--", label="the limit of Equation 67")
    first, second = np.abs(spectra - 1).max(axis=2).T
    numbers = {"widths": widths, "distance_from_1": {"first": first, "second": second}}
    verdicts = {
        "Proposition B.2: Ψ1's singular values approach 1": verdict(first[-1] < NEAR),
        "Proposition B.3: Ψ2's singular values approach 1/2": verdict(
            np.abs(spectra[-1, 1] - 0.5).max() < NEAR, second[-1] < NEAR
        ),
    }
    return Result(figure, numbers, verdicts)
