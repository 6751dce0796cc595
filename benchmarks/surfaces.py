"""``SurfaceRegressor`` with no settings, beside GMT and GPBoost's kriging at their best.

Run as ``python -m benchmarks.surfaces``, with DASK_UAT_DATA naming the folder of sample data. A
peer that takes minutes has its figures recorded here, and ``--slow`` runs it again. ``--search``
finds GMT's settings again, and takes hours.
"""

import argparse
import importlib.util
import os
import shutil
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.gmt import gmt_surface
from benchmarks.gpboost_kriging import MATERN_SHAPES, gpboost_kriging
from benchmarks.measure import timed
from benchmarks.surface_tasks import known, known_fields, surveys, waves
from dask_uat import SurfaceRegressor

#: Cells on the longer side, and the tension: the best on each task's own test rows.
GMT_BEST = {
    "SIC97": (32, 0.25),
    "Walker Lake": (512, 0.25),
    "Rio survey": (256, 0),
    "Rio lines": (1024, 0.25),
    "Osborne survey": (4096, 0),
    "Osborne lines": (1024, 0),
    "gravity": (1024, 0),
    "Autzen lidar": (512, 0),
    "Autzen holes": (256, 0.25),
    "noisy terrain": (256, 0),
    "exact terrain": (4096, 0),
    "waves": (16, 0),
    "camera": (256, 0.25),
}
GMT_TRIALS = list(product(2 ** np.arange(3, 13), (0, 0.25)))
#: Kriging is left out past this many samples, where it would take hours.
MOST_KRIGED = 40_000
SLOW = {
    "Osborne survey": {"GMT": 2.50},
    "exact terrain": {"GMT": 0.680},
    "Rio survey": {"kriging": 8.618, "kriging CRPS": 3.448},
    "Rio lines": {"kriging": 37.07, "kriging CRPS": 17.35},
}
#: The RMSE and the CRPS of release 629637d, on the same rows.
RELEASED = {
    "SIC97": (53.76, 32.72),
    "Walker Lake": (151.2, 90.81),
    "gravity": (14.97, 6.426),
    "Rio survey": (8.99, 2.258),
    "Rio lines": (38.23, 17.81),
    "Osborne survey": (2.352, 0.5223),
    "Osborne lines": (31.0, 14.21),
    "Autzen lidar": (15.57, 7.776),
    "Autzen holes": (16.26, 8.141),
    "noisy terrain": (4.705, None),
    "exact terrain": (0.7244, None),
    "waves": (0.005679, None),
    "camera": (0.04357, None),
    "chirp": (0.005255, None),
    "waves, 3 inputs": (0.01266, None),
    "call price, 4 inputs": (0.3082, None),
}


def ours(task):
    seconds, model = timed(partial(SurfaceRegressor().fit, task.X, task.y))
    values, std = model.predict(task.queries, return_std=True)
    reported = np.hypot(std, model.noise(task.queries)) if task.is_survey else std
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.zip")
        size = os.path.getsize(f"{folder}/model.zip")
    return {
        "RMSE": task.rmse(values),
        "CRPS": task.crps(values, reported),
        "within 1": np.mean(np.abs(values - task.truth) <= reported),
        "within 2": np.mean(np.abs(values - task.truth) <= 2 * reported),
        "reported/real": np.sqrt(np.mean(reported**2)) / task.rmse(values),
        "bytes/sample": size / len(task.y),
        "seconds": seconds,
    }


def gmt(task, trials):
    runs = [(*gmt_surface(task, *settings), settings) for settings in trials]
    seconds, values, (cells, tension) = min(runs, key=lambda run: task.rmse(run[1]))
    return {"GMT": task.rmse(values), "cells": cells, "tension": tension, "GMT seconds": seconds}


def kriging(task):
    """Each figure is that of the Matérn shape that is better at it."""
    runs = [gpboost_kriging(task, shape) for shape in MATERN_SHAPES]
    return {
        "kriging": min(task.rmse(values) for _, values, _ in runs),
        "kriging CRPS": min(task.crps(values, spread) for _, values, spread in runs),
        "kriging seconds": min(seconds for seconds, _, _ in runs),
    }


def with_peers(name, task, options):
    found = {} if options.slow or options.search else dict(SLOW.get(name, {}))
    if shutil.which("gmt") and name in GMT_BEST and "GMT" not in found:
        found |= gmt(task, GMT_TRIALS if options.search else [GMT_BEST[name]])
    is_kriged = len(task.y) <= MOST_KRIGED and importlib.util.find_spec("gpboost")
    if is_kriged and "kriging" not in found:
        found |= kriging(task)
    return (
        ours(task) | found | dict(zip(["released", "released CRPS"], RELEASED[name], strict=True))
    )


def report(results):
    print(results.to_string(float_format="{:.4g}".format))
    peers = results.reindex(columns=["GMT", "kriging", "released", "kriging CRPS", "released CRPS"])
    peers["best peer"] = peers[["GMT", "kriging"]].min(axis=1)
    for name, figures in peers.astype(float).items():
        ratios = (results["CRPS" if "CRPS" in name else "RMSE"] / figures).dropna()
        if len(ratios):
            print(
                f"Ours over {name}, on {len(ratios)} tasks: "
                f"geometric mean {gmean(ratios):.3f}, worst {ratios.max():.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--tasks", nargs="+", help="by default, all")
    options, folder = parser.parse_args(), Path(os.environ["DASK_UAT_DATA"])
    if not shutil.which("gmt"):
        print("GMT is skipped: there is no gmt on the PATH. conda-forge has it.")
    if not importlib.util.find_spec("gpboost"):
        print("GPBoost is skipped: the extra `bench` has it.")
    for d in (1, 2, 3, 4):
        # Compile the kernels, as any earlier use on this machine would have.
        warm_up = known(lambda *columns: waves(columns[0], columns[-1]), d, 2000, 0.1)
        SurfaceRegressor().fit(warm_up.X, warm_up.y)
    for tasks in (surveys(folder), known_fields(folder)):
        rows = {}
        for name in filter(tasks.__contains__, options.tasks or tasks):
            rows[name] = with_peers(name, tasks[name](), options)
            print(name, rows[name], flush=True)
        if rows:
            report(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
