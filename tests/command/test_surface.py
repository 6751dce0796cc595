"""``dask-uat surface``, and the other commands on what it writes."""

import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from matplotlib.image import imread

from dask_uat import SurfaceRegressor, load
from dask_uat.command import main
from dask_uat.surface.options import PARAMETERS
from tests.command.running import facts, refused, run
from tests.export.models import smooth

COLUMNS = "--inputs east,north --target depth"


def truth(east, north):
    return north + (east - 1000) / 10


def test_every_setting_is_a_flag_with_the_same_default():
    with main.commands["surface"].make_context("surface", ["a", "--out", "b"]) as context:
        assert SurfaceRegressor().get_params().items() <= context.params.items()
    assert tuple(SurfaceRegressor().get_params()) == PARAMETERS


def test_one_fit_gives_a_map_its_errors_a_picture_and_the_model(frame):
    rasterio = pytest.importorskip("rasterio")
    result = run(
        f"surface survey.parquet {COLUMNS} --crs EPSG:32610 --spacing 0.5 "
        "-o a.tif -o a.nc -o a.png -o a.zip --error-map error.tif"
    )
    assert "near samples" in result.stderr
    points = pd.DataFrame({"east": [1000.25, 1013.75], "north": [12.75, -3.25]})
    value, std = load("a.zip").predict(points, return_std=True)
    np.testing.assert_allclose(value, truth(*points.to_numpy().T), atol=0.15)
    for name, expected in (("a.tif", value), ("error.tif", std)):
        with rasterio.open(name) as file:
            assert (file.res, file.crs.to_epsg(), file.dtypes) == ((0.5, 0.5), 32610, ("float32",))
            assert tuple(file.bounds) == (1000, -7, 1020, 13)
            sampled = np.ravel(list(file.sample(points.to_numpy())))
            np.testing.assert_allclose(sampled, expected, rtol=1e-4)
    with netCDF4.Dataset("a.nc") as file:
        assert file["prediction"][-1, 0] == pytest.approx(value[0], rel=1e-5)
    assert imread("a.png").std() > 0


def test_tables_of_different_areas_are_merged(frame):
    for name, rows in frame.groupby(frame["east"] > 1008):
        rows.to_csv(f"{name}.csv")
        run(f"denoise {name}.csv {COLUMNS} --spacing 0.5 --out tables/{name}.zip")
    run("surface 'tables/*.zip' --crs EPSG:32610 --out a.zip")
    shown = facts("info a.zip")
    assert (shown["kind"], shown["n_samples"], shown["crs"]) == ("surface", 4000, "EPSG:32610")
    errors = load("a.zip").predict(frame[["east", "north"]]) - truth(frame["east"], frame["north"])
    assert errors.std() < 0.1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{COLUMNS} -o a.zip -o model.zarr", "--overwrite"),
        (f"{COLUMNS} -o a.zip -o survey.parquet --overwrite", "would replace the input"),
        (f"{COLUMNS} -o a.zip -o survey.parquet/a.png", "not a writable folder"),
        (f"{COLUMNS} -o a.nc --error-map ./a.nc", "named twice"),
        (f"{COLUMNS} -o a.zip --error-map a.png", ".nc, .zarr, .tif"),
        ("--inputs east --target depth -o a.zip -o a.tif", "exactly two inputs"),
        (f"{COLUMNS} -o a.zip -o a.nc --spacing 1e-7", "Use a spacing of"),
        (f"{COLUMNS} -o a.nc --spacing 1 --bounds=0:1e8,0:1e8", "100,000,000 × 100,000,000 cells"),
        (f"{COLUMNS} -o a.nc --max-distance 1,2,3", "3 values"),
        (f"{COLUMNS} -o a.nc --crs EPSG:4326", "east runs from 1000"),
    ],
)
def test_a_job_that_would_fail_is_refused_before_the_fit(
    frame, folder, monkeypatch, flags, message
):
    monkeypatch.setattr(SurfaceRegressor, "fit", None)
    before = sorted(folder.iterdir())
    assert message in refused(f"surface survey.parquet {flags}")
    assert sorted(folder.iterdir()) == before


def test_a_grid_has_the_cells_that_are_asked_for():
    smooth().save("a.zip")
    run("grid a.zip -o centred.nc --spacing 2 --align centers")
    run("grid a.zip -o part.nc --spacing 2 --bounds=1015:1029,1:5 --max-distance 3")
    with netCDF4.Dataset("centred.nc") as centred, netCDF4.Dataset("part.nc") as part:
        assert (centred["east"][:] % 2 == 0).all()
        assert (list(part["east"][:2]), list(part["north"][:])) == ([1016, 1018], [2, 4])
        assert part["prediction"][0, 0] == pytest.approx(truth(1016, 2), abs=0.1)
        assert part["prediction"][:].mask[:, -1].all()
    assert "Use a spacing of" in refused("grid a.zip -o fine.nc --spacing 1e-7")


def test_slopes_are_added_for_each_input_and_output(frame):
    smooth(("depth", "heat")).save("a.zip")
    run("predict a.zip survey.parquet -o rows.parquet --std --gradient")
    rows = pyarrow.parquet.read_table("rows.parquet").to_pandas()
    slopes = {"east_depth": 0.1, "north_depth": 1, "east_heat": -0.2, "north_heat": -2}
    assert list(rows)[6:] == [f"slope_{name}" for name in slopes]
    np.testing.assert_allclose(rows.iloc[:, 6:].median(), list(slopes.values()), rtol=0.2)
    assert "surface" in refused("predict model.zarr survey.parquet -o b.csv --gradient").lower()


def test_info_says_the_noise_and_the_errors_in_words():
    smooth().save("a.zip")
    lines = dict(line.split("  ", 1) for line in run("info a.zip").stdout.splitlines())
    assert float(lines["noise"].split()[0]) == pytest.approx(0.1, rel=0.2)
    for label, name in (("error near samples", "error"), ("error in gaps", "gap_error")):
        assert float(lines[label].split()[0]) == pytest.approx(smooth().diagnostics_[name][0], 1e-3)
    bound = facts("info a.zip --lipschitz 1.1 --sigma 0.1")["error_bound"]["bound"]
    assert bound == pytest.approx(smooth().error_bound(lipschitz=1.1, sigma=0.1))
    assert "is a surface" in refused("finetune a.zip a.csv --target z -o b.zip")


@pytest.mark.parametrize("line", ["grid a.zip -o a.nc --spacing 0.1", "plot a.zip -o a.png"])
def test_grids_and_pictures_are_computed_on_the_cluster(cluster, line):
    smooth().save("a.zip")
    n_before = cluster.scheduler.n_tasks
    run(f"{line} --scheduler {cluster.scheduler_address}")
    assert cluster.scheduler.n_tasks > n_before
    assert Path(line.split()[3]).is_file()


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("info a.zip", {"numba", "zarr", "pyarrow", "pandas", "scipy", "sklearn", "distributed"}),
        ("grid a.zip -o a.nc", {"matplotlib", "xarray", "rasterio", "distributed", "sklearn"}),
        ("surface a.csv --inputs x,y --target z -o b.zip", {"zarr", "sklearn", "distributed"}),
    ],
)
def test_a_command_imports_only_what_it_uses(line, unused):
    smooth().save("a.zip")
    Path("a.csv").write_text("x,y,z\n" + "".join(f"{n % 5},{n // 5},{n % 3}\n" for n in range(25)))
    command = [sys.executable, "-X", "importtime", "-m", "dask_uat", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not unused & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
