import os
import pickle

import dask
import numpy as np
import pytest
import zarr
from dask.callbacks import Callback

from dask_uat import denoise, load, open_samples
from dask_uat.cubes import CubeTable, Passes, ShardedTable, TooManyCubes, denoise_any, merge_tables
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.regions import morton_codes
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.tables.sharded import in_shards
from dask_uat.samples import as_samples
from tests.cubes.logged_samples import N_PIECES, FewLogged, Logged, everything
from tests.cubes.planning import sharded_bag
from tests.cubes.test_statistics import assert_equals_pandas, chunked
from tests.reference import UNIT, assert_same_table, noisy_waves

GRID = {"q": 300, "bounds": UNIT * 2}


def limited(max_cubes):
    return dask.config.set({"uat.max-cubes": max_cubes})


def lazy_samples(X, y, rows):
    return as_samples(*list(chunked((X, y, None), rows).values())[:2], None)


def passes_for(samples, q):
    request = GridRequest.parse(samples.schema, q, None, UNIT * samples.schema.n_inputs)
    passes = Passes(samples, request)
    return passes, passes.grid()


@pytest.mark.parametrize("q", [(1, 5), (8, 8), (300, 20_000, 3), (2**31, 2**31), (5,) * 22])
def test_morton_codes_interleave_the_bits(q):
    grid = Grid.over(np.array(UNIT * len(q)), q)
    ids = np.random.default_rng(0).integers(grid.n_cells, size=50)
    n_bits = [(n - 1).bit_length() for n in q]
    bits = [(b, a) for b in reversed(range(max(n_bits))) for a in range(len(q)) if b < n_bits[a]]
    texts = ["".join(str(row[a] >> b & 1) for b, a in bits) for row in grid.index(ids)]
    assert morton_codes(grid, ids).tolist() == [int(text[:63], 2) for text in texts]


def city_and_sea(order):
    X, y = noisy_waves(32_000)
    X[:29_000] = 0.7 + X[:29_000] / 100
    rows = (
        np.argsort(X[:, 0]) if order == "by place" else np.random.default_rng(0).permutation(32_000)
    )
    return X[rows], y[rows]


@pytest.mark.parametrize("order", ["by place", "shuffled"])
def test_shards_are_regions_and_are_balanced_on_skewed_samples(order, monkeypatch):
    # Cutting up large shards afterwards would hide regions that were badly chosen.
    monkeypatch.setattr("dask_uat.cubes.tables.sharded.bounded", lambda shards, _: shards)
    X, y = city_and_sea(order)
    passes, grid = passes_for(lazy_samples(X, y, 1000), 2**16)
    with dask.config.set({"uat.task-memory": "192KiB"}):
        table = passes.sharded(grid)
    sizes = [shard.n_cubes for shard in table.shards]
    assert len(sizes) >= 8
    assert max(sizes) < 1.3 * np.mean(sizes)
    pieces = dask.compute(*(shard.table for shard in table.shards))
    codes = np.concatenate([np.sort(morton_codes(grid, piece.ids)) for piece in pieces])
    assert (np.diff(codes) > 0).all()
    for shard, piece in zip(table.shards, pieces, strict=True):
        assert shard.box.T.tolist() == [[*piece.index.min(axis=0)], [*piece.index.max(axis=0) + 1]]
        assert (shard.n_cubes, shard.n_samples) == (len(piece), piece.count.sum())
    assert_same_table(table.collect(), denoise(X, y, q=2**16, bounds=UNIT * 2))


def test_shards_depend_on_the_table_alone():
    X, y = noisy_waves(12_000)
    X = np.round(X * 30) / 30

    def boxes(rows):
        passes, grid = passes_for(lazy_samples(X, y, rows), 2**16)
        return [shard.box.tolist() for shard in passes.sharded(grid).shards]

    with dask.config.set({"uat.task-memory": "32KiB", "num_workers": 2}):
        assert boxes(500) == boxes(12_000)
        assert len(boxes(12_000)) > 1


def test_runs_that_overlap_are_not_all_held(monkeypatch):
    from dask_uat.cubes.passes import reducing

    held, bin_now = [], reducing._bin_now
    monkeypatch.setattr(reducing, "_bin_now", lambda *wave: held.extend(wave[0]) or bin_now(*wave))
    X, y = noisy_waves(40_000)
    X = np.round(X * 40) / 40
    with dask.config.set({"uat.task-memory": "64KiB", "num_workers": 2}):
        table = denoise(lazy_samples(X, y, 1000), q=10**6, bounds=UNIT * 2)
    assert len(held) == 8
    assert_same_table(table, denoise(X, y, q=10**6, bounds=UNIT * 2))


