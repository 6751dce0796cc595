import gc
import os
import uuid
from pathlib import Path

import dask
import fsspec
import pytest
from distributed import Client, LocalCluster
from hypothesis import settings

# On a busy machine a small job may last long enough to add a line to what it prints.
os.environ["DASK_UAT__PROGRESS_INTERVAL"] = "1h"
dask.config.refresh()
# A cluster lasts the whole session, and with the defaults it takes an eighth of a core when idle.
dask.config.set(
    {
        "distributed.worker.profile.enabled": False,
        "distributed.worker.memory.monitor-interval": "1s",
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
        "distributed.admin.system-monitor.gil.enabled": False,
        # Or a worker that is slow to restart on a busy machine is closed, and the tests hang.
        "distributed.deploy.lost-worker-timeout": "5m",
    }
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What the imports made lasts the session, so the garbage collector need not search it."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public sample data."""
    folder = os.environ.get("DASK_UAT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DASK_UAT_DATA does not name the folder of sample data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes of one thread each, on loopback."""
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """The active client, for the length of one test."""
    with Client(cluster) as client:
        yield client


@pytest.fixture(scope="session")
def s3_endpoint():
    pytest.importorskip("s3fs", reason="needs the extra s3")
    moto = pytest.importorskip("moto.server", reason="needs moto")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of a new bucket on a loopback server, and the storage options that reach it."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": s3_endpoint}
    name = f"bucket-{uuid.uuid4().hex}"
    fsspec.filesystem("s3", **options).mkdir(name)
    return f"s3://{name}", options
