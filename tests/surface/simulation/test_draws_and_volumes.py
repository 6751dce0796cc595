import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, UniformRegressor, load, open_samples
from dask_uat.surface.simulation.correlation import Correlation
from dask_uat.surface.simulation.quadrature import Cells, Window
from tests.command.running import facts, refused, run
from tests.surface.fields import CUBIC, queries, rms, scatter, waves

UNIT = [(0, 1), (0, 1)]
FORMATS = Path(__file__).parents[2] / "store/formats"


@pytest.fixture(scope="module")
def model():
    X, y = scatter(500, 0.1)
    is_kept = np.linalg.norm(X - 0.7, axis=1) > 0.2
    return SurfaceRegressor(bounds=UNIT).fit(X[is_kept], y[is_kept])


@pytest.fixture(scope="module")
def ramp():
    X = queries(60)
    return SurfaceRegressor(bounds=UNIT).fit(X, 8 * X[:, 0])


@pytest.fixture
def shapely():
    pytest.importorskip("pyogrio", reason="needs the extra geo")
    return pytest.importorskip("shapely", reason="needs the extra geo")


def centres(n, lo=0.0, hi=1.0):
    return lo + (hi - lo) * (np.indices((n, n)).reshape(2, -1).T + 0.5) / n


def test_draws_have_the_mean_and_spread_of_the_model(model):
    X = 1.4 * queries(200) - 0.2
    (values, std), draws = model.predict(X, return_std=True), model.draws(X, 3000)
    assert draws.shape == (200, 3000)
    assert np.abs((draws.mean(axis=1) - values) / std).max() < 0.1
    assert draws.std(axis=1) == pytest.approx(std, rel=0.1)
    assert np.mean(np.abs(draws - values[:, None]) < 1.96 * std[:, None]) == pytest.approx(
        0.95, abs=0.005
    )


def test_draws_are_the_same_in_any_chunks_and_on_a_cluster(model, client):
    X = queries(300)
    X[7, 0] = np.nan
    draws = model.draws(X, 5, random_state=3)
    assert np.isnan(draws).any(axis=1).tolist() == (np.arange(300) == 7).tolist()
    lazy = model.draws(da.from_array(X[::-1], (70, 2)), 3, random_state=3)
    np.testing.assert_array_equal(lazy.compute(), draws[::-1, :3])
    again = pickle.loads(pickle.dumps(model)).draws(X[:1], 5, random_state=3)
    np.testing.assert_array_equal(again, draws[:1])
    assert not np.isin(model.draws(X, 5), draws).any()
    assert model.draws(X[7:8], 2).shape == (1, 2)


def test_a_grid_of_draws_is_lazy(model):
    grid = model.to_xarray(spacing=0.125, draws=4, random_state=1)
    assert grid["draws"].dims == ("x0", "x1", "draw")
    assert isinstance(grid["draws"].data, da.Array)
    expected = model.draws(centres(8), 4, random_state=1)
    np.testing.assert_array_equal(grid["draws"].to_numpy().reshape(-1, 4), expected)


def test_errors_are_shared_across_a_gap_and_less_among_samples(model):
    found = np.corrcoef(model.draws([[0.65, 0.7], [0.75, 0.7], [0.1, 0.3], [0.4, 0.3]], 2000))
    assert found[0, 1] > 0.5
    assert abs(found[2, 3]) < 0.15
    line = model.draws(np.linspace([0, 0.7], [1, 0.7], 20_000), 2)
    assert np.abs(np.diff(line, axis=0)).max() < 0.01, "a draw has no steps"


def test_the_random_splines_are_cubic_with_unit_variance(model):
    correlation = Correlation.of(model._fitted, [0, 1])
    places = 5 * queries(20) - 1
    ids, owners, weights = correlation.knots(places * correlation.spacings[4], 4, [0, 1])
    found = np.zeros((20, len(ids)))
    np.put_along_axis(found, owners, weights, axis=1)
    plain = np.nan_to_num(CUBIC(places[:, None] - np.indices((12, 12)).reshape(2, -1).T + 4)).prod(
        2
    )
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    assert found @ found.T == pytest.approx(plain @ plain.T)


def test_draws_follow_limits_outputs_and_periods():
    X, y = scatter(150, 0.2, lambda X: np.sin(2 * np.pi * X[:, 0]), d=1)
    model = SurfaceRegressor(bounds=[(0, 1)], period=[1], limits=(0, None)).fit(
        X, np.c_[y, -y].clip(0)
    )
    draws = model.draws(np.r_[1e-9, 1 - 1e-9, X[:, 0]][:, None], 50)
    assert draws.shape == (152, 2, 50)
    assert draws.min() == 0
    assert draws[0] == pytest.approx(draws[1], abs=1e-5)


