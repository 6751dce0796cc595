import os
import pickle
import warnings

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

from dask_uat import denoise
from dask_uat.samples import as_samples, open_samples
from dask_uat.samples.arrays import zarr_array
from dask_uat.samples.arrays.plain_chunks import plain_format
from tests.samples.reading import read

VALUES = np.random.default_rng(0).random((50, 3)).astype(np.float32)
PLAIN = {
    "raw": {"compressors": None},
    "zstd": {},
    "blosc": {"compressors": BloscCodec()},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "v2 raw fortran": {"zarr_format": 2, "compressors": None, "order": "F"},
    "v2 blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "v2 nested": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
}
OTHER = {
    "gzip": {"compressors": GzipCodec()},
    "transposed": {"filters": TransposeCodec(order=(1, 0))},
    "sharded": {"shards": (16, 2)},
    "v2 filtered": {"zarr_format": 2, "filters": numcodecs.Shuffle(4)},
}


@pytest.fixture(params=["direct", "zarr-python"])
def either_path(request, monkeypatch):
    if request.param == "zarr-python":
        monkeypatch.setattr(zarr_array, "plain_format", lambda array: None)


def write_group(path, y, chunks=2, **options):
    group = zarr.open_group(path, mode="w", zarr_format=options.pop("zarr_format", 3))
    options |= {"chunks": (chunks,), "config": {"write_empty_chunks": True}}
    group.create_array("X", data=np.full(len(y), 0.5), **options)
    group.create_array("y", data=np.array(y, dtype=float), **options)
    return group


@pytest.mark.parametrize("name", PLAIN | OTHER)
def test_pipelines(tmp_path, name, either_path):
    array = zarr.create_array(tmp_path, data=VALUES, chunks=(8, 2), **(PLAIN | OTHER)[name])
    assert (plain_format(array) is not None) == (name in PLAIN)
    for n_runs in (1, 7):
        assert_array_equal(read(as_samples(array, VALUES), n_runs), np.c_[VALUES, VALUES])


def test_the_thirteen_stores(data_dir, either_path):
    stores = sorted((data_dir / "zarr").glob("*.zarr"))
    assert len(stores) == 13
    for store in stores:
        expected = np.load(data_dir / "zarr" / "expected" / f"{store.stem}.npy")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The Zarr array .* does not store")
            table = read(open_samples(store))
        values = np.full(expected.shape, -1.0)
        values[tuple(table[:, :-1].astype(int).T)] = table[:, -1]
        assert len(table) == expected.size
        assert_array_equal(values, expected, err_msg=store.name)


def test_large_chunks_are_views_of_one_buffer(tmp_path):
    values = np.arange(2**17, dtype=np.float32).reshape(-1, 2)
    array = zarr.create_array(tmp_path, data=values, chunks=(2**15, 2))
    blocks = as_samples(array, values[:, 0]).part(range(2)).blocks()
    first = next(blocks)
    assert_array_equal(first.inputs[1], values[: 2**15, 1])
    second = next(blocks)
    assert_array_equal(second.inputs[1], values[2**15 :, 1])
    assert second.inputs[1].dtype == np.float32
    assert np.shares_memory(first.inputs[1], second.inputs[1])


def test_a_storage_fill_is_not_a_missing_value(tmp_path):
    write_group(tmp_path, [0, 0, 3], zarr_format=2, fill_value=0)
    table = denoise(open_samples(tmp_path), q=1, bounds=[(0, 1)])
    assert (table.count[0], table.mean[0]) == (3, 1)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_an_absent_chunk_is_the_fill_value_with_one_warning(
    tmp_path, either_path, on_cluster, request
):
    if on_cluster:
        request.getfixturevalue("client")
    write_group(tmp_path, [1, 2, 3, 4], fill_value=7)
    (tmp_path / "y/c/1").unlink()
    with pytest.warns(UserWarning, match="does not store") as caught:
        table = denoise(open_samples(tmp_path), q=1)
    assert len([each for each in caught if f"{tmp_path}/y" in str(each.message)]) == 1
    assert table.mean[0] == (1 + 2 + 7 + 7) / 4


