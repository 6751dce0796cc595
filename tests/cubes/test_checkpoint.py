import json
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr

from dask_uat import UniformRegressor, denoise, open_samples
from tests.cubes.logged_samples import N_PIECES, Logged, everything
from tests.reference import UNIT, assert_same_table

ROOT = Path(__file__).parents[2]
GRID = {"q": 8, "bounds": UNIT * 2}


@pytest.mark.parametrize("grid", [GRID, {"q": 10**6, "bounds": UNIT * 2}])
def test_a_run_that_dies_reads_only_what_is_left(grid, tmp_path):
    with pytest.raises(RuntimeError, match="died"):
        denoise(Logged(tmp_path / "first", last_read=56), checkpoint=tmp_path / "ck", **grid)
    second = Logged(tmp_path / "second")
    assert_same_table(
        denoise(second, checkpoint=tmp_path / "ck", **grid), denoise(*everything(), **grid)
    )
    assert 0 < len(second.reads()) <= N_PIECES // 4


def test_a_killed_client_resumes_on_worker_processes(client, tmp_path):
    first = Logged(tmp_path / "first", last_read=56)
    first.log.with_suffix(".hang").touch()
    program = (
        "import sys, pickle, distributed, dask_uat;"
        "client = distributed.Client(sys.argv[1]);"
        "samples = pickle.loads(bytes.fromhex(sys.argv[2]));"
        "dask_uat.UniformRegressor(q=8, bounds=[(0, 1)] * 2, checkpoint=sys.argv[3]).fit(samples)"
    )
    arguments = [client.scheduler.address, pickle.dumps(first).hex(), tmp_path / "ck"]
    with subprocess.Popen([sys.executable, "-c", program, *arguments], cwd=ROOT) as process:
        while len(first.reads()) < 56 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    first.log.with_suffix(".hang").unlink()
    assert process.returncode == -signal.SIGKILL
    second = Logged(tmp_path / "second")
    model = UniformRegressor(**GRID, checkpoint=tmp_path / "ck").fit(second)
    assert_same_table(model.table_, denoise(*everything(), **GRID))
    assert len(second.reads()) <= N_PIECES // 4


def test_workers_that_die_lose_and_repeat_nothing(client, tmp_path):
    samples = Logged(tmp_path / "log", kill_once_at=(5, 60))
    assert_same_table(denoise(samples, **GRID), denoise(*everything(), **GRID))
    assert len(list(tmp_path.glob("log.*"))) == 2
    client.wait_for_workers(2)


def test_every_pass_of_an_automatic_fit_is_kept(tmp_path):
    model = UniformRegressor(checkpoint=tmp_path / "ck")
    expected = model.fit(Logged(tmp_path / "first")).predict(everything()[0])
    second = Logged(tmp_path / "second")
    np.testing.assert_array_equal(model.fit(second).predict(everything()[0]), expected)
    assert second.reads() == []


def test_changed_data_and_other_grids_are_refused(tmp_path):
    X, y = everything()
    group = zarr.open_group(tmp_path / "s.zarr", mode="w")
    group.create_array("X", data=X, chunks=(400, 2))
    stored = group.create_array("y", data=y, chunks=(400,))

    def run(**grid):
        return denoise(open_samples(tmp_path / "s.zarr"), checkpoint=tmp_path / "ck", **grid)

    assert_same_table(run(**GRID), run(**GRID))
    with pytest.raises(ValueError, match="another grid"):
        run(q=9, bounds=UNIT * 2)
    stored[0] = 99.0
    with pytest.raises(ValueError, match="data has changed"):
        run(**GRID)


def test_changed_arrays_are_refused(tmp_path):
    X, y = everything()
    denoise(X, y, checkpoint=tmp_path, **GRID)
    y[-1] += 1
    with pytest.raises(ValueError, match="other data"):
        denoise(X, y, checkpoint=tmp_path, **GRID)


def test_damaged_and_newer_checkpoints_are_refused_by_name(tmp_path):
    denoise(*everything(), checkpoint=tmp_path, **GRID)
    part = next(tmp_path.glob("cubes-*/*.npz"))
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{part.name} is damaged"):
        denoise(*everything(), checkpoint=tmp_path, **GRID)
    (tmp_path / "checkpoint.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        denoise(*everything(), checkpoint=tmp_path, **GRID)


def test_a_checkpoint_takes_the_storage_options_of_the_samples(bucket):
    url, options = bucket
    X, y = everything()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    frame.to_parquet(f"{url}/samples.parquet", storage_options=options)
    samples = open_samples(
        f"{url}/samples.parquet", inputs=["a", "b"], target="y", storage_options=options
    )
    for _ in range(2):
        assert_same_table(denoise(samples, checkpoint=f"{url}/ck", **GRID), denoise(X, y, **GRID))
    assert len(fsspec.filesystem("s3", **options).glob(f"{url}/ck/cubes-*/*.npz")) == 1


def test_runs_that_an_earlier_release_left_longitudes_out_of_are_read_again(tmp_path):
    frame, options = pd.DataFrame({"lon": [-110.0, 251]}), {"q": 1, "bounds": [(245, 255)]}
    denoise(frame, [1, 3], **options, checkpoint=tmp_path)
    (path,) = tmp_path.glob("cubes-*/*.npz")
    for n_outside, mean in ((0, 3), (1, 2)):
        tally = [1, 0, n_outside, 0]
        np.savez(path, keys=[0], count=[1], mean=[[3.0]], m2=[[0.0]], tally=tally)
        assert denoise(frame, [1, 3], **options, checkpoint=tmp_path).mean.tolist() == [mean]


def test_a_dask_collection_whose_files_changed_is_refused(tmp_path):
    def mean():
        y = da.from_zarr(tmp_path / "y.zarr")
        return denoise(np.arange(8.0), y, q=1, checkpoint=tmp_path / "checkpoint").mean[0]

    stored = zarr.create_array(tmp_path / "y.zarr", data=np.ones(8), chunks=(2,))
    assert mean() == mean() == 1
    stored[0] = 9
    with pytest.raises(ValueError, match="the data has changed since"):
        mean()
