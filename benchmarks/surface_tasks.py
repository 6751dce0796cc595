"""Surveys with rows held out, and known fields, on which surfaces are scored."""

from dataclasses import dataclass, field
from functools import partial

import matplotlib.image
import numpy as np
import pandas as pd
from scipy.stats import norm

from dask_uat.command.terrain import Terrain

KM_PER_DEGREE = 111.195
N_TEST = 10_000


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    #: The field itself or, for a survey, the samples that were held out.
    truth: np.ndarray
    is_survey: bool = False
    #: What a user would give the surface.
    settings: dict = field(default_factory=dict)

    def rmse(self, predictions):
        return float(np.sqrt(np.mean((predictions - self.truth) ** 2)))

    def crps(self, predictions, spread):
        """The mean continuous ranked probability score of normal forecasts."""
        z = (self.truth - predictions) / spread
        scores = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
        return float(np.mean(spread * scores))


def held_out(X, y, is_held):
    is_held = np.asarray(is_held)
    return Task(X[~is_held], y[~is_held], X[is_held], y[is_held], is_survey=True)


def at_random(X, y, n_held):
    return held_out(X, y, np.random.default_rng(0).permutation(len(y)) < n_held)


def kilometres(frame):
    east = frame["longitude"] * np.cos(np.radians(frame["latitude"].mean()))
    return KM_PER_DEGREE * np.column_stack([east, frame["latitude"]])


def magnetic(path, line_column, by_lines):
    frame = pd.read_parquet(path)
    X, y = kilometres(frame), frame["total_field_anomaly_nt"].to_numpy(float)
    if not by_lines:
        return at_random(X, y, min(N_TEST, len(y) // 10))
    lines = frame[line_column].to_numpy()
    return held_out(X, y, np.isin(lines, np.unique(lines)[5::10]))


def with_own_split(path, target):
    frame = pd.read_parquet(path)
    X, y = frame[["x", "y"]].to_numpy(float), frame[target].to_numpy(float)
    return held_out(X, y, ~frame["given"].to_numpy(bool))


def gravity(folder):
    frame = pd.read_csv(folder / "southern_africa_gravity.csv")
    return at_random(kilometres(frame), frame["gravity_mgal"].to_numpy(), len(frame) // 5)


def autzen(folder, by_blocks):
    frame = pd.read_parquet(folder / "autzen_lidar.parquet")
    X, y = frame[["x_ft", "y_ft"]].to_numpy() * 0.3048e-3, frame["z_ft"].to_numpy()
    if not by_blocks:
        return at_random(X, y, N_TEST)
    blocks = np.minimum((X - X.min(axis=0)) / np.ptp(X, axis=0) * 128, 127).astype(int)
    return held_out(X, y, (np.random.default_rng(0).random((128, 128)) < 0.1)[tuple(blocks.T)])


def known(truth, d, n_samples, sigma):
    random = np.random.default_rng(0)
    X, queries = random.random((n_samples, d)), random.random((10 * N_TEST, d))
    y = truth(*X.T) + sigma * random.standard_normal(n_samples)
    return Task(X, y, queries, truth(*queries.T))


def terrain(x, y):
    land = Terrain.jacksboro()
    return land.height(np.column_stack([x, y]) * land.size)


def waves(x, y, z=0.0):
    return np.sin(6 * x) * np.cos(5 * y) * np.cos(4 * z)


def call_price(*unit_inputs):
    """Black and Scholes's price of a call struck at 100."""
    from scipy.special import ndtr

    ranges = [(80, 120), (0.25, 2), (0, 0.08), (0.1, 0.5)]
    spot, years, rate, volatility = (
        lo + (hi - lo) * u for (lo, hi), u in zip(ranges, unit_inputs, strict=True)
    )
    spread = volatility * np.sqrt(years)
    upper = (np.log(spot / 100) + rate * years) / spread + spread / 2
    return spot * ndtr(upper) - 100 * np.exp(-rate * years) * ndtr(upper - spread)


def surveys(folder):
    rio = partial(magnetic, folder / "rio_magnetic.parquet", "line_number")
    osborne = partial(magnetic, folder / "osborne_magnetic.parquet", "flight_line")
    return {
        "SIC97": partial(with_own_split, folder / "sic97.parquet", "rainfall"),
        "Walker Lake": partial(with_own_split, folder / "walker.parquet", "V"),
        "gravity": partial(gravity, folder),
        "Rio survey": partial(rio, by_lines=False),
        "Rio lines": partial(rio, by_lines=True),
        "Osborne survey": partial(osborne, by_lines=False),
        "Osborne lines": partial(osborne, by_lines=True),
        "Autzen lidar": partial(autzen, folder, by_blocks=False),
        "Autzen holes": partial(autzen, folder, by_blocks=True),
    }


def known_fields(folder):
    def camera(x, y):
        image = matplotlib.image.imread(folder / "camera.png")
        return image[(512 * x).astype(int), (512 * y).astype(int)].astype(float)

    return {
        "noisy terrain": partial(known, terrain, 2, 4_000_000, 50),
        "exact terrain": partial(known, terrain, 2, 500_000, 0),
        "waves": partial(known, waves, 2, 1_000_000, 0.5),
        "camera": partial(known, camera, 2, 1_000_000, 0.2),
        "chirp": partial(known, lambda x: np.sin(60 * x**2), 1, 1_000_000, 0.5),
        "waves, 3 inputs": partial(known, waves, 3, 1_000_000, 0.5),
        "call price, 4 inputs": partial(known, call_price, 4, 2_000_000, 20),
    }
