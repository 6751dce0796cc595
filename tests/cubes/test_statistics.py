from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_uat import denoise, load
from dask_uat.cubes import statistics
from tests.cubes.logged_samples import FewLogged, everything
from tests.cubes.test_numbers import unreadable
from tests.reference import UNIT, cube_numbers, noisy_waves


def assert_equals_pandas(table, X, y, weight=None):
    """Every statistic that the table holds, against a group-by of the usable rows."""
    y, weight = y.reshape(len(y), -1), np.ones(len(y)) if weight is None else weight
    used = np.isfinite(y).all(axis=1) & (weight > 0)
    used &= ((table.bounds[:, 0] <= X) & (table.bounds[:, 1] >= X)).all(axis=1)
    X, y, weight = X[used].astype(float), y[used].astype(float), weight[used]
    cubes = [cube_numbers(x, *b, q) for x, b, q in zip(X.T, table.bounds, table.q, strict=True)]
    groups = pd.DataFrame(y).groupby(cubes)
    np.testing.assert_array_equal(table.count, groups.size())
    assert table.statistics
    for name in table.statistics:
        if name == "centroid":
            sums = pd.DataFrame(np.c_[X * weight[:, None], weight]).groupby(cubes).sum().to_numpy()
            expected = sums[:, :-1] / sums[:, -1:]
        elif name[0] == "p":
            expected = groups.quantile(float(name[1:]) / 100)
        else:
            expected = groups.agg(name)
        found = table[name].reshape(len(table), -1)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13, err_msg=name)


@st.composite
def tied_samples(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, d = draw(st.integers(2, 300)), draw(st.integers(1, 3))
    X = np.round(rng.random((n_rows, d)) ** 2 * 1.1, draw(st.sampled_from([1, 6])))
    y = np.round(rng.standard_cauchy((n_rows, 2)), draw(st.sampled_from([0, 9])))
    y[1:][rng.random(n_rows - 1) < 0.1, 1] = np.nan
    weight = rng.integers(0, 4, n_rows) / 3 if draw(st.booleans()) else None
    X[0] = 0.5
    if weight is not None:
        weight[0] = 1
    return X, y, weight


def chunked(arrays, rows):
    X, y, weight = (a if a is None else da.from_array(a, (rows, *a.shape[1:])) for a in arrays)
    return {"X": X, "y": y, "sample_weight": weight}


@given(tied_samples(), st.sampled_from([1, 4, 100_000]), st.integers(20, 200))
def test_statistics_equal_pandas_on_any_chunking(samples, q, rows):
    grid = {"q": q, "bounds": UNIT * samples[0].shape[1]}
    names = ["min", "p2.5", "max", "centroid", "median"]
    table = denoise(**chunked(samples, rows), **grid, statistics=names)
    assert list(table.statistics) == names
    assert_equals_pandas(table, *samples)


def test_merged_and_coarsened_tables_carry_their_statistics():
    X, y = noisy_waves(3000)
    weight = X[:, 0] + 0.1
    options = {"q": 12, "bounds": UNIT * 2, "statistics": "min,max,centroid"}
    first, second = (
        denoise(X[n::2], y[n::2], sample_weight=weight[n::2], **options) for n in (0, 1)
    )
    coarse = first.merge(second).coarsened((3, 4))
    assert coarse.statistics == ("min", "max", "centroid")
    assert_equals_pandas(coarse, X, y, weight)


@pytest.mark.parametrize("q", [1, 2**50])
def test_a_centroid_keeps_its_digits_far_from_the_origin(q):
    x = 1e12 + np.tile([0.125, 0.25, 0.375], 100_000)
    table = denoise(da.from_array(x, 70_001), x, q=q, bounds=[(0, 2.0**50)], statistics="centroid")
    assert table["centroid"].tolist() == [[1e12 + 0.25]]


def test_statistics_are_shaped_like_the_mean_and_reach_xarray():
    frame = pd.DataFrame({"max": [0.0, 0.1, 1]})
    assert denoise(frame, [1, 2, 4], q=2).to_xarray()["mean"].dims == ("max",)
    table = denoise(frame, [1, 2, 4], q=3, statistics=["MAX", "mean", "centroid", "max"])
    assert table.statistics == ("max", "centroid")
    assert (table["max"].tolist(), table["mean"].tolist()) == ([2, 4], [1.5, 4])
    dataset = table.to_xarray()
    assert set(dataset) == {"count", "mean", "variance", "max"}
    np.testing.assert_array_equal(dataset["max"], [2, np.nan, 4])
    with pytest.raises(KeyError, match=r"no 'min'.*statistics"):
        table["min"]


@pytest.mark.parametrize("name", ["mode", "p101", "p-1", "p", ""])
def test_an_unknown_statistic_is_refused_before_any_read(name):
    with pytest.raises(ValueError, match=f"no statistic '{name}'.*p95"):
        denoise(*unreadable(2), q=2, statistics=[name])


@dataclass(frozen=True)
class RootMeanSquare(statistics.Statistic):
    name: str = "rms"

    def add(self, sums, rows):
        rows = rows.usable()
        np.add.at(sums[:, 0], rows.slots, rows.values**2)

    def merge(self, sums, slots, totals, weight):
        np.add.at(sums, slots, totals)

    def finish(self, totals, weight):
        return np.sqrt(totals[:, 0] / weight)


@pytest.mark.parametrize("q", [4, 100])
def test_a_statistic_from_outside_passes_a_cluster_a_checkpoint_and_a_store(
    q, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(statistics, "_known", dict(statistics._known))
    statistics.register(RootMeanSquare())
    options = {"q": q, "bounds": UNIT * 2, "statistics": ["rms"], "checkpoint": tmp_path / "ck"}
    resumed = FewLogged(tmp_path / "second")
    with dask.config.set({"uat.task-memory": "32KiB"}):
        denoise(FewLogged(tmp_path / "first"), **options)
        denoise(resumed, **options).save(tmp_path / "table.zarr")
    assert resumed.reads() == []
    X, y = everything(8)
    squares = denoise(X, y**2, q=q, bounds=UNIT * 2).mean
    np.testing.assert_allclose(load(tmp_path / "table.zarr")["rms"], np.sqrt(squares))


@pytest.mark.parametrize("weighted", [False, True])
def test_runs_that_seldom_share_a_cube_are_merged_and_wide_ids_sorted(weighted):
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 2)), rng.standard_normal((3000, 2))
    # A few cubes are in two runs, and some ids differ in their lowest bits alone.
    X[-40:], X[100:200] = X[:40], X[100] + rng.random((100, 2)) * [0, 2**-24]
    weight = rng.random(3000) + 0.1 if weighted else None
    options = {"q": 2**31, "bounds": UNIT * 2, "statistics": ["max", "centroid", "min"]}
    table = denoise(**chunked((X, y, weight), 750), **options)
    ids = (X * 2**31).astype(np.int64) @ [2**31, 1]
    weight = np.ones(3000) if weight is None else weight
    groups = pd.DataFrame(np.c_[np.c_[X, y] * weight[:, None], weight]).groupby(ids).sum()
    np.testing.assert_array_equal(table.ids, groups.index)
    means = groups.to_numpy()[:, :4] / groups.to_numpy()[:, 4:]
    np.testing.assert_allclose(np.c_[table["centroid"], table.mean], means, atol=1e-14)
    for name in ("count", "min", "max"):
        expected = pd.DataFrame(y).groupby(ids).agg(name)
        np.testing.assert_array_equal(table[name], expected[0] if name == "count" else expected)
