import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.models.keys import CubeKeys, PointKeys
from tests.reference import nearest_rows


def some_keys(seed, d, share):
    rng = np.random.default_rng(seed)
    q = tuple(rng.choice([1, 4, 8, 16], d).tolist())
    grid = Grid((0.0,) * d, tuple(2.0 ** np.arange(d) * q), q)
    ids = np.union1d(np.flatnonzero(rng.random(grid.n_cells) < share), [0])
    # Quarters of a cube land on edges and corners, where keys tie.
    cubes = rng.integers(-12, 4 * np.array(q) + 12, (200, d)) / 4
    return CubeKeys(grid, ids), cubes


CASES = (st.integers(0, 999), st.integers(1, 3), st.sampled_from([0.02, 0.3, 0.9, 1.0]))


@given(*CASES)
def test_the_nearest_cube_and_its_ties(seed, d, share):
    keys, cubes = some_keys(seed, d, share)
    index, q = keys.grid.index(keys.ids), np.array(keys.grid.q)
    expected = nearest_rows(index + 0.5, cubes)
    own = np.where(cubes == q, q - 1, np.floor(cubes))
    queries, rows = np.nonzero((own[:, None] == index).all(axis=2))
    expected[queries] = rows
    assert keys.nearest(tuple((cubes * keys.sides).T)).tolist() == expected.tolist()


@given(*CASES)
def test_the_distance_to_the_nearest_box(seed, d, share):
    keys, cubes = some_keys(seed, d, share)
    points, radii = cubes * keys.sides, np.array([1.3, 0.7, 2.9])[:d]
    gaps = np.maximum(np.abs(points[:, None] - keys.centers()) - keys.sides / 2, 0)
    distances = np.linalg.norm(gaps / radii, axis=2).min(axis=1)
    assert keys.within(tuple(points.T), radii).tolist() == (distances <= 1).tolist()
    assert keys.within(tuple(points.T), np.zeros(d)).tolist() == (distances == 0).tolist()


def test_an_axis_with_no_spread_counts_for_distance_alone():
    keys = CubeKeys(Grid((0.0, 5.0), (4.0, 5.0), (4, 1)), np.array([0, 3]))
    inputs = (np.array([0.5, 2.9, 0.5]), np.array([5.5, 5.0, 7.0]))
    assert keys.nearest(inputs).tolist() == [0, 1, 0]
    assert keys.within(inputs, np.ones(2)).tolist() == [True, True, False]


def test_a_very_distant_query_still_keeps_its_place_along_the_face():
    keys = CubeKeys(Grid((0.0, 0.0), (1.0, 1.0), (4, 4)), np.arange(16))
    assert keys.nearest((np.array([1e300, -1e18]), np.array([0.6, 0.3]))).tolist() == [14, 1]


@pytest.mark.parametrize("d", [1, 2, 20])
def test_the_nearest_point(d):
    rng = np.random.default_rng(d)
    points = np.unique(rng.integers(0, 30, (300, d)), axis=0).astype(float)
    queries = rng.integers(-5, 35, (100, d)).astype(float)
    expected = nearest_rows(points, queries)
    queries[0, 0], expected[0] = np.nan, -1
    assert PointKeys(points).nearest(tuple(queries.T)).tolist() == expected.tolist()
