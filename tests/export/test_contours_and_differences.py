import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, export
from dask_uat.maps import contours
from tests.export.polygons import pyogrio, shapely
from tests.surface.fields import scatter, waves

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")
BOUNDS = [(0, 1)] * 2


def heap(X):
    """Its volume is π / 75."""
    return np.maximum(1 - np.square((X - 0.5) / 0.2).sum(axis=1), 0) ** 2


@pytest.fixture(scope="module")
def before():
    return SurfaceRegressor(bounds=BOUNDS).fit(*scatter(1500, 0.1))


@pytest.fixture(scope="module")
def after():
    return SurfaceRegressor(bounds=BOUNDS).fit(
        *scatter(1500, 0.1, lambda X: waves(X) + heap(X), seed=1)
    )


def traced(model, path, **options):
    export.write_contours(model, path, **options)
    meta, _, shapes, (levels,) = pyogrio.raw.read(path)
    assert meta["fields"].tolist() == ["level"]
    return shapely.from_wkb(shapes), levels


def misses(model, lines, levels):
    places, owners = shapely.get_coordinates(shapely.segmentize(lines, 1e-3), return_index=True)
    return np.abs(model.predict(places) - levels[owners])


def test_contours_keep_to_their_levels_and_end_only_at_the_edge(before, tmp_path, client):
    lines, levels = traced(before, tmp_path / "a.gpkg", interval=0.3, spacing=0.02)
    assert sorted(set(levels)) == [-0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.9]
    assert misses(before, lines, levels).max() < 0.03
    ends = shapely.get_coordinates(shapely.boundary(lines))
    assert np.all(np.abs(ends - 0.5).max(axis=1) > 0.489)


def test_tiles_change_no_contour(before, tmp_path, monkeypatch):
    whole, levels = traced(before, tmp_path / "a.fgb", interval=0.3, spacing=0.02)
    monkeypatch.setattr(contours, "_TILE_CELLS", 16)
    tiled, theirs = traced(before, tmp_path / "b.shp", interval=0.3, spacing=0.02)
    assert sorted(levels) == sorted(theirs)
    np.testing.assert_allclose(*(np.sort(shapely.length(each)) for each in (whole, tiled)))


def test_contours_stop_at_faults_and_masks(tmp_path):
    fault, mask = shapely.LineString([(0.5, 0), (0.5, 1)]), shapely.Point(0.5, 0.5).buffer(0.4)
    X, y = scatter(400, 0.01, lambda X: X[:, 1] + 1.03 * (X[:, 0] > 0.5))
    model = SurfaceRegressor(faults=fault).fit(X, y)
    lines, levels = traced(model, tmp_path / "a.geojson", interval=0.2, mask=mask, spacing=0.01)
    assert sorted(levels) == [0.2, 0.4, 0.6, 0.8, 1.2, 1.4, 1.6, 1.8]
    assert misses(model, lines, levels).max() < 0.02
    assert mask.covers(lines).all()
    assert np.all((fault.distance(lines) > 0) & (fault.distance(lines) < 0.01))


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's programs")
def test_gdal_opens_contours(before, tmp_path):
    export.write_contours(before, tmp_path / "a.gpkg", interval=0.5, crs=32610)
    shown = subprocess.check_output(["ogrinfo", "-so", "-al", tmp_path / "a.gpkg"], text=True)
    assert all(words in shown for words in ("Line String", "level: Real", "UTM zone 10N"))


@pytest.mark.parametrize(("interval", "message"), [(0, "above 0"), (1e-6, "limits are 10,000")])
def test_a_bad_interval_is_refused(before, tmp_path, interval, message):
    with pytest.raises(ValueError, match=message):
        export.write_contours(before, tmp_path / "a.gpkg", interval=interval)
    assert not list(tmp_path.iterdir())


def test_a_difference_has_the_errors_of_both(before, after, tmp_path):
    first, second = (each.to_xarray(spacing=0.05) for each in (after, before))
    export.write_grid(after, tmp_path / "a.nc", spacing=0.05, minus=before)
    for grid in (after.to_xarray(spacing=0.05, minus=before), xr.load_dataset(tmp_path / "a.nc")):
        grid = grid.transpose(*first.prediction.dims, ...)
        np.testing.assert_allclose(grid.prediction, first.prediction - second.prediction, atol=1e-6)
        np.testing.assert_allclose(grid["std"], np.hypot(first["std"], second["std"]), rtol=1e-5)
    lowered = after.to_xarray(spacing=0.05, minus=2)
    np.testing.assert_allclose(lowered.prediction, first.prediction - 2, atol=1e-6)
    image = export.plot_model(after, minus=before).axes[0].images[0]
    assert image.norm.vmin == -image.norm.vmax


def test_noise_under_min_change_is_neither_cut_nor_fill(before, after):
    plain, ours = (after.integrate(minus=before, min_change=each) for each in (0, 2))
    assert plain.above > 1.1 * np.pi / 75
    assert ours.above == pytest.approx(np.pi / 75, rel=0.08)
    assert ours.below < plain.below / 5
    assert (ours.value, ours.std) == pytest.approx((plain.value, plain.std))
    with pytest.raises(ValueError, match="min_change is -1"):
        after.integrate(min_change=-1)
