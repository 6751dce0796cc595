"""What the folders in ``formats`` hold. A new format version adds one, and never rewrites another:

python -m tests.store.examples tests/store/formats/v4
"""

import json
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from dask_uat import NetworkRegressor, SurfaceRegressor, UniformRegressor, denoise, open_samples
from dask_uat.cubes.tables.sharded import in_shards

ROWS = np.arange(40)
X = pd.DataFrame({"east": ROWS * 7 % 40 / 40, "north": ROWS * 11 % 37 / 37})
Y = pd.DataFrame({"u": 9 * X["east"] + ROWS % 2, "v": 5 * X["north"] + ROWS % 3})
WEIGHT = 1 + ROWS % 4
#: Across the date line, so that the period matters.
PLACES = pd.DataFrame({"lon": (350 + 20 * X["east"]) % 360 - 180, "lat": X["north"], "z": Y["u"]})
STATISTICS = ("min", "max", "p25", "centroid")


def answers(model):
    prediction, std = model.predict(X[::5] + 0.1, return_std=True)
    return {
        "prediction": prediction.tolist(),
        "std": std.tolist(),
        "bound": model.error_bound(X[::5], lipschitz=2, sigma=1).tolist(),
        "mean": model.table_.mean.tolist(),
    }


def surface_answers(model):
    places = (X[::5] + 0.1).to_numpy()
    prediction, std = model.predict(places, return_std=True, max_distance=0.05)
    return {
        "prediction": prediction.tolist(),
        "std": std.tolist(),
        "slopes": model.gradient(places).tolist(),
        "bound": model.error_bound(places, lipschitz=40, sigma=1).tolist(),
    }


def write_surfaces(folder):
    points = np.random.default_rng(0).random((9000, 2))
    heights = np.sin(8 * np.pi * points[:, 0]) * np.cos(9 * points[:, 1])
    models = {"surface": SurfaceRegressor().fit(X, Y, WEIGHT)}
    with dask.config.set({"uat.max-cubes": 4096}):
        tiled = SurfaceRegressor(spacing=0.012, period=[1, None], tolerance=0.05)
        models["tiled-surface"] = tiled.fit(points, heights)
    for name, model in models.items():
        model.save(folder / f"{name}.zip")
    expected = {name: surface_answers(model) for name, model in models.items()}
    (folder / "surface-answers.json").write_text(json.dumps(expected))


def station_rows():
    """Twelve stations on twenty days, with a covariate that bends and two targets with gaps."""
    random, (place, day) = np.random.default_rng(0), np.indices((12, 20)).reshape(2, -1)
    rows = X.iloc[place].reset_index(drop=True).assign(day=day, h=random.uniform(0, 3, 240))
    u = random.normal(0, 2, 12)[place] + np.sin(day / 3) + (rows["h"] - 1) ** 2
    return rows.assign(u=u + random.normal(0, 0.1, 240), v=(day / 5 - u).where(day % 4 > 0))


def station_answers(model):
    rows = station_rows()[::40]
    rows = pd.concat([rows, rows.assign(east=0.5)])
    prediction, std = model.predict(rows, return_std=True)
    answers = {"prediction": prediction, "std": std, "draws": model.draws(rows, 2)}
    answers["effect"] = model.effect("h", [0, 2]).to_numpy()
    return {name: values.tolist() for name, values in answers.items()}


def write_stations(folder):
    columns = {"inputs": ["east", "north", "day"], "target": ["u", "v"], "covariates": ["h"]}
    model = SurfaceRegressor().fit(open_samples(station_rows(), **columns))
    model.save(folder / "stations.zip")
    (folder / "station-answers.json").write_text(json.dumps(station_answers(model)))


def line_answers(model):
    places = X[::3] + 0.01
    prediction, std = model.predict(places, return_std=True)
    answers = {"prediction": prediction, "std": std, "draws": model.draws(places, 2)}
    answers |= {"throws": model.throws_.to_numpy(), "suspects": model.suspects_.to_numpy()}
    return {name: values.tolist() for name, values in answers.items()}


def write_lines(folder):
    import shapely

    random = np.random.default_rng(0)
    places = pd.DataFrame(random.random((300, 2)), columns=list(X))
    y = places["north"] + (places["east"] > 0.5) + random.normal(0, 0.02, 300) + (places.index < 2)
    model = SurfaceRegressor(
        faults=shapely.LineString([(0.5, 0), (0.5, 1)]),
        breaklines={shapely.LineString([(0, 0.2), (0.4, 0.2)]): 0.2},
        flatten=shapely.box(0.1, 0.6, 0.4, 0.7),
        robust=True,
    )
    model.fit(places, y).save(folder / "lines.zip")
    (folder / "line-answers.json").write_text(json.dumps(line_answers(model)))


def network_answers(model):
    queries = (X[::5] + 0.1).assign(kind=list("abcabcab"), north=X["north"].where(ROWS != 10))
    prediction, std = model.predict(queries, return_std=True)
    answers = {"prediction": prediction, "std": std, "high": model.interval(queries)[1]}
    return {name: values.tolist() for name, values in answers.items()}


def write_network(folder):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((50_000, 2)), columns=list(X))
    table = table.assign(kind=random.choice(["a", "b"], len(table)))
    y = np.sin(60 * table["east"] * table["north"]) + (table["kind"] == "a")
    table.loc[::50, "north"] = np.nan
    model = NetworkRegressor(2500).fit(table, y)
    model.save(folder / "network.zip")
    (folder / "network-answers.json").write_text(json.dumps(network_answers(model)))


def full_table():
    """A table with all that version 2 adds."""
    units = {"lon": "degrees_east", "lat": "degrees_north", "z": "m"}
    places = xr.Dataset({n: ("row", PLACES[n].to_numpy(), {"units": units[n]}) for n in units})
    samples = open_samples(places, inputs=["lon", "lat"], target="z", crs="EPSG:4326")
    return denoise(samples, q=4, period=[360, None], statistics=STATISTICS)


def resumable_table(checkpoint):
    return denoise(X, Y, q=3, statistics=STATISTICS, checkpoint=checkpoint)


def write(folder):
    denoise(X, Y, q=3, sample_weight=WEIGHT, checkpoint=folder / "checkpoint").save(
        folder / "table.zarr"
    )
    resumable_table(folder / "statistics-checkpoint").save(folder / "statistics.zip")
    (table := full_table()).save(folder / "full.zip")
    with dask.config.set({"uat.max-cubes": 16}):
        in_shards(table).save(folder / "sharded.zip")
    models = {
        "model": UniformRegressor(q=8, smoothing=1.5, eps=2, width=512).fit(X, Y, WEIGHT),
        "memoriser": UniformRegressor(q=None, eps=8, width=512, method="dense").fit(X, Y["u"]),
    }
    for name, model in models.items():
        model.save(folder / f"{name}.zarr")
    expected = {name: answers(model) for name, model in models.items()}
    (folder / "answers.json").write_text(json.dumps(expected))
    write_surfaces(folder)
    write_stations(folder)
    write_lines(folder)
    write_network(folder)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]))