def test_a_draw_has_one_value_at_a_pole_and_info_tells_of_the_sphere(tmp_path):
    X, y = scatter(150, 0.1)
    frame = pd.DataFrame({"lon": 360 * X[:, 0], "lat": 60 + 29 * X[:, 1]})
    model = SurfaceRegressor(tension=0.5).fit(frame, y)
    places = pd.DataFrame({"lon": [0, 100, 250, 10], "lat": [90, 90, 90, 89.5]})
    draws = model.draws(places, 2000)
    assert np.ptp(draws[:3], axis=0).max() < 1e-9
    assert draws.std(axis=1) == pytest.approx(model.predict(places, return_std=True)[1], rel=0.1)
    model.save(tmp_path / "cap.zip")
    lines = [line.split()[:4] for line in run(f"info {tmp_path}/cap.zip").stdout.splitlines()]
    assert ["tension", "0.5"] in lines
    assert ["sphere", "lon", "and", "lat"] in lines


def test_a_volume_is_the_sum_of_predictions_with_the_spread_of_draws(model, shapely):
    for lo, hi in ((0, 1), (0.1, 0.4), (0.6, 0.8)):
        found = model.integrate(shapely.box(lo, lo, hi, hi), minus=0.1)
        heights = model.predict(centres(300, lo, hi)) - 0.1
        assert (found.area, found.mean) == pytest.approx([(hi - lo) ** 2, heights.mean()], abs=1e-4)
        assert found.above == pytest.approx(found.area * heights.clip(0).mean(), abs=1e-4)
        assert found.value == pytest.approx(found.above - found.below)
        means = model.draws(centres(40, lo, hi), 600).mean(axis=0)
        assert found.std == pytest.approx(found.area * means.std(), rel=0.1)


@pytest.mark.parametrize("sigma", [0.0, 0.3])
def test_the_errors_of_boxes_are_as_large_as_is_said(sigma):
    """The study of ``benchmarks/proof.py`` on one field, with draws for the boxes' errors."""
    random = np.random.default_rng(0)
    sizes = np.geomspace(3, 150, 300)
    turns, phases = random.uniform(0, 2 * np.pi, (2, 300))

    def field(X):
        return np.cos(X @ (sizes * [np.cos(turns), np.sin(turns)]) + phases) @ sizes**-0.7 / 2

    model, X = SurfaceRegressor(bounds=UNIT).fit(*scatter(600, sigma, field)), centres(96)
    errors = np.c_[field(X), model.draws(X, 100)] - model.predict(X)[:, None]
    boxes = errors.reshape(6, 16, 6, 16, -1).mean(axis=(1, 3))
    assert 0.5 < rms(boxes[..., 0] / boxes[..., 1:].std(axis=-1)) < 1.5


def test_cells_that_an_outline_cuts_count_in_part(shapely):
    ring = shapely.Point(0.4, 0.5).buffer(0.3, quad_segs=400) - shapely.box(0.3, 0.4, 0.45, 0.5)
    whole = Window.over(np.array(UNIT, float), ring, np.array([0.03, 0.02]))
    points, weights, _ = Cells.of(list(whole.split(500))).gauss_points()
    assert weights.sum() == pytest.approx(ring.area, rel=1e-10)
    assert weights @ points / weights.sum() == pytest.approx(ring.centroid.coords[0], rel=1e-10)


def test_cut_and_fill_between_two_surfaces(model, ramp, client):
    found, alone = ramp.integrate(minus=model), model.integrate()
    assert found.value == pytest.approx(4 - alone.value, abs=1e-4)
    assert found.std == pytest.approx(alone.std, rel=1e-3)
    assert abs(alone.value - waves(centres(300)).mean()) < 3 * alone.std
    cut = (waves(centres(300)) - 8 * centres(300)[:, 0]).clip(0).mean()
    assert abs(found.below - cut) < 3 * found.below_std < found.above_std * 3


