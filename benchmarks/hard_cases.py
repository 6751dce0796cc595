"""Known fields and layouts that each stand for a kind of case that gridders get wrong."""

from functools import partial

import numpy as np
from contourpy import contour_generator

from benchmarks.surface_tasks import Task, terrain, waves

N_QUERIES = 5000


def sampled(field, n_samples, sigma, *, layout=None, asked=None, d=2, **settings):
    """``layout`` and ``asked`` move or pick uniform points, for the samples and the queries."""
    random = np.random.default_rng(0)
    X, queries = random.random((n_samples, d)), random.random((N_QUERIES, d))
    X, queries = layout(X) if layout else X, asked(queries) if asked else queries
    noise = sigma(*X.T) if callable(sigma) else sigma
    y = field(*X.T) + noise * random.standard_normal(len(X))
    return Task(X, y, queries, field(*queries.T), settings=settings)


def hills(x, y):
    return waves(x, y) + 0.3 * np.sin(31 * x + 17 * y) + 0.1 * np.cos(70 * y) * np.sin(55 * x)


def ridges(x, y):
    turned = (x + 1j * y) * np.exp(-0.7j)
    return np.sin(90 * turned.real) + np.sin(3 * turned.imag)


def cliff(x, y):
    return waves(x, y) + 3 * (x - 0.3 * y > 0.4)


def beside_cliff(points):
    across = np.abs(points @ [1, -0.3] - 0.4)
    return points[(across > 0.02) & (across < 0.2)]


def beyond_pad(points):
    return np.max(np.abs(70 * points - 35) - [20, 15], axis=1)


def pad(x, y):
    return np.interp(beyond_pad(np.column_stack([x, y])), [1, 7], [3, 0])


def ripples(x, y):
    is_inside = (np.abs(x - 0.505) < 0.005) & (np.abs(y - 0.505) < 0.005)
    return waves(x, y) + is_inside * np.sin(1200 * np.pi * x) * np.sin(1200 * np.pi * y) / 2


def half_in_patch(points):
    points[::2] = 0.5 + points[::2] / 100
    return points


def contours():
    axis, levels = np.linspace(0, 1, 400), np.arange(-3, 4) / 4
    lines = contour_generator(axis, axis, waves(*np.meshgrid(axis, axis))).lines
    points = [np.vstack(lines(level)) for level in levels]
    queries = np.random.default_rng(0).random((N_QUERIES, 2))
    heights = np.repeat(levels, [len(each) for each in points])
    return Task(np.vstack(points), heights, queries, waves(*queries.T))


def rare_events():
    task = sampled(lambda x, y: (1 + waves(x, y)) / 100, 200_000, 0)
    return Task(task.X, np.random.default_rng(1).binomial(1, task.y), task.queries, task.truth)


def hard_cases():
    on_pad = {"layout": lambda X: X[beyond_pad(X) > 0], "asked": lambda X: X[beyond_pad(X) < 0]}
    return {
        "few stations": partial(sampled, waves, 40, 0.2),
        "hundreds of stations": partial(sampled, waves, 300, 0.05),
        "noisy": partial(sampled, waves, 10_000, 0.5),
        "very noisy": partial(sampled, terrain, 400_000, 50),
        "exact": partial(sampled, hills, 10_000, 0),
        "uneven noise": partial(sampled, waves, 10_000, lambda x, y: np.where(x > 0.5, 0.5, 0.02)),
        "rare events": rare_events,
        "one track": partial(
            sampled,
            waves,
            4000,
            0.05,
            layout=lambda X: X[:, [0, 0]] + np.sin(9 * X[:, :1]) * [0, 0.05],
        ),
        "wide gap": partial(
            sampled, hills, 10_000, 0.03, layout=lambda X: X[np.abs(X[:, 1] - 0.5) > 0.07]
        ),
        "dense patch": partial(
            sampled, ripples, 40_000, 0.05, layout=half_in_patch, asked=half_in_patch
        ),
        "beside a cliff": partial(sampled, cliff, 10_000, 0.02, asked=beside_cliff),
        "pad": partial(sampled, pad, 19_600, 0.03, **on_pad),
        "pad with tension": partial(sampled, pad, 19_600, 0.03, tension=1, **on_pad),
        "contours": contours,
        "oblique ridges": partial(sampled, ridges, 1500, 0.05),
        "coarse spacing": partial(sampled, waves, 10_000, 0.05, spacing=1 / 8, bounds=[(0, 1)] * 2),
        "one input": partial(sampled, lambda x: np.sin(60 * x**2), 20_000, 0.5, d=1),
        "layers": partial(sampled, lambda x, y, z: waves(x / 2, y / 2, 8 * z), 8000, 0.2, d=3),
        "four inputs": partial(sampled, lambda w, x, y, z: waves(x, y / 4) + w, 8000, 0.2, d=4),
    }
