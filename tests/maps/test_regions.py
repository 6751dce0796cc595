"""Outlines of samples, and polygons from files in any system."""

import pickle

import numpy as np
import pandas as pd
import pyproj
import pytest

from dask_uat import SurfaceRegressor, UniformRegressor, denoise
from dask_uat.maps import footprint
from dask_uat.maps.regions import Region, read_region, region_of
from dask_uat.samples import Schema
from tests.export.polygons import shapely, write_shapes

RANDOM = np.random.default_rng(0).random((2000, 2))
LINES = np.stack(np.meshgrid(np.linspace(0, 1, 600), np.linspace(0, 1, 25)), -1).reshape(-1, 2)
SQUARE = shapely.box(0, 0, 1, 1)
ELL = SQUARE - shapely.box(0.5, 0.5, 2, 2)
UTM = Schema(2, 1, input_names=("x", "y"), crs="EPSG:32633")


def inside(shape, points):
    return points[shapely.intersects_xy(shape, *points.T)]


@pytest.mark.parametrize(
    ("points", "shape"),
    [
        (RANDOM, ELL),
        (RANDOM[:500], ELL),
        (LINES, ELL),
        (LINES, SQUARE - shapely.box(0.3, 0.25, 0.7, 2)),
        (RANDOM, SQUARE - shapely.box(0.35, -1, 0.65, 2)),
        (RANDOM, SQUARE - shapely.Point(0.5, 0.5).buffer(0.3)),
    ],
    ids=["ell", "sparse ell", "ell of lines", "bay", "two blocks", "lake"],
)
def test_an_outline_has_the_bays_and_every_sample_but_no_holes(points, shape):
    points = inside(shape, points)
    found = footprint.outline(np.array_split(points, 3), np.ones(2), 0)
    filled = [shapely.Polygon(part.exterior) for part in shapely.get_parts(shape)]
    assert found.area == pytest.approx(shapely.area(filled).sum(), rel=0.05)
    assert len(shapely.get_parts(found)) == len(filled)
    assert not shapely.get_num_interior_rings(shapely.get_parts(found)).any()
    assert len(inside(found, points)) == len(points)


def test_a_stray_is_an_island_and_a_sparse_part_is_land(monkeypatch):
    monkeypatch.setattr(footprint, "_MOST_PIXELS", 512)
    stray = footprint.outline([RANDOM / 2, np.ones((1, 2))], np.ones(2), 0)
    assert stray.area == pytest.approx(0.25, rel=0.1)
    assert footprint.outline([RANDOM / 4, RANDOM[:150]], np.ones(2), 0).area > 0.75


def test_the_gap_is_between_lines_and_not_along_them():
    assert footprint.usual_gap(LINES, 1e-3) == pytest.approx(1 / 24, rel=0.25)
    assert footprint.usual_gap(LINES[:600], 1e-3) == 0


@pytest.mark.parametrize(
    "make",
    [
        SurfaceRegressor().fit,
        UniformRegressor(q=200, eps=1, smoothing=0).fit,
        lambda X, y: denoise(X, y, q=200),
    ],
)
def test_models_and_tables_have_a_hull_whatever_their_units(make):
    points, scales = inside(ELL, RANDOM), np.array([1000, 2])
    region = region_of("hull", make(points * scales + 50, np.zeros(len(points))))
    assert region.geometry.area == pytest.approx(0.75 * 2000, rel=0.05)
    assert region.contains(*(np.array([[0.25, 0.75], [0.75, 0.75]]) * scales + 50).T).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("name", ["a.geojson", "a.shp", "a.gpkg", "a.fgb"])
