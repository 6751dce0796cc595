"""z is 100 x in every row, so any row that is paired wrongly shows."""

import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import SurfaceRegressor, UniformRegressor, denoise, open_samples
from dask_uat.export import write_predictions
from dask_uat.samples import as_samples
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
    "arrays": lambda s: as_samples(s[["x", "y"]].values, s.z.values, s.w.values),
    "both": lambda s: as_samples(s[["x", "y"]], s.z.to_dask_array(lengths=True), s.w),
    "opened": lambda s: open_samples(s, inputs=["x", "y"], target="z", weight="w"),
}


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dask.config.set(num_workers=4):
        yield request.param


def assert_paired(samples):
    x, _, z, w = read(samples).T
    assert_array_equal(np.sort(x), np.sort(ROWS.x))
    assert_array_equal(np.c_[z, w], np.c_[100 * x, 1 + x])


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_stay_paired(shuffle, scheduler):
    # Frames meet the other shuffles in the tests below.
    for way in WAYS if shuffle == "merge" else ["arrays"]:
        assert_paired(WAYS[way](SHUFFLES[shuffle]()))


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


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_predictions_line_up_with_the_frame(shuffle, scheduler, tmp_path):
    model = UniformRegressor(q=[20, 1], smoothing=0).fit(ROWS[["x", "y"]], ROWS.z)
    s = SHUFFLES[shuffle]()
    if scheduler == "threads" and shuffle != "drop_duplicates":
        # There dask's other shuffles keep no order from one computation to the next.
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


def test_a_shuffled_frame_beside_a_computed_column_draws_a_warning():
    s = SHUFFLES["merge"]()
    with pytest.warns(UserWarning, match="paired wrongly"):
        as_samples(s[["x"]], s.z.compute())


def test_columns_of_unequal_rows_are_refused():
    s = SHUFFLES["shuffle"]()
    with pytest.raises(ValueError, match="inconsistent numbers"):
        read(as_samples(s[["x"]], s.z[s.z > 50]))
