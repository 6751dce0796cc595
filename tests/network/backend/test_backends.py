"""Both back ends against plain NumPy: the GPU's on the stand-in, and on a GPU if there is one."""

import numpy as np
import pytest

from dask_uat.network.backend import backend_for, cpu
from dask_uat.network.backend.stream import Stream
from tests.network.backend.devices import ALL, device  # noqa: F401

pytestmark = pytest.mark.parametrize("device", ALL, indirect=True)
STREAM = Stream(2**63 + 11, 4)


@pytest.fixture
def backend(device):  # noqa: F811
    return backend_for(device)


def sparse(shape, share):
    rng = np.random.default_rng(0)
    return rng.random(shape) * (rng.random(shape) < share)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(0, 4), (3, 0), (1, 1), (9001, 34)])
def test_normals_are_the_cpus_bit_for_bit(backend, n_rows, n_columns):
    rows = np.arange(n_rows) * (2**20 + 1)
    drawn = backend.to_host(backend.normals(STREAM, backend.to_device(rows), n_columns))
    assert drawn.shape == (n_columns, n_rows)
    assert drawn.tobytes() == cpu.normals(STREAM, rows, n_columns).tobytes()


def test_screen(backend):
    weights = np.tril(np.random.default_rng(0).normal(size=(12, 32)), 9).astype(np.float32)
    rows = range(2**32 - 700, 2**32 + 601)
    highest = (weights @ cpu.normals(STREAM, np.array(rows), 32)).max(axis=0)
    assert np.abs(highest - 7).min() > 1e-4
    kept = backend.to_host(backend.screen(STREAM, rows, backend.to_device(weights), 7.0))
    np.testing.assert_array_equal(kept, np.array(rows)[highest > 7])


@pytest.mark.parametrize(("first", "count"), [(0, 5), (3, 1030), (1026, 1)])
def test_add_product(backend, first, count):
    rows, weights = np.arange(40) * 2**30, sparse((5, 40), 0.2)
    out = backend.to_device(np.ones((5, count)))
    backend.add_product(STREAM, backend.to_device(rows), backend.to_device(weights), first, out)
    expected = 1 + weights @ cpu.normals(STREAM, rows, first + count)[first:].T
    np.testing.assert_allclose(backend.to_host(out), expected, atol=1e-13)


@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_add_gram(backend, share):
    values, gram = sparse((30, 200), share), backend.to_device(np.ones((30, 30)))
    backend.add_gram(backend.to_device(values), gram)
    np.testing.assert_allclose(np.tril(backend.to_host(gram)), np.tril(1 + values @ values.T))


@pytest.mark.parametrize("n_rows", [0, 2, 50])
def test_fold_rows(backend, n_rows):
    factor, block = np.triu(sparse((9, 9), 1)), sparse((n_rows, 9), 1)
    expected = factor.T @ factor + block.T @ block
    folded = backend.to_host(backend.fold_rows(*map(backend.to_device, (factor, block))))
    np.testing.assert_allclose(folded.T @ folded, expected)
    assert not np.tril(folded, -1).any()
