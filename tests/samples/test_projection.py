import time
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pyproj import CRS, Transformer
from pyproj.transformer import TransformerGroup

from dask_uat import SurfaceRegressor, UniformRegressor, denoise, load, open_samples
from dask_uat.command import main
from dask_uat.samples.crs import crs_text, horizontal, vertical
from tests.samples.reading import read

UTM = "EPSG:32612"
RNG = np.random.default_rng(0)


def project(x, y, source=4326, target=UTM):
    return np.column_stack(Transformer.from_crs(source, target, always_xy=True).transform(x, y))


ROWS = pd.DataFrame({"lon": RNG.uniform(-111, -110, 400), "lat": RNG.uniform(24, 25, 400)})
PLACES = project(ROWS.lon, ROWS.lat)
ROWS["z"] = PLACES[:, 0] / 1000


def opened(source=ROWS, **options):
    usual = {"inputs": ["lon", "lat"], "target": "z", "crs": 4326, "to_crs": UTM}
    return open_samples(source, **(usual | options))


def test_east_comes_first_whatever_the_order():
    rows = ROWS.assign(time=pd.Timestamp("2024-05-01"))
    samples = opened(rows, inputs=["time.month", "lat", "time", "lon"])
    schema = samples.schema
    assert schema.input_names == ("x", "y", "time.month", "time")
    assert (schema.time_inputs, schema.date_parts, schema.crs) == ((3,), (2,), UTM)
    assert schema.input_units == ("m", "m", None, None)
    assert_allclose(read(samples)[:, :3], np.c_[PLACES, np.full(400, 5)], rtol=1e-14)


def test_bounds_are_in_the_new_system_and_where_in_the_old(tmp_path):
    ROWS.sort_values("lon").to_parquet(tmp_path / "a.parquet", row_group_size=50)
    samples = opened(tmp_path / "a.parquet", where="lat < 24.5")
    table = denoise(samples, q=1, bounds=[(5e5, 5.5e5), (0, 1e7)])
    assert table.n_samples == ((PLACES[:, 0] <= 5.5e5) & (ROWS.lat < 24.5)).sum()


def tile(places, crs):
    points = xr.Dataset({"x": ("n", places[:, 0]), "y": ("n", places[:, 1]), "z": ("n", ROWS.z)})
    return points.assign_coords(crs=((), 0, CRS(crs).to_cf()))


def test_files_in_several_systems_are_read_together(tmp_path):
    for code in (3857, 32611):
        tile(project(ROWS.lon, ROWS.lat, target=code), code).to_netcdf(tmp_path / f"{code}.nc")
    samples = opened(tmp_path, inputs=["x", "y"], crs=None)
    assert samples.schema.source_crs is None
    assert_allclose(read(samples)[:, :2], np.r_[PLACES, PLACES], atol=1e-4)


@pytest.mark.parametrize("model", [SurfaceRegressor(spacing=10_000), UniformRegressor(q=8)])
def test_a_stored_model_projects_the_sources_of_its_queries(model, tmp_path):
    model.fit(opened()).save(tmp_path / "m.zip")
    model = load(tmp_path / "m.zip")
    expected = model.predict(PLACES)
    assert_allclose(expected, ROWS.z, atol=10)
    ROWS.to_csv(tmp_path / "q.csv")
    for queries in (
        ROWS,
        dd.from_pandas(ROWS, npartitions=2),
        pd.DataFrame(PLACES, columns=["x", "y"]),
        open_samples(tmp_path / "q.csv"),
        open_samples(ROWS.set_axis(["a", "b", "z"], axis=1), inputs=["a", "b"]),
        open_samples(tile(project(ROWS.lon, ROWS.lat, target=3857), 3857)),
        opened(inputs=["lat", "lon"]),
        opened(to_crs=None),
    ):
        assert_allclose(np.asarray(model.predict(queries)), expected, rtol=1e-6)
    score = model.score(PLACES, ROWS.z)
    assert model.score(open_samples(tmp_path / "q.csv", target="z")) == pytest.approx(score)
    lazy = dd.from_pandas(ROWS, npartitions=2)
    assert model.score(lazy[["lon", "lat"]], lazy.z) == pytest.approx(score)


