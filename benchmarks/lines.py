"""What faults, breaklines, level polygons, a datum and a threshold of change gain, and their cost.

    python benchmarks/lines.py
    python benchmarks/lines.py --only speed --samples 1e6 --lines 200 --vertices 20000

The real surveys are in the folder that DASK_UAT_DATA names.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from dask_uat import SurfaceRegressor, export, open_samples

DATA = Path(os.environ.get("DASK_UAT_DATA", "."))
ALONG = np.linspace(0, 1, 200)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def waves(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1])


def rough(X):
    """A Matérn field of the size 0.1."""
    random = np.random.default_rng(7)
    ways = 8 * random.standard_normal((300, 2)) / np.sqrt(random.chisquare(3, (300, 1)) / 3)
    return 0.1 * np.sqrt(2 / 300) * np.cos(X @ ways.T + random.uniform(0, 7, 300)).sum(axis=1)


def beside(name, field, n_samples, noise, role, line, goal):
    """Within 0.02 of a line, over five sets of samples."""
    ours, plain, sizes = [], [], []
    for random in map(np.random.default_rng, range(5)):
        X, Q = random.random((n_samples, 2)), random.random((20_000, 2))
        y, Q = (
            field(X) + random.normal(0, noise, n_samples),
            Q[line.dwithin(shapely.points(Q), 0.02)],
        )
        value, std = SurfaceRegressor(**{role: line}).fit(X, y).predict(Q, return_std=True)
        ours.append(rms(value - field(Q)))
        plain.append(rms(SurfaceRegressor().fit(X, y).predict(Q) - field(Q)))
        sizes.append(np.mean(np.abs(value - field(Q)) < 2 * std))
    print(
        f"{name}: RMSE {rms(ours):.4f}, at worst {max(ours):.4f} (goal {goal}; {rms(plain):.3f} "
        f"without the line), with {np.mean(sizes):.0%} within two std, at worst {min(sizes):.0%}"
    )


def fault(_):
    def field(X):
        u = np.clip((X[:, 1] - 0.1) / 0.8, 0, 1)
        s = X[:, 0] - 0.5 - 0.12 * np.sin(5 * u)
        return waves(X) + rough(X) + np.sin(np.pi * u) ** 2 * np.sign(s) * np.exp(-abs(s) / 0.3)

    line = shapely.LineString(np.c_[0.5 + 0.12 * np.sin(5 * ALONG), 0.1 + 0.8 * ALONG])
    beside("fault", field, 1500, 0.02, "faults", line, 0.03)


def valley(_):
    def field(X):
        return 0.3 * waves(X) + (2 + 2 * X[:, 1]) * line.distance(shapely.points(X))

    line = shapely.LineString(np.c_[0.5 + 0.12 * np.sin(5 * ALONG), ALONG])
    beside("valley", field, 600, 0.005, "breaklines", line, 0.008)


def coast(_):
    """Soundings that stop short of the shore."""

    def depth(X):
        return -100 * np.sqrt(line.distance(shapely.points(X))) * (1 + 0.3 * waves(X))

    shore = np.c_[0.2 + 0.08 * np.sin(11 * ALONG), ALONG]
    line, random = shapely.LineString(shore), np.random.default_rng(0)
    X = random.random((6000, 2))
    offshore = X[:, 0] - 0.2 - 0.08 * np.sin(11 * X[:, 1])
    X, gap = X[offshore > 0.06][:1500], X[(offshore > 0) & (offshore < 0.06)]
    y = depth(X) + random.normal(0, 0.5, len(X))
    for name, lines in (("coast", {line: 0}), ("  without it", None)):
        model = SurfaceRegressor(breaklines=lines).fit(X, y)
        print(
            f"{name}: missed by at most {np.abs(model.predict(shore)).max() / np.ptp(y):.3%} of "
            f"the range (goal 0.5%); RMSE {rms(model.predict(gap) - depth(gap)):.1f} in the gap"
        )


def lakes(arguments):
    """Topography's ground, with lakes outlined from the returns on water, which are left out."""
    import laspy

    cloud = laspy.read(DATA / "Topography.laz")
    points, classes = np.c_[cloud.x, cloud.y, cloud.z], np.asarray(cloud.classification)
    ground, water = points[classes == 2], points[classes == 9]
    wet = shapely.union_all(shapely.buffer(shapely.points(water[:, :2]), 8, quad_segs=4)).buffer(
        -7.5, quad_segs=4
    )
    polygons = [each for each in shapely.get_parts(wet) if each.area > 200]
    samples = open_samples(pd.DataFrame(ground, columns=list("xyz")), inputs=["x", "y"], target="z")
    model, plain = (SurfaceRegressor(flatten=each).fit(samples) for each in (polygons, None))
    for polygon in polygons:
        own = water[shapely.contains_xy(polygon, *water.T[:2])]
        levels, std = model.predict(own[:, :2], return_std=True)
        print(
            f"lake of {polygon.area:,.0f} m²: {levels[0] - np.median(own[:, 2]):+.3f} m off (goal "
            f"0.1, std {std[0]:.3f}), and varies by {np.ptp(levels):g}; RMSE "
            f"{rms(plain.predict(own[:, :2]) - own[:, 2]):.2f} m without it"
        )
    if arguments.picture:
        export.plot_model(model, arguments.picture, variable="hillshade", overwrite=True)


