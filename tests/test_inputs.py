"""Awkward sources, from the file through each estimator to a written grid."""

import json
import struct
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from deltalake import write_deltalake

from dask_uat import SurfaceRegressor, UniformRegressor, load, open_samples
from dask_uat.export import write_grid

N = 400
_random = np.random.default_rng(0)
X = _random.integers(0, 10_000, (N, 2)) / 100
Z = np.round(50 + np.sin(X[:, 0] / 30) + X[:, 1] / 50 + _random.normal(0, 0.05, N), 2)
CLEAN = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": Z})
#: The clean rows, and then twenty that a source must not give.
SOILED = pd.concat([CLEAN, CLEAN[:20].assign(z=900.0)], ignore_index=True)
NAMES = {"inputs": ["x", "y"], "target": "z"}
UTM = "EPSG:32610"


@pytest.fixture(scope="module", params=[UniformRegressor, SurfaceRegressor])
def estimator(request):
    return request.param


@pytest.fixture(scope="module")
def expected(estimator):
    return estimator(spacing=12.505).fit(X, Z).predict(X)


def _lines(separator):
    return CLEAN.to_csv(sep=separator, header=False, index=False).splitlines(keepends=True)


def _las(path, frame, crs=None):
    laspy = pytest.importorskip("laspy", reason="needs the extra geo")
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.01] * 3, [0, 0, 0]
    if crs:
        header.add_crs(crs)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = frame.to_numpy().T
    cloud.withheld = frame.z.to_numpy() == 900
    cloud.write(path)


def _geoparquet(path, frame, crs=None):
    points = [struct.pack("<BIdd", 1, 1, x, y) for x, y in zip(frame.x, frame.y, strict=True)]
    column = {"encoding": "WKB", "geometry_types": ["Point"], "crs": crs and crs.to_json_dict()}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    table = pa.table({"geometry": points, "z": frame.z}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, path)


def _netcdf(path, frame, crs):
    dataset = frame.to_xarray().assign(mapping=((), 0, crs.to_cf()))
    dataset.z.attrs["grid_mapping"] = "mapping"
    for name in "xy":
        dataset[name].attrs = {"standard_name": f"projection_{name}_coordinate", "units": "m"}
    dataset.to_netcdf(path)


def withheld_points(folder):
    _las(folder / "a.laz", SOILED)
    return open_samples(folder / "a.laz", **NAMES)


def valid_range_in_a_group(folder):
    dataset = SOILED.to_xarray()
    dataset.z.attrs["valid_range"] = [0.0, 100.0]
    dataset.to_netcdf(folder / "a.nc", group="PRODUCT")
    return open_samples(folder / "a.nc", inputs=["x", "y"], target="PRODUCT/z")


def undeclared_marker(folder):
    SOILED.replace(900.0, 1e20).to_parquet(folder / "a.parquet")
    return open_samples(folder / "a.parquet", **NAMES, nodata=1e20)


def filtered_rows(folder):
    SOILED.assign(kind=["ground"] * N + ["tree"] * 20).to_csv(folder / "a.csv")
    return open_samples(folder / "a.csv", **NAMES, where="kind == 'ground'")


def retired_file(folder):
    for rows in (SOILED, CLEAN):
        write_deltalake(folder, rows, mode="overwrite")
    return open_samples(folder, **NAMES)


def file_named_twice(folder):
    CLEAN[:100].to_csv(folder / "a.csv")
    CLEAN[100:].to_csv(folder / "b.csv")
    return open_samples([folder / "a.csv", folder / "*.csv"], **NAMES)


def stale_metadata(folder):
    group = zarr.create_group(folder / "a.zarr", zarr_format=2)
    arrays = {name: group.create_array(name, data=CLEAN[name].to_numpy()[:100]) for name in "xyz"}
    zarr.consolidate_metadata(folder / "a.zarr")
    for name, array in arrays.items():
        array.append(CLEAN[name].to_numpy()[100:])
    return open_samples(folder / "a.zarr", **NAMES)


def points_as_geometry(folder):
    _geoparquet(folder / "a.parquet", CLEAN)
    return open_samples(folder / "a.parquet", **NAMES)


def gridded_fields(folder):
    grid = xr.Dataset({n: (("j", "i"), CLEAN[n].to_numpy().reshape(20, 20)) for n in "xyz"})
    grid.to_netcdf(folder / "a.nc")
    return open_samples(folder / "a.nc", **NAMES)


def commented_header(folder):
    (folder / "a.txt").write_text("".join(["//X;Y;Z\n", *_lines(";")]))
    return open_samples(folder / "a.txt", **NAMES)


def survey_lines(folder):
    rows = _lines(" ")
    lines = ["/ Survey\n/ X Y Z\nLine 10\n", *rows[:99], "5 5 *\nTie 900\n", *rows[99:]]
    (folder / "a.xyz").write_text("".join(lines))
    return open_samples(folder / "a.xyz", **NAMES)


