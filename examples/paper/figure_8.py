"""Figure 8: attention against three random feature models."""

import numpy as np

from dask_uat import RandomFeatureRegressor
from examples.paper.curves import CURVES, WIDTH, draw, rmse, samples, transformer
from examples.paper.result import Result, panels, verdict

KINDS = {"1 layer": (1, False), "2 layers": (2, False), "2 layers, projected": (2, True)}


def baseline(kind, width, curve, seed):
    layers, is_projected = KINDS[kind]
    projection = width // 2 if is_projected else None
    model = RandomFeatureRegressor(width, layers, projection, ridge=1e-12, random_state=seed)
    return model.fit(*samples(curve, seed))


def run(small):
    widths, seeds = ([WIDTH, 256], [0]) if small else ([16, WIDTH, 256, 1024], range(3))
    figure, axes = panels(2, 2, height=3)
    numbers, narrow_lose, all_lose = {"widths": widths}, True, True
    for (name, curve), (top, bottom) in zip(CURVES.items(), axes.T, strict=True):
        narrow = {kind: baseline(kind, WIDTH, curve, 0) for kind in KINDS}
        draw(top, name, {"transformer": transformer(curve, 0), **narrow})
        top.set(title=f"{name}, baselines of width {WIDTH}", ylim=(-1.3, 2.8))
        ours = np.median([rmse(transformer(curve, seed), curve) for seed in seeds])
        bottom.axhline(ours, label="transformer")
        numbers[name] = {"transformer": ours}
        for number, kind in enumerate(KINDS, 1):
            trials = [[rmse(baseline(kind, w, curve, s), curve) for s in seeds] for w in widths]
            numbers[name][kind] = errors = np.median(trials, axis=1)
            bottom.loglog(widths, errors, "o-", color=f"C{number}", label=kind)
            narrow_lose &= errors[widths.index(WIDTH)] > ours
            all_lose &= errors.min() > ours
        bottom.set(xlabel="width of the baseline", ylabel="RMSE")
    claim = "Figure 8: random features miss the detail that attention gets"
    return Result(figure, numbers, {claim: verdict(all_lose, narrow_lose)})
