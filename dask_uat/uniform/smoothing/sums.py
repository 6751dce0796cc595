"""Kernel-weighted sums over a table's cubes, from which values, errors and bounds are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.table import CubeTable
from dask_uat.uniform.smoothing import dense, merged_lines, searched_windows, window
from dask_uat.uniform.smoothing.dilation import reached

#: Sliding one line of the window past one target costs about as much as this many dense cubes.
_CELLS_PER_LINE = 2
_MOST_LINES = 200
#: And a neighbour found in a sparse table costs about as much as this many dense taps.
_TAPS_PER_NEIGHBOUR = 20
#: In taps: about a minute of work. Windows of fewer taps than ``_NARROW`` are never refused.
_MOST_WORK, _NARROW, _WIDEST = 10**11, 2000, 2**20
#: Lighter cubes count as this share of the heaviest, so that squared weights never underflow.
_LEAST_WEIGHT = 1e-120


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
        if any(min(width, q) > _WIDEST for width, q in self.axes):
            raise self._too_wide()
        self.kernel = [window.gaussian(*axis) for axis in self.axes]
        weight = table.moments.weight
        self.weight_scale = weight.max()
        self.weight = np.maximum(weight / self.weight_scale, _LEAST_WEIGHT)[:, None]
        #: Σw²/Σw, on the same scale.
        self.typical_weight = self.weight * (table.moments.typical_weight / weight)[:, None]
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
        squares = self.weight * self.typical_weight
        return Term(squares * variance, [taps**2 for taps in self.kernel])

    def steps(self, axis: int, power: int) -> Term:
        """Σ k W j^power, with j the steps along one axis to the cube that is summed."""
        taps = list(self.kernel)
        taps[axis] = taps[axis] * window.offsets(*self.axes[axis]) ** power
        return Term(self.weight, taps)

    def keys(self, limit: int) -> np.ndarray | None:
        """The ids of the occupied cubes and those in their reach; None if they pass the limit."""
        radii = [window.reach(*axis) for axis in self.axes]
        return reached(self.table.grid, self.table.ids, radii, limit)

    def at(self, ids: np.ndarray, terms: Sequence[Term], limit: int) -> list[np.ndarray]:
        """Each term's sums at sorted cubes in reach, holding at most ``limit`` others at once."""
        sums = self.quickly_at(ids, terms, limit)
        if sums is None:
            table = self.table
            sums = _unstack(
                searched_windows.convolve_at(table.grid, table.ids, *_stack(terms), ids), terms
            )
        return sums

    def quickly_at(
        self, ids: np.ndarray, terms: Sequence[Term], limit: int
    ) -> list[np.ndarray] | None:
        """As ``at``, but None where that would take a search for each cube."""
        table, (values, taps) = self.table, _stack(terms)
        widths = [len(axis_taps) for axis_taps in self.kernel]
        if max(widths) == 1:
            return _unstack(values * np.prod(taps, axis=0).T, terms)
        n_cells, n_lines = table.grid.n_cells, math.prod(widths[:-1])
        dense_work = n_cells * sum(widths) if n_cells <= limit else math.inf
        neighbours = min(len(table), math.prod(widths))
        sparse_work = _TAPS_PER_NEIGHBOUR * len(ids) * neighbours
        if sum(widths) > _NARROW and min(dense_work, sparse_work) > _MOST_WORK:
            raise self._too_wide()
        is_filled = n_cells <= min(limit, _CELLS_PER_LINE * (n_lines + 2) * len(ids))
        if is_filled and dense_work <= sparse_work:
            convolve_at = dense.convolve_at
        elif n_lines <= _MOST_LINES:
            convolve_at = merged_lines.convolve_at
        else:
            return None
        return _unstack(convolve_at(table.grid, table.ids, values, taps, ids), terms)

    def _too_wide(self) -> ValueError:
        return ValueError(
            f"smoothing={[width for width, _ in self.axes]} on q={list(self.table.grid.q)} is too "
            f"wide to compute: the limit is {_MOST_WORK:.0e} operations. Smoothing is in cubes, "
            "and more than 8 gains little, so divide both it and q."
        )


def _stack(terms: Sequence[Term]) -> tuple[np.ndarray, list[np.ndarray]]:
    columns = [term.taps for term in terms for _ in range(term.values.shape[1])]
    taps = [np.array(axis_taps) for axis_taps in zip(*columns, strict=True)]
    return np.hstack([term.values for term in terms]), taps


def _unstack(sums: np.ndarray, terms: Sequence[Term]) -> list[np.ndarray]:
    return np.split(sums, np.cumsum([term.values.shape[1] for term in terms[:-1]]), axis=1)