def test_areas_on_degrees_are_square_metres_in_any_order_and_turn(shapely):
    from pyproj import Geod

    lat, lon = (queries(40) * [2, 4] + [59, 178]).T
    frame = pd.DataFrame({"lat": lat, "lon": lon, "depth": 5 + 0 * lon})
    model = SurfaceRegressor().fit(open_samples(frame, inputs=["lat", "lon"], target="depth"))
    bay = shapely.Polygon([(-179.9, 59.5), (-179, 59.5), (-179.5, 60.5)])
    area = Geod(ellps="WGS84").geometry_area_perimeter(bay.segmentize(0.01))[0]
    found = model.integrate(bay)
    assert (found.area, found.value) == pytest.approx([area, 5 * area], rel=1e-4)


def test_a_region_beyond_the_map_is_told_of(ramp, shapely):
    assert ramp.integrate(shapely.box(0, 0, 1, 1.05)).area == pytest.approx(1.05)
    with pytest.warns(UserWarning, match="50% of the region .* left out"):
        assert ramp.integrate(shapely.box(0, 0, 1, 2)).area == pytest.approx(1)
    with pytest.raises(ValueError, match="misses the map"):
        ramp.integrate(shapely.box(5, 5, 6, 6))


def test_bad_arguments_are_named(ramp):
    for n in (0, 2.5, 10**9):
        with pytest.raises(ValueError, match="number of draws"):
            ramp.draws(queries(2), n)
    for minus in (np.nan, "before.zip", UniformRegressor()):
        with pytest.raises(ValueError, match="finite level"):
            ramp.integrate(minus=minus)
    with pytest.raises(ValueError, match="the limit is"):
        ramp.integrate(spacing=1e-9)
    with pytest.raises(ValueError, match="two inputs"):
        SurfaceRegressor().fit([[0], [1]], [0, 1]).integrate()


def test_a_model_of_an_earlier_release_must_be_fitted_again():
    old = load(FORMATS / "v2/surface.zip")
    for ask in (old.integrate, lambda: old.draws(old.bounds_.T, 2), lambda: old.to_xarray(draws=2)):
        with pytest.raises(ValueError, match=r"earlier release.*Fit it again"):
            ask()


def test_the_command(ramp, shapely, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ramp.save("ramp.zip")
    Path("half.geojson").write_text(shapely.to_geojson(shapely.box(0.5, 0, 1, 1)))
    figures = facts("volume ramp.zip --minus -1 --within half.geojson")
    assert [figures[name] for name in ("value", "area", "mean")] == pytest.approx([3.5, 0.5, 7])
    assert run("volume ramp.zip --minus ramp.zip").stdout.startswith("area ")
    assert "neither a saved surface nor a number" in refused("volume ramp.zip --minus 1,5")
    assert "dask-uat surface" in refused(f"volume {FORMATS / 'v2/model.zarr'}")


@pytest.mark.parametrize(
    ("crs", "centre", "side"),
    [
        (3857, (1e6, 8.4e6), 3e6),
        (3413, (0, 0), 4e6),
        (2263, (1e6, 2e5), 1e4),
        (27572, (6e5, 22e5), 1e5),
    ],
)
def test_areas_are_those_on_the_ground(shapely, crs, centre, side):
    pyproj = pytest.importorskip("pyproj")
    X = np.add(centre, side * (queries(40) - 0.5))
    samples = open_samples(
        pd.DataFrame(X, columns=["x", "y"]).assign(z=2.0), inputs=["x", "y"], target="z", crs=crs
    )
    found = SurfaceRegressor().fit(samples).integrate()
    outline = shapely.segmentize(shapely.box(*X.min(axis=0), *X.max(axis=0)), side / 500)
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    metres = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*to_degrees(*outline.exterior.xy))[0]
    area = abs(metres) / pyproj.CRS(crs).axis_info[0].unit_conversion_factor ** 2
    assert (found.area, found.value) == pytest.approx((area, 2 * area), rel=5e-5)


def test_lengths_in_two_units_are_not_mixed():
    def level(height, z_unit=None, **crs):
        axes = {
            "y": ("y", 1000.0 * np.arange(5), {"units": "m"}),
            "x": ("x", np.arange(5.0), {"units": "km"}),
        }
        if crs:
            axes["x"] = "x", *axes["y"][1:]
        values = ("y", "x"), np.full((5, 5), height), {"units": z_unit} if z_unit else {}
        source = xr.Dataset({"z": values}, axes)
        return SurfaceRegressor().fit(open_samples(source, inputs=["x", "y"], target="z", **crs))

    assert level(2.0).integrate().area == pytest.approx(16)
    with pytest.raises(ValueError, match="units 'ft' in the surface, but 'm'"):
        level(6.56, "ft", crs=26913).integrate(minus=level(2.0, crs="EPSG:26913+5703"))
