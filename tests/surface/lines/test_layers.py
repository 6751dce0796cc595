"""The integrals along lines, against plain sums."""

import numpy as np
import pytest

from dask_uat.samples import Schema
from dask_uat.surface.lines.fields import Layers
from dask_uat.surface.lines.network import Network
from dask_uat.surface.lines.plane import Plane
from dask_uat.surface.lines.segments import potential
from tests.surface.fields import queries

shapely = pytest.importorskip("shapely")
PLANE = Plane.of(np.array([[-0.5, 0.5]] * 2), Schema(2, 1), "faults")
ZIGZAG = [(-0.3, -0.3), (0.1, -0.1), (-0.1, 0.1), (0.3, 0.3)]


def network(*lines):
    faults = np.array(list(map(shapely.LineString, lines)))
    spacing, slip = (lambda points, s=size: np.full(len(points), s) for size in (0.1, 0.01))
    return Network.of(faults, faults[:0], PLANE, spacing, slip)


def summed(segments, densities, points, radius):
    along, total = (np.arange(500) + 0.5) / 500, 0.0
    for ends, knot, shares in zip(segments.ends, segments.knots, segments.shares, strict=True):
        step, share = ends[2:] - ends[:2], np.interp(along, [0, 1], shares)
        throw, kink = (np.interp(share, [0, 1], own[knot:][:2]) for own in np.split(densities, 2))
        offsets = points[:, None] - ends[:2] - np.outer(along, step)
        squares = np.square(offsets).sum(axis=2)
        fade = np.maximum(1 - squares / radius**2, 0) ** 3
        double = fade * (offsets @ [-step[1], step[0]]) / (2 * np.pi * squares)
        single = potential(squares / radius**2) * np.hypot(*step)
        total += (double * throw + single * kink).mean(axis=1)
    return total


@pytest.mark.parametrize("radius", [0.015, 0.4], ids=["segments", "mesh"])
def test_layers_are_their_integrals(radius):
    segments, points = network(ZIGZAG).segments, queries(400) - 0.5
    points = points[shapely.LineString(ZIGZAG).distance(shapely.points(points)) > 0.002]
    densities = np.random.default_rng(0).normal(1, 1, (2 * segments.n_knots, 1))
    layers = Layers(PLANE, segments, 1 / 256, radius, densities, densities, densities)
    expected = summed(segments, densities[:, 0], points, radius)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(layers.at(points)[:, 0], expected, atol=2e-3)


def test_a_point_has_terms_only_for_the_lines_near_it():
    segments = network(*([(x, -0.4), (x, 0.4)] for x in np.linspace(-0.4, 0.4, 9))).segments
    columns = segments.with_radii(0.02).layers(np.array([[0.01, 0.05], [0.05, 0.05]]))
    assert np.diff(columns.indptr).tolist() == [4, 0]


def test_a_network_does_not_depend_on_how_it_was_drawn():
    whole, pieces = network(ZIGZAG), network(ZIGZAG[:0:-1], ZIGZAG[:2], ZIGZAG[1:3])
    np.testing.assert_allclose(whole.segments.ends, pieces.segments.ends)


@pytest.mark.parametrize(("start", "n_free_ends"), [(0.005, 3), (-0.005, 3), (0.05, 4)])
def test_an_end_that_just_misses_a_line_is_joined_to_it(start, n_free_ends):
    nodes = network([(0, -0.3), (0, 0.3)], [(start, 0), (0.3, 0)]).nodes
    assert np.sum(np.bincount(nodes[nodes >= 0]) == 1) == n_free_ends
