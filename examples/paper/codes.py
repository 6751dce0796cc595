"""Algorithm 2: the values x / √d as the encoder's input, beside our unit codes."""

import itertools

import numpy as np

from dask_uat import Encoder
from dask_uat.encoding import position_codes, spread_codes
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers

#: Beyond this a design is singular to working precision.
SINGULAR = 1e15


def run(small):
    settings = list(itertools.product((1, 2), (16, 32), (4096, 2**14 if small else 2**18)))
    conditions = {"x / √d, as printed": [], "position": [], "spread": []}
    for d, n_classes, width in settings:
        points = np.random.default_rng(0).choice(centers(64, d), n_classes, replace=False)
        choices = points / np.sqrt(d), position_codes(points), spread_codes(n_classes, 0)
        for found, codes in zip(conditions.values(), choices, strict=True):
            found.append(min(np.linalg.cond(Encoder(width).design(codes)), 1e20))
    figure, axis = panels(1)
    for (name, found), style in zip(conditions.items(), ("C3X", "C1s", "C0o"), strict=True):
        axis.semilogy(found, style, label=name)
    axis.axhline(SINGULAR, color="k", linestyle="--", label="singular above this")
    axis.set_xticks(range(len(settings)), [f"d = {d}, κ = {k}\nF = {f:,}" for d, k, f in settings])
    axis.set(ylabel="condition, cut off at 1e20")
    printed, _, spread = (max(found) < SINGULAR for found in conditions.values())
    claim = "Algorithm 2: the values x / √d give an invertible design"
    return Result(figure, {"settings": settings, **conditions}, {claim: verdict(printed, spread)})
