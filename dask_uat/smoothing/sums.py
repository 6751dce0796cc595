"""Kernel-weighted sums over a table's cubes, from which values, errors and bounds are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.denoising.table import CubeTable
from dask_uat.smoothing import window
from dask_uat.smoothing.gathering import convolve_at
from dask_uat.smoothing.sweeping import convolve, rows_among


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

    def reach(self) -> Term:
        """Positive at the cubes that are to be keys."""
        return Term(np.ones_like(self.weight), [window.reach(*axis) for axis in self.axes])

    def everywhere(
        self, terms: Sequence[Term], limit: int
    ) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """The ids that the kernel covers, and each term's sums there; None past the limit."""
        values, taps = _stack(terms)
        if all(len(axis_taps) == 1 for axis_taps in self.kernel):
            return self.table.ids, _unstack(values * np.prod(taps, axis=0).T, terms)
        swept = convolve(self.table.grid, self.table.ids, values, taps, limit)
        return None if swept is None else (swept[0], _unstack(swept[1], terms))

    def at(self, ids: np.ndarray, terms: Sequence[Term], limit: int) -> list[np.ndarray]:
        """Each term's sums at covered cubes, holding no more than ``limit`` cubes at once."""
        swept = self.everywhere(terms, limit)
        if swept is None:
            return self.gathered(ids, terms)
        rows = rows_among(swept[0], ids)
        return [sums[rows] for sums in swept[1]]

    def gathered(self, ids: np.ndarray, terms: Sequence[Term]) -> list[np.ndarray]:
        return _unstack(convolve_at(self.table.grid, self.table.ids, *_stack(terms), ids), terms)


def _stack(terms: Sequence[Term]) -> tuple[np.ndarray, list[np.ndarray]]:
    columns = [term.taps for term in terms for _ in range(term.values.shape[1])]
    taps = [np.array(axis_taps) for axis_taps in zip(*columns, strict=True)]
    return np.hstack([term.values for term in terms]), taps


def _unstack(sums: np.ndarray, terms: Sequence[Term]) -> list[np.ndarray]:
    return np.split(sums, np.cumsum([term.values.shape[1] for term in terms[:-1]]), axis=1)
