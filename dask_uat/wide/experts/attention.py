"""Attention: each row goes to its two nearest keys."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import relaxed_kernel

_STRIP = 256


class Pairs(NamedTuple):
    """Rows, the keys that they go to, and their shares."""

    rows: np.ndarray
    keys: np.ndarray
    shares: np.ndarray

    def take(self, which: slice | np.ndarray) -> "Pairs":
        return Pairs(self.rows[which], self.keys[which], self.shares[which])


def attend(points: np.ndarray, keys: np.ndarray) -> Pairs:
    """In the order of the rows. A row's shares sum to 1.

    A share falls to 0 as its key gives way to the third nearest, so a model is continuous.
    """
    n_each = min(len(keys), 2)
    rows = np.arange(n_each * len(points)) // n_each
    if len(keys) <= 2:
        chosen = np.arange(len(rows), dtype=np.int16) % n_each
        return Pairs(rows, chosen, np.full(len(rows), 1 / n_each, float32))
    pairs = Pairs(rows, np.empty(len(rows), np.int16), np.empty(len(rows), float32))
    _attend(points, keys, pairs.keys, pairs.shares)
    return pairs


@relaxed_kernel
def fill_squares(point: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """The squared distances to other points. ``axes`` has their coordinates, an axis to a row."""
    for other in range(len(out)):
        out[other] = 0
    for axis in range(len(axes)):
        here = point[axis]
        for other in range(len(out)):
            out[other] += (here - axes[axis, other]) ** 2


@relaxed_kernel
def _attend(points: np.ndarray, keys: np.ndarray, chosen: np.ndarray, shares: np.ndarray) -> None:
    """A strip of rows meets one key after another, so that each step is a vector's, unbranched."""
    for start in range(0, len(points), _STRIP):
        strip = np.ascontiguousarray(points[start : start + _STRIP].T)
        n_rows = strip.shape[1]
        squares = np.empty(n_rows, float32)
        least, second, third = _infinities(n_rows), _infinities(n_rows), _infinities(n_rows)
        nearest, next_nearest = np.zeros(n_rows, np.int32), np.zeros(n_rows, np.int32)
        for key in range(len(keys)):
            fill_squares(keys[key], strip, squares)
            for row in range(n_rows):
                square, first, runner_up = squares[row], least[row], second[row]
                below_first = nearest[row] if square < first else np.int32(key)
                next_nearest[row] = below_first if square < runner_up else next_nearest[row]
                nearest[row] = np.int32(key) if square < first else nearest[row]
                third[row] = min(third[row], max(runner_up, square))
                second[row] = min(runner_up, max(first, square))
                least[row] = min(first, square)
        for row in range(n_rows):
            wide = third[row] - least[row] + float32(1e-12)
            narrow = third[row] - second[row] + float32(1e-12)
            pair = 2 * (start + row)
            chosen[pair], chosen[pair + 1] = nearest[row], next_nearest[row]
            shares[pair], shares[pair + 1] = wide / (wide + narrow), narrow / (wide + narrow)


@relaxed_kernel
def _infinities(length: int) -> np.ndarray:
    return np.full(length, np.inf, float32)
