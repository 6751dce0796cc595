"""A surface of 1e8 noisy rows beside ``denoise``, and its predictions beside SciPy's.

Run as ``python -m benchmarks.surface_speed [--rows 1e8]``. It needs 2 GB of temporary disk.
"""

import argparse
import tempfile
from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.measure import MIB, best_of_each, in_fresh_process, peak_memory
from benchmarks.stores import UNIT_SQUARE, write_waves
from benchmarks.surface_tasks import known, terrain
from dask_uat import SurfaceRegressor, denoise, open_samples


def fit(path):
    return SurfaceRegressor(bounds=UNIT_SQUARE).fit(open_samples(path))


def table(path):
    return denoise(open_samples(path), q=256, bounds=UNIT_SQUARE)


def peak_of_fit(path):
    with peak_memory() as peak:
        fit(path)
    return peak.bytes


def fitting(n_rows):
    for label, compressed in (("zstd", True), ("uncompressed", False)):
        with tempfile.TemporaryDirectory() as folder:
            path = write_waves(f"{folder}/samples.zarr", n_rows, compressed=compressed)
            ours, binning = best_of_each([partial(fit, path), partial(table, path)], 3)
            print(
                f"{label}: the fit takes {ours:.2f} s, {ours / binning:.1f} times denoise's "
                f"{binning:.2f} s, in {in_fresh_process(peak_of_fit, path) / MIB:.0f} MiB"
            )


def predicting(n_points):
    """The model's finest knots are at least as close as the peer's 2,048 cells."""
    task = known(terrain, 2, 500_000, 0)
    model, points = (
        SurfaceRegressor().fit(task.X, task.y),
        np.random.default_rng(0).random((n_points, 2)),
    )
    cells = model.to_xarray(spacing=1 / 2048, bounds=UNIT_SQUARE)["prediction"].values
    filtered, places = ndimage.spline_filter(cells), points.T * 2048 - 0.5
    peer = partial(
        ndimage.map_coordinates, filtered, places, order=3, prefilter=False, mode="mirror"
    )
    ours, theirs = best_of_each([partial(model.predict, points), peer], 2)
    print(
        f"predict at {n_points:,} points, from {model.summary()['n_levels']} levels: {ours:.2f} s, "
        f"{theirs / ours:.2f} times as fast as map_coordinates' {theirs:.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    n_rows = int(parser.parse_args().rows)
    fitting(n_rows)
    predicting(n_rows // 10)


if __name__ == "__main__":
    main()
