"""Kriging against a dense solve, and the stages that lead to it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dask_uat import SurfaceRegressor, load
from dask_uat.surface.kriging.estimation import estimate_variogram
from dask_uat.surface.kriging.neighbours import Neighbours
from dask_uat.surface.kriging.patches import Kriging, Sites
from dask_uat.surface.kriging.space import Globe, Space
from dask_uat.surface.kriging.systems import Systems, sensitivities, solve
from dask_uat.surface.kriging.variogram import Variogram
from tests.surface.fields import rms, scatter, waves

SPECTRUM = np.array([0.0, -1, -2.5, -3, -6, -9])


def variogram_of(n_axes, spectrum=SPECTRUM):
    return Variogram(spectrum, 11, 0.01, 0.2 * np.eye(n_axes)[::-1])


def flat(n_axes):
    return Space(np.ones(n_axes), np.full(n_axes, np.inf), is_map=True)


def systems_of(n_axes, counts):
    random, shape = np.random.default_rng(0), (len(counts), max(counts))
    offsets, values = random.normal(0, 0.1, (*shape, n_axes)), random.standard_normal(shape)
    return Systems(np.array(counts), offsets, values, random.uniform(0.001, 0.02, shape))


def densely(variogram, points, values, noise, targets):
    """Ordinary kriging as the textbooks have it, with a Lagrange multiplier."""

    def between(a, b):
        return variogram.at(
            cdist(a @ variogram.anisotropy, b @ variogram.anisotropy, "sqeuclidean")
        )

    matrix = np.pad(between(points, points) - np.diag(noise), (0, 1), constant_values=1)
    matrix[-1, -1] = 0
    right = np.vstack([between(points, targets), np.ones(len(targets))])
    weights = np.linalg.solve(matrix, right)
    return values @ weights[:-1], (weights * right).sum(axis=0)


def test_the_tabled_variogram_is_its_sum_of_gaussians():
    distances, lengths = np.geomspace(1e-5, 3, 99), 2.0 ** (1 - np.arange(11))
    weights = np.exp(np.interp(np.arange(11), np.linspace(0, 10, 6), SPECTRUM))
    exact = -np.expm1(-np.square(distances[:, None] / lengths)) @ weights
    np.testing.assert_allclose(variogram_of(1).at(distances**2), exact, rtol=1e-3)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_each_patch_gives_what_a_dense_solve_does(n_axes):
    systems, variogram = systems_of(n_axes, [1, 2, 15, 16, 17, 84]), variogram_of(n_axes)
    edges = np.cumsum([0, 3, 0, 1, 40, 15, 7])
    targets = np.random.default_rng(1).normal(0, 0.1, (edges[-1], n_axes))
    found = solve(systems, variogram, variogram.anisotropy, targets, edges)
    for patch, count in enumerate(systems.counts):
        own = slice(*edges[patch : patch + 2])
        rows = (each[patch, :count] for each in (systems.offsets, systems.values, systems.noise))
        mean, variance = densely(variogram, *rows, targets[own])
        np.testing.assert_allclose(found.mean[own], mean, atol=1e-8)
        np.testing.assert_allclose(found.variance[own], variance, rtol=1e-7)


def test_the_derivatives_match_differences():
    systems, centres = systems_of(2, [20, 31]), (np.zeros((2, 2)), np.arange(3))

    def solved(spectrum):
        variogram = variogram_of(2, spectrum)
        return solve(systems, variogram, variogram.anisotropy, *centres, with_weights=True)

    found = sensitivities(systems, variogram_of(2), solved(SPECTRUM).weights)[0]
    for knot, step in enumerate(1e-4 * np.eye(6)):
        up, down = solved(SPECTRUM + step), solved(SPECTRUM - step)
        slopes = np.column_stack([up.mean - down.mean, up.variance - down.variance]) / 2e-4
        np.testing.assert_allclose(found[..., knot], slopes, atol=1e-5 * np.abs(found).max())


def test_neighbours_reach_the_next_line_and_skip_a_hole():
    points = np.random.default_rng(0).permutation(np.indices((5, 900)).reshape(2, -1).T / [4, 899])
    target, neighbours = np.array([[0.3, 0.5]]), Neighbours(points)
    distances = cdist(target, points)[0]
    rows = neighbours.around(target, 24)[0]
    assert len(set(rows)) == len(rows)
    assert (set(points[rows[:24], 0]), 0.5 in points[rows, 0]) == ({0.25}, True)
    rows = neighbours.around(target, 24, hole=64)[0]
    assert distances[rows[rows >= 0]].min() >= np.sort(distances)[63]


def test_shared_patches_agree_with_one_for_each_target():
    X, y = scatter(400, 0.02)
    variogram = estimate_variogram(sites := Sites(flat(2), X, np.ones(400), y), 1.0, 0)
    kriging, targets = Kriging(sites, variogram), scatter(500, 0, seed=1)[0]
    centres = (np.indices((8, 8)).reshape(2, -1).T + 0.5) / 8
    own, shared = kriging.at(targets), kriging.between(targets, centres)
    assert rms(shared.mean - waves(targets)) < 1.2 * rms(own.mean - waves(targets)) < 0.04
    assert np.median(shared.variance / own.variance) == pytest.approx(1, abs=0.5)


def test_the_anisotropy_and_the_noise_of_a_random_field_are_found():
    random, anisotropy = np.random.default_rng(0), np.array([[1.6, 0.9], [0.9, 1.2]])
    X = random.random((1200, 2))
    covariance = np.exp(-8 * cdist(X @ anisotropy, X @ anisotropy)) + 0.2 * np.eye(1200)
    y = np.linalg.cholesky(covariance) @ random.standard_normal(1200)
    found = estimate_variogram(Sites(flat(2), X, np.ones(1200), y), 1.0, 0)
    shapes = [each / np.sqrt(np.linalg.det(each)) for each in (found.anisotropy, anisotropy)]
    np.testing.assert_allclose(*shapes, atol=0.35)
    assert 0.1 < found.nugget < 0.35


def test_offsets_on_a_globe_are_great_circles():
    space = Space(np.ones(2), np.array([2 * np.pi, np.inf]), Globe(0, 1, -np.pi / 2, (1.0, 1.0)))
    points = np.random.default_rng(0).random((50, 2)) * [2 * np.pi, np.pi]
    east, down = points.T
    units = np.column_stack(
        [np.sin(down) * np.cos(east), np.sin(down) * np.sin(east), np.cos(down)]
    )
    lengths = np.linalg.norm(space.offsets(points[1:], points[:1]), axis=1)
    np.testing.assert_allclose(lengths, np.arccos(units[1:] @ units[0]), atol=1e-9)


def test_a_stored_model_has_its_variogram_in_the_users_units(tmp_path):
    """A sum of random waves, whose semivariance is known."""
    random = np.random.default_rng(0)
    waves = random.standard_normal((2, 400)) / [[200], [50]]
    X = random.random((4000, 2)) * [3000, 2000]
    y = np.cos(X @ waves + random.uniform(0, 2 * np.pi, 400)).sum(axis=1) + random.normal(
        0, 2, 4000
    )
    SurfaceRegressor().fit(X, y).save(tmp_path / "model.zarr")
    (found,) = load(tmp_path / "model.zarr")._fitted.variograms
    counts, semivariances, offsets = *found.empirical.T[1:3], found.empirical[:, 3:]
    near = (counts > 100) & (np.linalg.norm(offsets, axis=1) < 100)
    truth = (1 - np.cos(offsets[near] @ waves)).sum(axis=1) / 2
    assert found.nugget == pytest.approx(4, rel=0.3)
    assert np.median(found.at(offsets[near]) / truth) == pytest.approx(1, abs=0.3)
    assert np.median(semivariances[near] / (truth + 4)) == pytest.approx(1, abs=0.3)
