import dask
import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream

from dask_uat import Encoder, RandomFeatureRegressor, UniformRegressor
from dask_uat.network.backend.placement import share_out
from dask_uat.network.encoding import spread_codes
from tests.network.backend import strict_cupy
from tests.network.backend.devices import has_gpu

CODES = spread_codes(6, 0)


def test_no_gpu_is_an_error():
    if has_gpu():
        pytest.skip("this machine has a GPU")
    encoder = Encoder(4096, device="gpu")
    for call in (encoder.design, encoder.spectra, encoder.features):
        with pytest.raises(ValueError, match=r"needs CuPy and a CUDA GPU.*device='cpu'"):
            call(CODES)
    with pytest.raises(ValueError, match="needs CuPy"):
        RandomFeatureRegressor(device="gpu").fit([[0.0], [1.0]], [0.0, 1.0])


def test_a_cluster_with_no_gpu_worker_is_an_error_and_not_a_hang(client):
    with pytest.raises(ValueError, match=r"2 workers.*--resources GPU=1"):
        Encoder(4096, device="gpu").design(CODES)


@strict_cupy.needs_compiler
def test_gpu_tasks_run_on_the_worker_that_offers_one():
    X = np.random.default_rng(0).random((100, 2))
    expected = Encoder(2**20).design(CODES)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        chosen = sorted(client.nthreads())[1]

        async def offer_gpu(dask_worker):
            await dask_worker.set_resources(GPU=1)

        client.run(offer_gpu, workers=[chosen])
        if not has_gpu_on(client, chosen):
            with pytest.raises(ValueError, match="needs CuPy"):
                Encoder(64, device="gpu").design(CODES)
        client.run(strict_cupy.install, workers=[chosen])
        with get_task_stream() as stream:
            design = Encoder(2**20, device="gpu").design(CODES)
            Encoder(500, method="dense", device="gpu").design(CODES)
            RandomFeatureRegressor(8, device="gpu").fit(X, X[:, 0])

        # With a second worker on the node, each has a GPU to itself.
        client.run(offer_gpu)
        client.run(strict_cupy.install)
        Encoder(2**20, device="gpu").design(CODES)
        used = client.run(lambda: strict_cupy.devices_used)
        assert sorted(map(sorted, used.values())) == [[0], [1]]
    names = ("first-layer", "second-layer", "features")
    placed = [record for record in stream.data if key_split(record["key"]) in names]
    assert {key_split(record["key"]) for record in placed} == set(names)
    assert len(placed) > 4
    assert {record["worker"] for record in placed} == {chosen}
    np.testing.assert_allclose(design, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (["xy", "xy", "xy"], [0, 1, 0]),
        (["x", "y"], [0, 0]),  # As SLURM and Kubernetes hand them out.
        (["yx", "xy"], [0, 0]),  # As dask-cuda does: the first is the worker's own.
        (["xy", "x"], [1, 0]),
    ],
)
def test_workers_share_a_nodes_gpus_evenly(visible, expected):
    assert share_out(dict(enumerate(visible))) == dict(enumerate(expected))


@pytest.mark.parametrize("estimator", [UniformRegressor, RandomFeatureRegressor])
def test_a_missing_compiler_shows_before_any_pass(estimator, monkeypatch):
    def no_compiler(*_, **__):
        raise RuntimeError("CuPy failed to load libnvrtc.so.12")

    monkeypatch.setattr(strict_cupy, "RawKernel", no_compiler)
    monkeypatch.setattr(dask, "compute", lambda *_, **__: pytest.fail("a pass ran"))
    with strict_cupy.installed(), pytest.raises(ValueError, match=r"test launch .*libnvrtc"):
        estimator(device="gpu").fit([[0.0], [1.0]], [0.0, 1.0])


def has_gpu_on(client, worker):
    def probe():
        with dask.config.set(scheduler="sync"):
            return has_gpu()

    return client.run(probe, workers=[worker])[worker]
