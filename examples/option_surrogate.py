"""An option's price from six inputs, learnt from one simulated path at each of many settings.

python examples/option_surrogate.py [PATHS]

The Black-Scholes formula gives the truth. One input is a class, and one has no effect.
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import norm

from dask_uat import NetworkRegressor
from dask_uat.export import plot_model

STRIKE = 100
RANGES = {
    "spot": (70, 130),
    "volatility": (0.1, 0.5),
    "years": (0.25, 2),
    "rate": (0, 0.08),
    "unused": (0, 1),
}
n_paths = int(float(sys.argv[1])) if sys.argv[1:] else 1_000_000
random = np.random.default_rng(0)


def settings(n_rows):
    numbers = pd.DataFrame({name: random.uniform(*ends, n_rows) for name, ends in RANGES.items()})
    return numbers.assign(kind=random.choice(["call", "put"], n_rows))


def terms(rows):
    """The payoff's sign, the strike's present value, and the spread of the log of the price."""
    strike = STRIKE * np.exp(-rows["rate"] * rows["years"])
    return (
        np.where(rows["kind"] == "call", 1, -1),
        strike,
        rows["volatility"] * rows["years"] ** 0.5,
    )


def simulate(rows):
    sign, strike, spread = terms(rows)
    final = rows["spot"] * np.exp(spread * random.standard_normal(len(rows)) - spread**2 / 2)
    return np.maximum(sign * (final - strike), 0).rename("payoff")


def formula(rows):
    sign, strike, spread = terms(rows)
    d1 = np.log(rows["spot"] / strike) / spread + spread / 2
    return sign * (rows["spot"] * norm.cdf(sign * d1) - strike * norm.cdf(sign * (d1 - spread)))


runs = settings(n_paths)
model = NetworkRegressor().fit(runs, simulate(runs))
plot_model(model, "option_surrogate.png", overwrite=True)

fresh = settings(10_000)
price, std = model.predict(fresh, return_std=True)
errors = price - formula(fresh)
print(f"One path's noise: {model.diagnostics_['noise'][0]:.1f}")
print(f"RMSE against the formula: {np.sqrt(np.mean(errors**2)):.2f}")
print(f"Within two std: {np.mean(abs(errors) < 2 * std):.0%}")
