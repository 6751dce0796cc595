"""Coefficients and offsets."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, load, open_samples
from dask_uat.samples import Labels, Schema
from dask_uat.surface.effects import equations
from dask_uat.surface.effects.crossovers import Crossovers
from dask_uat.surface.effects.design import Design
from dask_uat.surface.effects.innovations import Kriger
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.neighbours import nearest_before
from dask_uat.surface.effects.offsets import Offsets
from dask_uat.surface.effects.points import Points
from dask_uat.surface.effects.regression import regress
from dask_uat.surface.effects.removal import Remainder
from dask_uat.surface.kriging.variogram import Variogram
from dask_uat.surface.options import Options
from dask_uat.surface.splines.lattices import Lattices
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.folds import folds_of
from tests.command.running import facts, refused, run
from tests.surface.fields import queries, rms, scatter, waves

COLUMNS = {"inputs": ["x", "y"], "target": "z"}
OFFSETS = np.random.default_rng(1).normal(0, 0.3, 46)
OFFSETS -= OFFSETS.mean()


def flown(n=80):
    """40 lines and 6 ties, over ground whose height and soil add to the field."""
    random, along = np.random.default_rng(0), np.linspace(0, 1, n)
    lines = [np.c_[along, np.full(n, y)] for y in np.linspace(0, 1, 40)]
    X = np.vstack(lines + [np.c_[np.full(n, x), along] for x in np.linspace(0.05, 0.95, 6)])
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "line": np.repeat(np.arange(46), n)})
    # A plain regression on this height would be far out, since it follows the field.
    frame["height"] = 500 + 100 * waves(X) + random.normal(0, 20, len(X))
    frame["soil"] = random.choice(["sand", "sand", "clay"], len(X))
    known = -0.01 * frame.height + 0.5 * (frame.soil == "clay") + OFFSETS[frame.line]
    return frame.assign(z=waves(X) + known + random.normal(0, 0.02, len(X)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, axis = tmp_path_factory.mktemp("effects"), np.linspace(0, 1, 5)
    flown().to_csv(folder / "lines.csv", index=False)
    heights = xr.DataArray(400 + 100 * axis[:, None] + 0 * axis, {"y": axis, "x": axis})
    heights.to_dataset(name="dem").to_netcdf(folder / "dem.nc")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(
            "surface lines.csv --inputs x,y --target z --covariates height,soil --group line "
            "--covariate-map height=dem.nc --covariate-map soil=clay -o m.zip -o m.nc"
        )
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return load(folder / "m.zip")


def test_offsets_are_found_with_honest_errors(model):
    found = model.offsets_
    assert found.index.tolist() == list(range(46))
    assert (found["count"] == 80).all()
    assert abs(found.offset.mean()) < 1e-12
    assert np.abs(found.offset - OFFSETS).max() < 0.02
    assert 0.5 < rms((found.offset - OFFSETS) / found["std"]) < 1.6


def test_coefficients_come_from_what_the_surface_cannot_explain(model):
    found = model.coefficients_
    assert found.index.tolist() == ["height", "soil=sand", "soil=clay"]
    np.testing.assert_allclose(found.value, [-0.01, 0, 0.5], rtol=0.01)
    assert np.all(np.abs(found.value - [-0.01, 0, 0.5]) <= 3.5 * found["std"])


def test_the_map_is_level_and_takes_covariates_by_name(model):
    X = queries(2000)
    frame = pd.DataFrame({"soil": "sand", "height": 450.0, "y": X[:, 1], "x": X[:, 0]})
    values, std = model.predict(frame, return_std=True)
    assert rms(values - (waves(X) - 4.5)) < 0.02
    assert np.mean(np.abs(values - (waves(X) - 4.5)) < 2 * std) > 0.88
    far = model.predict(frame.assign(height=5e4), return_std=True)[1]
    assert far == pytest.approx(49_500 * 0.01, rel=0.02)
    low, high = model.interval(frame)
    assert np.median(high - low) == pytest.approx(2 * 1.96 * OFFSETS.std(), rel=0.1)
    odd = frame[:3].assign(soil=["peat", "sand", "sand"], height=[450, np.nan, 450])
    assert np.isnan(model.predict(odd)).tolist() == [True, True, False]


def test_a_grid_takes_its_covariates_from_maps(folder, model):
    grid = xr.load_dataset(folder / "m.nc").prediction.to_dataframe().reset_index()
    expected = model.predict(grid.assign(height=400 + 100 * grid.y, soil="clay"))
    np.testing.assert_allclose(grid.prediction, expected, atol=1e-5)
    flat = model.to_xarray(spacing=0.25, covariates={"height": 450, "soil": "sand"})
    assert flat.prediction[0, 0] == pytest.approx(waves(np.full((1, 2), 0.125))[0] - 4.5, abs=0.05)


def test_draws_and_volumes_take_covariates_from_maps(folder, model, monkeypatch):
    monkeypatch.chdir(folder)
    maps = {"height": "dem.nc", "soil": "clay"}
    grid = model.to_xarray(spacing=0.02, bounds=model.bounds_, covariates=maps, draws=3)
    assert np.all(np.abs(grid.draws - grid.prediction) < 5 * grid["std"])
    found = facts("volume m.zip --covariate-map height=dem.nc --covariate-map soil=clay")
    assert found["mean"] == pytest.approx(grid.prediction.mean().item(), abs=1e-3)
    high = model.integrate(covariates={"height": 700, "soil": "sand"})
    assert high.mean_std > 0.7 * 200 * model.coefficients_["std"]["height"]
    with pytest.raises(ValueError, match="needs the covariates 'height', 'soil'"):
        model.integrate()
    with pytest.raises(ValueError, match="no value, or a class that no sample had"):
        model.integrate(covariates=maps | {"soil": "peat"})


def grouped(labels, steps, role="group"):
    """A model of a curve, whose samples have a step for each label."""
    random = np.random.default_rng(4)
    x = random.random(len(labels))
    z = np.sin(6 * x) + random.normal(0, 0.1, len(x))
    frame = pd.DataFrame({"x": x, "z": z + steps[labels], "id": [f"{n:04}" for n in labels]})
    return SurfaceRegressor().fit(open_samples(frame, inputs="x", target="z", **{role: "id"}))


@pytest.mark.parametrize(
    ("counts", "offsets"),
    [([100] * 5 + [10], [0] * 5 + [700]), ([400, 40, 40, 40], [0, 2, 3, 5]), ([300, 200], [0, 4])],
)
def test_the_datum_is_where_most_samples_agree(counts, offsets):
    model = grouped(np.repeat(range(len(counts)), counts), np.array(offsets))
    x = np.linspace(0.05, 0.95, 50)
    assert rms(model.predict(x) - np.sin(6 * x)) < 0.03
    assert np.all(np.abs(model.offsets_.offset - offsets) <= 4 * model.offsets_["std"])
    assert model.offsets_["std"].max() < 0.06
    assert (np.ptp(model.interval(x), axis=0).max() < 0.6) == (counts[-1] == 10)


@pytest.mark.parametrize("dense_terms", [1200, 0])
def test_errors_hold_for_groups_of_two(dense_terms, monkeypatch):
    monkeypatch.setattr(equations, "DENSE_TERMS", dense_terms)
    offsets = np.random.default_rng(1).normal(0, 0.3, 250)
    model = grouped(np.arange(500) // 2, offsets - offsets.mean())
    errors = model.offsets_.offset - offsets + offsets.mean()
    assert rms(errors / model.offsets_["std"]) == pytest.approx(1, abs=0.25)
    assert model.diagnostics_["noise"] == pytest.approx([0.1], rel=0.15)
    assert rms(model.noise(np.linspace(0, 1, 50))) == pytest.approx(0.1, rel=0.15)


def test_large_offsets_along_a_chain_do_not_take_up_the_field():
    random, groups = np.random.default_rng(0), np.arange(200).repeat(10)
    offsets, x = random.normal(0, 9, 200), groups + random.uniform(0, 2, 2000)
    z = np.sin(x / 60) + offsets[groups] + random.normal(0, 0.002, 2000)
    frame = pd.DataFrame({"x": x, "z": z, "id": groups})
    model = SurfaceRegressor().fit(open_samples(frame, inputs="x", target="z", group="id"))
    assert np.std(model.offsets_.offset - offsets) < 0.03


def test_small_classes_with_no_effect_are_shrunk():
    model = grouped(np.arange(400) // 2, np.zeros(200), "covariates")
    assert rms(model.coefficients_.value) < 0.03


@pytest.mark.parametrize("role", ["group", "covariates"])
def test_a_label_for_each_row_is_refused(role):
    with pytest.raises(ValueError, match="'id' has 90 values in 100 samples"):
        grouped(np.arange(100) % 90, np.zeros(90), role)


def test_a_solve_that_does_not_settle_says_so(monkeypatch):
    monkeypatch.setattr(equations, "DENSE_TERMS", 0)
    monkeypatch.setattr(equations, "_MOST_ITERATIONS", 1)
    with pytest.warns(UserWarning, match="long chains"):
        grouped(np.arange(100) % 10, np.arange(10))


def test_few_groups_say_little_of_a_new_one():
    random, n_surveys = np.random.default_rng(0), 20_000
    offsets = random.normal(size=(5, n_surveys))
    seen, new = offsets[:4] - offsets[:4].mean(axis=0), offsets[4] - offsets[:4].mean(axis=0)
    found = Offsets([0, 1, 2, 3], np.ones(4), seen, 0 * seen, seen.std(axis=0, ddof=1), None, None)
    assert np.mean(np.abs(new) < 1.96 * found.scatter(None)) == pytest.approx(0.95, abs=0.025)
    assert (found.scatter(Labels(np.array([0]), [2])) == found.spread).all()


def test_ties_that_wander_stripe_the_lines_less_for_being_known_to(monkeypatch):
    frame, random = flown(100), np.random.default_rng(0)
    wander = np.sin(2 * np.pi * random.integers(3, 8, 46)[frame.line] * frame.y + frame.line)
    values = waves(frame[["x", "y"]].to_numpy()) + random.normal(0, 0.02, len(frame))
    frame["z"] = values + OFFSETS[frame.line] + 0.3 * wander * (frame.line >= 40)
    samples = open_samples(frame, **COLUMNS, group="line")
    options = Options.parse(SurfaceRegressor().get_params(), samples.schema, [])

    def stripes():
        found = Remainder.of(samples, options).found.effects.offsets.values[:, 0]
        return rms(np.diff(found - OFFSETS)[:39])

    ours = stripes()
    monkeypatch.setattr(Crossovers, "variance", lambda *_: 0.0)
    assert ours < 0.85 * stripes()


def test_a_crossover_error_is_found_only_where_there_is_one():
    random, loads = np.random.default_rng(0), np.tile([0, 0.1, 1, 0.5], 1000)
    pairs = np.tile([[0, 1, 0, 2], [1, 0, 1, 0]], 1000)
    crossovers = Crossovers.of(
        loads, np.ones(4000), np.arange(4000, dtype=np.uint64) // 4 << 8, pairs
    )
    assert crossovers.shared[:4] == pytest.approx([1.1, 1.1, 1.1, 0.5])
    for variance in (0, 16):
        assert (
            crossovers.variance(random.standard_t(4, 4000) ** 2 * (1 + variance * loads))
            == variance
        )


def test_groups_that_agree_do_not_widen_the_interval():
    X, y = scatter(300, 0.1)
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "z": y, "tool": np.arange(300) % 5})
    model = SurfaceRegressor().fit(open_samples(frame, **COLUMNS, group="tool"))
    low, high = model.interval(frame)
    plain = 2 * 1.96 * np.hypot(model.predict(frame, return_std=True)[1], model.noise(frame))
    assert np.median((high - low) / plain) < 1.2


def test_groups_that_cross_at_a_pole_are_neighbours():
    longitudes, latitudes = np.linspace(-180, 180, 200), np.linspace(89.99, 60, 200)
    inputs = np.vstack([[[0, 89.9], [180, 89.9], [0, 89]], np.c_[longitudes, latitudes]])
    schema = Schema(2, 1, input_names=("lon", "lat"), periods=(360, None))
    first, across, down = Layout.of(inputs, schema).places(inputs, np.arange(203, dtype=np.uint64))[
        :3
    ]
    assert np.linalg.norm(across - first) / np.linalg.norm(down - first) == pytest.approx(
        2 / 9, 1e-3
    )


def test_info_tells_what_was_found(folder, monkeypatch):
    monkeypatch.chdir(folder)
    text = run("info m.zip").stdout
    assert "coefficient of height" in text
    assert "46 groups of line" in text
    assert facts("info m.zip")["group"]["largest"]["group"] == np.argmax(np.abs(OFFSETS))


def test_what_is_missing_or_does_not_fit_is_named(folder, model, monkeypatch):
    monkeypatch.chdir(folder)
    assert "--covariate-map height=" in refused("grid m.zip -o a.nc --covariate-map soil=sand")
    with pytest.raises(ValueError, match=r"lacks the covariates.*height"):
        model.predict(queries(3))
    with pytest.raises(ValueError, match=r"error_bound does not go with covariates.* and group"):
        model.error_bound(lipschitz=1)
    with pytest.raises(ValueError, match="'slope' does not go with a raster"):
        model.to_xarray(variable="slope", covariates={"height": "dem.nc", "soil": "sand"})


@pytest.mark.parametrize(
    ("role", "message"), [("group", "131,072 groups"), ("covariates", "classes, but the limit")]
)
def test_too_many_labels_are_refused(role, message):
    frame = pd.DataFrame({"x": np.arange(140_000.0), "y": 0.0, "z": 1.0})
    samples = open_samples(frame.assign(id=frame.index.astype(str)), **COLUMNS, **{role: "id"})
    with pytest.raises(ValueError, match=message):
        SurfaceRegressor().fit(samples)


def test_trials_hide_whole_groups():
    X, lines = queries(2000), np.arange(2000) % 100
    lattices = Lattices((64.0, 64.0), (False, False), (0, 0))
    rows = Rows.ordered(lattices, 64 * X, np.ones(2000), lines[:, None] * 1.0)
    for groups_of, is_expected in ((None, False), (lambda r: r.values[:, 0].astype(int), True)):
        kept = folds_of([rows], 0, groups_of)[0].kept
        assert (len(np.unique(kept.values)) < 100) == is_expected


@pytest.fixture(scope="module")
def brownian():
    """30 groups that mingle and one far away, on a field whose variogram is known."""
    random, n = np.random.default_rng(0), 400
    X, groups = random.random((n, 2)), random.integers(0, 30, n)
    X[-20:], groups[-20:] = 4 + X[-20:] / 10, 30
    variogram = Variogram(-np.log(2) * np.linspace(0, 8, 6), 9, 0.01, np.zeros((2, 2)))
    covariance = 10 - variogram.at(np.square(X[:, None] - X).sum(axis=2)) + 0.01 * np.eye(n)
    numbers, offsets = random.normal(size=(n, 1)), random.normal(0, 0.3, 31)
    values = np.linalg.cholesky(covariance) @ random.normal(size=n) + offsets[groups]
    keys = np.arange(n, dtype=np.uint64)
    points = Points(keys, X, np.ones(n), values[:, None] + 2 * numbers, numbers, groups[:, None])
    order = random.permutation(n)
    layout = Layout.of(X[:380], open_samples(flown(), **COLUMNS).schema)
    return points.take(order), covariance[np.ix_(order, order)], Kriger(layout, variogram, 1, 1)


@pytest.mark.parametrize("dense_terms", [100, 0])
def test_the_regression_is_generalised_least_squares(brownian, monkeypatch, dense_terms):
    monkeypatch.setattr(equations, "DENSE_TERMS", dense_terms)
    points, covariance, kriger = brownian
    design = Design.of(points, [("group", np.ones(31))])
    found = regress(
        kriger, points, 0, design, nearest_before(points.inputs, 16), None
    ).from_datums()

    columns = np.c_[design.curves[:, 0], design.steps.toarray()]
    weighted = np.linalg.solve(covariance + 1e4, columns).T
    inverse = np.linalg.inv(weighted @ columns + np.diag([0] + [1 / found.spreads[0]] * 31))
    centring = np.eye(32) - np.pad(np.full((31, 31), 1 / 31), (1, 0))
    mean = centring @ inverse @ weighted @ points.values[:, 0]
    std = np.sqrt(np.diag(centring @ inverse @ centring))
    ours = np.r_[found.solution.weights[0], found.steps.mean]
    variance = np.r_[found.solution.covariance[0, 0], found.steps.variance]
    assert rms((ours - mean) / std) < 0.6
    np.testing.assert_allclose(np.sqrt(variance), std, rtol=0.35)
    # The group that meets no other is shrunk to zero, and is as unsure as a new one.
    assert abs(ours[-1]) < 0.1
    assert variance[-1] == pytest.approx(found.spreads[0], rel=0.15)


@pytest.mark.parametrize("reference", [None, [3, 41]])
def test_groups_that_are_numbered_by_place_keep_their_own_offsets(reference, monkeypatch):
    random, frame = np.random.default_rng(0), flown()
    frame["z"] = waves(frame[["x", "y"]].to_numpy()) + random.normal(0, 0.02, len(frame))
    offsets = OFFSETS * ~np.isin(np.arange(len(OFFSETS)), reference or [])
    frame["z"] += offsets[frame.line]
    monkeypatch.setattr(equations, "DENSE_TERMS", 0)
    model = SurfaceRegressor(reference=reference).fit(open_samples(frame, **COLUMNS, group="line"))
    np.testing.assert_allclose(model.offsets_.offset, offsets, atol=0.05)
