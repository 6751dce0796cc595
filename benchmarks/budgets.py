"""What a ``UniformRegressor`` takes with many outputs, with four inputs, and on disk.

python -m benchmarks.budgets [--rows 1e6] [--only outputs,inputs,store]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed
from dask_uat import UniformRegressor
from dask_uat.command.terrain import Terrain

N_OUTPUTS, NOISE = 50, 0.1


def phases(X):
    waves = np.add.outer(6 * X[:, 0], np.linspace(0, 3, N_OUTPUTS))
    return np.sin(waves, out=waves) * np.cos(5 * X[:, 1:2])


def ridge(X):
    return np.sin(3 * X.sum(axis=1, keepdims=True))


def automatic_fit(field, n_inputs, n_rows):
    rng = np.random.default_rng(0)
    X, queries = rng.random((n_rows, n_inputs)), rng.random((10_000, n_inputs))
    y = field(X)
    for column in y.T:
        column += rng.normal(0, NOISE, n_rows)
    with peak_memory() as peak:
        seconds, model = timed(partial(UniformRegressor().fit, X, y))
    rmse = np.sqrt(np.mean((model.predict(queries) - field(queries)) ** 2))
    return (
        f"{n_inputs} inputs, {y.shape[1]} outputs: {seconds:.1f} s, {peak.bytes / MIB:,.0f} MiB "
        f"with the samples, q = {model.q_.tolist()}, {len(model.labels_):,} keys, RMSE {rmse:.4f}"
    )


def stored_demo(n_rows):
    terrain, rng = Terrain.jacksboro(), np.random.default_rng(0)
    X = terrain.scatter(4 * n_rows, rng).astype(np.float32)
    y = (terrain.height(X) + rng.normal(0, 50, len(X))).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        UniformRegressor(q=(2048, 1024)).fit(X, y).save(Path(folder, "model.zarr"))
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    return f"{len(X):,} of the demo's samples at q = (2048, 1024): {size / MIB:.1f} MiB stored"


def main():
    jobs = {
        "outputs": partial(automatic_fit, phases, 2),
        "inputs": partial(automatic_fit, ridge, 4),
        "store": stored_demo,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e6, help="the store has four times as many")
    parser.add_argument("--only", default=",".join(jobs))
    options = parser.parse_args()
    for name in options.only.split(","):
        print(in_fresh_process(jobs[name], int(options.rows)), flush=True)


if __name__ == "__main__":
    main()
