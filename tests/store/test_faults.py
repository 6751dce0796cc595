"""Saves that overlap or are interrupted, odd paths, and stores that claim more than they hold."""

import itertools
import json
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pytest
from numcodecs import Zstd

from dask_uat import denoise, load, store
from dask_uat.store import Record, writing
from dask_uat.store.atomic import claimed, drafted
from dask_uat.store.location import Location
from tests.reference import assert_same_table, noisy_waves

VERSION_1 = Path(__file__).parent / "formats/v1/table.zarr"


def save(path, number, options=None, overwrite=True):
    record = Record({}, {"a": np.full(3, number)})
    store.write(path, "toy", record, overwrite=overwrite, storage_options=options)


def saved(path, options=None):
    return store.read(path, options)[1].arrays["a"][0]


def before_write(monkeypatch, step, action):
    """Run ``action`` just before the save's file number ``step``, of four, is written."""
    put, steps = writing.put, itertools.count()

    def late_put(*arguments):
        if next(steps) == step:
            action()
        put(*arguments)

    monkeypatch.setattr(writing, "put", late_put)


@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_save_inside_another_leaves_one_whole(step, is_remote, tmp_path, monkeypatch, request):
    folder, options = request.getfixturevalue("bucket") if is_remote else (tmp_path, None)
    save(path := f"{folder}/s", 0, options)
    before_write(monkeypatch, step, lambda: save(path, 2, options))
    save(path, 1, options)
    assert saved(path, options) == 1
    assert len(Location.of(path, options).entries()) == 2


def test_of_two_first_saves_the_slower_is_refused(tmp_path, monkeypatch):
    before_write(monkeypatch, 1, lambda: save(tmp_path / "s", 2, overwrite=False))
    with pytest.raises(FileExistsError, match="overwrite"):
        save(tmp_path / "s", 1, overwrite=False)
    assert saved(tmp_path / "s") == 2


@pytest.mark.parametrize("name", ["s.zarr", "s.zip"])
def test_a_crowd_of_writers_and_readers_always_sees_a_whole_store(name, tmp_path):
    def save_and_read(number):
        save(tmp_path / name, number)
        return saved(tmp_path / name)

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(save_and_read, range(40))) <= set(range(40))
    assert len(list(tmp_path.rglob("save-*"))) <= 1


@pytest.mark.parametrize("step", range(4))
def test_ctrl_c_during_a_first_save_leaves_nothing(step, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    before_write(monkeypatch, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "s", 1)
    assert list(tmp_path.iterdir()) == []


def test_a_killed_first_save_is_not_called_damaged_and_is_cleared(tmp_path):
    program = (
        "import os, sys; from dask_uat import store;"
        "store.write(sys.argv[1], 't', store.Record({}, {}, parts={'a': store.Record({}, {})}),"
        "overwrite=False, finish=lambda _: os._exit(0))"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "s"], check=True)
    with pytest.raises(FileNotFoundError, match="no save to it has finished"):
        load(tmp_path / "s")
    save(tmp_path / "s", 1, overwrite=False)
    assert len(list((tmp_path / "s").iterdir())) == 2


@pytest.mark.parametrize(
    "name", ["a::b.zarr", "~.zarr", "[a]*.zip", "file:a", "zip::b.zip", "~root"]
)
def test_a_local_path_is_literal(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = denoise(*noisy_waves(50), q=2, checkpoint=f"{name}.checkpoint")
    table.save(name)
    table.save(name, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, f"{name}.checkpoint"]
    assert_same_table(load(name), table)


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save("~/s.zip", 1)
    assert saved(tmp_path / "s.zip") == 1


def test_a_mistyped_url_makes_no_bucket(bucket):
    _, options = bucket
    with pytest.raises(FileNotFoundError, match="bucket mistyped does not exist"):
        save("s3://mistyped/s.zarr", 1, options)
    with pytest.raises(FileNotFoundError, match="bucket mistyped does not exist"):
        writing.put(Location.of("s3://mistyped/a/b", options), b"")
    assert not fsspec.filesystem("s3", **options).exists("mistyped")


def test_two_uploads_of_a_folder_do_not_mix(bucket):
    location = Location.of(f"{bucket[0]}/grid.zarr", bucket[1])
    with claimed(location), pytest.raises(FileExistsError, match="Another process"):  # noqa: SIM117
        with drafted(location, lambda: None) as draft:
            draft.mkdir()
    assert not location.exists()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("length", [10**9, 10**15])
@pytest.mark.parametrize("chunk", [None, 2**20, 10**9])
def test_a_false_shape_is_refused_before_it_is_summed(
    version, length, chunk, tmp_path, monkeypatch
):
    path = tmp_path / "s"
    shutil.copytree(VERSION_1, path) if version == 1 else load(VERSION_1).save(path)
    (file,) = path.glob("*/count/zarr.json")
    metadata = json.loads(file.read_text()) | {"shape": [length]}
    if chunk:
        metadata["chunk_grid"]["configuration"]["chunk_shape"] = [chunk]
    file.write_text(json.dumps(metadata))
    monkeypatch.setattr(store.reading, "checksum", lambda *_: pytest.fail("it was all read"))
    with pytest.raises(ValueError, match="s is damaged"):
        load(path)


def test_a_chunk_that_holds_more_than_its_shape_is_refused(tmp_path):
    (file,) = shutil.copytree(VERSION_1, tmp_path / "s").glob("*/count/c/0")
    file.write_bytes(Zstd().encode(bytes(2**24)))
    with pytest.raises(ValueError, match=r"s is damaged.*too small"):
        load(tmp_path / "s")


def test_a_zip_member_is_inflated_no_further_than_is_needed(tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("large", bytes(2**22))
    with store.files.Files.opened(Location.of(tmp_path / "s.zip")) as files:
        assert files.read("large", 9) == bytes(9)
