"""z is 100 x in every row, so any row that is paired wrongly shows."""

import re
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import SurfaceRegressor, UniformRegressor, denoise, open_samples
from dask_uat.export import write_predictions
from dask_uat.samples import as_measured, as_samples
from tests.reference import UNIT
from tests.samples.reading import read

N = 600
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"id": np.arange(N), "x": RNG.random(N), "y": RNG.random(N)})
ROWS = ROWS.assign(z=100 * ROWS.x, w=1 + ROWS.x, line=RNG.integers(7, size=N))


def lazy(rows=ROWS, n=3):
    return dd.from_pandas(rows, npartitions=n, sort=False)


SHUFFLES = {
    "merge": lambda: lazy(ROWS.drop(columns="z")).merge(lazy(ROWS[["id", "z"]][::-1], 2), on="id"),
    "sort_values": lambda: lazy().sort_values("line"),
    "set_index": lambda: lazy().set_index("line"),
    "shuffle": lambda: lazy().shuffle("line"),
    "drop_duplicates": lambda: lazy(pd.concat([ROWS, ROWS])).drop_duplicates("id", split_out=3),
}
WAYS = {
    "frames": lambda s: as_samples(s[["x", "y"]], s.z, s.w),
    "opened": lambda s: open_samples(s, inputs=["x", "y"], target="z", weight="w"),
    "one array": lambda s: as_samples(*apart(s[["x", "y", "z", "w"]].values)),
    "derived": lambda s: as_samples(s.assign(y=s.y + 1)[["x", "y"]], s.z.abs(), s.w.fillna(0)),
}
#: These may be refused.
DOUBTFUL_WAYS = {
    "arrays": lambda s: as_samples(s[["x", "y"]].values, s.z.values, s.w.values),
    "both": lambda s: as_samples(s[["x", "y"]], s.z.values.compute_chunk_sizes(), s.w),
    "computed": lambda s: as_samples(s[["x", "y"]], s.z.compute(), s.w),
    "transformed": lambda s: as_samples(s[["x", "y"]], transformed(s, "z"), s.w),
    "transformed array": lambda s: as_samples(
        s[["x", "y"]].values, transformed(s, "z").values, s.w.values
    ),
    "recut": lambda s: as_samples(s[["x", "y"]], s.z.repartition(npartitions=2), s.w),
    "framed again": lambda s: as_samples(
        *(dd.from_dask_array(s[names].values) for names in (["x", "y"], "z", "w"))
    ),
}


def apart(array):
    return array[:, :2], array[:, 2], array[:, 3]


def transformed(frame, name):
    return frame.groupby("line")[name].transform(lambda same: same, meta=(name, float))


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dask.config.set(num_workers=4):
        yield request.param


def assert_paired(samples, rows=ROWS):
    x, _, z, w = read(samples).T
    assert_array_equal(np.sort(x), np.sort(rows.x))
    assert_array_equal(np.c_[z, w], np.c_[100 * x, 1 + x])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """dask joins more files in a partition, the fewer of their columns are read."""
    folder = tmp_path_factory.mktemp("pairing")
    lazy(ROWS.assign(**{f"spare{n}": ROWS.y + n for n in range(4)}), 4).to_parquet(folder / "rows")
    others = ROWS[["id", "z"]].sample(frac=1, random_state=0)
    lazy(others, 2).to_parquet(folder / "others", write_index=False)
    return folder


