"""A surrogate for a Monte Carlo simulation, from one path at each of many random settings.

    python examples/monte_carlo_surrogate.py [RUNS --inputs A B --target C] [--out DIR]

RUNS is any file of results that ``open_samples`` reads. Without one, it prices a European put
against the spot price and the volatility. The paths are a lazy dask array and are never stored,
and the Black-Scholes formula gives the truth to compare with.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from scipy.stats import norm

from dask_uat import UniformRegressor, open_samples
from dask_uat.export import plot_model

STRIKE = 100
BOUNDS = np.array([(70.0, 130.0), (0.1, 0.5)])  # spot and volatility; one year, no interest


def fit_simulation(n_paths):
    random, chunk = da.random.default_rng(0), 500_000
    spot, volatility = (random.uniform(lo, hi, n_paths, chunks=chunk) for lo, hi in BOUNDS)
    shock = random.standard_normal(n_paths, chunks=chunk)
    payoff = da.maximum(STRIKE - spot * da.exp(volatility * shock - volatility**2 / 2), 0)
    runs = xr.Dataset(
        {"spot": ("path", spot), "volatility": ("path", volatility), "price": ("path", payoff)}
    )
    return UniformRegressor(bounds=BOUNDS).fit(runs[["spot", "volatility"]], runs["price"])


def compare_with_formula(model):
    points = np.random.default_rng(1).uniform(*BOUNDS.T, (100_000, 2))
    spot, volatility = points.T
    d1 = np.log(spot / STRIKE) / volatility + volatility / 2
    truth = STRIKE * norm.cdf(volatility - d1) - spot * norm.cdf(-d1)
    errors = np.abs(model.predict(points) - truth)
    # A put's delta is at most 1 and its vega at most 0.4 of the strike; the root of 2 allows for
    # both at once. A payoff lies between 0 and the strike, so half the strike bounds the noise.
    slopes = np.sqrt(2) * np.array([1, 0.4 * STRIKE])
    bound = model.error_bound(lipschitz=slopes, sigma=STRIKE / 2)
    print(f"RMSE: {np.sqrt(np.mean(errors**2)):.3f}")
    print(f"worst error: {errors.max():.3f}")
    print(f"bound, with probability 0.95: {bound:.3f}")


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("runs", nargs="?", help="a file, folder, glob or URL")
parser.add_argument("--inputs", nargs="+", help="the columns of settings in RUNS")
parser.add_argument("--target", help="the column of results in RUNS")
parser.add_argument("--paths", type=float, default=1e7, help="how many paths to simulate")
parser.add_argument("--out", type=Path, default=Path("monte-carlo-surrogate"))
parser.add_argument("--overwrite", action="store_true")
arguments = parser.parse_args()
out, overwrite = arguments.out, arguments.overwrite
if any(out.glob("*")) and not overwrite:
    parser.error(f"{out} is not empty. Choose another --out, or give --overwrite.")
out.mkdir(parents=True, exist_ok=True)

if arguments.runs is None:
    model = fit_simulation(int(arguments.paths))
    compare_with_formula(model)
else:
    samples = open_samples(arguments.runs, inputs=arguments.inputs, target=arguments.target)
    model = UniformRegressor().fit(samples)
model.save(out / "surrogate.zarr", overwrite=overwrite)
plot_model(model, out / "surrogate.png", overwrite=overwrite)
print(f"wrote {out / 'surrogate.zarr'} and {out / 'surrogate.png'}")
