"""RandomFeatureRegressor(width=256) against the same features with dask.array.linalg.lstsq.

python -m benchmarks.baseline [ROWS_BESIDE_THE_PEER [ROWS_ALONE]]

The peer keeps Q, 2 kB a row, so by default the two are compared on fewer rows than we fit alone.
"""

import sys

import dask.array as da
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import MIB, in_fresh_process, peak_memory, timed
from dask_uat import RandomFeatureRegressor

WIDTH = 256
#: The peer cannot solve for rank-deficient features, so both get a little ridge.
RIDGE = 1e-9
CHUNK_ROWS = 2**14
QUERIES = np.random.default_rng(1).random((1000, 2))


def make_samples(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 2))
    # The corners fix the range, so that a fit to a few rows has the same features.
    X[:2] = [[0, 0], [1, 1]]
    y = rng.normal(0, 0.5, n_rows)
    y += np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])
    return X, y


def ours(X, y):
    return RandomFeatureRegressor(WIDTH, ridge=RIDGE).fit(X, y).predict(QUERIES)


def peer(X, y):
    model = RandomFeatureRegressor(WIDTH).fit(X[:10], y[:10])

    def design(points):
        return np.column_stack([np.ones(len(points)), model.features(points)])

    points = da.from_array(X, (CHUNK_ROWS, 2))
    matrix = points.map_blocks(design, chunks=(points.chunks[0], WIDTH + 1), meta=np.empty((0, 0)))
    penalty = np.sqrt(RIDGE * len(X)) * np.diag(np.r_[0.0, np.ones(WIDTH)])
    targets = da.concatenate([da.from_array(y, CHUNK_ROWS), np.zeros(WIDTH + 1)])
    # dask's threads already fill the cores.
    with threadpool_limits(1):
        coefficients = da.linalg.lstsq(da.concatenate([matrix, penalty]), targets)[0].compute()
    return design(QUERIES) @ coefficients


def measure(fit, n_rows):
    fit(*make_samples(2000))
    X, y = make_samples(n_rows)
    with peak_memory() as peak:
        seconds, predictions = timed(lambda: fit(X, y))
    print(f"{fit.__name__}, {n_rows:,} rows: {seconds:.1f} s, {peak.bytes / MIB:,.0f} MiB")
    return seconds, predictions


def main(beside="1e6", alone="1e7"):
    (fast, expected), (slow, predictions) = (
        in_fresh_process(measure, fit, int(float(beside))) for fit in (ours, peer)
    )
    print(f"{slow / fast:.1f}x; predictions differ by {np.abs(predictions - expected).max():.1e}")
    in_fresh_process(measure, ours, int(float(alone)))


if __name__ == "__main__":
    main(*sys.argv[1:])
