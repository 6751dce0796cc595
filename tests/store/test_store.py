import errno
import itertools
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.base import clone

from dask_uat import UniformRegressor, denoise, load
from tests.reference import assert_same_table, lattice, noisy_waves

ROOT = Path(__file__).parents[2]
CHANGES = {"os.rename", "os.remove", "os.rmdir"}


@pytest.fixture(scope="module")
def tables():
    return [denoise(*noisy_waves(300, seed), q=5) for seed in range(2)]


@pytest.mark.parametrize("settings", [{}, {"q": np.array([4, 5]), "width": 1e3}, {"q": None}])
def test_a_model_comes_back_whole(settings, tmp_path):
    X, y = noisy_waves(120)
    frame, queries = (pd.DataFrame(x, columns=["a", "b"]) for x in (X, lattice(9)))
    model = UniformRegressor(**settings, eps=1).fit(frame, np.c_[y, -y], X[:, 0])
    for number, saved in enumerate([model, model.fine_tune(frame, y, unseen="nan")]):
        saved.save(tmp_path / f"[{number}].zarr")
        loaded = load(tmp_path / f"[{number}].zarr")
        for ask in (
            lambda m: m.predict(queries, return_std=True, max_distance=0.1),
            lambda m: m.error_bound(queries, lipschitz=6, sigma=0.5),
            lambda m: (m.design_, m.keys_, m.eps_, m.width_, m.diagnostics_, m.feature_names_in_),
            lambda m: clone(m).fit(frame, y).predict(queries),
        ):
            np.testing.assert_equal(ask(loaded), ask(saved))


def test_the_store_holds_nothing_as_wide_as_the_network(tmp_path):
    UniformRegressor(q=3, width=1e6).fit(*noisy_waves(99)).save(tmp_path / "m")
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 50_000


def test_nothing_is_replaced_unasked(tables, tmp_path):
    tables[0].save(tmp_path / "t")
    with pytest.raises(FileExistsError, match="overwrite"):
        tables[1].save(tmp_path / "t")
    assert_same_table(load(tmp_path / "t"), tables[0])
    tables[1].save(tmp_path / "t", overwrite=True)
    assert_same_table(load(tmp_path / "t"), tables[1])
    assert len(list((tmp_path / "t").iterdir())) == 2


def test_other_data_is_never_replaced_or_loaded(tables, tmp_path):
    zarr.open_group(tmp_path / "samples", mode="w").create_array("y", data=np.ones(3))
    (tmp_path / "notes").write_text("mine")
    for path in (tmp_path / "samples", tmp_path / "notes", tmp_path):
        with pytest.raises(FileExistsError, match="never replaced"):
            tables[0].save(path, overwrite=True)
        with pytest.raises(ValueError, match="not a table or model"):
            load(path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load(tmp_path / "nowhere")


def save_and_die(tables, folder):
    """Each child dies just before one more of a save's changes to the disk."""
    for step in range(1000):
        path = folder / str(step)
        tables[0].save(path)
        if child := os.fork():
            if os.waitpid(child, 0)[1] == 0:
                return
            continue
        changes = itertools.count()

        def die(event, arguments, step=step, changes=changes):
            if event in CHANGES and next(changes) == step:
                os._exit(9)

        sys.addaudithook(die)
        tables[1].save(path, overwrite=True)
        os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_save_killed_at_any_point_leaves_a_whole_store(tables, tmp_path):
    pickled = pickle.dumps((tables, tmp_path))
    program = (
        "import pickle, sys; from tests.store.test_store import save_and_die;"
        "save_and_die(*pickle.load(sys.stdin.buffer))"
    )
    subprocess.run([sys.executable, "-c", program], input=pickled, check=True, cwd=ROOT)
    means = [load(path).mean.tolist() for path in tmp_path.iterdir()]
    counts = [means.count(table.mean.tolist()) for table in tables]
    assert min(counts) > 5
    assert sum(counts) == len(means)
    tables[1].save(tmp_path / "9", overwrite=True)
    assert len(list((tmp_path / "9").iterdir())) == 2


def test_a_full_disk_is_a_clear_error(tables, tmp_path, monkeypatch):
    tables[0].save(tmp_path / "t")

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(zarr.Group, "create_array", full)
        with pytest.raises(OSError, match=r"Cannot save to .*No space left"):
            tables[1].save(tmp_path / "t", overwrite=True)
    assert_same_table(load(tmp_path / "t"), tables[0])
    assert len(list((tmp_path / "t").iterdir())) == 2


@pytest.mark.parametrize("damage", ["delete", "truncate"])
def test_damage_to_any_file_is_refused_by_name(damage, tables, tmp_path):
    tables[0].save(tmp_path / "good")
    files = [
        f.relative_to(tmp_path / "good") for f in (tmp_path / "good").rglob("*") if f.is_file()
    ]
    for number, file in enumerate(files):
        copy = shutil.copytree(tmp_path / "good", tmp_path / f"copy{number}")
        (copy / file).unlink() if damage == "delete" else os.truncate(copy / file, 12)
        with pytest.raises(ValueError, match=f"copy{number} is damaged"):
            load(copy)
        tables[1].save(copy, overwrite=True)
        assert_same_table(load(copy), tables[1])


def test_a_newer_format_is_refused_by_name(tables, tmp_path):
    tables[0].save(tmp_path / "t")
    zarr.open_group(tmp_path / "t", mode="r+").attrs["format_version"] = 99
    with pytest.raises(ValueError, match="t has format version 99"):
        load(tmp_path / "t")
