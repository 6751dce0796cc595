"""The flags that project, align and mask a map."""

import numpy as np
import pytest

from dask_uat import SurfaceRegressor
from tests.command.running import refused, run
from tests.export.models import smooth
from tests.export.polygons import shapely, write_shapes

rasterio = pytest.importorskip("rasterio")

FIT = "surface survey.parquet --inputs east,north --target depth"


@pytest.fixture
def files(frame):
    write_shapes("plot.shp", [shapely.box(1000, 0, 1010, 5)], "EPSG:32610")
    write_shapes("far.shp", [shapely.box(0, 0, 10, 5)], "EPSG:32610")
    write_shapes("road.shp", [shapely.box(1000, 0, 1010, 5).exterior], "EPSG:32610")
    smooth().save("a.zip")
    run("grid a.zip -o old.tif --crs EPSG:32610 --spacing 0.5")
    run("grid a.zip -o far.tif --crs EPSG:32610 --spacing 1 --bounds 0:5,0:5")


def test_one_fit_gives_masked_maps_like_another(files):
    run(
        f"{FIT} --crs EPSG:32610 --like old.tif --spacing 1 --mask plot.shp --variable slope "
        "-o slope.tif --error-map error.tif"
    )
    for name in ("error.tif", "slope.tif"):
        with rasterio.open(name) as file, rasterio.open("old.tif") as old:
            assert (file.transform, file.shape) == (old.transform, old.shape)
            values = file.read(1, masked=True)
            assert values.count() == 20 * 10
    assert np.ma.median(values) == pytest.approx(np.hypot(1, 0.1), rel=0.05)


def test_a_saved_model_is_projected_and_masked(files):
    flags = "--crs EPSG:32610 --to-crs EPSG:3857 --mask plot.shp --invert-mask"
    run(f"grid a.zip -o a.tif --spacing 0.25 {flags}")
    with rasterio.open("a.tif") as file:
        assert file.crs.to_epsg() == 3857
        assert np.isnan(file.read(1)).sum() / 16 == pytest.approx(50, rel=0.06)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o a.tif --mask far.shp --crs EPSG:32610", "The mask misses the map"),
        ("-o a.png --mask far.shp", "no coordinate system to project from"),
        ("-o a.tif --mask road.shp", "only lines"),
        ("-o a.tif --mask absent.shp", "does not exist"),
        ("-o a.tif --invert-mask", "no mask to invert"),
        ("-o a.tif --like far.tif --crs EPSG:32610", "like misses the map"),
        ("-o a.tif --like plot.shp", "cannot be read as a raster"),
        ("-o old.tif --like old.tif --overwrite", "would replace the input"),
        ("-o a.tif --transform angle --variable slope", "slope does not go with --transform"),
        ("-o m.laz", "which is no .laz file"),
        ("-o m.CSV", "which is no .csv file"),
        ("-o m.asc", "A grid ends in .tif or .nc"),
    ],
)
def test_a_wrong_use_is_named_before_the_fit(files, monkeypatch, flags, message):
    monkeypatch.setattr(SurfaceRegressor, "fit", None)
    assert message in refused(f"{FIT} {flags}")


def test_a_mask_at_the_very_edge_is_not_taken_to_miss(files):
    write_shapes("edge.shp", [shapely.box(1019.9, 0, 1030, 5)], "EPSG:32610")
    run(f"{FIT} --crs EPSG:32610 --mask edge.shp -o a.nc")


@pytest.mark.parametrize("command", ["fit", "denoise --q 4"])
def test_no_command_saves_a_store_under_another_formats_name(frame, command):
    assert "no .tif file" in refused(
        f"{command} survey.parquet --inputs east --target depth -o a.tif"
    )
