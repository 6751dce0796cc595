import numpy as np
import pandas as pd
import pytest

from dask_uat import Encoder, UniformRegressor, denoise, open_samples
from tests.reference import UNIT, lattice, noisy_waves, waves

CLASSES = np.random.default_rng(0).integers(0, 12, (64, 64))
CENTERS = (lattice(64) * 63 + 0.5) / 64
NEW_VALUES = np.random.default_rng(1).standard_normal(12)


def task(values, X):
    return values[CLASSES[tuple(np.minimum(64 * X, 63).astype(int).T)]]


@pytest.fixture(scope="module")
def model():
    settings = {"q": 64, "smoothing": 0, "eps": 0.5, "bounds": UNIT * 2}
    return UniformRegressor(**settings).fit(CENTERS, task(np.arange(12.0), CENTERS))


@pytest.mark.filterwarnings("error::UserWarning")
def test_twelve_clean_samples_are_enough_and_no_layer_is_drawn(model, monkeypatch):
    monkeypatch.delattr(Encoder, "design")
    X = model.representatives_
    tuned = model.fine_tune(X, np.c_[task(NEW_VALUES, X), task(-NEW_VALUES, X)])
    np.testing.assert_allclose(tuned.predict(CENTERS)[:, 0], task(NEW_VALUES, CENTERS), atol=1e-9)
    np.testing.assert_allclose(model.predict(CENTERS), task(np.arange(12.0), CENTERS), atol=1e-9)
    assert (len(tuned.table_), len(tuned.keys_)) == (12, 4096)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("seed", range(5))
def test_fewer_noisy_samples_than_cubes_are_enough(model, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((3000, 2))
    tuned = model.fine_tune(X, task(NEW_VALUES, X) + rng.normal(0, 0.5, 3000))
    prediction, std = tuned.predict(CENTERS, return_std=True)
    assert np.abs(prediction - task(NEW_VALUES, CENTERS)).max() < 0.15
    np.testing.assert_allclose(std, 0.5 / np.sqrt(250), rtol=0.25)


@pytest.mark.parametrize("X", [noisy_waves(3000)[0], CENTERS[::7]])
def test_an_unrelated_task_draws_a_warning(model, X):
    with pytest.warns(UserWarning, match="explain the new task badly"):
        model.fine_tune(X, waves(X) + np.random.default_rng(5).normal(0, 0.5, len(X)))


def test_classes_without_samples(model):
    X = model.representatives_[:9]
    with pytest.raises(ValueError, match="3 of the 12 classes"):
        model.fine_tune(X, np.ones(9))
    prediction = model.fine_tune(X, np.ones(9), unseen="nan").predict(model.representatives_)
    np.testing.assert_allclose(prediction, [1] * 9 + [np.nan] * 3)


@pytest.mark.filterwarnings("ignore:The model's classes")
def test_the_bound_rests_on_the_new_samples_even_in_the_old_gaps():
    X, y = noisy_waves(5000, sigma=0.05)
    kept = X[:, 0] < 0.7
    model = UniformRegressor(q=16, smoothing=0, eps=1, bounds=UNIT * 2).fit(X[kept], y[kept])
    tuned = model.fine_tune(X[:400], -y[:400], unseen="nan")
    queries, assumed = lattice(70), {"lipschitz": 6, "sigma": 0.05}
    errors = np.abs(tuned.predict(queries) + waves(queries))
    assert not (errors > tuned.error_bound(queries, **assumed)).any()
    assert np.nanmax(tuned.error_bound(X[:400], **assumed)) <= tuned.error_bound(**assumed)


def test_a_weakly_related_task_warns_even_without_repeats():
    model = UniformRegressor(q=64, smoothing=0, eps=1, bounds=UNIT * 2).fit(CENTERS, waves(CENTERS))
    with pytest.warns(UserWarning, match="explain the new task badly"):
        model.fine_tune(CENTERS, CENTERS[:, 0] + CENTERS[:, 1] ** 2)


def test_other_inputs_are_refused_in_frames_and_tables():
    frame, y = pd.DataFrame(CENTERS, columns=["a", "b"]), waves(CENTERS)
    model = UniformRegressor(q=4, smoothing=0).fit(frame, y)
    for new in ((frame[["b", "a"]], y), (CENTERS[:, :1], y), (denoise(frame[["b", "a"]], y, q=4),)):
        with pytest.raises(ValueError, match="same inputs, in the same order"):
            model.fine_tune(*new)


def test_samples_in_another_coordinate_system_are_refused(tmp_path):
    pytest.importorskip("pyproj")
    pd.DataFrame({"x": CENTERS[:, 0], "z": 1.0}).to_parquet(tmp_path / "a.parquet")

    def samples(crs):
        return open_samples(tmp_path / "a.parquet", inputs=["x"], target="z", crs=crs)

    model = UniformRegressor(q=4, smoothing=0).fit(samples("EPSG:32610"))
    assert model.crs == model.fine_tune(samples(None)).crs_ == "EPSG:32610"
    with pytest.raises(ValueError, match=r"(?s)model is .*new samples is "):
        model.fine_tune(samples("EPSG:32611"))
