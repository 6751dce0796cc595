"""Error and fitting time with no settings, beside LightGBM and k-nearest-neighbours.

Run as ``python -m benchmarks.accuracy``, with DASK_UAT_DATA naming the folder of sample data.
"""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import matplotlib.image
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import gmean

from benchmarks.measure import timed
from dask_uat import UniformRegressor

N_TRAIN, N_TEST = 1_000_000, 10_000
NEIGHBOURS = np.unique(np.round(2 ** np.arange(0, 13.1, 0.25)).astype(int))


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    truth: np.ndarray

    def rmse(self, predictions):
        return float(np.sqrt(np.mean((predictions - self.truth) ** 2)))


def survey(path, inputs, target):
    frame = pd.read_parquet(path).sample(frac=1, random_state=0)
    X, y = frame[inputs].to_numpy(float), frame[target].to_numpy(float)
    return Task(X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST])


def noisy(field, d, sigma):
    rng = np.random.default_rng(0)
    X, queries = rng.random((N_TRAIN, d)), rng.random((N_TEST, d))
    return Task(X, field(*X.T) + sigma * rng.standard_normal(N_TRAIN), queries, field(*queries.T))


def tasks(folder):
    image = matplotlib.image.imread(folder / "camera.png")
    return {
        "Autzen lidar": partial(survey, folder / "autzen_lidar.parquet", ["x_ft", "y_ft"], "z_ft"),
        "Osborne magnetic": partial(
            survey,
            folder / "osborne_magnetic.parquet",
            ["longitude", "latitude"],
            "total_field_anomaly_nt",
        ),
        "chirp": partial(noisy, lambda x: np.sin(60 * x**2), 1, 0.5),
        "waves, 2-D": partial(noisy, lambda x, y: np.sin(6 * x) * np.cos(5 * y), 2, 0.5),
        "waves, 3-D": partial(
            noisy, lambda x, y, z: np.sin(6 * x) * np.cos(5 * y) * np.cos(4 * z), 3, 0.5
        ),
        "camera": partial(
            noisy, lambda x, y: image[(512 * x).astype(int), (512 * y).astype(int)], 2, 0.2
        ),
    }


def boosted_trees(task):
    held = len(task.y) // 10
    trees = lightgbm.LGBMRegressor(n_estimators=1000, num_leaves=255, max_bin=1023, verbose=-1)
    return trees.fit(
        task.X[held:],
        task.y[held:],
        eval_X=task.X[:held],
        eval_y=task.y[:held],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )


def best_neighbours(task):
    """The least error over k, chosen on the test rows themselves, and that k."""
    tree, squares = KDTree(task.X), np.zeros(len(NEIGHBOURS))
    for rows in np.array_split(np.arange(len(task.truth)), 20):
        found = tree.query(task.queries[rows], NEIGHBOURS[-1], workers=-1)[1]
        means = np.cumsum(task.y[found], axis=1)[:, NEIGHBOURS - 1] / NEIGHBOURS
        squares += ((means - task.truth[rows, None]) ** 2).sum(axis=0)
    return np.sqrt(squares.min() / len(task.truth)), NEIGHBOURS[squares.argmin()]


def main():
    # Compile the kernels, as any earlier use on this machine would have.
    warm_up = noisy(np.hypot, 2, 0.01)
    UniformRegressor().fit(warm_up.X[:5000], warm_up.y[:5000])
    rows = {}
    for name, make in tasks(Path(os.environ["DASK_UAT_DATA"])).items():
        task = make()
        our_seconds, model = timed(partial(UniformRegressor().fit, task.X, task.y))
        tree_seconds, trees = timed(partial(boosted_trees, task))
        neighbours, k = best_neighbours(task)
        rows[name] = {
            "ours": task.rmse(model.predict(task.queries)),
            "LightGBM": task.rmse(trees.predict(task.queries)),
            "k-NN": neighbours,
            "k": k,
            "our seconds": our_seconds,
            "LightGBM seconds": tree_seconds,
        }
    results = pd.DataFrame.from_dict(rows, orient="index")
    print(results.to_string(float_format="{:.4g}".format))
    for peer in ("LightGBM", "k-NN"):
        ratios = results["ours"] / results[peer]
        print(f"RMSE over {peer}'s: geometric mean {gmean(ratios):.3f}, worst {ratios.max():.3f}")
    share = results["our seconds"].sum() / results["LightGBM seconds"].sum()
    print(f"Fitting time over LightGBM's: {share:.2f}")


if __name__ == "__main__":
    main()
