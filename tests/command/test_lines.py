"""What is known of a survey, and what is asked of it, as flags."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import load
from tests.command.running import facts, refused, run
from tests.export.polygons import pyogrio, shapely, write_shapes
from tests.surface.fields import scatter

SURFACE = "surface old.csv new.csv --inputs x,y --target z --crs EPSG:32610"


@pytest.fixture(autouse=True)
def surveys(folder):
    X, z = scatter(800, 0.02, lambda X: 3 * X[:, 1] + 2 * (X[:, 0] > 0.5))
    rows = pd.DataFrame({"x": 100 * X[:, 0], "y": 100 * X[:, 1], "z": z})
    rows.loc[500, "z"] += 5
    rows[:300].to_csv("old.csv", index=False)
    rows[300:].eval("z = z + 0.3").to_csv("new.csv", index=False)
    write_shapes("fault.gpkg", [shapely.LineString([(50, 0), (50, 100)])], "EPSG:32610")
    write_shapes("coast.gpkg", [shapely.LineString([(0, 0), (45, 0)])], "EPSG:32610")
    write_shapes("pond.gpkg", [shapely.box(10, 48, 30, 52)], "EPSG:32610")


def test_one_command_takes_all_that_is_known_and_others_use_it():
    run(
        f"{SURFACE} --faults fault.gpkg --breaklines coast.gpkg=0 --flatten pond.gpkg=1.5 --robust "
        "--group file --reference old.csv --suspects s.csv --offsets o.csv --throws t.parquet "
        "--out a.zip --out lines.gpkg --interval 0.5"
    )
    values = load("a.zip").predict([[20, 0], [20, 51], [49.9, 80], [50.1, 80]])
    np.testing.assert_allclose(values, [0, 1.5, 2.4, 4.4], atol=0.03)
    offsets = pd.read_csv("o.csv", index_col="file").offset
    assert offsets.to_dict() == {"new.csv": pytest.approx(0.3, abs=0.01), "old.csv": 0}
    worst = pd.read_csv("s.csv").nlargest(1, "residual").squeeze()
    assert (worst.file, worst.residual) == ("new.csv", pytest.approx(5, abs=0.1))
    np.testing.assert_allclose(pd.read_parquet("t.parquet").throw.abs(), 2, atol=0.1)
    assert {0.5, 4.5} <= set(pyogrio.raw.read("lines.gpkg")[3][0])
    assert facts("info a.zip")["lines"] == {"faults": 1, "breaklines": 1, "flatten": 1}
    assert "with a throw of up to 2" in run("info a.zip").stdout

    run("grid a.zip --minus a.zip --spacing 10 --out d.nc")
    assert not xr.load_dataset("d.nc").prediction.any()
    run("grid a.zip --minus 0.25 --interval 1 --out less.geojson")
    assert {1, 4} <= set(pyogrio.raw.read("less.geojson")[3][0])
    some, most = (facts(f"volume a.zip --minus 1.5 --min-change {k}")["above"] for k in (0, 50))
    assert 0 < most < some


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out a.gpkg", "--interval"),
        ("--out a.zip --interval 1", "no --out is .gpkg"),
        ("--out a.zip --suspects s.csv", "--suspects needs --robust"),
        ("--out a.zip --offsets o.csv", "--offsets needs --group"),
        ("--out a.zip --group file --reference third.csv", "'third.csv', which is no group"),
        ("--faults fault.gpkg --out fault.gpkg --interval 1 --overwrite", "replace the input"),
        ("--out a.zip --breaklines coast.gpkg=height", "'height', but coast.gpkg has no fields"),
        ("--out a.nc --minus absent.zip", "neither a saved surface nor a number"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message, folder):
    assert message in refused(f"{SURFACE} {flags}")
    assert not list(folder.glob("a.*"))
