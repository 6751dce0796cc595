import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import integrate, stats

from dask_uat import Encoder
from dask_uat.network.backend import cpu
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.network.encoding import job, position_codes, spread_codes
from dask_uat.network.encoding.encoder import plan_for
from dask_uat.network.encoding.graph import encode

both_methods = pytest.mark.parametrize("method", ["projected", "dense"])
CODES = {
    "spread": spread_codes(13, 0),
    "one": spread_codes(1, 0),
    "repeated": spread_codes(4, 0)[[0, 1, 1, 2, 3]],
    "silent": spread_codes(3, 0) * [[1], [0], [1]],
    "crowded": position_codes(np.linspace(0.5, 0.50001, 20)[:, None]),
    "line": position_codes(np.linspace(0, 1, 24)[:, None]),
    "long": np.random.default_rng(0).normal(size=(6, 101)) / 3,
}


def plain_network(width, method, codes, seed):
    """Ψ1, Ψ2 and the design, with every matrix held whole."""

    def gaussian(matrix, n_rows, n_columns):
        return cpu.normals(Stream(seed, matrix), np.arange(n_rows), n_columns).T

    def activate(sums):
        return np.maximum(sums - job.sparse_bias(width), 0) / np.sqrt(width * width**-0.5)

    def root(features):
        return np.linalg.cholesky(features.T @ features).T

    n = len(codes)
    first = activate(gaussian(Matrix.FIRST_LAYER, width, codes.shape[1]) @ codes.T)
    if method == "dense":
        second = activate(gaussian(Matrix.DENSE_SECOND_LAYER, width, width).T @ first)
        embedded = gaussian(Matrix.DENSE_PROJECTION, width, n - 1).T @ second
    else:
        second = activate(gaussian(Matrix.SECOND_LAYER, width, n) @ root(first))
        embedded = gaussian(Matrix.PROJECTION, n - 1, n) @ root(second)
    return first, second, np.column_stack([np.ones(n), embedded.T / np.sqrt(n - 1)])


@pytest.mark.parametrize("width", [1, 4, 4096, 10**9, 2**62])
def test_the_bias_gives_the_second_moment(width):
    bias = job.sparse_bias(width)
    moment, _ = integrate.quad(lambda x: x * x * stats.norm.pdf(x + bias), 0, 12, epsabs=0)
    assert moment == pytest.approx(width**-0.5, rel=1e-9)


@pytest.mark.parametrize(
    ("width", "method", "n_codes"),
    [(2**18 + 3, "projected", 9), (2500, "projected", 300), (2051, "dense", 9)],
)
def test_equals_the_plain_network(width, method, n_codes):
    codes, encoder = spread_codes(n_codes, 1), Encoder(width, method=method, random_state=5)
    first, second, design = plain_network(width, method, codes, 5)
    np.testing.assert_allclose(encoder.design(codes), design, atol=1e-12)
    for layer, features, spectrum in zip(
        (1, 2), (first, second), encoder.spectra(codes), strict=True
    ):
        np.testing.assert_allclose(encoder.features(codes, layer), features, atol=1e-12)
        np.testing.assert_allclose(spectrum, np.linalg.svd(features, compute_uv=False))


def test_pinned_designs():
    """Stored models rest on these: a change here is a change of the format."""
    pinned = {
        "projected": [1.0, 0.417842910113, 0.008588087845],
        "dense": [1.0, 1.478830111979, 0.764821078302],
    }
    for method, row in pinned.items():
        design = Encoder(4096, method=method, random_state=1).design(spread_codes(3, 1))
        np.testing.assert_allclose(design[2], row, rtol=0, atol=1e-11)


@both_methods
@pytest.mark.parametrize("name", CODES)
@pytest.mark.parametrize("width", [5, 1001])
def test_the_weights_reproduce_the_design(method, name, width):
    encoder, codes = Encoder(width, method=method), CODES[name]
    w = encoder.weights(codes)
    hidden = np.maximum(np.maximum(codes @ w["W1"].T + w["b1"], 0) @ w["W2"].T + w["b2"], 0)
    np.testing.assert_allclose(hidden @ w["projection"].T, encoder.design(codes)[:, 1:], atol=1e-10)


def test_the_projected_weights_are_gaussian():
    w = Encoder(400).weights(spread_codes(60, 0))
    assert stats.kstest(w["W2"].ravel() * 400**0.25, "norm").pvalue > 0.001
    assert stats.kstest(w["projection"].ravel() * np.sqrt(59), "norm").pvalue > 0.001


@both_methods
@pytest.mark.parametrize("name", CODES)
def test_tasks_and_blocks_do_not_change_the_design(method, name, monkeypatch):
    encoder = Encoder(1500 if method == "dense" else 2**18, method=method)
    expected = encoder.design(CODES[name])
    monkeypatch.setattr(job, "_LEAST_TASK_WORK", 1)
    with dask.config.set({"uat.task-memory": "400kB", "num_workers": 11, "scheduler": "sync"}):
        np.testing.assert_allclose(encoder.design(CODES[name]), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("width", "method"), [(2**21, "projected"), (12_000, "dense")])
