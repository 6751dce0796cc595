"""What covariates, groups, robust and a margin gain, and what they cost beside a plain fit.

    python benchmarks/effects.py                 # a strip of the Osborne survey
    python benchmarks/effects.py --share 1       # all of it
    python benchmarks/effects.py --only groups --groups 2000

The real surveys are in the folder that DASK_UAT_DATA names.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from dask_uat import SurfaceRegressor, open_samples

DATA = Path(os.environ.get("DASK_UAT_DATA", "."))
DEGREES = ["longitude", "latitude"]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def waves(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])


def fitted(*samples, **arguments):
    """A model, and the seconds of processor that it took."""
    start = time.process_time()
    return SurfaceRegressor(**arguments).fit(*samples), time.process_time() - start


def grouped(X, y, groups):
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": y, "group": groups})
    return open_samples(frame, inputs=["x", "y"], target="z", group="group")


def gravity(_):
    stations = pd.read_csv(DATA / "southern_africa_gravity.csv")
    is_hidden = np.random.default_rng(0).random(len(stations)) < 0.2
    columns = {"inputs": DEGREES, "target": "gravity_mgal", "covariates": ["height_sea_level_m"]}
    model, hidden = fitted(open_samples(stations[~is_hidden], **columns))[0], stations[is_hidden]
    low, high = model.interval(hidden)
    print(
        f"gravity with height: RMSE {rms(model.predict(hidden) - hidden.gravity_mgal):.2f} "
        f"(goal 5.2), {model.coefficients_.value.iloc[0]:.4f} mGal/m, "
        f"{hidden.gravity_mgal.between(low, high).mean():.1%} covered"
    )


def margin(_):
    random = np.random.default_rng(0)
    X, edge = random.random((3000, 2)), np.c_[np.full(500, 0.5), np.linspace(0, 1, 500)]
    y, steps = waves(X) + random.normal(0, 0.1, len(X)), []
    for width in (0, 0.15):
        west, east = (
            SurfaceRegressor(bounds=[ends, (0, 1)], margin=width).fit(X, y).predict(edge)
            for ends in ((0, 0.5), (0.5, 1))
        )
        steps.append(rms(west - east))
    print(f"step between sheets: {steps[0]:.4f}, and {steps[1]:.4f} with a margin (goal a third)")


def groups(arguments):
    """Short tracks in all directions."""
    random, n = np.random.default_rng(0), arguments.groups
    ways = np.exp(2j * np.pi * random.random((n, 1))) * np.linspace(-2, 2, 10) / np.sqrt(n)
    places = (random.random((n, 1)) + 1j * random.random((n, 1)) + ways).ravel()
    X, offsets, labels = np.c_[places.real, places.imag], random.normal(0, 0.3, n), np.arange(n)
    y = waves(X) + offsets.repeat(10) + random.normal(0, 0.02, len(X))
    model, seconds = fitted(grouped(X, y, labels.repeat(10)))
    plain = fitted(X, y - offsets.repeat(10))[1]
    errors = model.offsets_.offset - (offsets - offsets.mean())
    print(
        f"{n:,} groups: offsets within {rms(errors):.4f}, which is "
        f"{rms(errors / model.offsets_['std']):.2f} of their std, in {seconds:.0f} s "
        f"({seconds / plain:.1f} of a plain fit, goal 4)"
    )


def osborne(arguments):
    """Every tenth flight line is hidden."""
    survey = pd.read_parquet(DATA / "osborne_magnetic.parquet")
    survey = survey[survey.latitude <= survey.latitude.quantile(arguments.share)]
    spans = survey.groupby("flight_line")[DEGREES].agg(np.ptp)
    is_tie = spans.latitude > spans.longitude
    is_hidden = survey.flight_line.isin(spans.index[~is_tie][5::10])
    hidden, kept = survey[is_hidden], survey[~is_hidden]
    columns = {"inputs": DEGREES, "target": "total_field_anomaly_nt"}
    is_by_tie = np.isin(
        hidden.longitude.round(3), kept.longitude[is_tie[kept.flight_line].to_numpy()].round(3)
    )
    print(f"Osborne: {len(kept):,} samples")
    base = None
    for name, group, robust in (
        ("plain", None, False),
        ("group", "flight_line", False),
        ("robust", None, True),
    ):
        model, seconds = fitted(open_samples(kept, **columns, group=group), robust=robust)
        errors = model.predict(hidden[DEGREES]) - hidden[columns["target"]]
        covered = hidden[columns["target"]].between(*model.interval(hidden[DEGREES])).mean()
        base = base or (rms(errors), seconds)
        ridge = np.median(errors[is_by_tie]) - np.median(errors[~is_by_tie])
        print(
            f"  {name}: RMSE {rms(errors):.2f} nT ({rms(errors) / base[0]:.3f} of plain), ridges "
            f"{ridge:.1f} nT, {seconds:.0f} s ({seconds / base[1]:.2f} of plain, goal 3), "
            f"{model.diagnostics_['suspects']:,} suspects, {covered:.1%} covered"
        )
        if group:
            offsets = model.offsets_.offset
            ties = is_tie[offsets.index].to_numpy()
            print(f"  the ties are {offsets[ties].mean() - offsets[~ties].mean():.1f} nT high")


def main():
    cases = {each.__name__: each for each in (gravity, margin, groups, osborne)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--share", type=float, default=0.1, help="of the Osborne survey")
    parser.add_argument("--groups", type=int, default=100_000)
    arguments = parser.parse_args()
    for name in arguments.only:
        cases[name](arguments)


if __name__ == "__main__":
    main()
