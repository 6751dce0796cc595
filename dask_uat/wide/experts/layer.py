"""One layer of experts: what it keeps, what it adds, and its fit to what is left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import float32

from dask_uat.network.backend import backend_for, cpu
from dask_uat.runtime.jit import relaxed_kernel
from dask_uat.wide.embedding.embedding import View
from dask_uat.wide.experts.attention import attend
from dask_uat.wide.experts.features import Frames, features, frames_of, random_weights

_RIDGES = np.geomspace(1e-3, 1e8, 45)
#: This share of a feature's sum of squares is added to the ridge, to outweigh float32's rounding.
_LEAST_RIDGE = 1e-4
#: The experts whose summed evidence chooses the ridge of all.
_N_PILOTS = 8
#: Pairs at a time, so that their features stay in the cache.
_STRIP = 1024


@dataclass(frozen=True, eq=False)
class Layer:
    #: Which of the seed's weights it has.
    number: int
    view: View
    keys: np.ndarray
    frames: Frames
    #: Experts × outputs × features.
    readouts: np.ndarray

    @property
    def width(self) -> int:
        return self.readouts.shape[0] * self.readouts.shape[2]

    def add(self, seed: int, inputs: np.ndarray, hidden: np.ndarray, out: np.ndarray) -> None:
        points = inputs @ self.view.axes
        pairs = attend(points * self.view.lengths, self.keys)
        shape = points.shape[1] + hidden.shape[1], self.readouts.shape[2]
        weights = random_weights(seed, self.number, shape, "cpu")
        for start in range(0, len(pairs.rows), _STRIP):
            some = pairs.take(slice(start, start + _STRIP))
            _read_out(
                features(cpu, weights, self.frames, points, hidden, some), self.readouts, *some, out
            )


@relaxed_kernel
def _read_out(
    values: np.ndarray,
    readouts: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> None:
    for pair in range(len(rows)):
        for output in range(out.shape[1]):
            total, readout = float32(0), readouts[keys[pair], output]
            for feature in range(len(readout)):
                total += values[pair, feature] * readout[feature]
            out[rows[pair], output] += shares[pair] * total


@dataclass(frozen=True, eq=False)
class Lesson:
    """A region's rows as the embedding sees them, shuffled, with the held-out ones last."""

    inputs: np.ndarray
    hidden: np.ndarray
    slopes: np.ndarray
    weights: np.ndarray
    n_fitted: int


@dataclass(frozen=True, eq=False)
class Design:
    """What a layer is to be like."""

    view: View
    n_keys: int
    n_features: int
    #: Of an expert's points and of its hidden units, in radians. More gives finer features.
    spreads: tuple[float, float]


def fit_layer(
    lesson: Lesson, residuals: np.ndarray, design: Design, seed: int, number: int, device: str
) -> tuple[Layer, np.ndarray]:
    """A layer, and what it adds at each row. Each expert is a ridge regression."""
    backend, view = backend_for(device), design.view
    points, hidden = lesson.inputs @ view.axes, lesson.hidden
    stretched, random = points * view.lengths, np.random.default_rng([seed, number])
    keys = stretched[random.choice(lesson.n_fitted, design.n_keys, replace=False)]
    pairs = attend(stretched, keys)
    pairs = pairs.take(np.argsort(pairs.keys, kind="stable"))
    starts = np.searchsorted(pairs.keys, np.arange(len(keys) + 1))
    n_fitted = np.bincount(pairs.keys[pairs.rows < lesson.n_fitted], minlength=len(keys))
    frames = frames_of((points, hidden, lesson.slopes @ view.axes), pairs, starts, design.spreads)

    shape = points.shape[1] + hidden.shape[1], design.n_features
    weights = backend.to_device(random_weights(seed, number, shape, device))
    row_weights = lesson.weights[pairs.rows, None]
    roots = np.sqrt(pairs.shares[:, None] * row_weights)
    targets = roots * residuals[pairs.rows]

    def equations(key: int) -> tuple[Any, Any, Any]:
        """The weighted features of an expert's rows; and the normal equations of those fitted."""
        own = slice(starts[key], starts[key + 1])
        values = features(backend, weights, frames, points, hidden, pairs.take(own))
        values *= backend.to_device(roots[own])
        fitted = values[: n_fitted[key]]
        return values, fitted.T @ fitted, fitted.T @ backend.to_device(targets[own][: len(fitted)])

    experts = np.flatnonzero(n_fitted).tolist()
    pilots = {key: equations(key) for key in experts[:_N_PILOTS]}
    evidence = np.zeros(len(_RIDGES))
    for key, (_, gram, right) in pilots.items():
        own = targets[starts[key] :][: n_fitted[key]]
        evidence += _evidence(backend.to_host(gram), backend.to_host(right), own)
    ridge, identity = _RIDGES[np.argmax(evidence)], backend.xp.eye(design.n_features)
    readouts = np.zeros((len(keys), residuals.shape[1], design.n_features), float32)
    found = np.zeros_like(targets)
    for key in experts:
        values, gram, right = pilots.pop(key) if key in pilots else equations(key)
        gram = gram + identity * (ridge + _LEAST_RIDGE * gram.trace() / design.n_features)
        readout = backend.solve_normal(gram, right).astype(float32)
        readouts[key] = backend.to_host(readout).T
        found[starts[key] : starts[key + 1]] = backend.to_host(values @ readout)
    found *= roots / row_weights
    added = np.column_stack([np.bincount(pairs.rows, each, len(points)) for each in found.T])
    return Layer(number, view, keys, frames, readouts), added.astype(float32)


def _evidence(gram: np.ndarray, right: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Twice the logarithm of the targets' likelihood at each ridge, with the noise unknown."""
    values, axes = np.linalg.eigh(gram)
    ridges = _RIDGES[:, None] + _LEAST_RIDGE * values.mean()
    values = np.maximum(values, 0) + ridges
    squares = np.square(targets, dtype=float).sum(axis=0)
    left = np.maximum(squares - 1 / values @ (axes.T @ right) ** 2, 1e-6 * squares + 1e-30)
    complexity = targets.shape[1] * np.log(values / ridges).sum(axis=1)
    return -complexity - len(targets) * np.log(left).sum(axis=1)
