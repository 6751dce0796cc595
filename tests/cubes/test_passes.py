import pickle
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st

from dask_uat import denoise, open_samples
from dask_uat.cubes import Passes
from dask_uat.cubes.geometry.request import GridRequest
from tests.cubes.planning import table_bag
from tests.reference import UNIT, assert_matches_group_by, assert_same_table, noisy_waves

SURVEYS = {
    "autzen_lidar": ["x_ft", "y_ft", "z_ft"],
    "osborne_magnetic": ["longitude", "latitude", "total_field_anomaly_nt"],
}


@st.composite
def jobs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, d = draw(st.integers(2, 60)), draw(st.integers(1, 3))
    X, y = np.round(rng.random((n_rows, d)) * 1.1, 1), 1e3 + rng.standard_normal((n_rows, 2))
    y[2:][rng.random(n_rows - 2) < 0.1, 1] = np.nan
    X[:2] = 0.5
    weight = rng.random(n_rows) + 0.1 if draw(st.booleans()) else None
    grid = {"q": draw(st.sampled_from([1, 3, 10, 100_000])), "bounds": UNIT * d}
    return X, y, weight, grid, rng


def table_of(job, rows, chunk=None):
    X, y, weight, grid, _ = job
    arrays = [None if a is None else a[rows] for a in (X, y, weight)]
    if chunk is not None:
        arrays = [None if a is None else da.from_array(a, chunk + n) for n, a in enumerate(arrays)]
    return denoise(*arrays[:2], sample_weight=arrays[2], **grid)


@given(jobs(), st.integers(3, 40))
def test_chunking_and_row_order_change_nothing(job, chunk):
    shuffled = job[-1].permutation(len(job[0]))
    assert_same_table(table_of(job, shuffled, chunk), table_of(job, slice(None)))


@given(jobs())
def test_merge_order_changes_nothing(job):
    everything = np.arange(len(job[0]))
    # Row 0 is usable, so no part is empty.
    parts = [np.append(everything[start::3], 0) for start in range(3)]
    a, b, c = (table_of(job, rows) for rows in parts)
    whole = table_of(job, np.concatenate(parts))
    assert_same_table(a.merge(b).merge(c), whole)
    assert_same_table(c.merge(b.merge(a)), whole)


@pytest.mark.parametrize("q", [(7, 13), (3000, 3000), (2**31, 2**31)])
def test_dense_and_sparse_grids_match_a_group_by(q):
    X, y = noisy_waves(150_000)
    X = np.round(X, 2) if q[0] < 2**31 else np.round(X * 64) / 64
    table = denoise(X, y, q=q)
    if q[0] < 2**31:
        assert_matches_group_by(table, X, y)
    else:
        np.testing.assert_allclose(table.mean, pd.Series(y).groupby(list(X.T)).mean(), atol=1e-12)


def test_weighted_moments_match_numpy():
    X, y = noisy_waves(5000)
    weight = np.random.default_rng(1).lognormal(size=len(y))
    table = denoise(X[:, :1], np.c_[y, -2 * y], q=2, bounds=UNIT, sample_weight=weight)
    for row, chosen in enumerate([X[:, 0] < 0.5, X[:, 0] >= 0.5]):
        mean = np.average(y[chosen], weights=weight[chosen])
        variance = np.cov(y[chosen], aweights=weight[chosen])
        np.testing.assert_allclose(table.mean[row], [mean, -2 * mean])
        np.testing.assert_allclose(table.variance[row], [variance, 4 * variance])
        np.testing.assert_allclose(table.weight[row], weight[chosen].sum())


def test_to_xarray_is_in_the_order_of_the_inputs():
    frame = pd.DataFrame({"east": [0.0, 1, 1], "count": [0.0, 3, 3]})
    dataset = denoise(frame, [1, 2, 4], q=[2, 3]).to_xarray()
    assert dataset["mean"].dims == ("east", "count_")
    assert dataset["count"].values.tolist() == [[1, 0, 0], [0, 0, 2]]
    np.testing.assert_array_equal(dataset["mean"], [[1, np.nan, np.nan], [np.nan, np.nan, 3]])


