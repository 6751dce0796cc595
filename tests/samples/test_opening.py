import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from dask_uat.samples import Schema, as_queries, as_samples, open_samples
from tests.samples.reading import read

FRAME = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0], "depth": [5.0, 6.0]})
NAMES = {"inputs": ["a", "b"], "target": "depth"}


@pytest.fixture
def file(tmp_path):
    FRAME.to_parquet(tmp_path / "survey[1].parquet")
    return tmp_path / "survey[1].parquet"


def test_folders_globs_and_lists_in_natural_order(tmp_path):
    paths = [tmp_path / f"part.{number}.parquet" for number in range(12)]
    for number, path in enumerate(paths):
        FRAME.assign(a=number).to_parquet(path)
    for name in ("_SUCCESS", ".part.0.parquet", "README.txt"):
        (tmp_path / name).write_text("notes")
    for source in (tmp_path, f"file://{tmp_path}/", f"{tmp_path}/*.parquet", paths):
        assert_array_equal(read(open_samples(source, **NAMES), 5)[:, 0], np.repeat(range(12), 2))
    FRAME.to_csv(tmp_path / "copy.csv")
    with pytest.raises(ValueError, match=r"CSV and Parquet.*glob"):
        open_samples(tmp_path, **NAMES)


@pytest.mark.parametrize("name", ["none.csv", "*.nc", ""])
def test_nothing_there(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=str(tmp_path)):
        open_samples(tmp_path / name, **NAMES)


def test_the_format_of_an_unnamed_file_is_in_its_signature(file):
    assert_array_equal(read(open_samples(file.rename(file.parent / "data"), **NAMES)), FRAME)


def test_a_relative_path_on_worker_processes(file, monkeypatch, client):
    monkeypatch.chdir(file.parent)
    assert_array_equal(read(open_samples(file.name, **NAMES)), FRAME)


def test_a_wrong_name_lists_the_columns(file):
    for inputs in ("a", None):
        with pytest.raises(ValueError, match=r"no column 'dept'. It has 'a', 'b', 'depth'"):
            open_samples(file, inputs=inputs, target="dept")
    with pytest.raises(ValueError, match=r"no target.*'depth'"):
        as_samples(open_samples(file, inputs="a"))


def test_case_is_ignored_only_where_that_is_unambiguous(tmp_path):
    (tmp_path / "a.csv").write_text("ab,AB,Depth\n1,2,3\n")
    samples = open_samples(tmp_path / "a.csv", inputs="AB", target="depth", weight="ab")
    assert_array_equal(read(samples), [[2, 3, 1]])
    with pytest.raises(ValueError, match=r"ambiguous.*'ab', 'AB'"):
        open_samples(tmp_path / "a.csv", inputs="Ab")


def test_queries_are_taken_by_name(file):
    schema = Schema(2, 1, input_names=("B", "a"))
    for samples in (open_samples(file), open_samples(file, **NAMES)):
        assert_array_equal(read(as_queries(samples, schema)), FRAME[["b", "a"]])
    with pytest.raises(ValueError, match="'a', 'depth', but the model's are 'B', 'a'"):
        as_queries(open_samples(file, inputs=["a", "depth"]), schema)


def test_queries_of_a_model_with_no_names(file):
    assert_array_equal(read(as_queries(open_samples(file), Schema(3, 1))), FRAME)
    assert_array_equal(read(as_queries(open_samples(file, inputs="b"), Schema(1, 1))), FRAME[["b"]])
    with pytest.raises(ValueError, match=r"inputs=.*'a', 'b', 'depth'"):
        as_queries(open_samples(file), Schema(2, 1))


def test_files_must_agree_on_dates(file):
    FRAME.assign(a=pd.Timestamp(0)).to_parquet(file.parent / "z.parquet")
    with pytest.raises(ValueError, match=r"z\.parquet has .* dates"):
        open_samples(file.parent, **NAMES)


def test_stamps_are_per_file_and_the_same_in_another_process(file):
    FRAME.to_csv(file.parent / "z.csv")
    paths = [str(file), str(file.parent / "z.csv")]
    call = f"open_samples({paths}, **{NAMES}).stamps([range(1), range(1, 2)])"
    script = f"from dask_uat.samples import open_samples; print(*{call})"
    before = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert open_samples(paths, **NAMES).stamps([range(1), range(1, 2)]) == before
    FRAME[:1].to_csv(paths[1])
    after = open_samples(paths, **NAMES).stamps([range(1), range(1, 2)])
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)


def test_a_missing_s3_extra_gives_its_command(monkeypatch):
    def no_s3fs(url):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr(fsspec.core, "url_to_fs", no_s3fs)
    with pytest.raises(ImportError, match=r"pip install .*\[s3\]"):
        open_samples("s3://bucket/a.parquet")


@pytest.fixture
def s3_options(monkeypatch):
    pytest.importorskip("s3fs", reason="needs the extra s3")
    moto = pytest.importorskip("moto.server", reason="needs moto")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = moto.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield {
        "key": "dummy",
        "secret": "dummy-secret",
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    server.stop()


def test_s3_on_worker_processes(tmp_path, s3_options, client):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    for name, values in FRAME.items():
        group.create_array(name, data=values.to_numpy(), chunks=(1,))
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_csv(tmp_path / "a.csv")
    FRAME.to_xarray().to_netcdf(tmp_path / "a.nc")
    FRAME.to_xarray().to_netcdf(tmp_path / "b.nc", format="NETCDF3_CLASSIC")
    s3 = fsspec.filesystem("s3", **s3_options)
    s3.mkdir("samples-test")
    s3.put(f"{tmp_path}/", "samples-test/", recursive=True)

    def opened(name):
        return open_samples(f"s3://samples-test/{name}", **NAMES, storage_options=s3_options)

    for name in ("a.zarr", "*.parquet", "a.csv", "a.nc", "b.nc"):
        samples = opened(name)
        assert_array_equal(read(samples), FRAME)
        assert "dummy" not in repr(samples)
        assert samples.stamps(samples.runs(2)) == opened(name).stamps(samples.runs(2))
    runs = [range(1), range(1, 2)]
    before = opened("a.zarr").stamps(runs)
    s3.rm("samples-test/a.zarr/depth/c/1")
    after = opened("a.zarr").stamps(runs)
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)
    with pytest.warns(UserWarning, match=r"s3://samples-test/a.zarr/depth does not store 1 of"):
        assert_array_equal(read(opened("a.zarr"))[:, 2], [5, 0])
