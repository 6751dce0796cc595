"""Kernel-weighted sums over a table's cubes, from which values, errors and bounds are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from dask_uat.cubes.tables.table import CubeTable
from dask_uat.uniform.smoothing.convolving import window
from dask_uat.uniform.smoothing.convolving.dilation import reached
from dask_uat.uniform.smoothing.convolving.routes import Window
from dask_uat.uniform.smoothing.convolving.seam import Unrolled, closed_axes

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
        self._window = Window(smoothing, table.grid.q, closed_axes(table))
        self._window.check(1, 0)
        self.axes = self._window.axes
        margins = np.multiply(self._window.radii, self._window.is_closed).tolist()
        self._cubes = Unrolled.of(table, margins)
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

    def means(self, outputs: slice = slice(None)) -> Term:
        """Σ k W (ȳ − shift)."""
        gaps = self.table.moments.mean[:, outputs] - self.shift[outputs]
        return Term(self.weight * gaps, self.kernel)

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
        cubes = self._cubes
        n_margin_cells = min(cubes.grid.n_cells - cubes.inner.n_cells, limit)
        ids = reached(cubes.grid, cubes.ids, radii, limit + n_margin_cells)
        ids = None if ids is None else cubes.inward(ids)
        return None if ids is None or len(ids) > limit else ids

    def route(self, n_targets: int, limit: int) -> ModuleType:
        return self._window.route(len(self.table), n_targets, limit)

    def at(self, ids: np.ndarray, terms: Sequence[Term], limit: int) -> list[np.ndarray]:
        """Each term's sums at sorted cubes in reach, holding at most ``limit`` others at once."""
        cubes, (values, taps) = self._cubes, _stack(terms)
        if not any(self._window.radii):
            return _unstack(values * np.prod(taps, axis=0).T, terms)
        convolve_at, targets = self.route(len(ids), limit).convolve_at, cubes.outward(ids)
        return _unstack(
            convolve_at(cubes.grid, cubes.ids, values[cubes.rows], taps, targets), terms
        )


def _stack(terms: Sequence[Term]) -> tuple[np.ndarray, list[np.ndarray]]:
    columns = [term.taps for term in terms for _ in range(term.values.shape[1])]
    taps = [np.array(axis_taps) for axis_taps in zip(*columns, strict=True)]
    return np.hstack([term.values for term in terms]), taps


def _unstack(sums: np.ndarray, terms: Sequence[Term]) -> list[np.ndarray]:
    return np.split(sums, np.cumsum([term.values.shape[1] for term in terms[:-1]]), axis=1)
