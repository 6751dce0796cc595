"""Commands on S3, against a server of their own on loopback."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.command.running import facts, refused, run
from tests.export.models import surface


@pytest.fixture
def s3(monkeypatch):
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield s3fs.S3FileSystem(key="dummy", secret="12345", endpoint_url=endpoint)
    server.stop()


def test_sources_models_and_outputs_live_on_s3(frame, s3, cluster):
    s3.mkdir("commands")
    s3.put_file("survey.parquet", "commands/survey.parquet")
    flags = " ".join(f"--storage-option {key}={value}" for key, value in s3.storage_options.items())
    source, model = "s3://commands/survey.parquet", "s3://commands/model.zarr"
    workers = f"--scheduler {cluster.scheduler_address}"
    run(
        f"fit {source} --inputs east,north --target depth --q 6,5 --eps 0.5 --smoothing 0 "
        f"--bounds=1000:1030,-7:13 --out {model} {flags} {workers}"
    )
    assert facts(f"info {model} {flags}")["n_samples"] == len(frame)
    run(f"predict model.zarr {source} --out s3://commands/rows.csv {flags}")
    run(
        f"predict {model} survey.parquet --out s3://commands/rows.csv --overwrite {flags} {workers}"
    )
    run(f"grid {model} --out s3://commands/grid.zarr {flags}")

    assert "one step" in refused(f"grid {model} --out s3://commands/grid.zarr --overwrite {flags}")
    assert "the input" in refused(f"predict {model} {source} --out {source} --overwrite {flags}")
    names = [path.partition("/")[2] for path in s3.ls("commands", refresh=True)]
    assert sorted(names) == ["grid.zarr", "model.zarr", "rows.csv", "survey.parquet"]
    rows = pd.read_csv("s3://commands/rows.csv", storage_options=s3.storage_options)
    np.testing.assert_allclose(rows["prediction"], surface().predict(frame[["east", "north"]]))
    grid = xr.open_zarr("s3://commands/grid.zarr", storage_options=s3.storage_options)
    xr.testing.assert_allclose(grid, surface().to_xarray().transpose())