@pytest.mark.parametrize(
    ("survey", "chunk", "on_cluster"),
    [
        ("osborne_magnetic", 33_333, True),
        ("autzen_lidar", 250_000, False),
        ("osborne_magnetic", 10**6, False),
    ],
)
def test_real_surveys_match_a_group_by(survey, chunk, on_cluster, data_dir, tmp_path, request):
    if on_cluster:
        request.getfixturevalue("client")
    frame = pd.read_parquet(data_dir / f"{survey}.parquet", columns=SURVEYS[survey])
    X, y = frame.iloc[:, :2].to_numpy(), frame.iloc[:, 2].to_numpy()
    group = zarr.open_group(tmp_path / "survey.zarr", mode="w")
    group.create_array("X", data=X, chunks=(chunk, 2))
    group.create_array("y", data=y, chunks=(chunk + 7,))
    assert_matches_group_by(denoise(open_samples(tmp_path / "survey.zarr"), q=[300, 200]), X, y)


def scattered(n_rows, chunk):
    X, y = noisy_waves(n_rows)
    return da.from_array(X, (chunk, 2)), da.from_array(y, chunk), X, y


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_shuffle_gives_the_same_table_in_balanced_shards(on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    *lazy, X, y = scattered(10_000, 250)
    with dask.config.set({"uat.task-memory": "128KiB"}):
        assert_matches_group_by(denoise(*lazy, q=200, bounds=UNIT * 2), X, y)


def test_no_task_on_a_worker_gathers_the_whole_table(client):
    *lazy, _, _ = scattered(20_000, 2000)
    with dask.config.set({"uat.task-memory": "256KiB"}), get_task_stream() as stream:
        table = denoise(*lazy, q=10**6, bounds=UNIT * 2)
    assert max(task["nbytes"] for task in stream.data) < sys.getsizeof(table.totals) / 8
    assert not any("finalize" in str(task["key"]) for task in stream.data)


def bag_for(samples, q):
    request = GridRequest.parse(samples.schema, q, None, UNIT * samples.schema.n_inputs)
    passes = Passes(samples, request)
    return table_bag(passes, request.grid(passes.bounds()))


def test_no_shard_holds_much_of_a_large_table(tmp_path):
    X, y = noisy_waves(30_000)
    group = zarr.open_group(tmp_path / "s.zarr", mode="w")
    group.create_array("X", data=X, chunks=(400, 2))
    group.create_array("y", data=y, chunks=(400,))
    with dask.config.set({"uat.task-memory": "256KiB"}):
        shards = bag_for(open_samples(tmp_path / "s.zarr"), 2000).compute(scheduler="threads")
    ids = np.concatenate([shard.keys for shard in shards])
    assert len(np.unique(ids)) == len(ids) == len(denoise(X, y, q=2000, bounds=UNIT * 2))
    assert max(map(len, shards)) < 1.5 * len(ids) / len(shards) < len(ids) / 8


@pytest.mark.parametrize(("d", "q"), [(2, 256), (3, 4096)])
def test_the_graph_of_a_trillion_rows_is_small(d, q, tmp_path):
    group = zarr.open_group(tmp_path / "virtual.zarr", mode="w")
    group.create_array("X", shape=(10**12, d), chunks=(2_000_000, d), dtype="f4")
    group.create_array("y", shape=(10**12,), chunks=(2_000_000,), dtype="f4")
    graph = dict(bag_for(open_samples(tmp_path / "virtual.zarr"), q).dask)
    assert 1000 < len(graph) < 12_000
    assert len(pickle.dumps(graph)) < 1000 * len(graph)


@pytest.mark.parametrize("q", [100, 100_000])
def test_max_cubes_is_enforced_before_most_rows_are_read(q):
    X, y, *_ = scattered(100_000, 1000)
    reads = []
    y = y.map_blocks(lambda block: reads.append(1) or block, meta=y._meta)
    limits = {"uat.max-cubes": 3000, "uat.task-memory": "1MiB", "scheduler": "sync"}
    with dask.config.set(limits), pytest.raises(ValueError, match=r"max-cubes is 3,000.*smaller q"):
        denoise(X, y, q=q, bounds=UNIT * 2)
    assert len(reads) < 50


def test_a_table_at_the_limit_is_allowed():
    X, y, *_ = scattered(20_000, 1000)
    with dask.config.set({"uat.max-cubes": 20_000, "uat.task-memory": "64KiB"}):
        assert len(denoise(X, y, q=10**7)) == 20_000
