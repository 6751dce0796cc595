import numpy as np
import pytest
from matplotlib.image import imread

from dask_uat.export import plot_model
from tests.export.models import diary, fit, series, surface, survey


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
