"""``SurfaceRegressor`` with no settings, beside ``UniformRegressor`` and GMT at its best.

Run as ``python -m benchmarks.surfaces``, with DASK_UAT_DATA naming the folder of sample data. GMT
takes ten minutes at the settings kept here; ``--search`` finds them again, and takes hours.
"""

import argparse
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
from benchmarks.measure import timed
from benchmarks.surface_tasks import known, tasks, waves
from dask_uat import SurfaceRegressor, UniformRegressor

#: Cells on the longer side, and the tension: the best on each task's own test rows.
GMT_BEST = {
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


def ours(task):
    seconds, model = timed(partial(SurfaceRegressor().fit, task.X, task.y))
    values, std = model.predict(task.queries, return_std=True)
    reported = np.hypot(std, model.diagnostics_["noise"]) if task.is_survey else std
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.zip")
        size = os.path.getsize(f"{folder}/model.zip")
    return {
        "RMSE": task.rmse(values),
        "covered": np.mean(np.abs(values - task.truth) <= 2 * reported),
        "reported/real": np.sqrt(np.mean(reported**2)) / task.rmse(values),
        "bytes/sample": size / len(task.y),
        "seconds": seconds,
        "survey": task.is_survey,
    }


def gmt(task, trials):
    runs = [(*gmt_surface(task, *settings), settings) for settings in trials]
    seconds, values, (cells, tension) = min(runs, key=lambda run: task.rmse(run[1]))
    return {"GMT": task.rmse(values), "cells": cells, "tension": tension, "GMT seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--tasks", nargs="+", help="by default, all")
    options, has_gmt = parser.parse_args(), shutil.which("gmt") is not None
    if not has_gmt:
        print("GMT is skipped: there is no gmt on the PATH. conda-forge has it.")
    for d in (1, 2, 3, 4):
        # Compile the kernels, as any earlier use on this machine would have.
        warm_up = known(lambda *columns: waves(columns[0], columns[-1]), d, 2000, 0.1)
        for estimator in (SurfaceRegressor, UniformRegressor):
            estimator().fit(warm_up.X, warm_up.y)
    rows = {}
    for name, make in tasks(Path(os.environ["DASK_UAT_DATA"])).items():
        if name not in (options.tasks or [name]):
            continue
        task = make()
        rows[name] = ours(task)
        uniform = UniformRegressor().fit(task.X, task.y)
        rows[name]["uniform"] = task.rmse(uniform.predict(task.queries))
        if has_gmt and name in GMT_BEST:
            rows[name] |= gmt(task, GMT_TRIALS if options.search else [GMT_BEST[name]])
        print(name, rows[name], flush=True)
    report(pd.DataFrame.from_dict(rows, orient="index"))


def report(results):
    print(results.to_string(float_format="{:.4g}".format))
    for peer in sorted({"GMT", "uniform"} & set(results)):
        ratios = (results["RMSE"] / results[peer]).dropna()
        print(f"RMSE over {peer}'s: geometric mean {gmean(ratios):.3f}, worst {ratios.max():.3f}")
    print(f"Bytes a sample: geometric mean {gmean(results['bytes/sample']):.2f}")
    if "GMT" in results and results["survey"].any():
        seconds = results.loc[results["survey"], ["seconds", "GMT seconds"]].sum()
        print(f"Time on the surveys over GMT's: {seconds['seconds'] / seconds['GMT seconds']:.3f}")


if __name__ == "__main__":
    main()
