"""The compiled pieces against dense NumPy."""

import numpy as np
import pytest

from dask_uat.surface.splines.basis import Basis
from dask_uat.surface.splines.extremes import extremes
from dask_uat.surface.splines.knots import Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import _count
from tests.surface.fields import design

LATTICES = [
    Lattices((50.0,), (False,), (0,)),
    Lattices((64.0, 37.0), (False, False), (0, 0)),
    Lattices((30.0, 64.0), (False, False), (2, 0)),
    Lattices((16.0, 9.0, 12.0), (False, False, False), (0, 1, 0)),
]
PERIODIC = [
    Lattices((32.0, 20.0), (True, False), (0, 0)),
    Lattices((8.0, 16.0), (True, True), (0, 0)),
]


def rows_on(lattices, n=120):
    random = np.random.default_rng(0)
    points = random.random((n, lattices.n_axes)) * lattices.extent
    return Rows.ordered(lattices, points, random.random(n) + 0.1, random.standard_normal((n, 1)))


def spline_on(lattices, n_outputs=2):
    random, levels = np.random.default_rng(1), []
    for number in range(lattices.finest + 1):
        ids = np.flatnonzero(random.random(np.prod(lattices.shape(number))) < 0.4)
        knots = Knots(lattices, number, ids, random.standard_normal((len(ids), n_outputs)))
        levels.append(Level(knots, Level.empty(lattices, number, n_outputs).cells))
    plane = random.standard_normal((1 + lattices.n_axes, n_outputs))
    return Spline(lattices, lattices.box, plane, tuple(levels))


def plainly(spline, points):
    knots = [level.coefficients for level in spline.levels]
    levels = sum(design(k.lattices, k.level, k.ids, points) @ k.values for k in knots)
    return levels + spline.plane[0] + points @ spline.plane[1:]


@pytest.mark.parametrize("lattices", LATTICES + PERIODIC)
@pytest.mark.parametrize("level", [0, 1, 3])
def test_the_basis_multiplies_and_solves_as_its_matrix(lattices, level):
    rows = rows_on(lattices)
    basis, values = Basis(lattices, level, rows.points), rows.values[:, 0].copy()
    matrix = design(lattices, level, basis.knots, rows.points)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    coefficients = np.random.default_rng(0).standard_normal(len(basis.knots))
    np.testing.assert_allclose(basis.at_points(coefficients), matrix @ coefficients, atol=1e-6)
    np.testing.assert_allclose(basis.at_knots(values), matrix.T @ values, atol=1e-5)
    ridge = np.full(len(coefficients), 0.5)
    system = matrix.T @ (rows.weight[:, None] * matrix) + np.diag(ridge)
    exact = np.linalg.solve(system, matrix.T @ (rows.weight * values))
    error = basis.solve(values, rows.weight, ridge)[0] - exact
    assert error @ system @ error < 0.01 * (exact @ system @ exact)


def test_a_solve_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr("dask_uat.surface.splines.basis._MOST_STEPS", 1)
    rows = rows_on(LATTICES[1])
    basis = Basis(LATTICES[1], 3, rows.points)
    with pytest.warns(UserWarning, match="stopped after 1 steps"):
        basis.solve(rows.values[:, 0].copy(), rows.weight, np.full(len(basis.knots), 1e-6))


@pytest.mark.parametrize("lattices", LATTICES)
def test_each_cell_of_each_level_is_one_run(lattices):
    rows = rows_on(lattices, 500)
    for level in range(lattices.finest + 1):
        cells, groups = np.unique(
            rows.points // lattices.spacing(level), axis=0, return_inverse=True
        )
        pooled, groups = rows.pooled(rows.edges(lattices.bits(level))), groups.ravel()
        means = np.bincount(groups, rows.weight * rows.values[:, 0]) / np.bincount(
            groups, rows.weight
        )
        assert len(pooled) == len(cells)
        np.testing.assert_allclose(np.sort(pooled.values[:, 0]), np.sort(means), atol=1e-12)


def test_the_census_splits_the_sum_of_squares_by_scale():
    lattices = LATTICES[1]
    rows = rows_on(lattices, 700)
    scales = _count(rows, lattices, 16)
    for bits in (0, 1, 4, 9):
        pooled = rows.pooled(rows.edges(bits))
        centred = pooled.values[:, 0] - np.average(pooled.values[:, 0], weights=pooled.weight)
        assert scales.count(bits) == len(pooled)
        assert scales.squares[:bits].sum() == pytest.approx(pooled.weight @ centred**2, abs=1e-9)


@pytest.mark.parametrize("lattices", LATTICES)
def test_summed_and_searched_levels_give_the_plain_sum(lattices):
    spline, points = spline_on(lattices), rows_on(lattices, 40).points
    expected, searched = plainly(spline, points), spline.plane[0] + points @ spline.plane[1:]
    for level in spline.levels:
        level.coefficients.add_to(searched, points)
    np.testing.assert_allclose(searched, expected, atol=1e-10)
    np.testing.assert_allclose(spline.at(points), expected, atol=1e-10)
    box = Box(0.3 * np.array(lattices.extent), 0.9 * np.array(lattices.extent))
    inside = lattices.holds(box, points)
    np.testing.assert_allclose(spline.over(box).at(points[inside]), expected[inside], atol=1e-10)


@pytest.mark.parametrize("lattices", LATTICES)
@pytest.mark.parametrize("most_knots", [300, 2**21])
def test_extremes_hold_every_value_of_their_box(lattices, most_knots, monkeypatch):
    monkeypatch.setattr(
        "dask_uat.surface.splines.extremes._MOST_KNOTS", most_knots * 4 ** (lattices.n_axes - 1)
    )
    spline, random = spline_on(lattices), np.random.default_rng(2)
    lower = random.random((30, lattices.n_axes)) * (np.array(lattices.extent) - 3)
    low, high = extremes(spline, Box(lower, lower + 3))
    values = np.array([spline.at(lower + 3 * random.random(lower.shape)) for _ in range(300)])
    assert np.all((low <= values.min(axis=0)) & (values.max(axis=0) <= high))
    assert np.mean(high - low) < 3 * np.mean(np.ptp(values, axis=0))
