"""Today's surface beside an earlier commit's: errors and processor time on every task.

Run as ``python -m benchmarks.releases 6e3f055`` in a checkout, with DASK_UAT_DATA naming the
folder of sample data. Each version has a process of its own, and they take turns.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.hard_cases import hard_cases
from benchmarks.many_surveys import many_surveys
from dask_uat import SurfaceRegressor

#: Smaller surveys take a fraction of a second, and are left out of the summed time.
TIMED_ROWS = 10_000


def every_task():
    return many_surveys(Path(os.environ["DASK_UAT_DATA"])) | hard_cases()


def scores(task):
    model, start = SurfaceRegressor(**task.settings), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.fit(task.X, task.y)
    seconds = time.process_time() - start
    values, spread = model.predict(task.queries, return_std=True)
    if task.is_survey:
        spread = np.hypot(spread, model.noise(task.queries))
    sizes = np.abs(values - task.truth) / spread
    return {
        "RMSE": task.rmse(values),
        "CRPS": task.crps(values, spread),
        "seconds": seconds,
        "within one": np.mean(sizes < 1),
        "within two": np.mean(sizes < 2),
    }


def process_with(folder):
    """One that imports the package from this folder."""
    pool = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))
    sys.path.insert(0, folder)
    pool.submit(int).result()
    sys.path.pop(0)
    return pool


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("tasks", nargs="*", help="By default, all.")
    arguments, tasks, rows = parser.parse_args(), every_task(), {}
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", arguments.commit, "dask_uat"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        with process_with(folder) as earlier, process_with(os.getcwd()) as today:
            for pool in (earlier, today):
                for name in ("noisy", "layers", "one input", "very noisy"):
                    pool.submit(scores, tasks[name]()).result()
            for name in arguments.tasks or tasks:
                task = tasks[name]()
                old, new = (pool.submit(scores, task).result() for pool in (earlier, today))
                ratios = {f"{key} ratio": new[key] / old[key] for key in list(new)[:3]}
                rows[name] = {"rows": len(task.y), "survey": task.is_survey, **new, **ratios}
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.drop(columns="survey").to_string(float_format="{:.4g}".format))
    surveys = table[table.survey]
    timed = surveys[surveys.rows >= TIMED_ROWS]
    print(
        f"Surveys over {arguments.commit}'s: RMSE {gmean(surveys['RMSE ratio']):.3f}, CRPS "
        f"{gmean(surveys['CRPS ratio']):.3f}, processor time of the {len(timed)} large ones "
        f"{timed.seconds.sum() / (timed.seconds / timed['seconds ratio']).sum():.2f}"
    )


if __name__ == "__main__":
    main()