def test_tasks_report_absent_chunks_of_an_array_too_large_to_list(
    tmp_path, either_path, monkeypatch, client
):
    monkeypatch.setattr(zarr_array, "MAX_LISTED_CHUNKS", 1)
    write_group(tmp_path, [1, 2, 3, 4])
    (tmp_path / "y/c/1").unlink()
    with pytest.warns(UserWarning, match="/y does not store"):
        assert_array_equal(read(open_samples(tmp_path))[:, 1], [1, 2, 0, 0])


def test_a_piece_is_a_whole_shard(tmp_path):
    write_group(tmp_path, range(16), shards=(8,))
    samples = open_samples(tmp_path)
    assert [samples.count_rows(run) for run in samples.runs(100)] == [8, 8]
    assert_array_equal(read(samples)[:, 1], range(16))


@pytest.mark.parametrize("name", ["raw", "zstd", "blosc", "gzip"])
@pytest.mark.parametrize("damage", ["half", "empty", "shorter chunk"])
def test_a_damaged_chunk_is_named(tmp_path, name, damage):
    options = (PLAIN | OTHER)[name]
    write_group(tmp_path / "a", np.random.default_rng(0).random(128), 64, **options)
    write_group(tmp_path / "b", range(32), 32, **options)
    chunk = tmp_path / "a/y/c/1"
    stored = chunk.read_bytes()
    shorter = (tmp_path / "b/y/c/0").read_bytes()
    chunk.write_bytes({"half": stored[: len(stored) // 2], "empty": b""}.get(damage, shorter))
    with pytest.raises(ValueError, match="a/y/c/1"):
        read(open_samples(tmp_path / "a"))


def test_only_the_run_of_a_rewritten_chunk_changes_its_stamp(tmp_path):
    write_group(tmp_path, range(6))
    runs = open_samples(tmp_path).runs(3)
    before = open_samples(tmp_path).stamps(runs)
    os.utime(tmp_path / "y/c/1", (1, 1))
    after = open_samples(tmp_path).stamps(runs)
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, False, True]
    assert not set(open_samples(tmp_path, inputs="y", target="X").stamps(runs)) & set(after)


def test_a_trillion_virtual_rows(tmp_path):
    group = zarr.open_group(tmp_path, mode="w")
    group.create_array("X", shape=(10**12, 2), chunks=(1000, 2), dtype="f4")
    group.create_array("y", shape=(10**12,), chunks=(1000,), dtype="f4")
    samples = open_samples(tmp_path)
    parts = [samples.part(run) for run in samples.runs(4096)]
    assert samples.n_rows == 10**12
    assert len(pickle.dumps(parts[-1])) < 10_000


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_written_by_xarray(tmp_path, zarr_format, either_path):
    times = np.array(["2024-01-01T12", "2024-01-02T12", "NaT"], "M8[ns]")
    data = xr.Dataset(
        {
            "t": ("row", times),
            "a": ("row", np.float32([0, np.nan, 2])),
            "b": ("row", [1030.001, 1000.0, np.nan]),
        }
    )
    packed = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 1000, "_FillValue": -32768}
    encoding = {"a": {"_FillValue": -9999.9}, "b": packed}
    data.to_zarr(tmp_path, zarr_format=zarr_format, encoding=encoding)
    samples = open_samples(tmp_path, inputs="t", target=["a", "b"])
    expected = [[1704110400, 0, 1030.001], [1704196800, np.nan, 1000], [np.nan, 2, np.nan]]
    assert samples.schema.time_inputs == (0,)
    np.testing.assert_allclose(read(samples), expected, rtol=1e-13)


def test_a_relative_store_is_read_from_any_folder(tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    group = write_group("here.zarr", [1, 2, 3])
    for samples in (
        as_samples(group["X"], group["y"]),
        open_samples(group),
        open_samples("here.zarr"),
    ):
        assert_array_equal(read(samples)[:, 1], [1, 2, 3])
