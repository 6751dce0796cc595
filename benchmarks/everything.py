"""Every public function and command, on a small and a large input, beside a peer or the bare work.

python -m benchmarks.everything [NAME ...] [--size small|large] [--processor] [--list]

A name may be a pattern, such as 'load.*'. Memory is the growth of this process during a call, or a
command's whole peak. The first run on a machine compiles kernels, so run it twice.
"""

import argparse
import fnmatch
import json
import os
import pickle
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pyogrio.raw
import rasterio
import shapely
import xarray as xr
import zarr
from contourpy import contour_generator
from deltalake import DeltaTable, write_deltalake
from matplotlib.figure import Figure
from python_calamine import CalamineWorkbook
from scipy.interpolate import LinearNDInterpolator, RectBivariateSpline
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import dask_uat as uat
from benchmarks.measure import MIB, peak_memory
from benchmarks.startup import UNIT
from dask_uat import encoding, export, symmetry
from dask_uat.runtime.heap import trim_heap

SIDE, CRS, NOISE = 1000.0, "EPSG:32610", 0.3
BOUNDS = [(0, SIDE), (0, SIDE)]
COLUMNS = {"inputs": ["x", "y"], "target": "z"}
ASSUMED = {"lipschitz": 5, "sigma": NOISE}
#: A quick call is repeated for this long, and its best time counts.
LEAST_SECONDS = 0.2


def terrain(x, y):
    """Waves of eight lengths, whose heights fall with their length."""
    turns = np.random.default_rng(1).uniform(0, 2 * np.pi, (8, 2))
    return sum(
        20 / 2**k * np.sin(1.8**k * (x * np.cos(a) + y * np.sin(a)) / 150 + phase)
        for k, (a, phase) in enumerate(turns)
    )


def survey(n_rows, seed):
    random = np.random.default_rng(seed)
    x, y = SIDE * random.random((2, n_rows))
    return pd.DataFrame({"x": x, "y": y, "z": terrain(x, y) + random.normal(0, NOISE, n_rows)})