def random_chain(seed, files):
    """A frame after up to three operations, the rows that it should have, and their names.

    On a cluster, dask itself can hang over a frame that is sorted twice.
    """
    rng = np.random.default_rng(seed)
    frame, rows = dd.read_parquet(files / "rows") if seed % 3 else lazy(), ROWS
    others, size = dd.read_parquet(files / "others"), int(rng.integers(1, 6))
    operations = {
        "merge": lambda s: s.drop(columns="z").merge(others, on="id"),
        "small merge": lambda s: others.repartition(npartitions=1).merge(s.drop(columns="z")),
        "sort": lambda s: s.sort_values("line"),
        "sample": lambda s: s.sample(frac=1, random_state=0),
        "filter": lambda s: s[s.y > 0.3],
        "transform": lambda s: s.groupby(s.line)[list(ROWS)].transform(
            lambda same: same, meta=ROWS[:0]
        ),
        "repartition": lambda s: s.repartition(npartitions=size),
    }
    names = rng.choice(list(operations), 1 + seed % 3).tolist()
    for name in names:
        frame = operations[name](frame)
    return frame, rows[rows.y > 0.3] if "filter" in names else rows, names


@pytest.fixture
def quick_shuffles(scheduler):
    """A cluster's own shuffle takes many times as long on so few rows."""
    with dask.config.set({"dataframe.shuffle.method": "tasks" if scheduler == "cluster" else None}):
        yield


@pytest.mark.usefixtures("quick_shuffles")
@pytest.mark.parametrize("seed", [1, 5, 8, 22])
def test_any_chain_is_paired_rightly_or_refused(seed, scheduler, files):
    frame, rows, names = random_chain(seed, files)
    print(names)
    for way in WAYS.values():
        assert_paired(way(frame), rows)
    for way in DOUBTFUL_WAYS.values():
        try:
            assert_paired(way(frame), rows)
        except ValueError as error:
            assert re.search("cannot be paired|inconsistent numbers", str(error))  # noqa: PT017


def test_a_merge_of_files_on_a_cluster(client, files):
    s = dd.read_parquet(files / "rows").drop(columns="z").merge(dd.read_parquet(files / "others"))
    assert_paired(WAYS["frames"](s))
    with pytest.raises(ValueError, match="cannot be paired"):
        DOUBTFUL_WAYS["arrays"](s)


@pytest.mark.parametrize("way", ["arrays", "both", "computed", "recut", "framed again"])
def test_rows_in_their_stored_order_are_never_refused(way, files):
    frame = dd.read_parquet(files / "rows")
    assert_paired(DOUBTFUL_WAYS[way](frame[frame.y > 0.3]), ROWS[ROWS.y > 0.3])
    assert_paired(DOUBTFUL_WAYS[way](SHUFFLES["merge"]().persist()))


def test_arrays_from_partitions_that_were_only_split(tmp_path):
    assert_paired(DOUBTFUL_WAYS["arrays"](lazy(n=1).repartition(npartitions=4)))
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        shuffled = lazy(n=1).shuffle("line", npartitions=4).z.values
    for X in (lazy(n=1), lazy(n=1).repartition(npartitions=4)):
        with pytest.raises(ValueError, match=r"cannot be paired|inconsistent numbers"):
            read(as_samples(X[["x"]].values, shuffled))
    stored = zarr.create_array(tmp_path, data=ROWS[["x", "y"]].to_numpy(), chunks=(100, 1))
    assert_paired(as_samples(dd.from_dask_array(da.from_zarr(stored)), ROWS.z, ROWS.w))


def test_steps_that_keep_the_order_are_not_refused():
    s = lazy()
    X = dd.concat([s[["x", "y"]] - s[["x", "y"]].mean()]).cumsum().diff().repartition(npartitions=2)
    x, _, z = read(as_samples(X, ROWS.z)).T
    assert_allclose(100 * (x + ROWS.x.mean())[1:], z[1:], atol=1e-6)


def test_a_step_that_is_random_is_taken_once():
    def mixed(rows):
        return np.random.default_rng().permutation(rows)

    assert_paired(WAYS["frames"](lazy().map_partitions(lambda rows: rows.sample(frac=1))))
    array = lazy()[["x", "y", "z", "w"]].values
    assert_paired(as_samples(*apart(array.map_blocks(mixed, meta=array._meta))))