def test_queries_are_projected_for_a_model_that_was_not():
    frame = pd.DataFrame({"east": PLACES[:, 0], "north": PLACES[:, 1], "z": ROWS.z})
    model = UniformRegressor(q=8).fit(opened(frame, inputs=["east", "north"], crs=UTM, to_crs=None))
    assert_allclose(model.predict(opened()), model.predict(PLACES))
    model.fit(frame[["north", "east"]], frame.z)
    with pytest.raises(ValueError, match="x and then y"):
        model.predict(opened())


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_position_that_cannot_be_projected_is_missing(on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    rows = ROWS.copy()
    rows.loc[:2, "lat"] = [95, -9999, np.nan]
    with pytest.warns(UserWarning, match="cannot be projected") as caught:  # noqa: PT031
        table = denoise(opened(dd.from_pandas(rows, npartitions=2)), q=2)
        # A worker's warning travels apart from its result.
        deadline = time.monotonic() + 30
        while not caught and time.monotonic() < deadline:
            time.sleep(0.01)
    assert table.dropped["missing"] == 3


def test_rows_that_are_left_out_anyway_draw_no_warning():
    rows = ROWS.copy()
    rows.loc[:2, "lat"] = [95, -9999, np.nan]
    with warnings.catch_warnings(action="error", category=UserWarning):
        read(opened(rows, nodata=-9999, where="lat < 90"))


def test_a_missing_datum_grid_is_named():
    with warnings.catch_warnings(action="ignore"):
        if TransformerGroup(4326, 27700).best_available:
            pytest.skip("this PROJ has the grid")
    with pytest.warns(UserWarning, match=r"datum grid that is missing.*OSTN15.*off by about"):
        opened(to_crs=27700)


def test_an_unknown_datum_draws_a_warning():
    with pytest.warns(UserWarning, match="no shift between the datums"):
        opened(crs="+proj=longlat +ellps=bessel")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crs": None}, "no coordinate system to project from"),
        ({"to_crs": "Mars"}, "not a known coordinate system"),
        ({"to_crs": 4978}, "neither longitude and latitude nor a map projection"),
        ({"to_crs": 3053}, "lacks the method"),
        ({"inputs": "lon"}, "needs two inputs"),
        ({"inputs": ["lon", "lat", "x", "y"]}, "only one pair"),
        ({"crs": "EPSG:4326+5773", "to_crs": "EPSG:32612+5703"}, "only positions"),
        ({"crs": "+proj=longlat +ellps=bessel +nadgrids=absent.gsb"}, "absent.gsb"),
    ],
)
def test_wrong_uses_are_refused_on_opening(options, message):
    with pytest.raises(ValueError, match=message):
        opened(ROWS.assign(x=1, y=2), **options)


def test_stamps_follow_both_systems():
    choices = [{}, {"to_crs": None}, {"to_crs": 32611}, {"crs": 4322}]
    assert len({opened(**each).stamps([range(1)])[0] for each in choices}) == 4


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("a.csv", index=False)
    ROWS.set_axis(["a", "b", "z"], axis=1).to_csv("b.csv", index=False)
    for command in (
        f"fit a.csv --inputs lat,lon --target z --crs 4326 --to-crs {UTM} --q 8 --out m.zip",
        "finetune m.zip a.csv --target z --out n.zip",
        "predict n.zip b.csv --inputs a,b --residual --out p.csv",
    ):
        result = CliRunner().invoke(main, command.split())
        assert result.exit_code == 0, result.output
    written = pd.read_csv("p.csv")
    assert_allclose(written[["x", "y"]], PLACES)
    assert written.residual.abs().max() < 10


SHIFT = "-117,-132,-164,0,0,0,0"


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (f"+proj=utm +zone=30 +ellps=intl +towgs84={SHIFT}", 23030),
        (f"+proj=utm +zone=30 +ellps=WGS84 +towgs84={SHIFT}", 32630),
        (
            CRS(23030)
            .to_wkt("WKT1_GDAL")
            .replace("]],AUTHORITY", f"]],TOWGS84[{SHIFT}],AUTHORITY", 1),
            4326,
        ),
    ],
    ids=["alike", "on WGS 84", "with a code"],
)
def test_a_stated_shift_between_datums_is_applied(source, target):
    rows = pd.DataFrame({"x": [4.4e5], "y": [4.47e6], "z": 0.0})
    found = read(opened(rows, inputs=["x", "y"], crs=source, to_crs=target))[:, :2]
    assert_allclose(found, project(rows.x, rows.y, source, target), rtol=1e-12)


def test_a_shift_is_added_to_the_system_that_a_file_declares():
    source = CRS(23030).to_wkt("WKT1_GDAL").replace("]],AUTH", f"]],TOWGS84[{SHIFT}],AUTH", 1)
    samples = opened(tile(PLACES, 23030), inputs=["x", "y"], crs=source, to_crs=4326)
    assert_allclose(read(samples)[:, :2], project(*PLACES.T, source, 4326), rtol=1e-12)


@pytest.mark.filterwarnings("error:.*no shift")
def test_a_place_beyond_every_known_shift_draws_a_warning():
    def at(lon, lat):
        return read(opened(pd.DataFrame({"lon": [lon], "lat": lat, "z": 0}), crs=4230, to_crs=4326))

    at(10.0, 50.0)
    with pytest.warns(UserWarning, match="Where some positions lie"):
        at(80.0, 50.0)


@pytest.mark.parametrize(
    "heights", ["EPSG:32611+6360", "EPSG:32611+5773", CRS(32611).to_3d(), CRS(26911).to_3d()]
)
def test_heights_keep_their_system_and_are_never_mixed(tmp_path, heights):
    places = project(ROWS.lon, ROWS.lat, target=32611)
    tile(places, heights).to_netcdf(tmp_path / "a.nc")
    tile(places, "EPSG:32611+5703").to_netcdf(tmp_path / "b.nc")
    samples = opened(tmp_path / "a.nc", inputs=["x", "y"], crs=None)
    assert horizontal(samples.crs) == UTM
    assert CRS(vertical(samples.crs)) == CRS(vertical(crs_text(heights)))
    with pytest.raises(ValueError, match=r"The heights of .*a\.nc.*b\.nc.*NAVD88"):
        opened(tmp_path, inputs=["x", "y"], crs=None)
    # Places alone have no heights to mix.
    model = UniformRegressor(q=2).fit(samples)
    assert np.isfinite(np.asarray(model.predict(open_samples(tmp_path / "b.nc")))).all()
