"""One network's descent: batches of rows, their gradients, and the steps that follow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import kernel
from dask_uat.wide.embedding.channels import (
    Channels,
    add_smoothing,
    add_to_entries,
    look_up,
    tabulate,
    to_learnt,
)
from dask_uat.wide.embedding.kernels import Weights, backward, forward
from dask_uat.wide.embedding.net import N_HIDDEN, UNITS, Net
from dask_uat.wide.embedding.soap import Soap, adam, blend, to_step

_BATCH = 512
#: The share of each weight that a step of size 1 takes off.
_DECAY = float32(0.004)
#: What the average of the weights keeps at a step. The average is what predicts.
_AVERAGE_KEPT = float32(0.97)
#: The eigenvectors are found again after this many steps, and sooner at first.
_STEPS_PER_TURN = 64


class Parameters(NamedTuple):
    #: What the channels' table follows from.
    learnt: np.ndarray
    weights: Weights

    @classmethod
    def draw(cls, channels: Channels, n_outputs: int, random: np.random.Generator) -> "Parameters":
        sizes = [len(channels.sources) + 1, *[UNITS] * N_HIDDEN, n_outputs]
        # Small at both ends, so that the first guess is smooth and near the mean.
        gains = [0.5, *[1] * (N_HIDDEN - 1), 0.1]
        weights = tuple(
            (gain / n_in**0.5 * random.standard_normal((n_in, n_out))).astype(float32)
            for gain, n_in, n_out in zip(gains, sizes, sizes[1:], strict=False)
        )
        return cls(np.zeros_like(channels.bases), weights)

    def copy(self) -> "Parameters":
        return Parameters(self.learnt.copy(), tuple(each.copy() for each in self.weights))

    def net(self, channels: Channels) -> Net:
        table = np.zeros_like(self.learnt)
        tabulate(channels, self.learnt, table)
        return Net(channels, table, self.copy().weights)


class Descent:
    """It lowers the squared error; or, ``of_sizes``, fits the logarithm of the targets' mean."""

    def __init__(
        self,
        channels: Channels,
        start: Parameters,
        rows: tuple[np.ndarray, np.ndarray],
        weights: np.ndarray,
        random: np.random.Generator,
        of_sizes: bool = False,
    ) -> None:
        """``rows`` are places and targets. A row is drawn as often as its weight says."""
        self.channels, self.average, self.n_steps = channels, start.copy(), 0
        self._now, self._rows, self.of_sizes = start.copy(), rows, of_sizes
        self._soaps = tuple(Soap.start(*each.shape) for each in start.weights)
        self._moments = np.zeros((2, len(start.learnt)), float32)
        self._n_rows = int(np.count_nonzero(weights))
        self._batches = _batches(weights, min(_BATCH, -(-self._n_rows // 4)), random)

    def advance(self, rates: np.ndarray) -> None:
        """A step at each rate."""
        while len(rates):
            n_steps = min(self.n_steps or 1, _STEPS_PER_TURN, len(rates))
            batches = np.array([next(self._batches) for _ in range(n_steps)])
            state = self._now, self.average, self._soaps, self._moments, self.n_steps
            loss = self.of_sizes, self._n_rows
            _descend(self.channels, *state, *self._rows, batches, rates[:n_steps], *loss)
            self.n_steps, rates = self.n_steps + n_steps, rates[n_steps:]
            for soap in self._soaps:
                soap.turn()


def _batches(weights: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Epoch after epoch, in each of which a row comes as often as it should, to within one."""
    ends = np.cumsum(weights, dtype=float)
    ends *= np.count_nonzero(weights) / ends[-1]
    while True:
        counts = np.diff(np.floor(ends + random.random()), prepend=0).astype(int)
        rows = random.permutation(np.repeat(np.arange(len(weights)), counts))
        yield from np.resize(rows, (max(1, len(rows) // size), size))


@kernel
def gradients_of(
    channels: Channels,
    now: Parameters,
    places: np.ndarray,
    targets: np.ndarray,
    of_sizes: bool,
    n_rows: int,
    out: Parameters,
) -> None:
    """Of the mean loss on a batch, and of a prior that weighs as one of ``n_rows``."""
    size, weights = len(places), now.weights
    table = np.zeros(len(now.learnt), float32)
    inputs = np.empty((size, len(weights[0])), float32)
    hidden = np.empty((N_HIDDEN, size, UNITS), float32)
    slopes = np.empty((N_HIDDEN, size, UNITS), float32)
    errors = np.empty(targets.shape, float32)
    tabulate(channels, now.learnt, table)
    look_up(channels, table, places, inputs)
    forward(weights, inputs, hidden, slopes, errors)
    misfit = float32(0)
    for row in range(size):
        for output in range(targets.shape[1]):
            found, wanted = errors[row, output], targets[row, output]
            error = 1 - wanted * np.exp(min(-found, 20)) if of_sizes else found - wanted
            errors[row, output] = error / size
            misfit += error**2 / errors.size
    of_inputs = np.empty(inputs.shape, float32)
    backward(weights, errors, slopes, np.empty((size, UNITS), float32), of_inputs)
    for layer in range(N_HIDDEN + 1):
        below = hidden[layer - 1] if layer else inputs
        np.dot(below.T, slopes[layer] if layer < N_HIDDEN else errors, out.weights[layer])
    out.learnt.fill(0)
    add_to_entries(channels, places, of_inputs, out.learnt)
    to_learnt(channels, now.learnt, float32(misfit / n_rows), out.learnt)


@kernel
def _gather(source: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), source.shape[1]), float32)
    for at in range(len(rows)):
        row, copy = source[rows[at]], out[at]
        for column in range(len(row)):
            copy[column] = row[column]
    return out


@kernel
def _take_step(
    values: np.ndarray, step: np.ndarray, rate: float32, decay: float32, average: np.ndarray
) -> None:
    for at in range(len(values)):
        values[at] -= rate * (step[at] + decay * values[at])
    blend(average, values, _AVERAGE_KEPT)


@kernel
def _descend(
    channels: Channels,
    now: Parameters,
    average: Parameters,
    soaps: tuple[Soap, ...],
    moments: np.ndarray,
    n_before: int,
    places: np.ndarray,
    targets: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
    of_sizes: bool,
    n_rows: int,
) -> None:
    first, second, third, last = now.weights
    steps = Parameters(now.learnt.copy(), (first.copy(), second.copy(), third.copy(), last.copy()))
    for number in range(len(batches)):
        rows, rate, count = batches[number], float32(rates[number]), n_before + number + 1
        batch = _gather(places, rows), _gather(targets, rows)
        gradients_of(channels, now, batch[0], batch[1], of_sizes, n_rows, steps)
        adam(steps.learnt, moments[0], moments[1], count)
        add_smoothing(channels, now.learnt, steps.learnt)
        _take_step(now.learnt, steps.learnt, rate, float32(0), average.learnt)
        for layer in range(len(soaps)):
            step = steps.weights[layer]
            to_step(soaps[layer], step, count)
            values, mean = now.weights[layer].reshape(-1), average.weights[layer].reshape(-1)
            _take_step(values, step.reshape(-1), rate, _DECAY, mean)
