import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_uat import Encoder, UniformRegressor, load, store
from dask_uat.uniform import support
from tests.reference import lattice, noisy_waves

VERSION_1 = Path(__file__).parents[1] / "store/formats/v1"
DERIVED = {"denoised", "errors", "design"}


def arrays_of(path):
    return store.read(path)[1].arrays


def test_what_is_quick_to_work_out_is_not_stored_and_not_needed_to_predict(tmp_path, monkeypatch):
    model = UniformRegressor(q=20, smoothing=1.5, eps=0.5).fit(*noisy_waves(900))
    model.save(tmp_path / "model")
    assert not DERIVED & set(arrays_of(tmp_path / "model"))
    loaded = load(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.delattr(Encoder, "design")
        patch.delattr(support.smoothed, "smooth_at")
        np.testing.assert_array_equal(loaded.predict(lattice(9)), model.predict(lattice(9)))
        loaded.save(tmp_path / "again")
    assert loaded.to_xarray().identical(model.to_xarray())
    np.testing.assert_array_equal(loaded.design_, model.design_)
    assert loaded.labels_.dtype == model.labels_.dtype


def test_what_is_slow_to_work_out_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(support, "_QUICK_WORK", 100)
    model = UniformRegressor(q=8, smoothing=1, eps=1, width=10_000).fit(*noisy_waves(900))
    model.save(tmp_path / "model")
    assert set(arrays_of(tmp_path / "model")) >= DERIVED
    monkeypatch.delattr(Encoder, "design")
    monkeypatch.delattr(support.smoothed, "smooth_at")
    loaded = load(tmp_path / "model")
    assert loaded.to_xarray().identical(model.to_xarray())
    np.testing.assert_array_equal(loaded.design_, model.design_)


@pytest.mark.parametrize("name", ["model.zarr", "memoriser.zarr"])
def test_a_version_1_model_can_be_saved_again(name, tmp_path):
    old = load(VERSION_1 / name)
    old.save(tmp_path / name)
    new, queries = load(tmp_path / name), pd.DataFrame(lattice(9), columns=["east", "north"])
    for ask in (
        lambda m: m.predict(queries, return_std=True),
        lambda m: m.error_bound(queries, lipschitz=100, sigma=1),
        lambda m: m.design_,
    ):
        np.testing.assert_allclose(ask(new), ask(old), rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(old.design_, arrays_of(VERSION_1 / name)["design"])
    assert new.summary() == old.summary()


def test_heavy_libraries_are_imported_only_where_they_are_used():
    script = """
import sys
import dask_uat.models.streaming, dask_uat.models.strays, dask_uat.models.slopes
assert not {"dask.array", "scipy.linalg"} & set(sys.modules)
import dask_uat.uniform.regressor
assert "dask_uat.network" not in sys.modules
import dask_uat.uniform.fitting, dask_uat.network.encoding
assert not {"dask.array", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