def test_worker_processes_give_the_same_results(client, width, method):
    encoder, codes = Encoder(width, method=method), CODES["spread"]
    design, column_sums = encoder.design(codes), encoder.features(codes).sum(axis=0).compute()
    with dask.config.set(scheduler="threads"):
        np.testing.assert_allclose(design, encoder.design(codes), rtol=0, atol=1e-9)
        np.testing.assert_allclose(column_sums, encoder.features(codes).sum(axis=0))


def test_dense_and_projected_agree_in_law():
    codes = position_codes(np.linspace(0, 1, 5)[:, None])

    def statistics(method, seed):
        lazy = encode(plan_for(Encoder(200, method=method, random_state=seed), 5, 2), codes)
        design, factor = dask.compute(lazy.design, lazy.second_factor, scheduler="sync")
        e, gram = design[:, 1:], factor.T @ factor
        smallest = np.linalg.svd(design, compute_uv=False)[-1]
        return e[0, 0], e[4, 3], np.sum(e**2), e[1] @ e[2], smallest, gram[0, 0], gram[3, 4]

    dense = [statistics("dense", seed) for seed in range(400)]
    projected = [statistics("projected", seed) for seed in range(400, 800)]
    assert stats.ks_2samp(dense, projected).pvalue.min() > 0.005


def test_the_spectrum_approaches_one():
    narrow, wide = (Encoder(width).spectra(spread_codes(8, 0))[1] for width in (1e3, 4e6))
    assert np.abs(wide - 1).max() < np.abs(narrow - 1).max() / 2


@pytest.mark.parametrize("width", [1e9, 1e12, 1e18])
@pytest.mark.parametrize("layer_inputs", [32, 1e6])
def test_tasks_stay_in_the_thousands(width, layer_inputs):
    runs = plan_for(Encoder(width), 32, 32).split(layer_inputs)
    assert len(runs) <= job.MAX_TASKS
    assert sum(map(len, runs)) == runs[-1].stop == width


def test_the_graph_of_a_trillion_neurons_is_small():
    assert len(encode(plan_for(Encoder(1e12), 32, 32), spread_codes(32, 0)).design.dask) < 5000


def test_features_are_lazy_and_rows_past_2_to_the_32_can_be_read():
    codes, width = spread_codes(2, 0), 2**33
    features = Encoder(width).features(codes, layer=1)
    assert isinstance(features, da.Array)
    assert features.shape == (width, 2)
    rows = np.arange(width - 50_000, width)
    sums = (codes @ cpu.normals(Stream(0, Matrix.FIRST_LAYER), rows, 32)).T
    expected = np.maximum(sums - job.sparse_bias(width), 0) / width**0.25
    assert expected.any()
    np.testing.assert_allclose(features[-50_000:].compute(), expected, atol=1e-15)


@pytest.mark.parametrize(
    ("width", "method", "n_codes"),
    [(2**21, "projected", 32), (4096, "projected", 200), (12_000, "dense", 32)],
)
def test_a_task_keeps_to_its_budget(width, method, n_codes):
    encoder, codes = Encoder(width, method=method), spread_codes(n_codes, 0)
    encoder.design(codes)
    with dask.config.set({"uat.task-memory": "2MiB", "scheduler": "sync", "num_workers": 1}):
        tracemalloc.start()
        encoder.design(codes)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2 * 2**20


def test_a_job_that_cannot_fit_is_refused_with_a_budget_that_would_do():
    Encoder(8192).check(2048, 32)
    with pytest.raises(ValueError, match=r"4,096 classes needs .* 256.00 MiB.*'\d+MiB'") as error:
        Encoder(1e12).design(spread_codes(4096, 0))
    with dask.config.set({"uat.task-memory": str(error.value).split("'")[3]}):
        Encoder(1e12).check(4096, 32)


def test_weights_that_cannot_fit_are_refused_with_their_size():
    with pytest.raises(ValueError, match=r"width 10,000,000 need 727\.\d+ TiB"):
        Encoder(1e7).weights(CODES["spread"])


@pytest.mark.parametrize(
    "bad",
    [
        *({"width": width} for width in (0, -1, 1.5, np.nan, np.inf, "wide", True, None, 1e30)),
        *({"random_state": seed} for seed in (-1, 0.5, None, 2**64)),
        {"method": "sparse"},
        {"device": "tpu"},
        {"width": 1e11, "method": "dense"},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} is"):
        Encoder(**{"width": 8, **bad})


@pytest.mark.parametrize("codes", [[], [1.0, 2.0], [[]], [[np.nan]], [[1e200]]])
def test_bad_codes_are_named(codes):
    with pytest.raises(ValueError, match=r"^codes"):
        Encoder(8).design(codes)


def test_a_bad_layer_is_named():
    with pytest.raises(ValueError, match="layer is 3"):
        Encoder(8).features([[1.0]], layer=3)


def test_features_with_too_many_chunks_are_refused():
    with pytest.raises(ValueError, match="chunks, and the limit is"):
        Encoder(1e18).features([[1.0]], layer=1)
