import numpy as np
import pytest

from dask_uat.network.backend import cpu
from dask_uat.network.backend.stream import Stream
from dask_uat.network.encoding import spread_codes
from dask_uat.network.encoding.layers import screening_test


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("length", [1, 5, 32])
def test_screening_keeps_a_neuron_that_barely_fires(scale, length):
    stream, rows = Stream(0, 1), np.arange(512)
    inputs = spread_codes(3, 0)[:, :length] * scale
    highest = (inputs @ cpu.normals(stream, rows, length)).max(axis=0)
    for row in np.argsort(highest)[-100:]:
        bias = np.nextafter(highest[row], 0)
        kept = cpu.screen(stream, range(512), *screening_test(inputs, bias))
        assert set(rows[highest > bias]) <= set(kept) <= set(rows[highest > 0.999 * bias])
