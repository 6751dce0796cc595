"""Tables whose truth is known."""

import numpy as np
import pandas as pd

COLOURS = {"red": 0.0, "green": 1.0, "blue": -1.5}


def rmse(found, truth):
    return float(np.sqrt(np.mean((np.asarray(found) - truth) ** 2)))


def hills(X):
    return np.sin(3 * X[:, 0] * X[:, 1]) + 2 * (X[:, 2] - 0.5) ** 2


def numbers(n_rows, noise=0.05, seed=0, n_inputs=5, function=hills):
    random = np.random.default_rng(seed)
    X = random.random((n_rows, n_inputs))
    return X, function(X) + noise * random.standard_normal(n_rows)


def sales(n_rows, seed=0):
    """A frame as a user has it, the noisy target, and the truth."""
    random = np.random.default_rng(seed)
    days, size = random.integers(0, 1000, n_rows), random.random(n_rows)
    frame = pd.DataFrame(
        {
            "colour": random.choice(list(COLOURS), n_rows),
            "size": size,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "shop": pd.Categorical(random.choice([101, 7, 55], n_rows)),
            "one": 1.0,
            "size again": size,
            "age": np.where(random.random(n_rows) < 0.2, np.nan, random.random(n_rows)),
        }
    )
    truth = frame["colour"].map(COLOURS).astype(float) * size + days / 1000
    truth = (truth + (frame["shop"] == 55) + frame["age"].fillna(-1)).to_numpy()
    return frame, truth + 0.05 * random.standard_normal(n_rows), truth
