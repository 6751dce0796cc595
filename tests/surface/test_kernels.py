"""The compiled pieces against dense NumPy."""

import numpy as np
import pytest

from dask_uat.surface.basis import Basis
from dask_uat.surface.census import _count
from dask_uat.surface.extremes import extremes
from dask_uat.surface.knots import Knots
from dask_uat.surface.ladder import Box, Ladder
from dask_uat.surface.rows import Rows
from dask_uat.surface.spline import Level, Spline
from tests.surface.fields import design

LADDERS = [
    Ladder((50.0,), (False,), (0,)),
    Ladder((64.0, 37.0), (False, False), (0, 0)),
    Ladder((30.0, 64.0), (False, False), (2, 0)),
    Ladder((16.0, 9.0, 12.0), (False, False, False), (0, 1, 0)),
]
PERIODIC = [Ladder((32.0, 20.0), (True, False), (0, 0)), Ladder((8.0, 16.0), (True, True), (0, 0))]


def rows_on(ladder, n=120):
    random = np.random.default_rng(0)
    points = random.random((n, ladder.n_axes)) * ladder.extent
    return Rows.ordered(ladder, points, random.random(n) + 0.1, random.standard_normal((n, 1)))


def spline_on(ladder, n_outputs=2):
    random, levels = np.random.default_rng(1), []
    for number in range(ladder.finest + 1):
        ids = np.flatnonzero(random.random(np.prod(ladder.shape(number))) < 0.4)
        knots = Knots(ladder, number, ids, random.standard_normal((len(ids), n_outputs)))
        levels.append(Level(knots, Level.empty(ladder, number, n_outputs).cells))
    plane = random.standard_normal((1 + ladder.n_axes, n_outputs))
    return Spline(ladder, ladder.box, plane, tuple(levels))


def plainly(spline, points):
    knots = [level.coefficients for level in spline.levels]
    levels = sum(design(k.ladder, k.level, k.ids, points) @ k.values for k in knots)
    return levels + spline.plane[0] + points @ spline.plane[1:]


@pytest.mark.parametrize("ladder", LADDERS + PERIODIC)
@pytest.mark.parametrize("level", [0, 1, 3])
def test_the_basis_multiplies_and_solves_as_its_matrix(ladder, level):
    rows = rows_on(ladder)
    basis, values = Basis(ladder, level, rows.points), rows.values[:, 0].copy()
    matrix = design(ladder, level, basis.knots, rows.points)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    coefficients = np.random.default_rng(0).standard_normal(len(basis.knots))
    np.testing.assert_allclose(basis.at_points(coefficients), matrix @ coefficients, atol=1e-6)
    np.testing.assert_allclose(basis.at_knots(values), matrix.T @ values, atol=1e-5)
    ridge = np.full(len(coefficients), 0.5)
    system = matrix.T @ (rows.weight[:, None] * matrix) + np.diag(ridge)
    exact = np.linalg.solve(system, matrix.T @ (rows.weight * values))
    error = basis.solve(values, rows.weight, ridge) - exact
    assert error @ system @ error < 0.01 * (exact @ system @ exact)


@pytest.mark.parametrize("ladder", LADDERS)
def test_each_cell_of_each_level_is_one_run(ladder):
    rows = rows_on(ladder, 500)
    for level in range(ladder.finest + 1):
        cells, groups = np.unique(rows.points // ladder.spacing(level), axis=0, return_inverse=True)
        pooled, groups = rows.pooled(rows.edges(ladder.bits(level))), groups.ravel()
        means = np.bincount(groups, rows.weight * rows.values[:, 0]) / np.bincount(
            groups, rows.weight
        )
        assert len(pooled) == len(cells)
        np.testing.assert_allclose(np.sort(pooled.values[:, 0]), np.sort(means), atol=1e-12)


def test_the_census_splits_the_sum_of_squares_by_scale():
    ladder = LADDERS[1]
    rows = rows_on(ladder, 700)
    census = _count(rows, ladder, 16)
    for bits in (0, 1, 4, 9):
        pooled = rows.pooled(rows.edges(bits))
        centred = pooled.values[:, 0] - np.average(pooled.values[:, 0], weights=pooled.weight)
        assert census.count(bits) == len(pooled)
        assert census.squares[:bits].sum() == pytest.approx(pooled.weight @ centred**2, abs=1e-9)


@pytest.mark.parametrize("ladder", LADDERS)
def test_summed_and_searched_levels_give_the_plain_sum(ladder):
    spline, points = spline_on(ladder), rows_on(ladder, 40).points
    expected, searched = plainly(spline, points), spline.plane[0] + points @ spline.plane[1:]
    for level in spline.levels:
        level.coefficients.add_to(searched, points)
    np.testing.assert_allclose(searched, expected, atol=1e-10)
    np.testing.assert_allclose(spline.at(points), expected, atol=1e-10)
    box = Box(0.3 * np.array(ladder.extent), 0.9 * np.array(ladder.extent))
    inside = ladder.holds(box, points)
    np.testing.assert_allclose(spline.over(box).at(points[inside]), expected[inside], atol=1e-10)


@pytest.mark.parametrize("ladder", LADDERS)
@pytest.mark.parametrize("most_knots", [300, 2**21])
def test_extremes_hold_every_value_of_their_box(ladder, most_knots, monkeypatch):
    monkeypatch.setattr(
        "dask_uat.surface.extremes._MOST_KNOTS", most_knots * 4 ** (ladder.n_axes - 1)
    )
    spline, random = spline_on(ladder), np.random.default_rng(2)
    lower = random.random((30, ladder.n_axes)) * (np.array(ladder.extent) - 3)
    low, high = extremes(spline, Box(lower, lower + 3))
    values = np.array([spline.at(lower + 3 * random.random(lower.shape)) for _ in range(300)])
    assert np.all((low <= values.min(axis=0)) & (values.max(axis=0) <= high))
    assert np.mean(high - low) < 3 * np.mean(np.ptp(values, axis=0))
