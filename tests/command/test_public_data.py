"""Whole jobs, from the public surveys to files that other tools open."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread

from dask_uat import load
from tests.command.running import facts, run


def read_rows(name):
    return xr.open_zarr(name).to_dataframe() if name.endswith(".zarr") else pd.read_parquet(name)


@pytest.mark.parametrize(
    ("name", "inputs", "target"),
    [
        ("autzen_lidar.parquet", "x_ft,y_ft", "z_ft"),
        ("osborne_magnetic.parquet", "longitude,latitude", "total_field_anomaly_nt"),
    ],
)
def test_a_survey_and_its_zarr_copy_give_the_same_predictions(data_dir, name, inputs, target):
    survey = pd.read_parquet(data_dir / name, columns=[*inputs.split(","), target])
    survey.to_xarray().drop_vars("index").chunk(130_000).to_zarr("copy.zarr", zarr_format=2)
    for source, out in [(data_dir / name, "rows.parquet"), ("copy.zarr", "rows.zarr")]:
        run(
            f"fit {source} --inputs {inputs} --target {target} --q 400 --smoothing 0 "
            "--max-clusters 256 --out model.zarr --overwrite"
        )
        run(f"predict model.zarr {source} --out {out}")
    first, second = read_rows("rows.parquet"), read_rows("rows.zarr")
    np.testing.assert_array_equal(second[inputs.split(",")], survey[inputs.split(",")])
    np.testing.assert_allclose(first["prediction"], second["prediction"], atol=1e-6)
    model = load("model.zarr")
    means = survey[target].groupby(model.nearest_key(survey[inputs.split(",")])).transform("mean")
    assert (first["prediction"] - means).abs().max() < model.eps_ / 4


def test_the_gravity_survey_becomes_a_grid_with_gaps(data_dir):
    source = data_dir / "southern_africa_gravity.csv"
    columns = "--inputs longitude,latitude --target gravity_mgal"
    run(f"fit {source} {columns} --spacing 0.05 --out model.zarr")
    run(f"predict model.zarr {source} --out rows.csv")
    run("grid model.zarr --out grid.nc --max-distance 0.5")
    measured = pd.read_csv(source)["gravity_mgal"]
    assert (pd.read_csv("rows.csv")["prediction"] - measured).std() < 0.1 * measured.std()
    grid = xr.load_dataset("grid.nc")
    assert grid["count"].sum() == len(measured)
    assert grid["latitude"].attrs["units"] == "degrees_north"
    assert np.isnan(grid["prediction"].sel(longitude=12, latitude=-34, method="nearest"))


def test_sea_temperatures_fit_over_time(data_dir):
    source = data_dir / "sst.mnmean.nc"
    truth = xr.load_dataset(source)["sst"]
    result = run(
        f"fit {source} --inputs lon,lat,time --target sst --spacing 4,4,90D --smoothing 0 --eps 1 "
        "--out model.zarr"
    )
    n_missing = int(truth.isnull().sum())
    assert f"dropped {n_missing:,} rows" in result.stderr
    assert facts("info model.zarr")["dropped"] == {"missing": n_missing, "outside": 0}
    run("grid model.zarr --out grid.nc --max-distance 1,1,1D")
    run("plot model.zarr --out slices.png")
    prediction = xr.load_dataset("grid.nc")["prediction"]
    assert prediction.dims == ("time", "lat", "lon")
    place = {"time": "2015-07-01", "lat": 0, "lon": 180, "method": "nearest"}
    assert float(prediction.sel(**place)) == pytest.approx(float(truth.sel(**place)), abs=1)
    assert imread("slices.png").std() > 0


def test_a_laz_cloud_becomes_a_geotiff(data_dir):
    laspy, rasterio = pytest.importorskip("laspy"), pytest.importorskip("rasterio")
    points = pd.read_parquet(data_dir / "autzen_lidar.parquet")[["x_ft", "y_ft", "z_ft"]].to_numpy()
    cloud = laspy.create(point_format=0)
    cloud.header.offsets, cloud.header.scales = np.floor(points.min(axis=0)), np.full(3, 0.01)
    cloud.x, cloud.y, cloud.z = points.T
    cloud.write("autzen.laz")
    run(
        "fit autzen.laz --inputs x,y --target z --spacing 20 --smoothing 0 --eps 8 --out model.zarr"
    )
    run("grid model.zarr --out terrain.tif --crs EPSG:2992")
    probes = points[::5000, :2] + 0.003
    with rasterio.open("terrain.tif") as raster:
        corners = [*np.floor(points.min(axis=0)[:2] / 20), *np.ceil(points.max(axis=0)[:2] / 20)]
        assert list(raster.bounds) == [20 * corner for corner in corners]
        assert (raster.transform.a, raster.transform.e, raster.crs.to_epsg()) == (20, -20, 2992)
        sampled = np.ravel(list(raster.sample(probes)))
    expected = load("model.zarr").predict(pd.DataFrame(probes, columns=["x", "y"]))
    np.testing.assert_array_equal(sampled, expected)
