import shutil
import subprocess
from importlib.resources import as_file, files

import dask
import numpy as np
import pytest

from dask_uat import Encoder, RandomFeatureRegressor
from dask_uat.network.encoding import spread_codes
from tests.network.backend import strict_cupy
from tests.network.backend.devices import GPUS, device  # noqa: F401

on_gpus = pytest.mark.parametrize("device", GPUS, indirect=True)


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="no CUDA compiler")
def test_the_cuda_source_compiles_and_the_stream_has_only_exact_operations(tmp_path):
    with as_file(files("dask_uat.network.backend") / "kernels.cu") as source:
        command = ["nvcc", "--ptx", "--fmad=false", "--ftz=true", source, "-o", tmp_path / "k.ptx"]
        subprocess.run(command, check=True)
    _, normals, screen = (tmp_path / "k.ptx").read_text().split(".entry ")
    assert normals.startswith("fill_normals")
    assert screen.startswith("screen")
    assert "sqrt.rn" in normals
    assert "div.rn" in normals
    assert "fma." not in normals
    assert "approx" not in normals


@on_gpus
@pytest.mark.parametrize(
    ("width", "method", "codes"),
    [
        (2**18, "projected", spread_codes(6, 0)),
        (3000, "projected", spread_codes(300, 0)),
        (1001, "projected", spread_codes(4, 0)[[0, 1, 1, 2, 3]]),
        (1501, "dense", spread_codes(7, 0)),
        (64, "dense", spread_codes(1, 0)),
        (64, "dense", np.zeros((2, 3))),
    ],
)
def test_the_design_is_the_cpus(device, width, method, codes):  # noqa: F811
    expected = Encoder(width, method=method).design(codes)
    with dask.config.set({"uat.task-memory": "8MiB"}):
        design = Encoder(width, method=method, device=device).design(codes)
    np.testing.assert_allclose(design, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("device", GPUS[1:], indirect=True)
@pytest.mark.parametrize(("width", "method"), [(1e8, "projected"), (2**17, "dense")])
def test_a_wide_design_is_the_cpus(device, width, method):  # noqa: F811
    codes = spread_codes(32, 0)
    design = Encoder(width, method=method, device=device).design(codes)
    np.testing.assert_allclose(design, Encoder(width, method=method).design(codes), 0, 1e-9)


@on_gpus
@pytest.mark.parametrize("n_rows", [10, 700])
def test_the_baseline_is_the_cpus(device, n_rows):  # noqa: F811
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((n_rows, 3)), rng.random((n_rows, 2)), rng.random(n_rows)
    on_gpu, on_cpu = (
        RandomFeatureRegressor(40, 2, 20, 1e-6, where).fit(X, y, weights).predict(X)
        for where in (device, "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-9)


@strict_cupy.needs_compiler
def test_only_small_results_leave_the_device():
    with strict_cupy.installed():
        Encoder(64, device="gpu").check(1, 1)
        strict_cupy.launches.clear(), strict_cupy.downloads.clear()
        Encoder(2**18, device="gpu").design(spread_codes(6, 0))
        Encoder(999, method="dense", device="gpu").design(spread_codes(6, 0))
    assert set(strict_cupy.launches) == {"fill_normals", "screen"}
    assert set(strict_cupy.downloads) == {(6, 6), (6, 5)}


def test_the_stand_in_refuses_to_mix_arrays():
    on_device, on_host = strict_cupy.zeros((2, 2)), np.zeros((2, 2))
    for mix in (lambda: on_device @ on_host, lambda: on_host + on_device):
        with pytest.raises(TypeError):
            mix()
    with pytest.raises(TypeError, match="on the host"):
        np.linalg.qr(on_device)