def test_a_table_past_the_limit_is_refused_early_or_else_stays_in_bounded_shards(tmp_path):
    X, y = everything()
    samples = Logged(tmp_path / "log")
    with dask.config.set({"uat.max-cubes": 1000, "uat.task-memory": "16KiB", "num_workers": 2}):
        with pytest.raises(TooManyCubes, match="max-cubes is 1,000"):
            denoise(samples, **GRID)
        assert len(samples.reads()) < N_PIECES / 2
    with limited(4000):
        table = denoise_any(as_samples(X, y, None), **GRID, statistics=["centroid", "median"])
        assert isinstance(table, ShardedTable)
        assert max(shard.n_cubes for shard in table.shards) <= 1000
        with pytest.raises(TooManyCubes):
            table.collect()
    whole = denoise(X, y, **GRID, statistics=["centroid", "median"])
    assert table.summary() == table.collect().summary() == whole.summary()
    assert_equals_pandas(table.collect(), X, y)


def test_a_table_that_turns_out_to_fit_takes_no_second_pass(tmp_path):
    samples = Logged(tmp_path / "log")
    with limited(6300):
        table = denoise_any(samples, **GRID)
        ranked = denoise_any(as_samples(*everything(), None), **GRID, statistics=["p90", "min"])
    assert ranked.statistics == ("p90", "min")
    assert_equals_pandas(ranked, *everything())
    assert isinstance(table, CubeTable)
    assert len(samples.reads()) == N_PIECES
    assert_same_table(table, denoise(*everything(), **GRID))


def test_shards_resume_from_a_checkpoint_and_outlive_a_worker(client, tmp_path):
    options = {**GRID, "statistics": ["p90", "min"], "checkpoint": tmp_path / "ck"}
    second = FewLogged(tmp_path / "second")
    with limited(700):
        denoise_any(FewLogged(tmp_path / "first"), **options)
        table = denoise_any(second, **options)
    holder = next(iter(client.who_has(table.shards[0].table).values()))[0]
    client.run(os._exit, 1, workers=[holder], on_error="ignore")
    table.save(tmp_path / "table.zip")
    assert second.reads() == []
    loaded = load(tmp_path / "table.zip").collect()
    assert loaded.statistics == ("p90", "min")
    assert_equals_pandas(loaded, *everything(8))
    client.wait_for_workers(2)


def test_a_saved_table_is_read_only_under_the_chunks_that_are_computed(tmp_path, monkeypatch):
    monkeypatch.setattr("dask_uat.cubes.geometry.chunks._CHUNK_VALUES", 2**13)
    X, y = everything()
    whole = denoise(X, np.c_[y, -y], **GRID, statistics=["max", "centroid"])
    with limited(1600):
        in_shards(whole).save(tmp_path / "table.zarr")
    table, reads = load(tmp_path / "table.zarr"), []
    raster = table.raster()
    with Callback(pretask=lambda key, *_: reads.append(key[0].startswith("read"))):
        raster.variables["mean"].blocks[0, 0].compute()
    assert 0 < sum(reads) <= len(table.shards) / 4
    assert raster.to_xarray().compute().identical(whole.to_xarray())


def test_an_ordinary_table_on_a_vast_grid_has_a_lazy_raster():
    table = denoise([[0, 0], [0.5, 1]], [1, 2], q=100_000, bounds=UNIT * 2)
    mean = table.raster().variables["mean"]
    assert mean.shape == (100_000, 100_000, 1)
    np.testing.assert_array_equal(mean[50_000, -2:, 0], [np.nan, 2])
    with pytest.raises(ValueError, match="spacing cannot be given"):
        table.raster(spacing=1)


def test_sharded_and_ordinary_tables_merge_whatever_their_bounds():
    X, y = everything()
    options = {"spacing": 1 / 256, "statistics": "centroid"}
    west, east = (denoise(X[rows], y[rows], **options) for rows in (X[:, 0] < 0.4, X[:, 0] >= 0.4))
    with limited(4000):
        tables = [merge_tables([west, east]), west.merge(in_shards(east))]
    for table in tables:
        assert isinstance(table, ShardedTable)
        assert_same_table(table.collect(), denoise(X, y, **options))
        assert_equals_pandas(table.collect(), X, y)


def test_the_graph_of_1e11_samples_on_1e10_cubes_is_built_without_running(tmp_path):
    group = zarr.open_group(tmp_path / "virtual.zarr", mode="w")
    group.create_array("X", shape=(10**11, 2), chunks=(2_000_000, 2), dtype="f4")
    group.create_array("y", shape=(10**11,), chunks=(2_000_000,), dtype="f4")
    passes, grid = passes_for(open_samples(tmp_path / "virtual.zarr"), 100_000)
    bag = sharded_bag(passes, grid, ["centroid"])
    assert bag.npartitions == 4096
    assert len(bag.dask) < 170_000
    assert len(pickle.dumps(bag.dask[bag.name, 0])) < 2000
