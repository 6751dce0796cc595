"""Each kernel against plain NumPy, and the gradients against differences."""

import numpy as np
import pytest
from numpy import float32
from numpy.testing import assert_allclose

from dask_uat.network.backend import cpu
from dask_uat.wide.coding import Coding
from dask_uat.wide.embedding.channels import add_smoothing, channels_for
from dask_uat.wide.embedding.descent import Parameters, _batches, gradients_of
from dask_uat.wide.embedding.embedding import View
from dask_uat.wide.embedding.soap import Soap, to_step
from dask_uat.wide.experts.attention import attend
from dask_uat.wide.experts.features import features, random_weights
from dask_uat.wide.experts.layer import _LEAST_RIDGE, _RIDGES, Design, Lesson, fit_layer
from dask_uat.wide.reach import _cover, _nearest_squares
from dask_uat.wide.regions import Regions
from dask_uat.wide.rows import Rows
from tests.network.backend.devices import ALL, device  # noqa: F401


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def network(random):
    """Two warps and a class, 300 rows of their places, and parameters that are far from even."""
    places = np.column_stack([4 * random.random(300), random.random(300), np.arange(300) % 3])
    places = places.astype(float32)
    channels = channels_for([np.array([0, 1, 2, 4, 90.0]), np.arange(2.0)], [3], places)
    start = Parameters.draw(channels, 2, random)
    start.learnt[:] = 0.5 * random.standard_normal(len(start.learnt))
    return channels, start, places


def plain_inputs(channels, learnt, places):
    columns = []
    for number, source in enumerate(channels.sources):
        own = slice(*channels.starts[number : number + 2])
        table = channels.bases[own] * learnt[own]
        if number < channels.n_warps:
            table = np.cumsum(channels.bases[own] * np.exp(learnt[own]))
        values = np.interp(places[:, source], np.arange(len(table)), table)
        columns.append(values - channels.shares[own] @ table)
    return np.column_stack([*columns, np.ones(len(places))])


def plain_outputs(weights, values):
    for matrix in weights[:-1]:
        sums = values @ matrix
        values = sums / (1 + np.exp(-sums))
        values[:, -1] = 1
    return values @ weights[-1]


def test_a_network_gives_the_values_and_slopes_of_numpy(network, random):
    channels, parameters, places = network
    mix = random.standard_normal((300, 2)).astype(float32)
    seen = parameters.net(channels).see(places, mix)
    inputs = plain_inputs(channels, parameters.learnt.astype(float), places)
    assert_allclose(seen.inputs, inputs, atol=1e-5)
    assert_allclose(inputs[:, :-1].mean(axis=0), 0, atol=1e-5)
    assert_allclose(seen.outputs, plain_outputs(parameters.weights, inputs), atol=1e-6)
    for channel, step in enumerate(1e-6 * np.eye(inputs.shape[1])):
        ends = [plain_outputs(parameters.weights, inputs + sign * step) for sign in (1, -1)]
        slopes = ((ends[0] - ends[1]) * mix).sum(axis=1) / 2e-6
        assert_allclose(seen.slopes[:, channel], slopes, atol=1e-6)


@pytest.mark.parametrize("of_sizes", [False, True])
def test_the_gradients_are_those_of_differences(network, random, of_sizes):
    channels, parameters, places = network
    targets, found = random.random((300, 2), float32), parameters.copy()
    gradients_of(channels, parameters, places, targets, of_sizes, 10**12, found)

    def loss(learnt, *weights):
        outputs = plain_outputs(weights, plain_inputs(channels, learnt, places))
        losses = outputs + targets * np.exp(-outputs) if of_sizes else (outputs - targets) ** 2 / 2
        return losses.sum() / 300

    exact = [each.astype(float) for each in (parameters.learnt, *parameters.weights)]
    for at, gradient in enumerate([found.learnt, *found.weights]):
        for direction in random.standard_normal((3, *gradient.shape)):
            ends = [
                [*exact[:at], exact[at] + h * direction, *exact[at + 1 :]] for h in (1e-6, -1e-6)
            ]
            slope = (loss(*ends[0]) - loss(*ends[1])) / 2e-6
            assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("n_rows", [5, 300])
def test_soap_is_adam_in_the_eigenvectors(random, n_rows):
    soap, mean, square = Soap.start(n_rows, 4), 0, 0
    to_step(soap, first := random.standard_normal((n_rows, 4), float32).copy(), 1)
    assert_allclose(np.abs(first), 1, rtol=1e-3)
    soap.turn()
    assert_allclose(np.triu(soap.right_axes.T @ soap.right @ soap.right_axes, 1), 0, atol=1e-4)
    left = soap.left_axes if n_rows == 5 else np.eye(n_rows)
    mean, square = soap.mean.astype(float), soap.square.astype(float)
    for count in (2, 3):
        gradient = random.standard_normal((n_rows, 4), float32)
        turned = left.T @ gradient @ soap.right_axes
        mean, square = 0.9 * mean + 0.1 * turned, 0.98 * square + 0.02 * turned**2
        step = mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.98**count))
        to_step(soap, gradient, count)
        assert_allclose(gradient, left @ step @ soap.right_axes.T, atol=1e-4)