def datum(_):
    random = np.random.default_rng(0)
    X = np.vstack([random.random((1500, 2)) * [0.6, 1], 1 - random.random((6000, 2)) * [0.6, 1]])
    rows = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "survey": ["old"] * 1500 + ["new"] * 6000})
    rows["z"] = waves(X) + 0.3 * (rows.survey == "new") + random.normal(0, 0.02, len(X))
    samples, Q = open_samples(rows, inputs=["x", "y"], target="z", group="survey"), X[:1500]
    alone = SurfaceRegressor().fit(Q, rows.z[:1500]).predict(Q)
    ours, plain = (
        SurfaceRegressor(reference=each).fit(samples).predict(Q) for each in ("old", None)
    )
    print(
        f"a survey that is 0.3 high moves the reference's map by {np.mean(ours - alone):.4f}, or "
        f"{rms(ours - alone):.4f} RMS (goal 0.01; {rms(plain - alone):.2f} with no reference)"
    )


def heap(_):
    def mound(X):
        return 5 * np.maximum(1 - np.square((X - 100) / 25).sum(axis=1), 0) ** 2

    random, surfaces = np.random.default_rng(0), []
    for share in (0, 1):
        X = 200 * random.random((8000, 2))
        y = (
            3 * waves(X / 200)
            + 3 * rough(X / 200)
            + share * mound(X)
            + random.normal(0, 0.15, 8000)
        )
        surfaces.append(SurfaceRegressor(bounds=[(0, 200)] * 2).fit(X, y))
    before, after = surfaces
    ours, plain = (after.integrate(minus=before, min_change=each) for each in (2, 0))
    truth = 5 * np.pi * 25**2 / 3
    print(
        f"a heap of {truth:,.0f}: {ours.above:,.0f} ± {ours.above_std:.0f} with min_change=2 "
        f"({ours.above / truth - 1:+.1%}, goal 8%), and {plain.above:,.0f} without"
    )


def contours(_):
    import pyogrio.raw

    ground = open_samples(
        DATA / "Topography.laz", inputs=["x", "y"], target="z", where="classification == 2"
    )
    model = SurfaceRegressor().fit(ground)
    for interval in (1, 0.25):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            export.write_contours(model, f"{folder}/c.gpkg", interval=interval)
            seconds = time.perf_counter() - start
            _, _, shapes, (levels,) = pyogrio.raw.read(f"{folder}/c.gpkg")
        lines = shapely.segmentize(shapely.from_wkb(shapes), 0.1)
        places, owners = shapely.get_coordinates(lines, return_index=True)
        misses = np.abs(model.predict(places) - levels[owners]) / interval
        print(
            f"{len(lines):,} contours every {interval} m, in {seconds:.1f} s: at most "
            f"{misses.max():.3f} of that from their levels (goal 0.1)"
        )


def trench(_):
    """Baja's soundings, in tracks that end where the ship jumps."""
    rows = pd.read_parquet(DATA / "baja_bathymetry.parquet")
    rows["track"] = (np.hypot(rows.longitude.diff(), rows.latitude.diff()) > 0.5).cumsum()
    columns = {"inputs": ["longitude", "latitude"], "target": "bathymetry_m"}
    for group in (None, "track"):
        start = time.perf_counter()
        model = SurfaceRegressor(robust=True).fit(open_samples(rows, **columns, group=group))
        seconds, suspects = time.perf_counter() - start, model.suspects_
        print(
            f"Baja with group={group}: {len(suspects):,} suspects, of which "
            f"{(suspects.residual < -1500).sum():,} are over 1.5 km too deep, in {seconds:.0f} s"
        )


def speed(arguments):
    """Faults that wander and cross, and whose throws die out at their ends."""
    random, n = np.random.default_rng(0), int(arguments.samples)
    X, steps = random.random((n, 2)), np.linspace(-1, 1, arguments.vertices // arguments.lines)
    y, lines = waves(X), []
    for _ in range(arguments.lines):
        middle, way = random.random(2) @ [1, 1j], np.exp(2j * np.pi * random.random())
        way *= arguments.length / 2
        own = (X @ [1, 1j] - middle) / way
        rows = np.flatnonzero(np.abs(own.real) < 1)
        along, across = own.real[rows], own.imag[rows] - 0.1 * np.sin(3 * own.real[rows])
        y[rows] += 0.1 * (1 - along**2) ** 2 * np.sign(across) * np.exp(-np.square(2 * across))
        trace = middle + way * (steps + 0.1j * np.sin(3 * steps))
        lines.append(shapely.LineString(np.c_[trace.real, trace.imag]))
    (X, Q), (y, truth) = (np.split(each, [n - n // 100]) for each in (X, y))
    y = y + random.normal(0, 0.02, len(y))
    SurfaceRegressor(faults=lines[:20]).fit(X[:2000], y[:2000])
    base = None
    for name, settings in (("plain", {}), ("faults", {"faults": lines})):
        start = time.perf_counter()
        model = SurfaceRegressor(**settings).fit(X, y)
        seconds, (value, std) = time.perf_counter() - start, model.predict(Q, return_std=True)
        base = base or seconds
        print(
            f"{name}: {seconds:.1f} s ({seconds / base:.2f} of plain, goal 3), RMSE "
            f"{rms(value - truth):.4f}, {np.mean(np.abs(value - truth) < 2 * std):.0%} in two std"
        )
    start = time.perf_counter()
    try:
        SurfaceRegressor(faults=lines * 100).fit(X, y)
    except ValueError:
        print(f"a hundred times the lines are refused in {time.perf_counter() - start:.1f} s")


def main():
    each = (fault, valley, coast, lakes, datum, heap, contours, trench, speed)
    cases = {case.__name__: case for case in each}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--samples", type=float, default=1e6)
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--vertices", type=int, default=20_000, help="in all")
    parser.add_argument("--length", type=float, default=0.3, help="of a line, in widths of the map")
    parser.add_argument("--picture", help="where to draw the lakes' hillshade")
    arguments = parser.parse_args()
    for name in arguments.only:
        cases[name](arguments)


if __name__ == "__main__":
    main()
