"""Kernel-weighted sums over a table's cubes, from which values, errors and bounds are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising.table import CubeTable
from dask_uat.smoothing import leaping, sliding, sweeping, window

#: A sweep pays for every cube that it covers, and a slide for every line of the window and every
#: neighbour. Sliding is quicker below one occupied cube in this many, and up to this many lines.
_SPARSE, _MOST_LINES = 12, 50


@dataclass(frozen=True)
class Term:
    """Columns of values, one row for each occupied cube, and their taps along each axis."""

    values: np.ndarray
    taps: Sequence[np.ndarray]


class KernelSums:
    """Sums of terms under one kernel k. Weights are rescaled, so that their squares are safe."""

    def __init__(self, table: CubeTable, smoothing: Sequence[float]) -> None:
        self.table = table
        self.axes = list(zip(smoothing, table.grid.q, strict=True))
        self.kernel = [window.gaussian(*axis) for axis in self.axes]
        weight = table.moments.weight
        self.weight_scale = weight.max()
        self.weight = (weight / self.weight_scale)[:, None]
        #: Means are summed around this, so that a large offset costs no digits.
        self.shift = np.median(table.moments.mean[:: len(table) // 101 + 1], axis=0)

    def weights(self) -> Term:
        """Σ k W, which is T."""
        return Term(self.weight, self.kernel)

    def means(self) -> Term:
        """Σ k W (ȳ − shift)."""
        return Term(self.weight * (self.table.moments.mean - self.shift), self.kernel)

    def variances(self, variance: np.ndarray | float) -> Term:
        """Σ k² Σw² · variance: over T², the variance of the smoothed value."""
        squares = self.weight * (self.table.moments.typical_weight / self.weight_scale)[:, None]
        return Term(squares * variance, [taps**2 for taps in self.kernel])

    def steps(self, axis: int, power: int) -> Term:
        """Σ k W j^power, with j the steps along one axis to the cube that is summed."""
        taps = list(self.kernel)
        taps[axis] = taps[axis] * window.offsets(*self.axes[axis]) ** power
        return Term(self.weight, taps)

    def keys(self, limit: int) -> np.ndarray | None:
        """The ids of the occupied cubes and those in their reach; None if they pass the limit."""
        grid, ids = self.table.grid, self.table.ids
        no_taps = [np.empty((0, 2 * window.reach(*axis) + 1)) for axis in self.axes]
        swept = sweeping.convolve(grid, ids, np.empty((len(ids), 0)), no_taps, limit)
        return None if swept is None else swept[0]

    def at(self, ids: np.ndarray, terms: Sequence[Term], limit: int) -> list[np.ndarray]:
        """Each term's sums at sorted cubes in reach, holding at most ``limit`` others at once."""
        sums = self.quickly_at(ids, terms, limit)
        if sums is None:
            table = self.table
            sums = _unstack(leaping.convolve_at(table.grid, table.ids, *_stack(terms), ids), terms)
        return sums

    def quickly_at(
        self, ids: np.ndarray, terms: Sequence[Term], limit: int
    ) -> list[np.ndarray] | None:
        """As ``at``, but None where that would take a search for each cube."""
        table, (values, taps) = self.table, _stack(terms)
        widths = [len(axis_taps) for axis_taps in self.kernel]
        if max(widths) == 1:
            return _unstack(values * np.prod(taps, axis=0).T, terms)
        is_sparse = table.grid.n_cells > _SPARSE * len(table)
        if is_sparse and math.prod(widths[:-1]) <= _MOST_LINES:
            return _unstack(sliding.convolve_at(table.grid, table.ids, values, taps, ids), terms)
        swept = sweeping.convolve(table.grid, table.ids, values, taps, limit)
        if swept is None:
            return None
        return _unstack(swept[1].take(sweeping.rows_among(swept[0], ids), axis=0), terms)


def _stack(terms: Sequence[Term]) -> tuple[np.ndarray, list[np.ndarray]]:
    columns = [term.taps for term in terms for _ in range(term.values.shape[1])]
    taps = [np.array(axis_taps) for axis_taps in zip(*columns, strict=True)]
    return np.hstack([term.values for term in terms]), taps


def _unstack(sums: np.ndarray, terms: Sequence[Term]) -> list[np.ndarray]:
    return np.split(sums, np.cumsum([term.values.shape[1] for term in terms[:-1]]), axis=1)