def test_polygons_in_another_system_hold_the_points_that_they_hold_there(tmp_path, name):
    ring = shapely.Point(15, 50).buffer(0.5) - shapely.Point(15, 50).buffer(0.2)
    shapes = [ring, shapely.box(15, 50, 16, 50.1)]
    region = read_region(write_shapes(tmp_path / name, shapes, "EPSG:4326")).seen_from(UTM)
    x, y = np.meshgrid(np.linspace(4e5, 6e5, 150), np.linspace(5.45e6, 5.65e6, 140))
    degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(x, y)
    expected = shapely.intersects_xy(shapely.union_all(shapes), *degrees)
    np.testing.assert_array_equal(region.contains(x, y), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(region)).contains(x, y), expected)
    projected = region.within(np.array([[4e5, 6e5], [5.45e6, 5.65e6]]))
    np.testing.assert_array_equal(shapely.intersects_xy(projected, x, y), expected)


@pytest.mark.parametrize("centre", [(0, 0), (-1.5e6, 1.5e6)], ids=["a pole", "the date line"])
def test_a_projected_ring_keeps_its_area_in_degrees(centre):
    ring = shapely.Point(centre).buffer(1e6) - shapely.Point(centre).buffer(3e5)
    degrees = Schema(2, 1, input_names=("lon", "lat"), crs="EPSG:4326")
    region = Region(ring, "", "EPSG:3413").seen_from(degrees)
    found = region.within(np.array([[-180.0, 180], [50, 90]]))
    lon, lat = (RANDOM * [360, 40] + [-180, 50]).T
    assert np.array_equal(shapely.intersects_xy(found, lon, lat), region.contains(lon, lat))
    assert region.contains(lon, lat).sum() > 50


def test_a_hull_has_no_seam_and_no_hole_at_a_pole():
    lon, lat = 360 * RANDOM[:, 0], np.degrees(np.arcsin(0.85 + 0.15 * RANDOM[:, 1]))
    frame = pd.DataFrame({"lon": lon, "lat": lat})
    hull = region_of("hull", denoise(frame, lon, q=512, period=[360, None]))
    lon, lat = np.meshgrid(np.linspace(-180, 180, 361), np.linspace(62, 90, 57))
    assert hull.contains(lon, lat).all()
    assert not hull.contains(lon, lat - 35).any()


def test_longitudes_meet_in_either_convention():
    schema = Schema(2, 1, input_names=("lon", "lat"))
    region = read_region(shapely.box(-20, 0, -10, 5)).seen_from(schema)
    assert region.contains(np.array([345, -15, 15]), np.ones(3)).tolist() == [True, True, False]
    assert region.within(np.array([[0, 345], [-9, 9]])).bounds == (340, 0, 345, 5)


def test_geojson_in_a_maps_own_units_is_not_taken_for_degrees(tmp_path):
    (tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.box(4e5, 5e6, 5e5, 6e6)))
    region = read_region(tmp_path / "a.geojson").seen_from(UTM)
    assert region.contains(np.array([45e4, 55e4]), np.full(2, 55e5)).tolist() == [True, False]


def test_a_polygon_that_crosses_itself_is_mended():
    assert read_region(shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])).geometry.area == 2


def test_the_one_layer_of_polygons_is_found_and_two_are_refused(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", [SQUARE.exterior], "EPSG:4326", layer="roads")
    write_shapes(path, [ELL], "EPSG:4326", layer="land")
    assert read_region(path).geometry.equals(ELL)
    write_shapes(path, [SQUARE], "EPSG:4326", layer="sheet")
    with pytest.raises(ValueError, match="several layers of polygons: land, sheet"):
        read_region(path)


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (SQUARE.exterior, ValueError, "needs polygons.*only lines"),
        (shapely.Polygon(), ValueError, "needs polygons.*holds none"),
        ("hul", FileNotFoundError, "hul does not exist. Give 'hull'"),
        (__file__, ValueError, "cannot be read as a GIS file"),
        (np.ones((2, 2), bool), TypeError, "Give 'hull'"),
    ],
)
def test_what_is_no_polygon_is_named(mask, error, message):
    with pytest.raises(error, match=message):
        read_region(mask)
