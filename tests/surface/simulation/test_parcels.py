"""``integrate(by=...)``."""

import numpy as np
import pandas as pd
import pytest

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.surface.simulation.quadrature import Cells, Window
from tests.command.running import refused, run
from tests.surface.fields import scatter

shapely = pytest.importorskip("shapely", reason="needs the extra geo")
raw = pytest.importorskip("pyogrio.raw", reason="needs the extra geo")
CORNER = np.array([5e5, 5e6])


@pytest.fixture(scope="module")
def model():
    X, y = scatter(400, 0.1)
    frame = pd.DataFrame(CORNER + 1000 * X, columns=["x", "y"]).assign(z=y)
    return SurfaceRegressor().fit(open_samples(frame, inputs=["x", "y"], target="z", crs=32632))


def parcels(n):
    seeds = shapely.MultiPoint(CORNER + 1000 * np.random.default_rng(0).random((n, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds))
    return shapely.intersection(cells, shapely.box(*CORNER + 20, *CORNER + 980))


def saved(path, polygons, names, crs="EPSG:32632"):
    columns = {"field_data": [np.array(names, object)], "fields": ["name"]}
    raw.write(path, shapely.to_wkb(polygons), **columns, crs=crs, geometry_type="Unknown")
    return path


def test_cells_hold_the_areas_that_shapely_finds():
    polygons = [*parcels(5), shapely.Point(CORNER).buffer(9) - shapely.Point(CORNER + 1).buffer(3)]
    boxes = [np.reshape(each.bounds, (2, 2)).T for each in polygons]
    windows = [
        Window.over(b, p, np.ptp(b, axis=1) / 7) for b, p in zip(boxes, polygons, strict=True)
    ]
    cells = Cells.of(windows)
    lower = np.array([box[:, 0] for box in boxes])[cells.windows]
    lower += (cells.centres - lower) // cells.sides * cells.sides
    parts = shapely.intersection(
        shapely.box(*lower.T, *(lower + cells.sides).T), np.array(polygons)[cells.windows]
    )
    np.testing.assert_allclose(cells.areas, shapely.area(parts), atol=1e-5)
    np.testing.assert_allclose(
        cells.centres, shapely.get_coordinates(shapely.centroid(parts)), atol=1e-4, rtol=0
    )
    np.testing.assert_allclose(np.bincount(cells.windows, cells.areas), shapely.area(polygons))


def test_a_parcels_row_is_its_own_integral(model, tmp_path, client):
    from pyproj import Transformer

    polygons = parcels(1500)
    polygons = polygons[shapely.area(polygons) > 0]
    move = Transformer.from_crs(32632, 4326, always_xy=True).transform
    degrees = shapely.transform(polygons, lambda points: np.transpose(move(*points.T)))
    names = [f"p{n}" for n in range(len(polygons))]
    found = model.integrate(saved(tmp_path / "p.gpkg", degrees, names, "EPSG:4326"), by="name")
    assert (found.index.name, found.index.tolist()) == ("name", names)
    for row in (0, 700, 1200):
        alone, own = model.integrate(polygons[row]), found.iloc[row]
        assert (own["area"], own["mean"]) == pytest.approx((alone.area, alone.mean), 1e-6, 1e-4)
        assert own["std"] == pytest.approx(alone.std, rel=0.03)


def test_the_command_writes_a_row_for_each_even_off_the_map(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.zip")
    boxes = [(100, 100, 300, 200), (5000, 0, 6000, 100), (500, 500, 3000, 600)]
    polygons = [*(shapely.box(*np.tile(CORNER, 2) + each) for each in boxes), None]
    saved("p.gpkg", polygons, ["=in", "out", "long", "none"])
    result = run("volume m.zip --within p.gpkg --by name --out p.csv")
    assert "2 miss it and have no figures, 1 are cut" in result.stderr
    rows = pd.read_csv("p.csv", index_col="name")
    assert rows["mean"].isna().to_dict() == {
        "'=in": False,
        "out": True,
        "long": False,
        "none": True,
    }
    assert rows["area"].tolist() == pytest.approx([2e4, 0, 5e4, 0], rel=0.02)
    assert "has the fields 'name'" in refused("volume m.zip --within p.gpkg --by id")
    assert "Give that file" in refused("volume m.zip --by name")