def test_each_pass_has_the_rows_in_one_order():
    samples = WAYS["opened"](lazy(n=12).shuffle("line", npartitions=2))
    with dask.config.set(num_workers=4):
        assert_array_equal(read(samples), read(samples))


@pytest.mark.usefixtures("quick_shuffles")
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_fitting_and_scoring(shuffle, scheduler):
    s = SHUFFLES[shuffle]()
    X, places = s[["x", "y"]], pd.DataFrame({"x": [0.1, 0.9], "y": 0.5})
    assert_allclose(denoise(X, s.z, q=[5, 1]).mean, [10, 30, 50, 70, 90], atol=2)
    # Bounds save a pass, and so a shuffle.
    uniform = UniformRegressor(q=[5, 1], smoothing=0, bounds=UNIT * 2)
    for model in (uniform, SurfaceRegressor(spacing=0.2, bounds=UNIT * 2)):
        assert_allclose(model.fit(X, s.z, sample_weight=s.w).predict(places), [10, 90], atol=2)
    expected = uniform.score(ROWS[["x", "y"]], ROWS.z, ROWS.w)
    assert uniform.score(X, s.z, s.w) == pytest.approx(expected)


@pytest.mark.parametrize("shuffle", ["merge", "set_index"])
def test_predictions_line_up_with_the_frame(shuffle, scheduler, tmp_path):
    model = UniformRegressor(q=[20, 1], smoothing=0).fit(ROWS[["x", "y"]], ROWS.z)
    s = SHUFFLES[shuffle]()
    with pytest.warns(UserWarning, match="persist"):
        model.predict(s[["x", "y"]])
    write_predictions(model, s, tmp_path / "p.parquet", residual=True)
    assert pd.read_parquet(tmp_path / "p.parquet").residual.abs().max() < 4
    s = s.persist()
    with warnings.catch_warnings(action="error", category=UserWarning):
        predicted = model.predict(s[["x", "y"]])
    assert_allclose(predicted.compute(), s.z.compute(), atol=4)


@pytest.fixture
def wide(tmp_path):
    """dask joins more files in a partition, the fewer of their columns are read."""
    spare = {f"spare{n}": ROWS.y + n for n in range(6)}
    lazy(ROWS.assign(**spare), 12).to_parquet(tmp_path / "rows")
    return dd.read_parquet(tmp_path / "rows").shuffle("line")


def test_columns_that_dask_would_split_differently(wide):
    assert_paired(as_samples(wide[["x", "y"]], wide.z, wide.w))


def test_arrays_from_different_shuffles_are_refused():
    first, second = lazy().shuffle("line"), lazy().shuffle("line", npartitions=2)
    with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
        as_samples(first[["x"]].values, second.z.values)


def test_arrays_from_sorts_that_cut_elsewhere_are_refused():
    first, second = (lazy().set_index("line", divisions=[0, cut, 6]) for cut in (2, 4))
    with pytest.raises(ValueError, match="cannot be paired"):
        read(as_samples(first[["x"]].values, second.z.values))


def test_a_shuffled_frame_beside_a_computed_column_is_refused():
    s = SHUFFLES["merge"]()
    with pytest.raises(ValueError, match="X and y cannot be paired"):
        as_samples(s[["x"]], s.z.compute())


def test_a_target_is_not_joined_by_an_index_that_a_shuffle_made():
    samples = open_samples(ROWS, inputs=["x", "y"], target="z", covariates="line")
    s = SHUFFLES["merge"]()
    assert_array_equal(*read(as_measured(s, s.z / 100, None, samples.schema)).T[[0, 2]].round(9))
    with pytest.raises(ValueError, match="must be one of them"):
        as_measured(s, transformed(s, "z"), None, samples.schema)


def test_columns_of_unequal_rows_are_refused():
    s = SHUFFLES["shuffle"]()
    with pytest.raises(ValueError, match="inconsistent numbers"):
        read(as_samples(s[["x"]], s.z[s.z > 50]))
