"""The paper's method, with a hundred million neurons in each layer.

python examples/wide_network.py [WIDTH [SCHEDULER]]

It runs on the cluster whose scheduler has that address, or else on threads. Each task draws its own
neurons from the seed, so memory does not grow with the width.
"""

import sys
from contextlib import nullcontext

import numpy as np
from distributed import Client
from matplotlib.figure import Figure

from dask_uat import Encoder, UniformRegressor
from dask_uat.encoding import spread_codes

width = float(sys.argv[1]) if sys.argv[1:] else 1e8
random = np.random.default_rng(0)
x = random.random(200_000)
y = np.sin(30 * x**2) + random.normal(0, 0.5, len(x))

with Client(sys.argv[2]) if sys.argv[2:] else nullcontext():
    model = UniformRegressor(q=200, eps=0.3, smoothing=0, width=width).fit(x, y)
    codes = spread_codes(model.n_clusters_, seed=0)
    widths = np.geomspace(1e3, width, 6).round()
    spectra = np.array([Encoder(each).spectra(codes)[1] for each in widths])

fine = np.linspace(0, 1, 2000)
fitted, truth = model.predict(fine), np.sin(30 * fine**2)
print(f"{model.width_:,} neurons a layer, {model.n_clusters_} classes")
print(f"Worst error: {abs(fitted - truth).max():.2f}")
print(f"Its bound: {model.error_bound(lipschitz=60, sigma=0.5):.2f}")
print(f"Singular values of the second layer: {spectra[-1, -1]:.2f} to {spectra[-1, 0]:.2f}")

figure = Figure(figsize=(10, 3.6), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(x[:4000], y[:4000], ".", color="0.8", markersize=2, label="some of the samples")
left.plot(fine, truth, color="black", linewidth=0.8, label="the truth")
left.plot(fine, fitted, label="the network")
left.set(xlabel="x", ylabel="y", title=f"A fit with {model.width_:,} neurons a layer")
left.legend(loc="lower left")
right.semilogx(widths, spectra, color="C0", linewidth=0.6)
right.set(xlabel="width", ylabel="singular values", title="The second layer's spectrum tends to 1")
figure.savefig("wide_network.png", dpi=100)
