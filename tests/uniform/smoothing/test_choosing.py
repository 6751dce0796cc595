from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from dask_uat.uniform.smoothing.choosing import choice, fine_table, searching
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS
from tests.reference import UNIT, assert_same_table, lattice, noisy_waves, waves


def rmse(model, field, queries):
    return np.sqrt(np.mean((model.predict(queries) - field(queries)) ** 2))


def treat_samples_as_many(monkeypatch):
    monkeypatch.setattr(fine_table, "THRESHOLDS", replace(THRESHOLDS, few_samples=100))


def test_the_choice_beats_every_plain_grid_and_knows_its_error():
    X, y = noisy_waves(30_000)
    model = UniformRegressor().fit(X, y)
    plain = [UniformRegressor(q=q, smoothing=0).fit(X, y) for q in (8, 12, 16, 24, 32)]
    errors = [rmse(other, waves, lattice(97)) for other in (model, *plain)]
    assert errors[0] < 0.7 * min(errors[1:])
    assert model.diagnostics_["estimated_error"] == pytest.approx([0.5], rel=0.03)
    assert_same_table(model.table_, denoise(X, y, q=model.q_))


def test_the_choice_is_the_same_on_any_chunking_and_row_order():
    X, y = noisy_waves(8000)
    model = UniformRegressor().fit(X, y)
    other = UniformRegressor().fit(da.from_array(X[::-1], 700), da.from_array(y[::-1], 1100))
    for name in ("q_", "smoothing_", "eps_", "labels_"):
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name))


def test_axes_that_do_not_matter_get_few_cubes():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 6))
    model = UniformRegressor().fit(X, np.cos(2 * np.pi * X[:, 4]) + rng.normal(0, 0.3, len(X)))
    assert rmse(model, lambda X: np.cos(2 * np.pi * X[:, 4]), rng.random((999, 6))) < 0.04


def test_a_fine_pattern_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    X = rng.random((50_000, 1))
    model = UniformRegressor().fit(X, np.sin(512 * np.pi * X[:, 0]) + rng.normal(0, 0.5, len(X)))
    assert rmse(model, lambda X: np.sin(512 * np.pi * X[:, 0]), rng.random((999, 1))) < 0.2


def test_one_far_outlier_does_not_coarsen_the_rest():
    X, y = noisy_waves(20_000, sigma=0.1)
    X[0] = 1000
    assert rmse(UniformRegressor().fit(X, y), waves, lattice(50)) < 0.06


def test_gaps_between_survey_lines_do_not_take_a_single_sample():
    rng = np.random.default_rng(0)
    along, line = rng.random(60_000), rng.integers(0, 6, 60_000)
    X = np.c_[along, (line + 0.6 * along) / 6]
    model = UniformRegressor().fit(X, np.sin(6 * along) + rng.normal(0, 0.5, len(X)))
    assert rmse(model, lambda X: np.sin(6 * X[:, 0]), lattice(50)) < 0.08


def test_gaps_between_close_lines_are_filled_by_smoothing():
    def field(X):
        return np.sin(6 * X[:, 0]) + np.cos(2 * X[:, 1])

    rng = np.random.default_rng(0)
    along, line = rng.random(20_000), rng.integers(0, 12, 20_000)
    X = np.c_[along, (line + 0.6 * along) / 12]
    model = UniformRegressor(max_clusters=200).fit(X, field(X) + rng.normal(0, 0.5, len(X)))
    # Taking the nearest occupied cube in the gaps gives 0.072.
    assert rmse(model, field, lattice(50)) < 0.063


def test_the_value_across_a_wide_gap_rests_on_many_samples():
    rng = np.random.default_rng(0)
    across, band = rng.random(8000), rng.integers(0, 20, 8000)
    y = np.sin(np.pi * across) ** 4 + rng.normal(0, 0.5, len(band))
    model = UniformRegressor(max_clusters=200).fit((3 * band + across)[:, None], y)
    in_gaps = 3 * np.arange(19)[:, None] + [1.6, 2.4]
    errors, std = model.predict(in_gaps.reshape(-1, 1), return_std=True)
    assert np.sqrt(np.mean(errors**2)) < 0.22
    assert std.mean() < 0.22