@dataclass
class Inputs:
    """What the cases of one size work on. Each is made when it is first needed."""

    folder: Path
    #: Rows that are read, predicted or written, which is also a grid's cells; and rows in a fit.
    n_rows: int
    n_fitted: int
    #: Rows for what costs several fits, or a Python object for each row.
    n_few: int
    numbers = count()

    def new(self, suffix):
        return str(self.folder / f"{next(self.numbers)}{suffix}")

    def made(self, suffix, write):
        write(path := self.new(suffix))
        return path

    @property
    def q(self):
        return round(self.n_rows**0.5)

    @cached_property
    def rows(self):
        return survey(self.n_rows, 2)

    @cached_property
    def X(self):
        return self.rows[["x", "y"]].to_numpy()

    @cached_property
    def y(self):
        return self.rows["z"].to_numpy()

    def head(self, n_rows):
        return self.X[:n_rows], self.y[:n_rows]

    @cached_property
    def csv(self):
        return self.made(".csv", partial(pyarrow.csv.write_csv, pa.table(self.rows.round(3))))

    def short_csv(self, n_rows):
        return self.made(".csv", partial(self.rows[:n_rows].to_csv, index=False))

    @cached_property
    def table(self):
        return uat.denoise(self.X, self.y, q=self.q // 2, bounds=BOUNDS)

    @cached_property
    def surface(self):
        samples = uat.open_samples(self.rows[: self.n_fitted], **COLUMNS, crs=CRS)
        return uat.SurfaceRegressor().fit(samples)

    @cached_property
    def effects(self):
        """Samples with a covariate and a group, and their surface."""
        rows = self.rows[: self.n_few].copy()
        random = np.random.default_rng(3)
        rows["height"], rows["line"] = random.normal(size=len(rows)), rows["x"] // 50
        rows["z"] += 2 * rows["height"] + random.normal(size=20)[rows["line"].astype(int)]
        samples = uat.open_samples(rows, **COLUMNS, covariates="height", group="line")
        return samples, uat.SurfaceRegressor().fit(samples)

    @cached_property
    def uniform(self):
        return uat.UniformRegressor().fit(self.rows[["x", "y"]], self.rows["z"])

    @cached_property
    def network(self):
        rows = self.rows[: self.n_few]
        return uat.NetworkRegressor().fit(rows[["x", "y"]], rows["z"])

    @cached_property
    def trees(self):
        return HistGradientBoostingRegressor().fit(*self.head(self.n_few))

    @cached_property
    def neighbours(self):
        return KNeighborsRegressor().fit(self.X, self.y)

    @cached_property
    def axis(self):
        return (np.arange(self.q) + 0.5) * SIDE / self.q

    @cached_property
    def grid(self):
        values = terrain(self.axis[None], self.axis[:, None]).astype("f4")
        return xr.Dataset({"z": (("y", "x"), values)}, {"x": self.axis, "y": self.axis})

    @cached_property
    def spline(self):
        return RectBivariateSpline(self.axis, self.axis, self.grid["z"].T)

    @cached_property
    def stores(self):
        names = ("table", "surface", "uniform")
        return {name: self.made(".zarr", getattr(self, name).save) for name in names}


SIZES = {"small": (2_500, 2_500, 1_000), "large": (1_000_000, 100_000, 20_000)}
#: For each name, the peer's name and a function of ``Inputs`` that gives our call and the peer's.
CASES = {}


def case(name, peer, calls=None):
    return CASES.update({name: (peer, calls)}) if calls else partial(case, name, peer)


# Bare writers, which also make the readers' files.


def write_zarr(rows, path):
    group = zarr.open_group(path, mode="w")
    for name in rows:
        group.create_array(name, data=rows[name].to_numpy())


def write_cloud(rows, path):
    cloud = laspy.create(point_format=6)
    cloud.header.scales = [0.001] * 3
    cloud.x, cloud.y, cloud.z = rows["x"].to_numpy(), rows["y"].to_numpy(), rows["z"].to_numpy()
    cloud.write(path)


def write_geotiff(grid, path):
    side = grid.sizes["x"]
    place = {"crs": CRS, "transform": rasterio.Affine(SIDE / side, 0, 0, 0, -SIDE / side, SIDE)}
    with rasterio.open(path, "w", "COG", side, side, 1, dtype="float32", **place) as file:
        file.write(next(iter(grid.values())).to_numpy(), 1)


def points_of(rows):
    return shapely.to_wkb(shapely.points(rows[["x", "y"]]))


def write_geoparquet(rows, path):
    geo = {"primary_column": "shape", "columns": {"shape": {"encoding": "WKB", "crs": CRS}}}
    columns = {"shape": points_of(rows), "z": rows["z"]}
    pq.write_table(pa.table(columns, metadata={"geo": json.dumps(geo)}), path)


def write_features(rows, path):
    fields = [rows["z"].to_numpy()], ["z"]
    pyogrio.raw.write(path, points_of(rows), *fields, geometry_type="Point", crs=CRS)


def write_picture(grid, path):
    figure = Figure((12, 5))
    for axes in figure.subplots(1, 2):
        figure.colorbar(axes.imshow(next(iter(grid.values()))))
    figure.savefig(path, dpi=150)


def write_curve(path):
    figure = Figure()
    figure.subplots().plot(np.arange(50))
    figure.savefig(path, dpi=150)


ROW_WRITERS = {
    ".csv": lambda rows, path: pyarrow.csv.write_csv(pa.table(rows), path),
    ".parquet": lambda rows, path: pq.write_table(pa.table(rows), path),
    ".zarr": write_zarr,
    ".las": write_cloud,
    ".laz": write_cloud,
}
GRID_WRITERS = {
    ".tif": write_geotiff,
    ".nc": lambda grid, path: grid.to_netcdf(path, encoding={n: {"zlib": True} for n in grid}),
    ".zarr": lambda grid, path: grid.to_zarr(path, consolidated=False),
}


# Readers: from a file to the mean of each cube, beside reading the file and no more.


def read_zarr(path):
    return [array[:] for _, array in zarr.open_group(path, mode="r").arrays()]


def read_geotiff(path):
    with rasterio.open(path) as file:
        return file.read()


def read_geoparquet(path):
    return shapely.get_coordinates(shapely.from_wkb(pq.read_table(path)["shape"]))


def read_features(path):
    return shapely.get_coordinates(shapely.from_wkb(pyogrio.raw.read(path)[2]))


def read_sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


def write_gzip(rows, path):
    with pa.CompressedOutputStream(path, "gzip") as stream:
        pyarrow.csv.write_csv(pa.table(rows), stream)


def reading(suffix, subject, write, bare, i):
    data = {"rows": i.rows.round(3), "few": i.rows[: i.n_few].round(3), "grid": i.grid}[subject]
    path = i.made(suffix, partial(write, data))
    columns = {"inputs": ["x", "y"]} if suffix == ".tif" else COLUMNS
    ours = lambda: uat.denoise(uat.open_samples(path, **columns), q=64, bounds=BOUNDS)  # noqa: E731
    return ours, partial(bare, path)


for name, peer, *how in [
    ("zarr", "zarr", ".zarr", "rows", write_zarr, read_zarr),
    ("parquet", "pyarrow", ".parquet", "rows", ROW_WRITERS[".parquet"], pq.read_table),
    ("geoparquet", "pyarrow, shapely", ".parquet", "rows", write_geoparquet, read_geoparquet),
    (
        "delta",
        "deltalake",
        "",
        "rows",
        lambda rows, path: write_deltalake(path, rows),
        lambda path: pq.read_table(DeltaTable(path).file_uris()),
    ),
    ("csv", "pyarrow", ".csv", "rows", ROW_WRITERS[".csv"], pyarrow.csv.read_csv),
    ("csv.gz", "pyarrow", ".csv.gz", "rows", write_gzip, pyarrow.csv.read_csv),
    (
        "xyz",
        "numpy.loadtxt",
        ".xyz",
        "rows",
        lambda rows, path: np.savetxt(path, rows, "%10.3f", header="x y z"),
        np.loadtxt,
    ),
    ("las", "laspy", ".las", "rows", write_cloud, lambda path: laspy.read(path).xyz),
    ("laz", "laspy", ".laz", "rows", write_cloud, lambda path: laspy.read(path).xyz),
    ("netcdf", "xarray", ".nc", "grid", GRID_WRITERS[".nc"], xr.load_dataset),
    ("geotiff", "rasterio", ".tif", "grid", write_geotiff, read_geotiff),
    ("gpkg", "pyogrio, shapely", ".gpkg", "few", write_features, read_features),
    ("shp", "pyogrio, shapely", ".shp", "few", write_features, read_features),
    ("geojson", "pyogrio, shapely", ".geojson", "few", write_features, read_features),
    ("xlsx", "calamine", ".xlsx", "few", partial(pd.DataFrame.to_excel, index=False), read_sheet),
]:
    case(f"open_samples.{name}", peer, partial(reading, *how))


# Tables.


def grouped(i):
    cubes = (i.X * (i.q // 2 / SIDE)).astype(int) @ [i.q // 2, 1]
    return pd.Series(i.y).groupby(cubes)


@case("denoise", "pandas groupby")
def _(i):
    ours = partial(uat.denoise, i.X, i.y, q=i.q // 2, bounds=BOUNDS)
    return ours, lambda: grouped(i).agg(["count", "mean", "var"])


@case("denoise.median", "pandas groupby")
def _(i):
    ours = partial(uat.denoise, i.X, i.y, q=i.q // 2, bounds=BOUNDS, statistics=["median"])
    return ours, lambda: grouped(i).agg(["count", "mean", "var", "median"])


@case("CubeTable.merge", "pandas add")
def _(i):
    sums = grouped(i).agg(["count", "sum", "var"])
    return partial(i.table.merge, i.table), partial(sums.add, sums[1:], fill_value=0)


@case("CubeTable.to_xarray", "pandas to_xarray")
def _(i):
    index = pd.MultiIndex.from_arrays(i.table.index.T, names=["x", "y"])
    frame = pd.DataFrame({name: i.table[name] for name in ("count", "mean", "variance")}, index)
    return i.table.to_xarray, frame.to_xarray


def saving(name, suffix, i):
    subject = getattr(i, name)
    return (
        lambda: subject.save(i.new(suffix)),
        lambda: Path(i.new(".pickle")).write_bytes(pickle.dumps(subject)),
    )


def loading(name, suffix, i):
    """A model also answers one query, since it unpacks its parts only when they are needed."""

    def use(subject):
        return subject.mean if name == "table" else subject.predict(i.rows[["x", "y"]][:1])

    subject = getattr(i, name)
    path, pickled = i.made(suffix, subject.save), Path(i.new(".pickle"))
    pickled.write_bytes(pickle.dumps(subject))
    return lambda: use(uat.load(path)), lambda: use(pickle.loads(pickled.read_bytes()))


KINDS = {
    "table": "CubeTable",
    "surface": "SurfaceRegressor",
    "uniform": "UniformRegressor",
    "network": "NetworkRegressor",
}
for name, kind in KINDS.items():
    case(f"{kind}.save", "pickle", partial(saving, name, ".zarr"))
    case(f"load.{name}", "pickle", partial(loading, name, ".zarr"))
case("SurfaceRegressor.save.zip", "pickle", partial(saving, "surface", ".zip"))
case("load.surface.zip", "pickle", partial(loading, "surface", ".zip"))


# The estimators.


@case("SurfaceRegressor.fit", "Delaunay")
def _(i):
    samples = i.head(i.n_fitted)
    return partial(uat.SurfaceRegressor().fit, *samples), partial(LinearNDInterpolator, *samples)


@case("SurfaceRegressor.fit.effects", "a plain fit")
def _(i):
    fit = uat.SurfaceRegressor().fit
    return partial(fit, i.effects[0]), partial(fit, *i.head(i.n_few))


@case("SurfaceRegressor.fit.robust", "a plain fit")
def _(i):
    return [partial(uat.SurfaceRegressor(robust=r).fit, *i.head(i.n_few)) for r in (True, False)]


@case("SurfaceRegressor.fit.faults", "a plain fit")
def _(i):
    X, y = i.head(i.n_few)
    fault = shapely.LineString([(SIDE / 2, 0), (SIDE / 2, SIDE)])
    models = uat.SurfaceRegressor(faults=[fault]), uat.SurfaceRegressor()
    return [partial(model.fit, X, y + 5 * (X[:, 0] > SIDE / 2)) for model in models]


@case("UniformRegressor.fit", "a k-d tree")
def _(i):
    return partial(uat.UniformRegressor().fit, i.X, i.y), partial(KDTree, i.X)


@case("UniformRegressor.fine_tune", "denoise")
def _(i):
    model = i.uniform
    return (
        partial(model.fine_tune, i.X, 2 * i.y, unseen="nan"),
        partial(uat.denoise, i.X, 2 * i.y, q=model.q_, bounds=model.bounds_),
    )


@case("NetworkRegressor.fit", "boosted trees")
def _(i):
    models = uat.NetworkRegressor(), HistGradientBoostingRegressor()
    return [partial(model.fit, *i.head(i.n_few)) for model in models]


def random_features():
    theirs = make_pipeline(RBFSampler(gamma=1e-5, n_components=512), Ridge())
    return uat.RandomFeatureRegressor(512), theirs


@case("RandomFeatureRegressor.fit", "scikit-learn")
def _(i):
    return [partial(model.fit, *i.head(i.n_few)) for model in random_features()]


@case("RandomFeatureRegressor.predict", "scikit-learn")
def _(i):
    X = i.X[: i.n_fitted]
    return [partial(model.fit(*i.head(1000)).predict, X) for model in random_features()]


@case("RandomFeatureRegressor.features", "scikit-learn")
def _(i):
    X, (ours, theirs) = i.X[: i.n_few], (model.fit(*i.head(1000)) for model in random_features())
    return partial(ours.features, X), partial(theirs[0].transform, X)


#: For each model, its peer's name, that peer's ``predict``, and the rows to ask about.
PEERS = {
    "surface": ("SciPy's bicubic spline", lambda i, X: i.spline.ev(*X.T), "n_rows"),
    "uniform": ("nearest neighbours", lambda i, X: i.neighbours.predict(X), "n_fitted"),
    "network": ("boosted trees", lambda i, X: i.trees.predict(X), "n_fitted"),
}


def asking(name, ask, n_rows, i):
    _, theirs, usual = PEERS[name]
    X, y = i.head(n_rows or getattr(i, usual))
    theirs(i, X[:1])
    return partial(ask, getattr(i, name), X, y), partial(theirs, i, X)


QUESTIONS = {
    "predict": lambda model, X, _: model.predict(X),
    "predict.std": lambda model, X, _: model.predict(X, return_std=True),
    "score": lambda model, X, y: model.score(X, y),
    "noise": lambda model, X, _: model.noise(X),
    "interval": lambda model, X, _: model.interval(X),
    "gradient": lambda model, X, _: model.gradient(X),
    "probability": lambda model, X, _: model.probability(X, above=0),
    "nearest_key": lambda model, X, _: model.nearest_key(X),
    "error_bound": lambda model, X, _: model.error_bound(X[:100_000], **ASSUMED),
}
for name, (peer, *_rest) in PEERS.items():
    kind = KINDS[name]
    for question, ask in QUESTIONS.items():
        if hasattr(getattr(uat, kind), question.partition(".")[0]):
            case(f"{kind}.{question}", peer, partial(asking, name, ask, None))
    case(f"{kind}.predict.one", peer, partial(asking, name, QUESTIONS["predict"], 1))


def cells(i):
    return {"spacing": SIDE / i.q, "bounds": BOUNDS}


def spline_grid(i):
    return xr.Dataset({"z": (("y", "x"), i.spline(i.axis, i.axis).astype("f4"))}, i.grid.coords)


@case("SurfaceRegressor.to_xarray", "SciPy's bicubic spline")
def _(i):
    model = i.surface
    return lambda: model.to_xarray(**cells(i)).load(), partial(spline_grid, i)


@case("UniformRegressor.to_xarray", "predict with std")
def _(i):
    model = i.uniform
    return lambda: model.to_xarray().load(), partial(model.predict, model.keys_, return_std=True)


@case("UniformRegressor.network", "as many normals")
def _(i):
    model, random = i.uniform, np.random.default_rng(0)
    return model.network, partial(random.standard_normal, (model.width_, model.width_))


@case("SurfaceRegressor.draws", "10 predictions with std")
def _(i):
    model, X = i.surface, i.X[: i.n_few]
    return partial(model.draws, X, 10), partial(model.predict, np.tile(X, (10, 1)), return_std=True)


@case("SurfaceRegressor.integrate", "a grid of those cells")
def _(i):
    model, disc = i.surface, shapely.Point(SIDE / 2, SIDE / 2).buffer(0.45 * SIDE)
    return (
        partial(model.integrate, disc, spacing=SIDE / i.q),
        lambda: model.to_xarray(**cells(i), mask=disc).load(),
    )


@case("SurfaceRegressor.effect", "numpy.interp")
def _(i):
    values = np.linspace(-2, 2, i.n_few)
    return partial(i.effects[1].effect, "height", values), partial(
        np.interp, values, *[[-2, 2]] * 2
    )


@case("check", "cross_val_predict")
def _(i):
    subject = uat.SurfaceRegressor(), *i.head(i.n_few)
    return partial(uat.check, *subject, folds=3), partial(cross_val_predict, *subject, cv=3)


# Writers and pictures: beside the model's values, written by the library alone.


def writing_rows(suffix, i):
    model = i.surface
    is_cloud = suffix in (".las", ".laz")
    queries = i.made(".las", partial(write_cloud, i.rows)) if is_cloud else i.rows[["x", "y"]]

    def ours():
        samples = uat.open_samples(queries, inputs=["x", "y"])
        export.write_predictions(model, samples, i.new(suffix))

    return ours, lambda: ROW_WRITERS[suffix](i.rows.assign(z=model.predict(i.X)), i.new(suffix))


def writing_grid(suffix, i):
    model, options = i.surface, cells(i) | {"variable": "prediction"}

    def bare():
        values = model.to_xarray(**options)["prediction"].to_numpy().astype("f4")
        GRID_WRITERS[suffix](xr.Dataset({"z": (("y", "x"), values)}), i.new(suffix))

    return lambda: export.write_grid(model, i.new(suffix), **options), bare


def plotting(name, i):
    subject = getattr(i, name)
    ours = lambda: export.plot_model(subject, i.new(".png"))  # noqa: E731
    return ours, lambda: write_picture(i.grid, i.new(".png"))


for suffix in ROW_WRITERS:
    case(f"write_predictions{suffix}", "predict, bare write", partial(writing_rows, suffix))
for suffix in GRID_WRITERS:
    case(f"write_grid{suffix}", "to_xarray, bare write", partial(writing_grid, suffix))
for name in ("table", "surface", "uniform"):
    case(f"plot_model.{name}", "two images", partial(plotting, name))


@case("write_contours", "to_xarray, contourpy")
def _(i):
    model = i.surface

    def bare():
        values = model.to_xarray(**cells(i), variable="prediction")["prediction"]
        return contour_generator(z=values).multi_lines(np.arange(-40, 40, 2.0))

    return lambda: export.write_contours(model, i.new(".gpkg"), interval=2, **cells(i)), bare


@case("plot_variogram", "a curve")
def _(i):
    model = i.surface
    return lambda: export.plot_variogram(model, i.new(".png")), lambda: write_curve(i.new(".png"))


@case("plot_effects", "a curve")
def _(i):
    model = i.effects[1]
    return lambda: export.plot_effects(model, i.new(".png")), lambda: write_curve(i.new(".png"))


@case("Report.write", "two images")
def _(i):
    report = uat.check(uat.SurfaceRegressor(), *i.head(i.n_few), folds=2)
    return lambda: report.write(i.new(".png")), lambda: write_picture(i.grid, i.new(".png"))


# The paper's tools.


def normals(n_rows, n_columns):
    return partial(np.random.default_rng(0).standard_normal, (n_rows, n_columns), np.float32)


def encoder(ask, i):
    codes = encoding.spread_codes(32, 0)
    return partial(ask, uat.Encoder(i.n_fitted), codes), normals(i.n_fitted, 64)


for name, ask in {
    "Encoder.design": uat.Encoder.design,
    "Encoder.spectra": uat.Encoder.spectra,
    "Encoder.features": lambda encoder, codes: encoder.features(codes).compute(),
    "scale_test": lambda encoder, _: encoding.scale_test(encoder.width),
}.items():
    case(name, "as many normals", partial(encoder, ask))


@case("Encoder.weights", "as many normals")
def _(i):
    width = i.q
    return partial(uat.Encoder(width).weights, encoding.spread_codes(8, 0)), normals(width, width)


@case("spread_codes", "as many normals")
def _(i):
    return partial(encoding.spread_codes, i.q, 0), normals(*encoding.spread_codes(i.q, 0).shape)


@case("position_codes", "numpy.sin")
def _(i):
    return partial(encoding.position_codes, i.X / SIDE), partial(np.sin, i.X)


@case("plan", "denoise")
def _(i):
    ours = partial(uat.plan, error=1000 / i.q, d=2, **ASSUMED)
    return ours, partial(uat.denoise, *i.head(100), q=4)


@case("make_function", "a permutation")
def _(i):
    shuffle = partial(np.random.default_rng(0).permutation, i.n_rows)
    return partial(symmetry.make_function, 32, q=i.q, d=2), shuffle


@case("count_classes", "a sort")
def _(i):
    return partial(symmetry.count_classes, i.table, 1), partial(np.argsort, i.table.mean)


@case("shares_classes", "denoise")
def _(i):
    model = i.uniform
    return (
        partial(symmetry.shares_classes, model, i.X, 2 * i.y),
        partial(uat.denoise, i.X, 2 * i.y, q=model.q_, bounds=model.bounds_),
    )


# Commands: beside a process that imports what any of them must, and reads the same rows.


@dataclass
class Process:
    """A call that runs Python, with a new name wherever an argument starts with ``NEW``."""

    inputs: Inputs
    arguments: list
    peak: int = 0

    def __call__(self):
        line = [self.inputs.new(a[3:]) if a.startswith("NEW") else a for a in self.arguments]
        with tempfile.TemporaryFile("w+") as log:
            child = psutil.Popen([sys.executable, *line], stdout=log, stderr=log)
            while child.poll() is None:
                with suppress(psutil.Error):
                    self.peak = max(self.peak, child.memory_info().rss)
                time.sleep(0.005)
            log.seek(0)
            if child.returncode:
                raise RuntimeError(log.read())


def command(line, i):
    fields = {
        "rows": lambda: i.csv,
        "fitted": lambda: i.short_csv(i.n_fitted),
        "few": lambda: i.short_csv(i.n_few),
        "surface": lambda: i.stores["surface"],
        "uniform": lambda: i.stores["uniform"],
        "spacing": lambda: SIDE / i.q,
        "n_rows": lambda: i.n_rows,
        "n_fitted": lambda: i.n_fitted,
    }
    used = {name: make() for name, make in fields.items() if f"{{{name}}}" in line}
    files = [used[name] for name in ("rows", "fitted", "few") if name in used]
    bare = UNIT[1] + "".join(f"; pyarrow.csv.read_csv({file!r})" for file in files)
    ours = ["-m", "dask_uat", *(word.format(**used) for word in line.split())]
    return Process(i, ours), Process(i, ["-c", bare])


NAMED = "--inputs x,y --target z"
for line in [
    f"denoise {{rows}} {NAMED} --q 256 --out NEW.zarr",
    f"surface {{fitted}} {NAMED} --out NEW.zarr",
    f"fit {{rows}} {NAMED} --out NEW.zarr",
    f"network {{few}} {NAMED} --out NEW.zarr",
    f"check {{few}} {NAMED} --folds 3",
    "finetune {uniform} {rows} --target z --unseen nan --out NEW.zarr",
    "predict {surface} {rows} --std --out NEW.parquet",
    "grid {surface} --spacing {spacing} --out NEW.tif",
    "plot {surface} --out NEW.png",
    "volume {surface} --spacing {spacing}",
    "info {surface}",
    "plan --error 1 --lipschitz 5 --sigma 1 --d 2",
    "scale-test --width {n_rows}",
    "demo --samples {n_fitted} --out NEW",
]:
    case(f"dask-uat.{line.split()[0]}", "imports, bare read", partial(command, line))


def processor_seconds():
    return time.process_time() + sum(os.times()[2:4])


def measured(call, clock, is_first):
    """The best seconds of a call, and its memory. A first call also imports and loads kernels."""
    if is_first:
        call()
    trim_heap()
    before, times = psutil.Process().memory_info().rss, []
    with peak_memory([psutil.Process()]) as peak:
        while sum(times) < LEAST_SECONDS:
            start = clock()
            call()
            times.append(clock() - start)
    return min(times), getattr(call, "peak", max(0, peak.bytes - before))


def spelled(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"])
    parser.add_argument("--size", choices=SIZES, help="By default, both.")
    parser.add_argument("--processor", action="store_true", help="Give processor time.")
    parser.add_argument("--list", action="store_true", help="Only name the cases.")
    options = parser.parse_args()
    for pattern in options.names:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"No case is called {pattern!r}. --list names them.")
    names = [name for name in CASES if any(fnmatch.fnmatch(name, p) for p in options.names)]
    if options.list:
        return print(*names, sep="\n")
    warnings.simplefilter("ignore")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    clock = processor_seconds if options.processor else time.perf_counter
    sizes = [options.size] if options.size else list(SIZES)
    print("| Case | Beside |", *(f"{size} | beside | ratio | MiB |" for size in sizes))
    print("|---" * (2 + 4 * len(sizes)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        inputs = [Inputs(Path(folder), *SIZES[size]) for size in sizes]
        for name in names:
            peer, calls = CASES[name]
            row = [f"`{name}`", peer]
            for each in inputs:
                (ours, memory), (theirs, _) = (
                    measured(call, clock, each is inputs[0] and not isinstance(call, Process))
                    for call in calls(each)
                )
                row += [spelled(ours), spelled(theirs), f"{ours / theirs:.2f}", memory // MIB]
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