def test_a_row_is_drawn_as_often_as_its_weight_says(random):
    batches = _batches(np.array([0, 1, 1, 4, 0, 2.0]), 2, random)
    counts = np.bincount(np.ravel([next(batches) for _ in range(4000)]), minlength=6)
    assert_allclose(counts / 1000, [0, 1, 1, 4, 0, 2], rtol=0.05)


def test_places_are_interpolated_among_the_knots(random):
    inputs = np.array([random.lognormal(0, 3, 999), random.integers(0, 4, 999), np.full(999, 7)])
    rows = Rows(inputs, inputs[:1], np.ones(999), np.ones(999), np.arange(999))
    coding = Coding.of(rows, np.array([inputs.min(1), inputs.max(1)]), np.zeros(3, bool))
    queries = np.hstack([inputs * 1.01, [[-1e308, 1e308, np.nan]] * 3])
    for values, knots, found in zip(queries, coding.knots, coding.places(queries).T, strict=True):
        assert_allclose(found[:-1], np.interp(values[:-1], knots, range(len(knots))), atol=1e-5)
        assert np.interp(found[-1], range(len(knots)), knots) == pytest.approx(
            np.nanmedian(values), rel=0.02
        )


def plain_shares(points, keys):
    squares = ((points[:, None] - keys) ** 2).sum(axis=-1, dtype=float)
    margins = np.maximum(np.sort(squares)[:, 2:3] - squares, 0)
    return margins / margins.sum(axis=1, keepdims=True)


def test_attention_shares_a_row_between_its_two_nearest_keys(random):
    points, keys = random.random((500, 3), float32), random.random((37, 3), float32)
    pairs, found = attend(points, keys), np.zeros((500, 37))
    found[pairs.rows, pairs.keys] = pairs.shares
    assert_allclose(found, plain_shares(points, keys), atol=1e-3)


@pytest.mark.parametrize("device", ALL, indirect=True)
def test_a_layer_is_a_weighted_ridge_regression_for_each_key(random, device):  # noqa: F811
    inputs, hidden, slopes = random.standard_normal((3, 1200, 3), float32)
    lesson = Lesson(inputs, hidden, slopes, 0.5 + random.random(1200, float32), n_fitted=1000)
    residuals = np.sin(inputs[:, :2]) + 0.3 * random.standard_normal((1200, 2), float32)
    design = Design(View(np.eye(3, dtype=float32), np.ones(3, float32)), 4, 16, (1.0, 0.2))
    layer, added = fit_layer(lesson, residuals, design, 5, 2, device)

    weights, shares = random_weights(5, 2, (6, 16), "cpu"), plain_shares(inputs, layer.keys)
    values = []
    for centre, metric, hidden_centre, scale in zip(*layer.frames, strict=True):
        local = np.c_[scale * (hidden - hidden_centre), (inputs - centre) @ metric, np.ones(1200)]
        values.append(np.cos(local @ weights))
    pairs = attend(inputs, layer.keys)
    found = features(cpu, weights, layer.frames, inputs, hidden, pairs)
    assert_allclose(found, np.array(values)[pairs.keys, pairs.rows], atol=1e-4)

    def plain(ridge):
        total = 0
        for own, share in zip(values, shares.T, strict=True):
            roots = np.sqrt(share * lesson.weights)[:1000, None]
            rows = roots * own[:1000]
            prior = np.sqrt(ridge + _LEAST_RIDGE * np.sum(rows**2) / 16) * np.eye(16)
            wanted = np.vstack([roots * residuals[:1000], np.zeros((16, 2))])
            total += share[:, None] * own @ np.linalg.lstsq(np.vstack([rows, prior]), wanted)[0]
        return total

    assert min(np.abs(plain(ridge) - added).max() for ridge in _RIDGES) < 2e-3
    assert np.std((residuals - added)[1000:]) < 0.6 * np.std(residuals)
    layer.add(5, inputs, hidden, again := np.zeros_like(added))
    assert_allclose(again, added, atol=1e-4)


def test_balls_cover_the_points(random):
    points = random.random((200, 3), float32)
    centres, radius = _cover(points)
    wanted = ((points[:, None] - centres) ** 2).sum(axis=-1).min(axis=1)
    assert_allclose(_nearest_squares(points, centres.T.copy()), wanted, atol=1e-6)
    assert wanted.max() < radius**2 < 0.15


def test_smoothing_irons_out_small_kinks_and_leaves_jumps(network):
    channels, parameters, _ = network
    parameters.learnt[:5], step = [0, 0, 0.07, 0.07, 4], np.zeros_like(parameters.learnt)
    add_smoothing(channels, parameters.learnt, step)
    assert_allclose(step, np.r_[0, -0.15, 0.15, np.zeros(len(step) - 3)], atol=0.01)


def test_regions_are_even_and_blend_into_each_other(random):
    points = random.standard_normal((4096, 3), float32)
    regions, shares = Regions.of(points, 16), np.zeros((4096, 16))
    homes = regions.homes(points)
    assert np.ptp(np.bincount(homes)) <= 4
    for region, rows, own in regions.blends(points):
        assert not shares[:, region].any()
        shares[rows, region] = own
    assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert np.all(shares[np.arange(4096), homes] >= 1 / 16)
    assert 0.7 < np.mean(shares.max(axis=1) == 1) < 0.95
