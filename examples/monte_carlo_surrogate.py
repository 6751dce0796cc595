"""An option's price and delta at every spot and volatility, from one simulated path at each.

python examples/monte_carlo_surrogate.py [PATHS]

The paths are lazy, and are never stored. The Black-Scholes formula gives the truth.
"""

import sys

import dask.array as da
import numpy as np
import xarray as xr
from scipy.stats import norm

from dask_uat import SurfaceRegressor
from dask_uat.export import plot_model

STRIKE, BOUNDS = 100, [(70, 130), (0.1, 0.5)]  # a put of one year, with no interest
n_paths = int(float(sys.argv[1])) if sys.argv[1:] else 10_000_000

random = da.random.default_rng(0)
spot, volatility = (random.uniform(*ends, n_paths, chunks=500_000) for ends in BOUNDS)
shock = random.standard_normal(n_paths, chunks=500_000)
payoff = da.maximum(STRIKE - spot * da.exp(volatility * shock - volatility**2 / 2), 0)
runs = xr.Dataset({"spot": ("n", spot), "volatility": ("n", volatility), "price": ("n", payoff)})

model = SurfaceRegressor(bounds=BOUNDS, limits=(0, None))
model.fit(runs[["spot", "volatility"]], runs["price"])
plot_model(model, "monte_carlo_surrogate.jpg", overwrite=True)

s, v = 95, 0.3
(price,), (std,) = model.predict([[s, v]], return_std=True)
delta = model.gradient([[s, v]])[0, 0]
d1 = np.log(s / STRIKE) / v + v / 2
true_price, true_delta = STRIKE * norm.cdf(v - d1) - s * norm.cdf(-d1), -norm.cdf(-d1)
print(f"Fitted:  price {price:.2f} ± {std:.2f}, delta {delta:.3f}")
print(f"Formula: price {true_price:.2f}, delta {true_delta:.3f}")
