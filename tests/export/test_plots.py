from dataclasses import replace

import dask
import numpy as np
import pytest
from matplotlib.image import imread

from dask_uat import SurfaceRegressor, denoise
from dask_uat.cubes.tables.sharded import in_shards
from dask_uat.export import plot_model
from dask_uat.export.drawing.colours import relief, value_scale
from tests.export.models import diary, fit, series, smooth, surface, survey


def maps(figure):
    return [panel for panel in figure.axes if panel.images]


def test_one_input_gives_a_curve_with_its_band(tmp_path):
    frame = survey()
    model = fit(frame[["north"]], frame["depth"], q=8)
    (panel,) = plot_model(model, tmp_path / "a.png").axes
    value, std = model.predict(frame[["north"]].sort_values("north")[-1:], return_std=True)
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("north", "depth")
    assert panel.lines[0].get_ydata()[-1] == value[0]
    top = panel.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(value[0] + 2 * std[0])
    assert imread(tmp_path / "a.png").std() > 0


def test_two_inputs_give_maps_of_the_prediction_and_the_counts(tmp_path):
    values, counts = maps(plot_model(surface(), tmp_path / "a.png", max_distance=1))
    grid = surface().to_xarray(max_distance=1)
    np.testing.assert_array_equal(values.images[0].get_array().filled(np.nan), grid["prediction"].T)
    np.testing.assert_array_equal(counts.images[0].get_array().filled(0), grid["count"].T)
    assert (values.get_xlabel(), values.get_ylabel()) == ("east", "north")
    assert (*values.get_xlim(), *values.get_ylim()) == (1000, 1030, -7, 13)


def test_more_inputs_give_slices_even_of_a_huge_grid(tmp_path):
    X = np.random.default_rng(0).random((200, 4))
    panels = maps(plot_model(fit(X, X[:, 2], q=1000), tmp_path / "a.png"))
    assert len(panels) == 8
    assert all(panel.get_title().startswith("x2 = ") for panel in panels[:4])
    assert np.diff([panel.images[0].get_array().mean() for panel in panels[:4]]).min() > 0


@pytest.mark.parametrize("inputs", [["when"], ["x", "when"]])
def test_dates_are_shown_as_dates(tmp_path, inputs):
    plot_model(fit(diary()[inputs], diary()["level"]), tmp_path / "a.svg")
    assert "2021-Mar" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("n_inputs", [1, 2, 5])
def test_a_model_without_a_grid_is_drawn(tmp_path, n_inputs):
    X = np.random.default_rng(0).random((12, n_inputs))
    figure = plot_model(fit(X, X[:, 0], q=None), tmp_path / "a.png")
    assert figure.axes[0].get_xlabel() == "x0"


def test_names_are_not_read_as_mathtext(tmp_path):
    # As mathtext, each of these is a syntax error.
    model = surface((r"$\nope$", "a $_$ b"), "$^$")
    assert maps(plot_model(model, tmp_path / "a.png"))[0].get_xlabel() == r"$\nope$"


def test_outputs_are_chosen_by_name(tmp_path):
    model = surface(target=("depth", "heat"))
    values, _ = maps(plot_model(model, tmp_path / "a.png", outputs=["heat"]))
    expected = model.to_xarray()["prediction"].sel(output="heat").T
    np.testing.assert_array_equal(values.images[0].get_array(), expected)
    with pytest.raises(ValueError, match=r"no output 'x'\. It has level"):
        plot_model(series(), tmp_path / "b.png", outputs=["x"])


def test_a_surface_is_shaded_beside_its_error_map(tmp_path):
    values, errors = maps(plot_model(smooth(), tmp_path / "a.png"))
    west, east, south, north = values.images[0].get_extent()
    rows, columns = values.images[0].get_array().shape
    point = [west + (east - west) * 300.5 / columns, south + (north - south) * 20.5 / rows]
    expected = smooth().predict(survey(1)[["east", "north"]] * 0 + point, return_std=True)
    for panel, (value,) in zip((values, errors), expected, strict=True):
        assert panel.images[0].get_array()[20, 300] == pytest.approx(value)
    assert (len(values.images), len(errors.images)) == (2, 1)


def test_only_a_uniform_models_band_carries_the_caveat(tmp_path):
    X, y = survey()[["north"]], survey()["depth"]
    for model, is_said in ((fit(X, y), True), (SurfaceRegressor().fit(X, y), False)):
        figure = plot_model(model, tmp_path / "a.png", overwrite=True)
        assert ("not grow in gaps" in figure.legends[0].get_title().get_text()) == is_said
        assert (figure.axes[0].lines[0].get_drawstyle() == "steps-post") == is_said


@pytest.mark.parametrize("is_in_shards", [False, True])
def test_a_table_shows_a_statistic_and_its_counts(tmp_path, is_in_shards):
    frame = survey()
    table = denoise(frame[["east", "north"]], frame["depth"], q=[30, 20], statistics=["max"])
    grid = table.to_xarray()
    with dask.config.set({"uat.max-cubes": 400}):
        table = in_shards(table) if is_in_shards else table
    values, counts = maps(plot_model(table, tmp_path / "a.png", variable="max"))
    np.testing.assert_allclose(values.images[0].get_array().filled(np.nan), grid["max"].T)
    np.testing.assert_array_equal(counts.images[0].get_array().filled(0), grid["count"].T)


def test_a_map_in_degrees_has_its_true_shape_and_units(tmp_path):
    table = denoise(np.array([[0, 59], [4, 61]]), np.ones(2), q=2)
    schema = replace(table.schema, crs="EPSG:4326", output_names=("g",), output_units=("mGal",))
    figure = plot_model(replace(table, schema=schema), tmp_path / "a.png")
    panel = maps(figure)[0]
    assert panel.get_box_aspect() == pytest.approx(1)
    assert (panel.get_xlabel(), panel.images[0].colorbar.ax.get_ylabel()) == (
        "x0 (°E)",
        "mean of g (mGal)",
    )


def test_colours_stop_short_of_wild_values_alone():
    values = np.linspace(0, 1, 1000)
    assert (value_scale(values).norm.vmax, value_scale(values).bar["extend"]) == (1, "neither")
    wild = value_scale(np.append(values, 1e20))
    assert (wild.norm.vmin, wild.norm.vmax < 1, wild.bar["extend"]) == (0, True, "max")


def test_the_light_comes_from_the_north_west():
    north, east = np.mgrid[-10:11, -10:11]
    shade = relief(-np.hypot(north, east), 1)
    assert (shade[15, 5, 0], shade[5, 15, 0]) == (1, 0)
    assert not relief(np.full((5, 5), 3.0), 1).any()