@pytest.mark.parametrize(
    "source",
    [
        withheld_points,
        valid_range_in_a_group,
        undeclared_marker,
        filtered_rows,
        retired_file,
        file_named_twice,
        stale_metadata,
        points_as_geometry,
        gridded_fields,
        commented_header,
        survey_lines,
    ],
)
def test_a_source_gives_the_model_of_its_clean_rows(estimator, expected, source, tmp_path):
    samples = source(tmp_path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = estimator(spacing=12.505).fit(samples)
    assert model.summary()["n_samples"] == N
    np.testing.assert_allclose(model.predict(CLEAN[["x", "y"]].to_numpy()), expected, atol=1e-6)


@pytest.mark.parametrize("marker", [-9999, 1e20])
def test_a_marker_draws_a_warning(estimator, marker):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        estimator().fit(SOILED[["x", "y"]], SOILED.z.replace(900.0, marker))
    assert any(f"nodata={marker:g}" in str(each.message) for each in caught)


def test_a_lattice_gives_no_half_cell_shift():
    lattice = np.indices((12, 12)).reshape(2, -1).T * 0.1
    with pytest.warns(UserWarning, match="align"):
        UniformRegressor(spacing=0.1).fit(lattice, lattice[:, 0])
    # A surface puts each cube at its samples' centroid, so it needs no alignment.
    for model in UniformRegressor(spacing=0.1, align="centers"), SurfaceRegressor(spacing=0.1):
        found = model.fit(lattice, lattice[:, 0]).predict(lattice)
        np.testing.assert_allclose(found, lattice[:, 0], atol=0.01)


def test_longitudes_in_either_convention_are_one_place(estimator, tmp_path):
    frame = pd.DataFrame({"longitude": 245 + X[:, 0] / 10, "latitude": X[:, 1] / 10})
    estimator(spacing=1.2505).fit(frame, Z).save(tmp_path / "model.zip")
    model = load(tmp_path / "model.zip")
    western = frame.assign(longitude=frame.longitude - 360)
    np.testing.assert_allclose(model.predict(western), model.predict(frame), atol=1e-6)


@pytest.mark.parametrize(
    ("write", "name"), [(_las, "a.las"), (_netcdf, "a.nc"), (_geoparquet, "a.parquet")]
)
def test_a_files_coordinate_system_reaches_a_geotiff(estimator, write, name, tmp_path):
    rasterio = pytest.importorskip("rasterio", reason="needs the extra geo")
    pyproj = pytest.importorskip("pyproj", reason="needs the extra geo")
    write(tmp_path / name, CLEAN + np.array([500_000, 4_000_000, 0]), pyproj.CRS(UTM))
    samples = open_samples(tmp_path / name, **NAMES)
    estimator(spacing=10).fit(samples).save(tmp_path / "model.zip")
    model = load(tmp_path / "model.zip")
    write_grid(model, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as image:
        assert image.crs.to_string() == UTM
        centre = image.xy(2, 3)
        assert image.read(1)[2, 3] == pytest.approx(model.predict(np.array([centre]))[0], abs=0.01)
    with (
        pytest.raises(ValueError, match=r"x runs from 500"),
        warnings.catch_warnings(action="ignore"),
    ):
        write_grid(model, tmp_path / "wrong.tif", crs="EPSG:4326")


def test_a_row_of_units_reaches_a_grid(estimator, tmp_path):
    heading = "longitude,latitude,temp\ndegrees_east,degrees_north,degree_C\n"
    (tmp_path / "a.csv").write_text(heading + (CLEAN / 2).to_csv(header=False, index=False))
    samples = open_samples(tmp_path / "a.csv", inputs=["longitude", "latitude"], target="temp")
    write_grid(estimator(spacing=5).fit(samples), tmp_path / "map.nc")
    with xr.open_dataset(tmp_path / "map.nc") as grid:
        assert (grid.longitude.units, grid.prediction.units) == ("degrees_east", "degree_C")


@pytest.mark.parametrize("name", ["a.parquet", "a.nc"])
def test_old_dates_are_those_dates(estimator, name, tmp_path):
    days = np.arange(N)
    dates = np.datetime64("1500-01-01", "us") + days * np.timedelta64(1, "D")
    if name == "a.nc":
        attrs = {"units": "Days Since 1500-01-01", "calendar": "proleptic_gregorian"}
        xr.Dataset({"z": ("time", days)}, {"time": ("time", days, attrs)}).to_netcdf(
            tmp_path / name
        )
    else:
        table = pa.table({"time": dates, "z": days})
        pq.write_table(table, tmp_path / name, use_deprecated_int96_timestamps=True)
    model = estimator(spacing="10D").fit(open_samples(tmp_path / name, inputs="time", target="z"))
    assert model.predict(pd.DataFrame({"time": dates[[200]]})) == pytest.approx(200, abs=6)
