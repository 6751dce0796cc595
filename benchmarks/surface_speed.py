"""A surface's speed and memory: beside ``denoise``, SciPy's interpolation and GPBoost's kriging.

Run as ``python -m benchmarks.surface_speed [--rows 1e8] [--only fitting predicting]``. It needs
2 GB of temporary disk. GPBoost takes minutes.
"""

import argparse
import tempfile
from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.gpboost_kriging import gpboost_kriging
from benchmarks.measure import MIB, best_of, best_of_each, in_fresh_process, peak_memory, timed
from benchmarks.stores import UNIT_SQUARE, write_waves
from benchmarks.surface_tasks import known, terrain, waves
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


def kriging(n_rows):
    """GPBoost has its rougher Matérn shape, which is the quicker."""
    task, model = known(terrain, 2, n_rows, 5), SurfaceRegressor()
    ours = best_of(partial(model.fit, task.X, task.y), 2)
    theirs, values, _ = gpboost_kriging(task, 0.5)
    print(
        f"{n_rows:,} samples: {ours:.1f} s, {theirs / ours:.0f} times as fast as GPBoost's "
        f"{theirs:.0f} s. RMSE {task.rmse(model.predict(task.queries)):.3f} and "
        f"{task.rmse(values):.3f}"
    )


def crowded(n_rows):
    """Half the rows lie in 1e-4 of the area, where the field has twenty waves a side."""
    random = np.random.default_rng(0)
    X, y = random.random((n_rows, 2)), random.normal(0, 0.05, n_rows)
    y[::2] += 0.5 * np.sin(40 * np.pi * X[::2]).prod(axis=1)
    X[::2] = 0.5 + 0.01 * X[::2]
    y += waves(*X.T)
    with peak_memory() as peak:
        seconds, _ = timed(partial(SurfaceRegressor().fit, X, y))
    print(f"{n_rows:,} rows, half in one patch: {seconds:.1f} s, {peak.bytes / MIB:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument(
        "--only", nargs="+", default=["fitting", "predicting", "crowded", "kriging"]
    )
    options = parser.parse_args()
    n_rows = int(options.rows)
    jobs = {
        "fitting": partial(fitting, n_rows),
        "predicting": partial(predicting, n_rows // 10),
        "crowded": partial(in_fresh_process, crowded, n_rows // 50),
        "kriging": partial(kriging, n_rows // 1000),
    }
    for name in options.only:
        jobs[name]()


if __name__ == "__main__":
    main()
