"""A model is the same to the last digit, however many threads fit it."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from dask_uat import NetworkRegressor, SurfaceRegressor, UniformRegressor, open_samples


def surveyed(n_rows):
    random = np.random.default_rng(0)
    x, y, height = random.random((3, n_rows))
    line = np.floor(12 * x).astype(int)
    z = np.sin(6 * x) * np.cos(5 * y) + 2 * height + np.sin(line) + random.normal(0, 0.1, n_rows)
    return pd.DataFrame({"x": x, "y": y, "height": height, "line": line, "z": z})


@pytest.mark.parametrize(
    ("model", "n_rows", "roles"),
    [
        # BLAS splits a sum among threads only from about 10,000 terms on.
        (SurfaceRegressor(), 12_000, {"covariates": "height", "group": "line"}),
        (UniformRegressor(max_clusters=256), 3_000, {}),
        (NetworkRegressor(), 600, {"covariates": "height"}),
    ],
    ids=["surface", "uniform", "network"],
)
def test_predictions_do_not_follow_the_threads(model, n_rows, roles):
    rows, found = surveyed(n_rows), []
    samples = open_samples(dd.from_pandas(rows, 12), inputs=["x", "y"], target="z", **roles)
    queries = rows[:200] if roles else rows[["x", "y"]][:200]
    for n_threads in (1, 2):
        with dask.config.set(num_workers=n_threads), threadpool_limits(n_threads):
            found.append(model.fit(samples).predict(queries, return_std=True))
    assert_array_equal(*found)
