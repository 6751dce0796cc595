"""Small fitted models that the tests of outputs share."""

from functools import cache

import numpy as np
import pandas as pd

from dask_uat import SurfaceRegressor, UniformRegressor

BOUNDS = [(1000.0, 1030.0), (-7.0, 13.0)]


def survey(n_rows=4000, seed=0):
    """A plane that rises to the north, with nothing in the far east."""
    random = np.random.default_rng(seed)
    east, north = random.uniform([1000, -7], [1020, 13], (n_rows, 2)).T
    depth = north + (east - 1000) / 10 + random.normal(0, 0.1, n_rows)
    return pd.DataFrame({"east": east, "north": north, "depth": depth, "heat": -2 * depth})


def fit(X, y, **settings):
    return UniformRegressor(**{"q": 4, "smoothing": 0, "eps": 0.5} | settings).fit(X, y)


@cache
def surface(inputs=("east", "north"), target="depth"):
    """A model of the survey on 6 × 5 cubes, under any names. A tuple of targets gives two."""
    frame = survey()
    X = frame[["east", "north"]].set_axis(list(inputs), axis=1)
    if isinstance(target, tuple):
        y = frame[["depth", "heat"]].set_axis(list(target), axis=1)
    else:
        y = frame["depth"].rename(target)
    return fit(X, y, q=[6, 5], bounds=BOUNDS)


@cache
def smooth(target="depth"):
    """A ``SurfaceRegressor`` of the survey. A tuple of targets gives several outputs."""
    frame = survey()
    y = frame[list(target) if isinstance(target, tuple) else target]
    return SurfaceRegressor().fit(frame[["east", "north"]], y)


def diary():
    """Hourly readings at three positions, for ten days."""
    times = pd.date_range("2021-03-01", "2021-03-11", freq="h")
    frame = pd.DataFrame({"when": times.repeat(3), "x": np.tile([0.0, 1.0, 2.0], len(times))})
    return frame.assign(level=frame["x"] + frame["when"].dt.day)


@cache
def series():
    frame = diary()
    return fit(frame[["when", "x"]], frame["level"], q=[10, 3])
