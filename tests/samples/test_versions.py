"""Storage that changes while it is in use."""

import os
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from dask_uat import open_samples
from dask_uat.samples import as_samples
from tests.samples.reading import read

NAMES = {"inputs": "x", "target": "z"}
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.nc": lambda frame, path: frame.to_xarray().to_netcdf(path),
}
FRAME = pd.DataFrame({"x": [1.0, 2.0], "z": [3.0, 4.0]})
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.mark.parametrize("name", WRITERS)
def test_a_replaced_file_has_another_version_and_is_not_read(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name), WRITERS[name](FRAME + 1, tmp_path / "new")
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    samples = open_samples(tmp_path / name, **NAMES)
    before = samples.version()
    assert before == samples.version() is not None
    os.replace(tmp_path / "new", tmp_path / name)
    assert samples.version() != before
    with pytest.raises(ValueError, match=f"{name} has changed since it was opened"):
        read(samples)


@pytest.mark.parametrize("where", ["folder", "memory", "fsspec"])
def test_a_deleted_chunk_changes_the_version_and_draws_a_warning(tmp_path, where):
    chunks = {}
    store = {"folder": tmp_path, "memory": chunks, "fsspec": f"memory://{tmp_path.name}"}[where]
    group = zarr.open_group(store, mode="w")
    for name in FRAME:
        group.create_array(name, data=FRAME[name].to_numpy(), chunks=(1,))
    both = [open_samples(group, **NAMES), as_samples(group["x"], group["z"])]
    versions = [samples.version() for samples in both]
    assert all(np.array_equal(read(samples), FRAME) for samples in both)
    # A chunk of the fill value is not stored.
    group["z"][1] = 0
    for samples, before in zip(both, versions, strict=True):
        assert samples.version() != before
        with pytest.warns(UserWarning, match="does not store 1 of"):
            read(samples)


def test_the_file_behind_an_xarray_object_has_a_version(tmp_path):
    FRAME.to_xarray().to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as data:
        samples = open_samples(data, **NAMES)
        before = samples.version()
        os.utime(tmp_path / "a.nc", (1, 1))
        assert samples.version() != before
        assert open_samples(data.load(), **NAMES).version() is None


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_rows_appended_after_consolidation_are_read(tmp_path, zarr_format):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=zarr_format)
    group["x"], group["inner/z"] = np.ones(2), np.ones(2)
    zarr.consolidate_metadata(tmp_path, "inner"), zarr.consolidate_metadata(tmp_path)
    early = open_samples(tmp_path, inputs="x", target="inner/z")
    for name in ("x", "inner/z"):
        zarr.open_array(tmp_path / name, mode="a").append(np.ones(1))
    zarr.create_array(tmp_path / "w", data=np.ones(3), zarr_format=zarr_format)
    stale = zarr.open_group(tmp_path, mode="r")
    assert stale["x"].shape == (2,)
    for source in (tmp_path, stale):
        assert read(open_samples(source, inputs="x", target="inner/z", weight="w")).shape == (3, 3)
    assert as_samples(stale["x"], stale["inner/z"]).n_rows == 3
    with pytest.raises(ValueError, match="changed since it was opened"):
        read(early)


def test_a_store_on_the_web_takes_only_names_from_its_consolidated_metadata(tmp_path):
    pytest.importorskip("aiohttp", reason="needs aiohttp")
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group["x"], group["z"] = np.ones(2), np.ones(2)
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    group["x"].append(np.ones(1)), group["z"].append(np.ones(1))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        samples = open_samples(f"http://127.0.0.1:{server.server_port}/a.zarr", **NAMES)
        assert read(samples).shape == (3, 2)
        before = samples.stamps(samples.runs(2))
        group["z"][2] = 5
        after = samples.stamps(samples.runs(2))
        server.shutdown()
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)
