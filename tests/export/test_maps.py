"""Grids and pictures that are projected, aligned, masked and shaded."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, denoise
from dask_uat.export import plot_model, write_grid
from dask_uat.maps.projection import MapProjection
from dask_uat.maps.sheet import Sheet
from tests.export.fields import MAP
from tests.export.models import series, smooth, surface
from tests.export.polygons import shapely, write_shapes

rasterio, rioxarray = pytest.importorskip("rasterio"), pytest.importorskip("rioxarray")

# Far enough from the zone's middle for the grid's north to be four degrees from the true one.
TO_UTM = pyproj.Transformer.from_crs(4326, 32633, always_xy=True)
GEOD = pyproj.Geod(ellps="WGS84")
PLOT = shapely.box(19.52, 60.01, 19.56, 60.03)


@cache
def hills(crs="EPSG:4326"):
    """Latitude comes first. The north-east quarter has no samples."""
    u, v = np.random.default_rng(0).random((2, 1500))
    u, v = u[(u < 0.5) | (v < 0.5)], v[(u < 0.5) | (v < 0.5)]
    X = pd.DataFrame({"decimalLatitude": 60 + v / 20, "decimalLongitude": 19.5 + u / 10})
    table = denoise(X, 500 * np.sin(4 * u) * np.cos(3 * v), q=512)
    schema = replace(table.schema, crs=crs, output_units=("m",))
    return SurfaceRegressor().fit(replace(table, schema=schema))


def at(lon, lat, **options):
    X = pd.DataFrame({"decimalLatitude": lat.ravel(), "decimalLongitude": lon.ravel()})
    return np.reshape(hills().predict(X, **options), (-1, *lon.shape))


def degrees_of(grid):
    return TO_UTM.transform(*np.meshgrid(grid["x"], grid["y"]), direction="INVERSE")


def written(path, model=None, **options):
    write_grid(model or hills(), path, **options)
    if path.suffix == ".tif":
        with rioxarray.open_rasterio(path) as file:
            return file.load()[0]
    return xr.load_dataset(path, decode_coords="all")


def test_a_projected_grid_holds_the_surface_at_its_cells_true_places(tmp_path):
    grid = written(tmp_path / "a.nc", to_crs=32633, spacing=50)
    assert (grid["std"].dims, grid.rio.crs.to_epsg()) == (("y", "x"), 32633)
    expected = at(*degrees_of(grid), return_std=True)
    np.testing.assert_allclose([grid["prediction"], grid["std"]], expected, atol=1e-6)
    box = np.array(TO_UTM.transform_bounds(*hills().bounds_[::-1].T.ravel())) / 50
    assert grid.rio.bounds() == (*np.floor(box[:2]) * 50, *np.ceil(box[2:]) * 50)
    assert hills().to_xarray(to_crs=32633, spacing=50).equals(grid)


def test_projected_cells_are_round_and_about_as_many():
    plain, projected = hills().to_xarray(), hills().to_xarray(to_crs=32633)
    assert set(np.diff(projected["x"])) == set(np.diff(projected["y"])) == {50}
    # Each is rounded by up to a factor of √2 a side.
    assert 1 / 4 < projected["std"].size / plain["std"].size < 4


@pytest.mark.parametrize(
    ("crs", "half"),
    [("EPSG:3031", 2e6), ("EPSG:3832", 5e6), ("+proj=eqearth +lon_0=150", 18e6)],
    ids=["pole", "date line", "rim"],
)
def test_a_lattice_is_exact_where_a_projection_is_not_smooth(crs, half):
    xs, ys = np.linspace(-half, half, 150), np.linspace(-half, half, 130) / 2
    lon, lat = MapProjection(crs, "EPSG:4326").lattice(xs, ys)
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    errors = np.hypot(x - xs[:, None], y - ys)
    assert np.nanmax(errors[np.isfinite(lon)]) < 0.1
    assert np.isnan(lon[0, 0]) == ("eqearth" in crs)
    assert np.isfinite(lon).mean() > 0.7


def test_a_map_across_the_date_line_stays_narrow_in_degrees():
    sheet = Sheet.of(replace(MAP, crs="EPSG:32660"), to_crs=4326)
    west, east = sheet.extent(np.array([[7e5, 9e5], [1e6, 1.1e6]]))[0]
    assert (west, east) == pytest.approx((178.8, 180.65), abs=0.05)


@pytest.fixture
def old(tmp_path):
    """A raster whose corner and cells are not round."""
    transform = rasterio.Affine(70.7, 0, 751000.123, 0, -33.3, 6665000.77)
    with rasterio.open(
        tmp_path / "old.tif", "w", "GTiff", 61, 47, 1, 32633, transform, "uint8"
    ) as file:
        file.write(np.ones((1, 47, 61), np.uint8))
    with rioxarray.open_rasterio(tmp_path / "old.tif") as file:
        return file.load()[0]


@pytest.mark.parametrize("form", ["old.tif", "old.nc", "array"])
def test_a_grid_like_another_subtracts_from_it_with_no_cell_lost(tmp_path, old, form):
    old.to_netcdf(tmp_path / "old.nc")
    like = old if form == "array" else tmp_path / form
    tif = written(tmp_path / "a.tif", like=like)
    assert (tif.rio.transform(), tif.rio.crs) == (old.rio.transform(), old.rio.crs)
    others = written(tmp_path / "a.nc", like=like), hills().to_xarray(like=like)
    for grid in (tif, *(other["prediction"] for other in others)):
        change = old - grid
        assert change.shape == old.shape
        np.testing.assert_allclose(1 - change, at(*degrees_of(change))[0], atol=1e-3)


def test_a_cropped_template_gives_its_own_corner(tmp_path, old):
    part = old[5:30, 7:]
    grid = written(tmp_path / "a.tif", like=part)
    assert grid.shape == part.shape
    np.testing.assert_allclose(grid.rio.bounds(), part.rio.bounds(recalc=True), rtol=1e-14)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("form", ["file", "the grid's", "the samples'"])
def test_a_mask_hides_the_cells_whose_centres_it_leaves_out(tmp_path, form, invert):
    dense = shapely.segmentize(PLOT, 1e-4)
    crs = {"file": 3857, "the grid's": 32633, "the samples'": 4326}[form]
    move = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    mask = shapely.transform(dense, lambda points: np.column_stack(move(*points.T)))
    mask = write_shapes(tmp_path / "a.gpkg", [mask], "EPSG:3857") if form == "file" else mask
    grid = written(tmp_path / "a.tif", to_crs=32633, mask=mask, invert_mask=invert)
    lon, lat = degrees_of(grid)
    expected = np.where(shapely.contains_xy(PLOT, lon, lat) != invert, at(lon, lat)[0], np.nan)
    np.testing.assert_allclose(grid, expected, atol=1e-3)


def test_workers_give_the_same_masked_tiles_with_no_seams(tmp_path, request, monkeypatch):
    options = {"to_crs": 32633, "mask": "hull", "variable": ["prediction", "slope", "hillshade"]}
    whole = written(tmp_path / "whole.nc", **options)
    area = (
        whole["slope"].count()
        * 50**2
        / abs(GEOD.geometry_area_perimeter(shapely.box(19.5, 60, 19.6, 60.05))[0])
    )
    assert area == pytest.approx(0.75, rel=0.05)
    request.getfixturevalue("client")
    monkeypatch.setattr("dask_uat.cubes.geometry.chunks._CHUNK_VALUES", 64 * 64)
    xr.testing.assert_allclose(written(tmp_path / "tiled.nc", **options), whole, atol=1e-5)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("name", ["mean", "prediction"])
def test_cubes_are_masked_too(tmp_path, monkeypatch, name, is_lazy):
    subject = surface().table_ if name == "mean" else surface()
    whole = subject.to_xarray().transpose()
    if is_lazy:
        monkeypatch.setattr("dask_uat.cubes.geometry.chunks._CHUNK_VALUES", 8)
        monkeypatch.setattr("dask_uat.runtime.settings.task_memory", lambda: 0)
    grid = written(tmp_path / "a.nc", subject, mask=shapely.box(1000, 0, 1011, 20))
    is_kept = (whole["east"] < 1011) & (whole["north"] > 0)
    assert grid[name].equals(whole[name].where(is_kept))
    assert grid["count"].equals(whole["count"].where(is_kept, 0))


def test_noise_keeps_its_place_among_the_variables():
    model = smooth(("depth", "heat"))
    grid = model.to_xarray(spacing=4, variable=["slope", "noise", "std"])
    X = grid["std"][..., 0].to_dataframe().reset_index()[["east", "north"]]
    expected = (
        np.hypot(*model.gradient(X).T).T,
        model.noise(X),
        model.predict(X, return_std=True)[1],
    )
    np.testing.assert_allclose(grid.to_dataarray().to_numpy().reshape(3, -1, 2), expected)


def test_a_third_input_keeps_its_own_cells(tmp_path, old):
    u, v, t = np.random.default_rng(0).random((3, 300))
    X = pd.DataFrame({"lat": 60 + v / 20, "day": 10 * t, "lon": 19.5 + u / 10})
    model = SurfaceRegressor().fit(X, u + 2 * v + t)
    grid = written(tmp_path / "a.nc", model, crs=4326, like=old, spacing=5, mask=PLOT)["prediction"]
    assert grid.sizes == {"day": 2, **old.sizes}
    lon, lat = degrees_of(grid)
    plane = np.where(
        shapely.contains_xy(PLOT, lon, lat), 10 * (lon - 19.5) + 40 * (lat - 60), np.nan
    )
    np.testing.assert_allclose(grid, [plane + 0.25, plane + 0.75], atol=0.01)


def test_a_slope_on_degrees_is_per_metre(tmp_path):
    grid = written(tmp_path / "a.nc", variable="slope")["slope"]
    assert (grid.dims, grid.units) == (("decimalLatitude", "decimalLongitude"), "m/m")
    lon, lat = np.meshgrid(grid["decimalLongitude"][1:-1], grid["decimalLatitude"][1:-1])
    ends = [
        at(*GEOD.fwd(lon, lat, lon * 0 + way, lon * 0 + 0.01)[:2])[0] for way in (0, 180, 90, 270)
    ]
    expected = np.hypot(ends[0] - ends[1], ends[2] - ends[3]) / 0.02
    np.testing.assert_allclose(grid[1:-1, 1:-1], expected, atol=1e-4)


def test_a_hillshade_is_lit_from_the_top_left_of_its_grid(tmp_path):
    part = {"to_crs": 32633, "spacing": 5, "bounds": [(751500, 752300), (6661000, 6661700)]}
    grid = written(tmp_path / "a.nc", variable=["prediction", "hillshade"], **part)
    north, east = np.gradient(grid["prediction"], 5)
    slope, aspect = np.arctan(np.hypot(east, north)), np.arctan2(-east, -north)
    expected = 255 * (np.cos(slope) + np.sin(slope) * np.cos(np.radians(315) - aspect)) / 2**0.5
    np.testing.assert_allclose(grid["hillshade"][1:-1, 1:-1], expected[1:-1, 1:-1], atol=0.2)


def test_projecting_keeps_the_system_of_the_heights(tmp_path):
    model = hills("EPSG:4326+5773")
    assert pyproj.CRS(written(tmp_path / "a.tif", model, to_crs=32633).rio.crs) == "EPSG:32633+5773"
    with pytest.warns(UserWarning, match="never converted"):
        write_grid(model, tmp_path / "b.nc", to_crs="EPSG:32633+6360")


def test_a_missing_datum_grid_is_not_passed_over():
    with pytest.warns(UserWarning, match="datum grid that is missing"):
        Sheet.of(replace(MAP, crs="EPSG:4258"), to_crs=27700)


def test_crs_names_the_system_to_project_from(tmp_path):
    given = written(tmp_path / "a.nc", hills(None), crs=4326, to_crs=32633)
    xr.testing.assert_allclose(given, written(tmp_path / "b.nc", to_crs=32633))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (smooth, {"to_crs": 32633}, "no coordinate system to project from"),
        (smooth, {"like": "old.tif"}, "like misses the map.*no coordinate system to project"),
        (smooth, {"crs": 4326, "to_crs": 32633}, "is in degrees"),
        (surface, {"crs": 32610, "to_crs": 4326}, "to_crs is given, but a table or"),
        (hills, {"like": "old.tif", "spacing": 5}, "Both like and spacing"),
        (hills, {"like": "old.tif", "to_crs": 3857}, "old.tif, given as like, is in"),
        (hills, {"to_crs": "+proj=ortho +lat_0=-90"}, "have no place in"),
        (hills, {"mask": shapely.box(0, 0, 1, 1)}, "misses the map: the geometry covers x 0 to 1"),
        (hills, {"mask": PLOT.buffer(1), "invert_mask": True}, "hides the whole map"),
        (hills, {"invert_mask": True}, "no mask to invert"),
        (hills, {"variable": "aspect"}, "noise, slope, hillshade"),
        (series, {"mask": "hull"}, "needs a map: two inputs that are not dates"),
    ],
)
def test_a_wrong_use_is_named(tmp_path, monkeypatch, old, model, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        write_grid(model(), "a.nc", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["old.tif"]


def test_a_template_that_is_no_plain_grid_is_refused(tmp_path, old):
    with pytest.raises(ValueError, match=r"x of the raster.* not evenly spaced"):
        hills().to_xarray(like=old.isel(x=[0, 1, 3]))
    with rasterio.open(tmp_path / "old.tif", "r+") as file:
        file.transform = rasterio.Affine(70, 1, 751000, 1, -30, 6665000)
    with pytest.raises(ValueError, match="is rotated"):
        hills().to_xarray(like=tmp_path / "old.tif")


def test_a_picture_shows_the_mask_in_the_maps_true_shape(tmp_path):
    figure = plot_model(hills(), tmp_path / "a.png", mask=PLOT, variable="slope")
    for panel in figure.axes[:2]:
        assert panel.get_xlabel().startswith("decimalLongitude")
        assert panel.get_box_aspect() == pytest.approx(1, abs=0.01)
        rows, columns = np.nonzero(~panel.images[0].get_array().mask)
        assert np.array([rows[[0, -1]], columns[[0, -1]]]) / 768 == pytest.approx(
            np.array([[0.2, 0.6]] * 2), abs=0.01
        )


def test_a_strip_keeps_its_shape_and_a_table_shows_the_mask(tmp_path):
    X = pd.DataFrame({"lon": [0, 20, 40], "lat": [59.5, 60, 60.5]})
    table = denoise(X, np.ones(3), q=[3, 1])
    for panel in plot_model(table, tmp_path / "a.png", mask=shapely.box(0, 0, 25, 90)).axes[:2]:
        assert np.ptp(panel.get_ylim()) / (40 / 2) == pytest.approx(panel.get_box_aspect())
        assert panel.images[0].get_array().mask.tolist() == [[False, False, True]]


def test_a_template_lends_no_heights(tmp_path, old):
    like = old.rio.write_crs("EPSG:32633+6360")
    assert written(tmp_path / "a.nc", like=like).rio.crs.to_epsg() == 32633


@pytest.mark.parametrize(("name", "crs"), [("m.shp", "EPSG:4326"), ("m.gpkg", None)])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_remote_mask(tmp_path, name, crs):
    import fsspec
    import pyogrio.raw

    box = shapely.box(19.51, 60.01, 19.54, 60.02)
    options = {"geometry_type": "Polygon", "crs": crs} | ({} if crs else {"SRID": -1})
    pyogrio.raw.write(str(tmp_path / name), np.array([box.wkb], object), [], [], **options)
    fsspec.filesystem("memory").put(str(tmp_path), f"/{name}-folder", recursive=True)
    found = hills().to_xarray(mask=f"memory://{name}-folder/{name}")
    assert found.equals(hills().to_xarray(mask=box))


def test_overviews_of_angles_are_not_averaged(tmp_path):
    X = np.random.default_rng(0).random((100, 2))
    model = SurfaceRegressor(spacing=0.2, transform="angle").fit(X, (40 * X[:, 0] - 20.1) % 360)
    write_grid(model, tmp_path / "a.tif", spacing=[1 / 600, 0.1])
    with rasterio.open(tmp_path / "a.tif", overview_level=0) as file:
        assert np.cos(np.radians(file.read(1))).min() > 0.9


@pytest.mark.parametrize("suffix", [".aux.xml", ".ovr", ".msk"])
def test_side_files_go_only_with_overwrite(tmp_path, suffix):
    (side := tmp_path / f"a.tif{suffix}").touch()
    with pytest.raises(FileExistsError, match=suffix):
        write_grid(hills(), tmp_path / "a.tif")
    assert side.exists()
    write_grid(hills(), tmp_path / "a.tif", overwrite=True)
    assert not side.exists()


def test_centres_run_from_bound_to_bound():
    cells = {"spacing": 0.01, "bounds": [(60, 60.05), (19.5, 19.52)], "align": "centers"}
    np.testing.assert_allclose(hills().to_xarray(**cells).decimalLongitude, [19.5, 19.51, 19.52])
    table = denoise([0.0, 0.9, 2.4], [1, 2, 3], spacing=1, bounds=(0, 2), align="centers")
    assert (table.centers.ravel().tolist(), table.mean.tolist()) == ([0, 1, 2], [1, 2, 3])


def test_a_mask_in_a_geodatabase(tmp_path):
    import pyogrio.raw

    box, path = shapely.box(19.51, 60.01, 19.54, 60.02), str(tmp_path / "a.gdb")
    options = {"geometry_type": "Polygon", "crs": "EPSG:4326", "driver": "OpenFileGDB"}
    pyogrio.raw.write(path, np.array([box.wkb], object), [], [], **options)
    assert hills().to_xarray(mask=path).equals(hills().to_xarray(mask=box))
