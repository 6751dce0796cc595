"""Stations over time: the part that lasts, and means over periods."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, load, open_samples
from dask_uat.export import plot_model, plot_variogram
from dask_uat.samples import as_samples
from dask_uat.surface.effects import stations
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.neighbours import nearest
from dask_uat.surface.effects.points import PointReader
from tests.command.running import facts, refused, run
from tests.surface.fields import rms, waves

INPUTS, DAYS = ["x", "y", "time"], pd.date_range("2021-01-01", "2021-03-31")


def network(n_places=50, own=0.5):
    """A lasting map, each place's own offset, and a new smooth map each day."""
    random = np.random.default_rng(0)
    places, (place, day) = random.random((n_places, 2)), np.indices((n_places, 90)).reshape(2, -1)
    X, weather = places[place], random.normal(0, 0.7, (90, 3))[day]
    truth = weather[:, 0] + (weather[:, 1:] * np.sin(3 * X)).sum(axis=1)
    truth += (2 * own * waves(places) + random.normal(0, own, n_places))[place]
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "time": DAYS[day], "place": place})
    return frame.assign(truth=truth, v=truth + random.normal(0, 0.2, len(X)))


FRAME = network(70)
IS_NEW, IS_GAP = FRAME.place >= 50, np.random.default_rng(1).random(len(FRAME)) < 0.2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stations")
    FRAME[~IS_NEW & ~IS_GAP].to_parquet(folder / "daily.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run("surface daily.parquet --inputs x,y,time --target v -o m.zip")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return load(folder / "m.zip")


def levels_of(X, y):
    samples = as_samples(X, y)
    reader = PointReader(Effects(samples.schema, np.empty(0)), None)
    table = stations.Stations.of(samples, reader).table(samples, reader)
    return table, table.levels(0, nearest(table.places, 8))


def test_missing_days_keep_their_stations_level_and_new_places_do_not(model):
    for rows, most in ((FRAME[~IS_NEW & IS_GAP], 0.25), (FRAME[IS_NEW], 0.9)):
        value, std = model.predict(rows[INPUTS], return_std=True)
        assert rms(value - rows.truth) < most
        assert 0.5 < rms((value - rows.truth) / std) < 1.5
    assert model.summary()["lasting"]["own_spread"] == pytest.approx([0.5], rel=0.4)


def test_a_place_that_was_sampled_in_one_season_gets_no_credit_for_it():
    frame = network()
    season = 5.0 * (frame.time < DAYS[30])
    frame = frame.assign(v=frame.v + season)[(frame.place % 2 == 0) | (season > 0)]
    table, found = levels_of(frame[INPUTS], frame.v)
    truth = network().groupby(["x", "y"]).truth.mean()[list(map(tuple, table.places))]
    assert np.std(found.values - truth) < 0.1


def test_where_nothing_lasts_or_no_place_repeats_there_is_no_such_part(monkeypatch):
    frame = network(own=0)
    assert levels_of(frame[INPUTS], frame.v)[1] is None
    samples = as_samples(np.random.default_rng(0).random((100, 3)), np.zeros(100))
    reader = PointReader(Effects(samples.schema, np.empty(0)), None)
    assert stations.Stations.of(samples, reader) is None
    monkeypatch.setattr(stations, "MOST_PLACES", 49)
    assert stations.Stations.of(as_samples(frame[INPUTS], frame.v), reader) is None


def test_a_smooth_field_on_a_lattice_is_one_surface():
    X = np.indices((12, 12, 6)).reshape(3, -1).T / 11
    y = np.sin(4 * X[:, 0] + 2 * X[:, 2]) * np.cos(3 * X[:, 1])
    assert levels_of(X, y)[1] is not None
    assert "lasting" not in SurfaceRegressor().fit(X, y).summary()


def test_a_mean_is_that_of_its_days_and_errs_as_their_draws_do(model):
    cells = {"spacing": 0.25, "bounds": [(0, 1), (0, 1), (DAYS[0], DAYS[-1])]}
    grid = model.to_xarray(**cells, mean_over={"time": "MS"})
    days = pd.MultiIndex.from_product([grid.x.values, grid.y.values, DAYS], names=INPUTS)
    rows = days.to_frame(index=False)
    fields = pd.DataFrame(np.c_[model.predict(rows), model.draws(rows, 300)], days)
    means = fields.groupby(["x", "y", pd.Grouper(level="time", freq="MS")]).mean()
    np.testing.assert_allclose(grid.prediction.values.ravel(), means[0], atol=1e-9)
    np.testing.assert_allclose(grid["std"].values.ravel(), means.iloc[:, 1:].std(axis=1), rtol=0.2)
    assert grid["std"].min() > 0.3, "a new place's own offset does not average out"
    assert grid.time_bnds.values[1].tolist() == DAYS[[31, 59]].values.astype("M8[us]").tolist()
    weeks = model.to_xarray(**cells, mean_over={"time": "W"})
    expected = fields[0].groupby(["x", "y", pd.Grouper(level="time", freq="W")]).mean()
    np.testing.assert_allclose(weeks.prediction.to_series(), expected, atol=1e-9)
    assert weeks.time.to_index().tolist() == expected.index.levels[2].tolist()


def test_the_command_writes_means_by_the_conventions(folder, model, monkeypatch, client):
    monkeypatch.chdir(folder)
    run("grid m.zip --mean-over time=MS --spacing 0.1,0.1 -o monthly.nc")
    grid = xr.load_dataset("monthly.nc")
    assert (grid["std"].cell_methods, grid.time.attrs["bounds"]) == ("time: mean", "time_bnds")
    assert grid.time_bnds.values[-1, -1] == np.datetime64("2021-04-01")
    expected = model.to_xarray(spacing=0.1, mean_over={"time": "MS"})
    np.testing.assert_array_equal(grid["std"], expected["std"].transpose(*grid["std"].dims))
    text = run("info m.zip").stdout
    assert "50 places keep their levels along time" in text
    assert "from north" in text
    assert "but not slope" in refused("grid m.zip --mean-over time=MS --variable slope -o a.nc")


def test_three_inputs_integrate_to_a_series(folder, model, monkeypatch):
    shapely = pytest.importorskip("shapely", reason="needs the extra geo")
    monkeypatch.setattr("dask_uat.surface.simulation.volumes._SHARED", 1)
    box, centres = shapely.box(0.2, 0.2, 0.8, 0.8), np.linspace(0.225, 0.775, 12)
    daily = model.integrate(box)
    monthly = model.integrate(box, mean_over={"time": "MS"})
    assert daily.index.tolist() == DAYS.tolist()
    np.testing.assert_allclose(monthly["mean"], daily["mean"].resample("MS").mean(), atol=1e-3)
    rows = pd.MultiIndex.from_product([centres, centres, DAYS[:31]], names=INPUTS).to_frame()
    draws = model.draws(rows, 200).mean(axis=0)
    assert monthly["mean_std"].iloc[0] == pytest.approx(draws.std(), rel=0.25)
    assert len(facts(f"volume {folder}/m.zip --mean-over time=QS")["rows"]) == 1


@pytest.mark.parametrize(
    ("mean_over", "message"),
    [
        ("MS", "one input and its period"),
        ({"day": "MS"}, "the inputs are x, y, time"),
        ({"time": "M"}, "as pandas names it"),
        ({"x": "MS"}, "Months need dates"),
        ({"time": "1s"}, "the limit is"),
        ({"time": ["1990-01-01", "1991-01-01"]}, "No period"),
    ],
)
def test_a_wrong_period_is_named(model, mean_over, message):
    with pytest.raises(ValueError, match=message):
        model.to_xarray(mean_over=mean_over)


def test_slopes_bounds_and_pictures_have_the_lasting_part(model, monkeypatch):
    rows = FRAME[IS_NEW][::40]
    step = model.predict(rows[INPUTS].assign(x=rows.x + 1e-7)) - model.predict(rows[INPUTS])
    np.testing.assert_allclose(model.gradient(rows[INPUTS])[:, 0], step / 1e-7, atol=1e-3)
    bounds = model.error_bound(rows[INPUTS], lipschitz=[200, 200, 1e-3], sigma=0.2)
    assert np.all(np.abs(model.predict(rows[INPUTS]) - rows.truth) < bounds)
    assert plot_variogram(model).axes[2].get_title().startswith("The part that lasts")
    monkeypatch.setattr("dask_uat.export.drawing.maps._MEAN_CELLS", 8)
    panel = plot_model(model, mean_over={"time": "MS"}).axes[0]
    assert panel.get_title() == "mean over time\n2021-01-01 to 2021-02-01"
    assert (len(panel.lines[0].get_xdata()), len(panel.images)) == (50, 1)


def test_on_a_cluster_a_stations_height_has_an_honest_coefficient(client):
    frame = network(30)[lambda rows: rows.time < DAYS[30]]
    frame["height"] = np.random.default_rng(2).normal(0, 1, 30)[frame.place]
    frame["v"] += 2 * frame.height
    columns = {"inputs": INPUTS, "target": "v", "covariates": ["height"]}
    model = SurfaceRegressor().fit(open_samples(dd.from_pandas(frame, 3), **columns))
    value, std = model.coefficients_.loc["height"]
    assert abs(value - 2) < 3 * std
    assert 0.05 < std < 0.3
    lazy = model.predict(dd.from_pandas(frame, 2)).compute()
    assert rms(lazy - frame.truth - 2 * frame.height) < 0.2


def test_german_pm10(data_dir):
    frame = pd.read_parquet(data_dir / "german_pm10.parquet")
    fifth = np.random.default_rng(0).permutation(len(frame))[: len(frame) // 5]
    is_out, X = np.isin(frame.index, fifth), frame[["x", "y", "day"]]
    model = SurfaceRegressor(limits=(0, None)).fit(X[~is_out], frame.pm10[~is_out])
    assert rms(model.predict(X[is_out]) - frame.pm10[is_out]) < 5.15
