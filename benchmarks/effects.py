"""What covariates, a lasting part, groups, robust and a margin gain, and what they cost.

    python benchmarks/effects.py                 # a strip of the Osborne survey
    python benchmarks/effects.py --share 1       # all of it
    python benchmarks/effects.py --only groups --groups 2000

The real surveys are in the folder that DASK_UAT_DATA names.
"""

import argparse
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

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
    is_out = np.random.default_rng(0).random(len(stations)) < 0.2
    columns = {"inputs": DEGREES, "target": "gravity_mgal", "covariates": ["height_sea_level_m"]}
    model, held_out = fitted(open_samples(stations[~is_out], **columns))[0], stations[is_out]
    low, high = model.interval(held_out)
    print(
        f"gravity with height: RMSE {rms(model.predict(held_out) - held_out.gravity_mgal):.2f} "
        f"(goal 4.7), {model.coefficients_.value.iloc[0]:.4f} mGal/m, "
        f"{held_out.gravity_mgal.between(low, high).mean():.1%} covered"
    )


def houses(_):
    rows = pd.read_csv(DATA / "california_housing.csv").dropna().reset_index(drop=True)
    each = rows[["total_rooms", "total_bedrooms", "population"]].div(rows.households, axis=0)
    rows = rows.join(each.add_suffix("_each")).assign(price=np.log(rows.median_house_value))
    names = ["median_income", "housing_median_age", "population", *each.add_suffix("_each")]
    kept, held_out = rows[rows.index % 5 > 0], rows[::5]
    samples = open_samples(kept, inputs=DEGREES, target="price", covariates=names)
    fitted(kept[DEGREES][:500], kept.price[:500])  # Loads the kernels.
    with mock.patch("dask_uat.surface.effects.bends._shapes", return_value=[]):
        plain, base = fitted(samples)
    model, seconds = fitted(samples)
    ours, theirs = (rms(each.predict(held_out) - held_out.price) for each in (model, plain))
    print(
        f"houses, six covariates: RMSE {ours:.3f} (goal 0.203), and {theirs:.3f} with no bends, in "
        f"{seconds / base:.2f} of that time (goal 2)"
    )


