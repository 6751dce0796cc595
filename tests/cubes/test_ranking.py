import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_uat import denoise, load
from dask_uat.cubes.ranking import gathering, sifting
from tests.cubes.logged_samples import N_PIECES, Logged, everything
from tests.cubes.test_statistics import assert_equals_pandas, chunked, tied_samples
from tests.reference import UNIT

NAMES = ["p0", "p2.5", "median", "p95", "p100"]
#: So little that a few thousand rows take every path.
SMALL_TASKS = {"uat.task-memory": "32KiB"}
RNG = np.random.default_rng(0)
HARD = {
    "normal": RNG.standard_normal(4000),
    "constant": np.full(4000, 7.0),
    "two values, split evenly": np.repeat([-1.0, 1.0], 2000),
    "whole numbers": RNG.integers(0, 5, 4001).astype(float),
    "neighbouring floats": 1e9 + RNG.integers(0, 300, 4000) * np.spacing(1e9),
    "every magnitude": RNG.choice([-1, 1], 4000) * 10.0 ** RNG.uniform(-320, 150, 4000),
    "signed zeros": RNG.choice([-0.0, 0.0, 5e-324, -5e-324], 4000),
    "a spike": np.append(RNG.random(3999), 3e30).astype(np.float32),
}


@pytest.mark.parametrize("y", HARD.values(), ids=HARD)
def test_one_crowded_cube_equals_numpy_to_the_bit(y):
    with dask.config.set(SMALL_TASKS):
        table = denoise(np.zeros(len(y)), y, q=1, statistics=NAMES)
    expected = np.percentile(y.astype(float), [0, 2.5, 50, 95, 100])
    assert [table[name].item() for name in NAMES] == expected.tolist()


@settings(max_examples=15)
@given(tied_samples(), st.sampled_from([1, 2, 100_000]))
def test_narrowing_and_gathering_equal_pandas(samples, q):
    grid = {"q": q, "bounds": UNIT * samples[0].shape[1]}
    with dask.config.set({"uat.task-memory": "8KiB"}):
        table = denoise(**chunked(samples, 100), **grid, statistics=["median", "p90"])
    assert_equals_pandas(table, *samples)


def one_crowd(n_rows):
    """Nine samples in ten share a cube."""
    rng = np.random.default_rng(1)
    X, y = rng.random((n_rows, 2)), rng.lognormal(size=n_rows)
    X[rng.random(n_rows) < 0.9] = 0.3
    return X, y


@pytest.mark.parametrize("q", [4, 3000])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_crowd_among_lone_samples(q, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    X, y = one_crowd(20_000)
    with dask.config.set({"uat.task-memory": "64KiB"}):
        table = denoise(**chunked((X, y, None), 5000), q=q, statistics=["median", "max"])
    assert_equals_pandas(table, X, y)


@pytest.mark.parametrize("q", [4, 3000])
def test_no_step_holds_more_values_for_more_rows(q, monkeypatch, tmp_path):
    sizes, merge, count = [], gathering.Values.merge, sifting.Sieve.count

    def noting(function):
        def call(*arguments):
            result = function(*arguments)
            sizes.append(result.__sizeof__())
            return result

        return call

    monkeypatch.setattr(gathering.Values, "merge", noting(merge))
    monkeypatch.setattr(sifting.Sieve, "count", noting(count))
    X, y = one_crowd(100_000)
    with dask.config.set({"uat.task-memory": "256KiB", "temporary-directory": str(tmp_path)}):
        table = denoise(**chunked((X, y, None), 5000), q=q, statistics="median")
    assert_equals_pandas(table, X, y)
    assert max(sizes) < 2**18 / 4 < y.nbytes / 10
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("q", [2, 1000])
def test_every_pass_is_kept_in_the_checkpoint_and_the_result_in_the_store(q, tmp_path):
    options = {"q": q, "bounds": UNIT * 2, "statistics": "p2.5", "checkpoint": tmp_path / "ck"}
    second = Logged(tmp_path / "second")
    with dask.config.set({"uat.task-memory": "256KiB"}):
        with pytest.raises(RuntimeError, match="died"):
            denoise(Logged(tmp_path / "first", last_read=N_PIECES + 30), **options)
        denoise(second, **options).save(tmp_path / "table.zarr")
        third = Logged(tmp_path / "third")
        denoise(third, **options)
    assert len(second.reads()) % N_PIECES <= N_PIECES - 30
    assert third.reads() == []
    assert_equals_pandas(load(tmp_path / "table.zarr"), *everything())


@pytest.mark.parametrize("memory", ["32KiB", "256MiB"])
def test_samples_that_differ_from_pass_to_pass_are_refused(memory):
    rng = np.random.default_rng(0)
    x = da.zeros(4000, chunks=2000).map_blocks(lambda b: rng.random(len(b)), meta=np.empty(0))
    with dask.config.set({"uat.task-memory": memory}), pytest.raises(ValueError, match="changed"):
        denoise(x, x, q=4, bounds=UNIT, statistics="median")


def test_percentiles_do_not_merge_or_coarsen():
    table = denoise([0.1, 0.9], [1, 2], q=2, statistics=["min", "median", "p95"])
    with pytest.raises(ValueError, match="hold median, p95"):
        table.merge(table)
    assert table.coarsened((1,)).statistics == ("min",)
    assert table.keeping(["min"]).merge(table.keeping("min"))["min"].tolist() == [1, 2]
