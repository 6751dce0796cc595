"""Prediction beside SciPy, a fit with 2,048 classes, and the cost of choosing the settings.

Run as ``python -m benchmarks.fitting``. It needs 2 GB of temporary disk.
"""

import tempfile
from functools import partial

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from benchmarks.measure import MIB, best_of, in_fresh_process, peak_memory
from benchmarks.stores import UNIT_SQUARE, write_waves
from dask_uat import UniformRegressor, denoise, open_samples


def prediction():
    rng = np.random.default_rng(0)
    X, queries = rng.random((2_000_000, 2)), rng.random((10_000_000, 2))
    model = UniformRegressor(q=256, smoothing=0, eps=0.1, bounds=UNIT_SQUARE).fit(X, X.sum(axis=1))
    grid = model.to_xarray()["prediction"]
    axes = [grid[name].values for name in grid.dims]
    peer = RegularGridInterpolator(
        axes, grid.values, "nearest", bounds_error=False, fill_value=None
    )
    np.testing.assert_array_equal(model.predict(queries), peer(queries))
    ours, theirs = (best_of(partial(call, queries)) for call in (model.predict, peer))
    print(f"predict on 1e7 points: ours {ours:.3f} s, SciPy {theirs:.3f} s")


def many_classes():
    X = np.arange(2048.0)[:, None]
    model = UniformRegressor(q=2048, smoothing=0, eps=1)
    seconds = best_of(partial(model.fit, X, X[:, 0]), 1)
    print(f"a fit with {model.n_clusters_:,} classes: {seconds:.2f} s")


def automatic_fit(path):
    return UniformRegressor(bounds=UNIT_SQUARE).fit(open_samples(path))


def automatic_peak(path):
    with peak_memory() as peak:
        automatic_fit(path)
    return peak.bytes


def choosing():
    for n_rows, compressed in ((10**7, True), (10**8, True), (10**8, False)):
        with tempfile.TemporaryDirectory() as folder:
            path = write_waves(f"{folder}/samples.zarr", n_rows, compressed=compressed)
            samples = open_samples(path)
            one_pass = best_of(partial(denoise, samples, q=256, bounds=UNIT_SQUARE))
            # With two classes the later stages take no time, so this is the choice alone.
            choice = best_of(
                partial(UniformRegressor(bounds=UNIT_SQUARE, max_clusters=2).fit, samples)
            )
            whole = best_of(partial(automatic_fit, path), 1)
            print(
                f"{n_rows:.0e} rows, {'zstd' if compressed else 'uncompressed'}: denoise "
                f"{one_pass:.2f} s, choosing {choice:.2f} s ({choice / one_pass:.1f} times), whole "
                f"fit {whole:.2f} s in {in_fresh_process(automatic_peak, path) / MIB:.0f} MiB"
            )


if __name__ == "__main__":
    prediction()
    many_classes()
    choosing()