def stations(_):
    rows = pd.read_parquet(DATA / "german_pm10.parquet")
    rows["time"] = pd.Timestamp("2005-01-01") + pd.to_timedelta(rows.day, "D")
    X, fifth = rows[["x", "y", "time"]], np.random.default_rng(0).permutation(len(rows))
    splits = {
        "rows": rows.index.isin(fifth[: len(rows) // 5]),
        "stations": pd.factorize(rows.station, sort=True)[0] % 5 == 2,
    }
    for name, is_out in splits.items():
        model, seconds = fitted(X[~is_out], rows.pm10[~is_out], limits=(0, None))
        with mock.patch("dask_uat.surface.effects.stations.MOST_PLACES", 0):
            plain, base = fitted(X[~is_out], rows.pm10[~is_out], limits=(0, None))
        ours, theirs = (rms(m.predict(X[is_out]) - rows.pm10[is_out]) for m in (model, plain))
        print(
            f"PM10, {name} held out: RMSE {ours:.2f}, and {theirs:.2f} with no lasting part, in "
            f"{seconds / base:.2f} of that time (goal 2)"
        )
    sizes = []
    for (x, y), own in rows[is_out].groupby(["x", "y"]):
        bounds = [(x - 1, x + 1), (y - 1, y + 1), ("2005-01-01", "2005-12-31")]
        grid = model.to_xarray(spacing=2, bounds=bounds, mean_over={"time": "MS"}).squeeze()
        months = own.set_index("time").pm10.resample("MS").mean()
        sizes += list(((grid.prediction.to_series() - months) / grid["std"].to_series()).dropna())
    print(f"  {np.mean(np.abs(sizes) < 2):.0%} of their monthly means are within two errors")


def gaussian_fields(random, X, length, n_fields, is_smooth=False):
    """Places × fields of the variance 1, with an exponential covariance or else Matérn's 3/2."""
    lags = cdist(X, X) / length
    covariance = (1 + 2 * lags) * np.exp(-2 * lags) if is_smooth else np.exp(-lags)
    return np.linalg.cholesky(covariance) @ random.standard_normal((len(X), n_fields))


def networks(_):
    """Simulated stations, against kriging with the covariance that made them."""
    kinds = {
        # Places, days; the std of the map, of own offsets, of weather and of noise; the memory.
        "air quality": (60, 120, 1.0, 0.7, 1.5, 0.3, 0.6),
        "temperature": (150, 60, 3.0, 1.5, 1.0, 0.2, 0.8),
        "rain": (100, 80, 0.2, 0.1, 1.5, 0.5, 0.0),
        "wells": (40, 100, 5.0, 0.5, 0.5, 0.1, 0.97),
    }
    for name, (n, n_days, mapped, own, weather, noise, memory) in kinds.items():
        random, days = np.random.default_rng(0), np.arange(n_days)
        places, lags = 500 * random.random((n, 2)), memory ** np.abs(days - days[:, None])
        field = weather * gaussian_fields(random, places, 400, n_days) @ np.linalg.cholesky(lags).T
        field += mapped * gaussian_fields(random, places, 150, 1) + random.normal(0, own, (n, 1))
        at, day = np.nonzero(random.random(field.shape) < 0.6)
        X, y = np.c_[places[at], day], field[at, day] + random.normal(0, noise, len(at))
        X, apart = pd.DataFrame(X, columns=["x", "y", "day"]), cdist(places, places)
        lasting = mapped**2 * np.exp(-apart / 150) + own**2 * np.eye(n)
        for split, is_out in (("rows", random.random(len(y)) < 0.2), ("stations", at % 5 == 0)):
            pairs, times = np.ix_(at, at[~is_out]), np.ix_(day, day[~is_out])
            K = lasting[pairs] + weather**2 * np.exp(-apart / 400)[pairs] * lags[times]
            system = K[~is_out] + noise**2 * np.eye(K.shape[1])
            best = rms(K[is_out] @ np.linalg.solve(system, y[~is_out]) - y[is_out])
            model, seconds = fitted(X[~is_out], y[~is_out])
            with mock.patch("dask_uat.surface.effects.stations.MOST_PLACES", 0):
                plain, base = fitted(X[~is_out], y[~is_out])
            ours, theirs = (rms(m.predict(X[is_out]) - y[is_out]) for m in (model, plain))
            low, high = model.interval(X[is_out])
            print(
                f"{name}, {split} held out: RMSE {ours / best:.2f} of the best possible, and "
                f"{theirs / best:.2f} with no lasting part, in {seconds / base:.1f} of that time; "
                f"{np.mean((low < y[is_out]) & (y[is_out] < high)):.0%} covered"
            )
        sizes = []
        for (x, y), means in zip(
            places[::5], field[::5].reshape(-1, n_days // 20, 20), strict=True
        ):
            bounds = [(x - 1, x + 1), (y - 1, y + 1), (0, n_days - 1)]
            grid = model.to_xarray(spacing=2, bounds=bounds, mean_over={"day": 20}).squeeze()
            sizes += list((grid.prediction.values - means.mean(axis=1)) / grid["std"].values)
        print(f"  {np.mean(np.abs(sizes) < 2):.0%} of their 20-day means are within two errors")


def anisotropy(_):
    """Five fields that are four times as long one way, with a nugget of 0.04."""
    for name in ("Matérn 3/2", "exponential"):
        figures, chances, passes = [], [], []
        for seed, angle in enumerate((0, 30, 60, 110, 135)):
            random, turn = np.random.default_rng(seed), np.exp(1j * np.radians(angle - 90))
            X = 1000 * random.random((3000, 2))
            turned = X @ [1, 1j] * turn
            places = np.c_[turned.real / 4, turned.imag]
            y = gaussian_fields(random, places, 100, 1, name != "exponential")[:, 0]
            y += random.normal(0, 0.2, len(y))
            found = (model := fitted(X[:1500], y[:1500])[0]).variogram_
            figures.append([abs((found.angle - angle + 90) % 180 - 90), found.ratio, found.nugget])
            for limit in np.quantile(y, [0.3, 0.7]):
                chances += list(model.probability(X[1500:], above=limit))
                passes += list(y[1500:] > limit)
        quarters = np.digitize(chances, [0.25, 0.5, 0.75])
        misses = pd.Series(np.subtract(passes, chances)).groupby(quarters).mean()
        low, high = np.min(figures, axis=0), np.max(figures, axis=0)
        print(
            f"{name}: angle within {high[0]:.0f}°, ratio {low[1]:.1f} to {high[1]:.1f}, nugget "
            f"{low[2]:.3f} to {high[2]:.3f}; chances within {misses.abs().max():.3f} by quarter"
        )


def parcels(_):
    import shapely

    random = np.random.default_rng(0)
    X = random.random((5000, 2))
    model = SurfaceRegressor(bounds=[(0, 1)] * 2).fit(X, waves(X) + random.normal(0, 0.1, len(X)))
    cells = shapely.get_parts(
        shapely.voronoi_polygons(shapely.MultiPoint(random.random((10**4, 2))))
    )
    frame = pd.DataFrame({"geometry": cells & np.array(shapely.box(0, 0, 1, 1))}).reset_index()
    start = time.process_time()
    found = model.integrate(frame, by="index")
    seconds, alone = time.process_time() - start, list(map(model.integrate, frame.geometry[:8]))
    ratios = found["std"][:8] / [each.std for each in alone]
    print(
        f"10,000 parcels in {seconds:.0f} s: eight have {ratios.min():.3f} to {ratios.max():.3f} "
        "of the std that they have alone"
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
    fitted(grouped(X[:5000], y[:5000], labels[:500].repeat(10)))  # It loads the kernels.
    model, seconds = fitted(grouped(X, y, labels.repeat(10)))
    plain = fitted(X, y - offsets.repeat(10))[1]
    errors = model.offsets_.offset - (offsets - offsets.mean())
    print(
        f"{n:,} groups: offsets within {rms(errors):.4f}, which is "
        f"{rms(errors / model.offsets_['std']):.2f} of their std, in {seconds:.0f} s "
        f"({seconds / plain:.1f} of a plain fit, goal 4)"
    )


def osborne(arguments):
    """Every tenth flight line is held out."""
    survey = pd.read_parquet(DATA / "osborne_magnetic.parquet")
    survey = survey[survey.latitude <= survey.latitude.quantile(arguments.share)]
    spans = survey.groupby("flight_line")[DEGREES].agg(np.ptp)
    is_tie = spans.latitude > spans.longitude
    is_out = survey.flight_line.isin(spans.index[~is_tie][5::10])
    held_out, kept = survey[is_out], survey[~is_out]
    columns = {"inputs": DEGREES, "target": "total_field_anomaly_nt"}
    is_by_tie = np.isin(
        held_out.longitude.round(3), kept.longitude[is_tie[kept.flight_line].to_numpy()].round(3)
    )
    print(f"Osborne: {len(kept):,} samples")
    base = None
    for name, group, robust in (
        ("plain", None, False),
        ("group", "flight_line", False),
        ("robust", None, True),
    ):
        model, seconds = fitted(open_samples(kept, **columns, group=group), robust=robust)
        errors = model.predict(held_out[DEGREES]) - held_out[columns["target"]]
        covered = held_out[columns["target"]].between(*model.interval(held_out[DEGREES])).mean()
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
    cases = {
        each.__name__: each
        for each in (
            gravity,
            houses,
            stations,
            networks,
            anisotropy,
            parcels,
            margin,
            groups,
            osborne,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--share", type=float, default=0.1, help="of the Osborne survey")
    parser.add_argument("--groups", type=int, default=100_000)
    arguments = parser.parse_args()
    for name in arguments.only:
        cases[name](arguments)


if __name__ == "__main__":
    main()