def test_keys_times_outputs_stay_within_the_budget(monkeypatch):
    small = replace(THRESHOLDS, most_values=2**14)
    for module in (choice, fine_table):
        monkeypatch.setattr(module, "THRESHOLDS", small)
    X, y = noisy_waves(5000, sigma=0.02)
    one, many = (UniformRegressor(max_clusters=99).fit(X, np.tile(y, (n, 1)).T) for n in (1, 16))
    assert 2**8 <= len(many.keys_) <= 2**10 < len(one.keys_)


@pytest.mark.parametrize(("sigma", "is_worth_it"), [(0.5, False), (0.0, True)])
def test_a_large_grid_must_lower_the_error_by_a_hundredth(sigma, is_worth_it, monkeypatch):
    X, y = noisy_waves(10_000, sigma=sigma)
    free = UniformRegressor(max_clusters=20).fit(X, y)
    monkeypatch.setattr(searching, "THRESHOLDS", replace(THRESHOLDS, free_keys=1))
    model = UniformRegressor(max_clusters=20).fit(X, y)
    assert (len(model.keys_) > len(X)) == is_worth_it
    assert len(free.keys_) > len(X)
    errors = [fitted.diagnostics_["estimated_error"][0] for fitted in (model, free)]
    assert errors[0] < 1.02 * errors[1]


def test_given_settings_keep_their_meaning():
    X, y = noisy_waves(5000)
    assert UniformRegressor(q=[20, 30]).fit(X, y).q_.tolist() == [20, 30]
    assert UniformRegressor(smoothing=[1.3, 0]).fit(X, y).smoothing_.tolist() == [1.3, 0]


def test_a_table_is_coarsened_by_its_divisors():
    X, y = noisy_waves(5000)
    table = denoise(X, y, q=[800, 75], bounds=UNIT * 2)
    model = UniformRegressor(smoothing=0).fit(table)
    assert model.q_[0] == 25
    assert_same_table(model.table_, denoise(X, y, q=model.q_, bounds=UNIT * 2))
    assert rmse(UniformRegressor().fit(table), waves, lattice(50)) < 0.1
    with pytest.raises(ValueError, match="does not divide"):
        UniformRegressor(q=7).fit(table)


def test_many_samples_are_binned_again_only_where_that_helps(monkeypatch):
    treat_samples_as_many(monkeypatch)
    rng = np.random.default_rng(0)
    X = rng.random((100_000, 2))
    model = UniformRegressor(eps=0.1).fit(X, np.sin(2000 * X[:, 0]) + rng.normal(0, 0.1, len(X)))
    assert model.q_[0] > 4096
    assert rmse(model, lambda X: np.sin(2000 * X[:, 0]), rng.random((999, 2))) < 0.08


def test_the_choice_respects_max_cubes():
    with dask.config.set({"uat.max-cubes": 300}):
        assert 16 < len(UniformRegressor().fit(*noisy_waves(20_000, sigma=0.01)).keys_) <= 300


@pytest.mark.parametrize("many", [False, True])
def test_a_stray_point_does_not_hide_a_noisy_field(many, monkeypatch):
    if many:
        treat_samples_as_many(monkeypatch)
    X, y = noisy_waves(100_000)
    X[0] = -9999
    assert rmse(UniformRegressor().fit(X, y), waves, lattice(50)) < 0.045


def test_a_pattern_that_the_first_table_averages_away_is_found(monkeypatch):
    treat_samples_as_many(monkeypatch)
    X, noise = noisy_waves(200_000)

    def field(X):
        return np.sin(2048 * np.pi * X[:, 0])

    model = UniformRegressor(bounds=UNIT * 2).fit(X, field(X) + noise - waves(X))
    assert rmse(model, field, X[:999]) < 0.2


@pytest.mark.parametrize(("scale", "weight"), [(1e-165, 1), (1e160, 1), (1, 1e305), (1, 1e308)])
def test_squares_beyond_float64_are_refused(scale, weight):
    X, y = noisy_waves(5000)
    with pytest.raises(ValueError, match="Rescale the target"):
        UniformRegressor(q=4).fit(X, scale * y, np.full(5000, weight))


def test_gridded_samples_get_no_finer_plain_grid_than_separates_them():
    X = np.stack(np.meshgrid(*map(np.arange, (24, 18, 45))), axis=-1).reshape(-1, 3)
    y = np.sin(2.1 * X[:, 0]) + np.sin(X[:, 1]) + X[:, 2] / 45
    assert (UniformRegressor(smoothing=0).fit(X, y).q_ <= [32, 32, 64]).all()
