"""The singular values of the second layer's features, Ψ2, approach 1 as the width grows.

python examples/spectrum.py [--widest 1e7] [--clusters 32] [--out spectrum.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from dask_uat import Encoder
from dask_uat.encoding import spread_codes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--widest", type=float, default=1e7)
    parser.add_argument("--clusters", type=int, default=32)
    parser.add_argument("--out", default="spectrum.png")
    options = parser.parse_args()

    codes = spread_codes(options.clusters, seed=0)
    widths = np.geomspace(100, options.widest, 11).round()
    spectra = np.array([Encoder(width).spectra(codes)[1] for width in widths])
    for width, values in zip(widths, spectra, strict=True):
        print(f"F = {width:>13,.0f}: from {values[-1]:.3f} to {values[0]:.3f}")

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(widths, spectra, color="0.75", linewidth=0.6)
    axes.plot(widths, spectra[:, 0], "o-", label="largest")
    axes.plot(widths, spectra[:, -1], "s-", label="smallest")
    axes.axhline(1, color="black", linestyle=":")
    axes.set(xscale="log", xlabel="width F", ylabel="singular value", ylim=(0, None))
    axes.set_title(f"The spectrum of Ψ2 for {options.clusters} spread codes")
    axes.legend()
    figure.savefig(options.out, dpi=150)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
