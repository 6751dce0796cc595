"""Tables of many inputs. Each task gives X, y, new inputs, and their targets.

A simulation's new targets have no noise. The real tables need ``DASK_UAT_DATA``.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dask_uat.wide.scaling import swell


def scaled(X, lows, highs):
    return (np.array(lows) + np.subtract(highs, lows) * X[:, : len(lows)]).T


def borehole(X):
    """The flow of water through a hole between two aquifers."""
    lows = 0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855
    highs = 0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045
    radius, reach, upper, top, lower, bottom, length, conductivity = scaled(X, lows, highs)
    log = np.log(reach / radius)
    drag = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (top - bottom) / (log * drag)


def linkage(X):
    """The distance from the shoulder to the hand of a flat arm: four angles, then four lengths."""
    across = up = heading = 0
    for joint in range(4):
        heading = heading + 2 * np.pi * X[:, joint]
        across, up = (
            across + X[:, 4 + joint] * np.cos(heading),
            up + X[:, 4 + joint] * np.sin(heading),
        )
    return np.hypot(across, up)


def ishigami(X):
    a, b, c = scaled(X, [-np.pi] * 3, [np.pi] * 3)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def tariff(X):
    """Thresholds and bands, as trees like them."""
    fees = (X[:, :6] > np.linspace(0.2, 0.8, 6)) @ np.linspace(0.25, 1.5, 6)
    return fees + (X[:, 0] > 0.7) * (X[:, 7] > 0.4) + np.ceil(5 * X[:, 8]) * X[:, 9] / 5


def queue(X):
    """The slowest of eight stages, each of which waits on five of the inputs."""
    return X[:, :40].reshape(-1, 8, 5).sum(axis=2).max(axis=1)


def simulation(function, n_inputs, n_rows, noise):
    """The noise is a share of the function's own spread."""
    random = np.random.default_rng(1)
    X, new = np.split(random.random((n_rows + 10_000, n_inputs)), [n_rows])
    truth = function(X)
    return X, random.normal(truth, noise * truth.std()), new, function(new)


def data(name):
    return Path(os.environ["DASK_UAT_DATA"], name)


def parted(X, y, is_given):
    return X[is_given], y[is_given], X[~is_given], y[~is_given]


def uci(name):
    frame = pd.read_parquet(data(f"uci/{name}.parquet"))
    is_given, y = frame.pop("given").to_numpy(), frame.pop("y").to_numpy()
    return parted(frame.to_numpy(float), y, is_given)


def housing():
    """With its class and its gaps. Prices are in $100,000."""
    frame = pd.read_csv(data("california_housing.csv"), dtype={"ocean_proximity": "category"})
    y = frame.pop("median_house_value").to_numpy() / 1e5
    return parted(frame, y, np.random.default_rng(1).random(len(y)) < 0.8)


def digits():
    """MNIST's pixels, and a target of 0 or 1 for each digit."""
    arrays = np.load(data("mnist_5k.npz"))
    images, labels = (next(a for a in arrays.values() if (a.ndim > 1) == is_x) for is_x in (1, 0))
    is_given = np.random.default_rng(1).random(len(labels)) < 0.8
    return parted(images.reshape(len(labels), -1).astype(float), np.eye(10)[labels], is_given)


TASKS = {
    "borehole": partial(simulation, borehole, 8, 10_000, 0.02),
    "ishigami": partial(simulation, ishigami, 20, 100_000, 0.3),
    "tariff": partial(simulation, tariff, 12, 100_000, 0.2),
    "linkage": partial(simulation, linkage, 8, 200_000, 0.05),
    "queue": partial(simulation, queue, 60, 300_000, 0.2),
    "swell": partial(simulation, swell, 10, 1_000_000, 0.05),
}
TABLES = {
    "housing": housing,
    **{name: partial(uci, name) for name in ("concrete", "pol", "elevators", "kin40k", "protein")},
}
