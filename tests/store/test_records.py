import pickle
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis.extra import numpy as arrays

from dask_uat import store
from dask_uat.store import Record
from dask_uat.store.packing import pack, unpack

TYPES = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
NAMES = ["s.zarr", "s.zip"]


def numbered(number):
    return Record({"number": number}, {"ids": np.arange(9) * number, "v": np.ones((9, 2), "f4")})


def assert_same(found, expected):
    assert (found.fields, list(found.arrays)) == (expected.fields, list(expected.arrays))
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, strict=True)
        assert found.arrays[name].dtype.byteorder in "=|"


@pytest.mark.parametrize("name", NAMES)
def test_every_type_and_shape_comes_back(name, tmp_path):
    numbers = {type_: np.arange(12).reshape(3, 2, 2).astype(type_) for type_ in TYPES}
    numbers |= {"none": np.empty((0, 3)), "flat": np.empty((3, 0)), "by/column": np.eye(3, 2).T}
    numbers |= {"zeros": np.zeros(5), "chunks": np.arange(2**20 + 9)}
    record = Record({"a": [1, None]}, numbers, {"rows": np.int64(3), "error": np.inf})
    store.write(tmp_path / name, "toy", record, overwrite=False)
    kind, found = store.read(tmp_path / name)
    assert_same(found, record)
    assert_same(unpack(pack(record)), record)
    header = store.peek(tmp_path / name)
    assert (kind, header.kind, header.summary) == ("toy", "toy", {"rows": 3, "error": np.inf})
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).is_file() == name.endswith(".zip")
    source = tmp_path / name if name == "s.zarr" else zarr.storage.ZipStore(tmp_path / name)
    by_zarr = zarr.open_group(source, mode="r")[f"{header.current}/chunks"]
    np.testing.assert_array_equal(by_zarr, numbers["chunks"])


@given(arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(), 20))
def test_sorted_integers_survive_steps_that_overflow(numbers):
    ids = np.sort(numbers)
    assert unpack(pack(Record({}, {"ids": ids}))).arrays["ids"].tolist() == ids.tolist()


def test_parts_are_small():
    ids = np.flatnonzero(np.random.default_rng(0).random(10**6) < 0.5) + 2**40
    assert len(pack(Record({}, {"ids": ids}))) < 0.4 * len(ids)
    assert len(pack(Record({}, {f"level{n}": np.ones(8, "i1") for n in range(50)}))) < 2000


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_remote", [False, True])
def test_workers_write_and_read_parts(name, is_remote, tmp_path, client, request):
    folder, options = request.getfixturevalue("bucket") if is_remote else (tmp_path, None)
    path = f"{folder}/{name}"
    make = lambda number: Record({"number": number}, {"ids": np.arange(9) * number})  # noqa: E731
    parts = {"0/here": make(0), "lazy": dask.delayed(make)(1), "future": client.submit(make, 2)}
    written = store.write(
        path,
        "toy",
        Record({}, {}, parts=parts),
        overwrite=False,
        storage_options=options,
        finish=lambda fields: Record(fields, {}),
    )
    _, record = store.read(path, options)
    assert record.fields == {name: {"number": number} for number, name in enumerate(parts)}
    assert record.parts == written
    assert len(pickle.dumps(written["lazy"])) < 2000
    for number, part in enumerate(record.parts.values()):
        assert_same(client.submit(part.load).result(), make(number))
        assert part.nbytes == 72

    copies = store.write(path, "toy", record, overwrite=True, storage_options=options)
    assert_same(store.load_parts(copies)["future"], make(2))
    if name == "s.zarr":
        with pytest.raises(ValueError, match="was replaced"):
            written["lazy"].load()
    store.write(path, "toy", numbered(4), overwrite=True, storage_options=options)
    with pytest.raises(ValueError, match="was replaced"):
        copies["lazy"].load()


def test_a_worker_that_cannot_see_the_store_says_so(client):
    lazy = dask.delayed(Record)({}, {})
    with pytest.raises(OSError, match=r"cannot see .*storage that the workers share"):
        store.write("memory://unshared", "toy", Record({}, {}, parts={"a": lazy}), overwrite=True)
    assert store.peek("memory://unshared") is None


def test_a_damaged_part_is_refused_by_name(tmp_path):
    record = Record({}, {}, parts={"a": numbered(1)})
    (part,) = store.write(tmp_path / "s", "toy", record, overwrite=False).values()
    (file,) = tmp_path.glob("s/*/parts/*")
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with pytest.raises(ValueError, match="s is damaged"):
        part.load()
    shutil.rmtree(tmp_path / "s")
    with pytest.raises(FileNotFoundError, match="moved or deleted"):
        part.load()


def test_folders_and_zips_may_be_made_of_each_other(tmp_path):
    record = Record({}, numbered(2).arrays, parts={"a": numbered(1)})
    store.write(tmp_path / "a.zip", "toy", record, overwrite=False)
    with zipfile.ZipFile(tmp_path / "a.zip") as zipped:
        zipped.extractall(tmp_path / "folder.zip")
    shutil.make_archive(tmp_path / "again", "zip", tmp_path, "folder.zip")
    for name in ("folder.zip", "again.zip"):
        _, found = store.read(tmp_path / name)
        assert_same(found, record)
        assert_same(found.parts["a"].load(), numbered(1))
    store.write(tmp_path / "folder.zip", "toy", numbered(3), overwrite=True)
    assert (tmp_path / "folder.zip").is_dir()


def test_a_zip_of_other_things_is_never_replaced_or_loaded(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "photos.zip", "w") as zipped:
        zipped.writestr("a.jpg", "mine")
    with pytest.raises(FileExistsError, match="never replaced"):
        store.write(path, "toy", numbered(1), overwrite=True)
    with pytest.raises(ValueError, match="not a table or model"):
        store.read(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="not a whole zip"):
        store.read(path)


def test_a_store_loads_from_a_web_server_that_lists_nothing(tmp_path):
    pytest.importorskip("aiohttp")

    class NoListing(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(404)

    store.write(tmp_path / "s.zarr", "toy", numbered(2), overwrite=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(NoListing, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            _, found = store.read(f"http://127.0.0.1:{server.server_port}/s.zarr")
        finally:
            server.shutdown()
    assert_same(found, numbered(2))
