"""Do volumes err as they say, and what do a check and a large volume cost?

python benchmarks/proof.py fields [--fields 30] [--samples 1000,20000]
python benchmarks/proof.py walker|rio        (these need DASK_UAT_DATA)
python benchmarks/proof.py check [--samples 5000]
python benchmarks/proof.py memory [--cells 1e8]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from measure import MIB, peak_memory, timed
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.model_selection import GroupKFold, cross_val_predict

from dask_uat import SurfaceRegressor, check, open_samples

PIXELS = 1024
HURSTS, SIGMAS = (0.3, 0.7, 1.3), (0.0, 0.05, 0.4)
#: In pixels.
BOX_SIDES = (64, 256, 768)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def random_field(random, hurst):
    """A power law with the variance 1, on the pixels of the unit square."""
    waves = np.hypot(np.fft.fftfreq(PIXELS)[:, None], np.fft.rfftfreq(PIXELS)) * PIXELS
    white = np.fft.rfft2(random.standard_normal((PIXELS, PIXELS)))
    field = np.fft.irfft2(white * (waves**2 + 2) ** (-(hurst + 1) / 2))
    return field / field.std()


def survey(random, field, n_samples, sigma, clouds=False):
    """With ``clouds``, two fifths of the square have no samples."""
    X = random.random((3 * n_samples, 2))
    if clouds:
        cover = gaussian_filter(random.standard_normal((128, 128)), 5, mode="wrap")
        X = X[cover[tuple((128 * X.T).astype(int))] < np.quantile(cover, 0.6)]
    X = X[:n_samples]
    values = map_coordinates(field, X.T * PIXELS - 0.5, order=1, mode="grid-wrap")
    return X, values + sigma * random.standard_normal(len(X))


def fields(flags):
    print(f"RMS of a box's error over its std, in {flags.fields} fields; the aim is 0.5 to 1.5")
    print(f"{'box side':>18}", *(f"{side / PIXELS:7.3f}" for side in BOX_SIDES))
    for n_samples in map(int, (flags.samples or "1000,20000").split(",")):
        scores = []
        for seed in range(flags.fields):
            random = np.random.default_rng(seed)
            field = random_field(random, HURSTS[seed % 3])
            samples = survey(random, field, n_samples, SIGMAS[seed // 3 % 3], flags.clouds)
            model = SurfaceRegressor().fit(*samples)
            for side in BOX_SIDES:
                i, j = random.integers(16, PIXELS - side - 16, 2)
                found = model.integrate(shapely.box(*np.array([i, j, i + side, j + side]) / PIXELS))
                truth = field[i : i + side, j : j + side].mean()
                scores.append((found.mean - truth) / found.mean_std)
        by_side = np.reshape(scores, (-1, len(BOX_SIDES))).T
        print(f"{n_samples:>10,} samples", *(f"{rms(each):7.2f}" for each in by_side))


def public(name):
    return pd.read_parquet(Path(os.environ["DASK_UAT_DATA"], name))


def walker(_):
    rows = public("walker.parquet")
    given, field = rows[rows["given"]], rows[~rows["given"]]
    model = SurfaceRegressor(bounds=[(0.5, 260.5), (0.5, 300.5)]).fit(given[["x", "y"]], given["V"])
    for width, height in ((52, 50), (130, 100), (260, 300)):
        blocks = field.groupby([(field["x"] - 1) // width, (field["y"] - 1) // height])["V"].mean()
        errors, stds = np.empty((2, len(blocks)))
        for number, ((i, j), truth) in enumerate(blocks.items()):
            corner = np.array([i * width, j * height]) + 0.5
            found = model.integrate(shapely.box(*corner, *np.add(corner, [width, height])))
            errors[number], stds[number] = found.mean - truth, found.mean_std
        print(
            f"{len(blocks):3} blocks of {width} by {height}: RMS error {rms(errors):.1f}, "
            f"std {rms(stds):.1f}, error over std {rms(errors / stds):.2f}"
        )


def rio(flags):
    rows = public("rio_magnetic.parquet")
    rows = rows[:: max(1, len(rows) // int(flags.samples or len(rows)))]
    inputs, target = ["longitude", "latitude"], "total_field_anomaly_nt"
    samples = open_samples(rows, inputs=inputs, target=target, group="line_number")
    ours, report = timed(lambda: check(SurfaceRegressor(), samples))
    print(report)
    theirs, expected = timed(
        lambda: cross_val_predict(
            SurfaceRegressor(),
            rows[inputs],
            rows[target],
            groups=rows["line_number"],
            cv=GroupKFold(),
        )
    )
    print(f"check, with the lines' offsets: RMSE {report.rmse:.2f} in {ours:.1f} s")
    print(
        f"cross_val_predict, without:     RMSE {rms(rows[target] - expected):.2f} in {theirs:.1f} s"
    )
    print(f"RMS between their predictions:  {rms(report.residuals['prediction'] - expected):.2f}")


def cost(flags):
    random = np.random.default_rng(0)
    X, y = survey(random, random_field(random, 0.7), int(flags.samples or 5000), 0.05)
    check(SurfaceRegressor(), X[:200], y[:200], folds=2)

    def plain():
        for fold in range(5):
            is_kept = np.arange(len(y)) % 5 != fold
            SurfaceRegressor().fit(X[is_kept], y[is_kept])

    jobs = {"5 plain fits": plain, "check": lambda: check(SurfaceRegressor(), X, y, by="samples")}
    for name, job in jobs.items():
        start = time.process_time()
        seconds = timed(job)[0]
        print(f"{name:>12}: {seconds:.1f} s, {time.process_time() - start:.1f} s of processor")


def memory(flags):
    random = np.random.default_rng(0)
    model = SurfaceRegressor().fit(*survey(random, random_field(random, 0.7), 2000, 0.05))
    disc = shapely.Point(0.5, 0.5).buffer(0.49, quad_segs=256)
    for spacing in (None, np.sqrt(disc.area / flags.cells)):
        with peak_memory() as peak:
            seconds, found = timed(lambda s=spacing: model.integrate(disc, spacing=s))
        cells = f"{flags.cells:.0e} cells" if spacing else "automatic"
        print(
            f"{cells:>12}: {found.value:.6f} ± {found.std:.6f} in {seconds:.1f} s, "
            f"peak {peak.bytes / MIB:.0f} MiB"
        )


if __name__ == "__main__":
    parts = {"fields": fields, "walker": walker, "rio": rio, "check": cost, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--fields", type=int, default=30)
    parser.add_argument("--samples")
    parser.add_argument("--clouds", action="store_true", help="Leave gaps in the fields' samples.")
    parser.add_argument("--cells", type=float, default=1e8)
    flags = parser.parse_args()
    parts[flags.part](flags)
