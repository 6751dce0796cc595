"""``NetworkRegressor`` beside LightGBM, on threads.

python -m benchmarks.network [tables | digits | speed] [--tasks MODULE] [--only NAME ...]

``--tasks`` names another module with ``TASKS``, like those of ``network_tasks``.
"""

import argparse
import os
import time
from functools import partial
from importlib import import_module
from unittest.mock import patch

import dask
import lightgbm
import numpy as np
from scipy.stats import gmean

from benchmarks import network_tasks
from benchmarks.measure import best_of_each, timed
from dask_uat import NetworkRegressor
from dask_uat.wide.embedding import embedding


def rmse(found, wanted):
    return float(np.sqrt(np.mean((found - wanted) ** 2)))


def boosted(X, y):
    """63 leaves at the rate 0.08, stopped early on a tenth of the rows."""
    is_held = np.random.default_rng(0).random(len(y)) < 0.1
    settings = {"num_leaves": 63, "learning_rate": 0.08, "verbose": -1, "n_jobs": os.cpu_count()}
    given = lightgbm.Dataset(X[~is_held], y[~is_held])
    held, stop = (
        given.create_valid(X[is_held], y[is_held]),
        lightgbm.early_stopping(50, verbose=False),
    )
    return lightgbm.train(settings, given, 1500, [held], callbacks=[stop])


def seconds_to_pass(X, y, new, wanted, goal):
    """Of the first whole fit to reach an error: the embedding alone, with ever more steps."""
    for n_steps in (128, 256, 512, 1024):
        with patch.multiple(embedding, _FIRST_ROUND=n_steps, _MOST_STEPS=0):
            seconds, model = timed(partial(NetworkRegressor(0).fit, X, y))
        if rmse(model.predict(new), wanted) < goal:
            return seconds
    return np.inf


def tables(tasks):
    print(
        "task: rows x inputs | RMSE: ours, embedding, LightGBM | seconds: ours, to pass, LightGBM"
    )
    ratios, large = [], []
    for name, task in tasks.items():
        X, y, new, wanted = task()
        our_seconds, model = timed(partial(NetworkRegressor().fit, X, y))
        their_seconds, trees = timed(partial(boosted, X, y))
        values, std = model.predict(new, return_std=True)
        low, high = model.interval(new)
        ours, theirs = rmse(values, wanted), rmse(trees.predict(new), wanted)
        alone = rmse(NetworkRegressor(0).fit(X, y).predict(new), wanted)
        passed = seconds_to_pass(X, y, new, wanted, theirs)
        passed = min(passed, our_seconds) if ours < theirs else passed
        print(
            f"{name}: {len(y):,} x {X.shape[1]} | {ours:.4g}, {alone:.4g}, {theirs:.4g} | "
            f"{our_seconds:.1f}, {passed:.1f}, {their_seconds:.1f} | width {model.width_:,} | "
            f"within 2 std {np.mean(np.abs(values - wanted) < 2 * std):.0%}, std over error "
            f"{rmse(std, 0) / ours:.2f} | in the interval "
            f"{np.mean((low <= wanted) & (wanted <= high)):.1%}",
            flush=True,
        )
        ratios.append(ours / theirs)
        large += [our_seconds / their_seconds] * (len(y) >= 100_000)
    print(f"Ours over LightGBM's, by geometric mean: RMSE {gmean(ratios):.2f}")
    if large:
        print(f"and time, from 100,000 rows: {gmean(large):.2f}")


def digits():
    X, y, new, wanted = network_tasks.digits()
    fits = {
        "ours": lambda: NetworkRegressor().fit(X, y).predict(new),
        "LightGBM": lambda: np.transpose([boosted(X, each).predict(new) for each in y.T]),
    }
    for name, fit in fits.items():
        seconds, found = timed(fit)
        right = np.mean(found.argmax(axis=1) == wanted.argmax(axis=1))
        print(f"{name}: RMSE {rmse(found, wanted):.4f}, {right:.1%} right, {seconds:.1f} s")


def speed():
    X, y, new, _ = network_tasks.TASKS["linkage"]()
    with dask.config.set(num_workers=1):
        costs = []
        for width in (0, 4 * 128 * len(y) // 400):
            start, model = time.process_time(), NetworkRegressor(width).fit(X, y)
            costs.append(time.process_time() - start)
    n_layers = len(model.path_) - 1
    print(f"a layer, of {n_layers}: {np.diff(costs)[0] / n_layers / len(y) * 1e6:.1f} µs a row")
    models = NetworkRegressor().fit(X, y), boosted(X, y)
    ours, theirs = best_of_each([partial(each.predict, new[:1]) for each in models], 50)
    print(f"predict one row: {ours * 1e3:.2f} ms, and LightGBM {theirs * 1e3:.2f} ms")
    many = np.random.default_rng(2).random((10_000_000, X.shape[1]))
    ours, theirs = (
        timed(partial(models[0].predict, many))[0],
        timed(partial(models[1].predict, many[::20]))[0],
    )
    print(f"predict 1e7 rows: {ours:.1f} s, and LightGBM {20 * theirs:.0f} s, from a twentieth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", default="tables", choices=["tables", "digits", "speed"])
    parser.add_argument("--tasks")
    parser.add_argument("--only", nargs="+")
    flags = parser.parse_args()
    # So that nothing is compiled while it is timed.
    warm = network_tasks.simulation(network_tasks.linkage, 8, 2000, 0.1)
    NetworkRegressor(3000).fit(*warm[:2]).predict(warm[2], return_std=True)
    tasks = network_tasks.TASKS | (network_tasks.TABLES if "DASK_UAT_DATA" in os.environ else {})
    tasks = import_module(flags.tasks).TASKS if flags.tasks else tasks
    chosen = {name: tasks[name] for name in flags.only or tasks}
    {"tables": partial(tables, chosen), "digits": digits, "speed": speed}[flags.job]()
