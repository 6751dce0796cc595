"""A fixture that gives the name of a device: the CPU, the stand-in for a GPU, or a real GPU."""

import pytest

from dask_uat.network.backend.placement import require_device
from tests.network.backend import strict_cupy

GPUS = [
    pytest.param("stand-in", marks=strict_cupy.needs_compiler),
    pytest.param("gpu", marks=pytest.mark.gpu),
]
ALL = ["cpu", *GPUS]


def has_gpu():
    try:
        require_device("gpu")
    except ValueError:
        return False
    return True


@pytest.fixture
def device(request):
    if request.param == "stand-in":
        with strict_cupy.installed():
            yield "gpu"
        return
    if request.param == "gpu" and not has_gpu():
        pytest.skip("no CuPy or no CUDA device")
    yield request.param
