"""Which of three kernels computes a convolution, and what that will cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

from dask_uat.uniform.smoothing.convolving import dense, merged_lines, searched_windows, window

#: Sliding one line of the window past one target costs about as much as this many dense cubes.
_CELLS_PER_LINE = 2
_MOST_LINES = 200
#: And a neighbour found in a sparse table costs about as much as this many dense taps.
_TAPS_PER_NEIGHBOUR = 20
#: In taps: about a minute of work. Windows of fewer taps than ``_NARROW`` are never refused.
_MOST_WORK, _NARROW, _WIDEST = 10**11, 2000, 2**20


@dataclass(frozen=True)
class Window:
    """A kernel on a grid. Along a closed axis it is cut to meet no cube twice."""

    smoothing: Sequence[float]
    q: Sequence[int]
    is_closed: Sequence[bool]

    @property
    def axes(self) -> list[tuple[float, int]]:
        """Each bandwidth, and the cubes from the kernel's centre outward that it may cover."""
        spans = ((q + 1) // 2 if c else q for q, c in zip(self.q, self.is_closed, strict=True))
        return list(zip(self.smoothing, spans, strict=True))

    @property
    def radii(self) -> list[int]:
        return [window.radius(*axis) for axis in self.axes]

    def work(self, n_cubes: int, n_targets: int, limit: int) -> float:
        """The taps, for each column, to sum occupied cubes at targets."""
        return min(self._costs(n_cubes, n_targets, limit))

    def route(self, n_cubes: int, n_targets: int, limit: int) -> ModuleType:
        """The module that is quickest for that, holding at most ``limit`` cubes."""
        dense_work, sparse_work = self._costs(n_cubes, n_targets, limit)
        if sum(self._widths) > _NARROW and min(dense_work, sparse_work) > _MOST_WORK:
            raise self._too_wide()
        n_lines = math.prod(self._widths[:-1])
        is_filled = math.prod(self.q) <= _CELLS_PER_LINE * (n_lines + 2) * n_targets
        if is_filled and dense_work <= sparse_work:
            return dense
        return merged_lines if n_lines <= _MOST_LINES else searched_windows

    def check(self, n_cubes: int, limit: int) -> None:
        """Refuse what would be refused wherever that many occupied cubes lay."""
        if any(min(axis) > _WIDEST for axis in self.axes):
            raise self._too_wide()
        # A lone sample in a corner makes this many keys, unless they could pass the limit.
        reached = math.prod(window.reach(*axis) + 1 for axis in self.axes)
        self.route(n_cubes, max(n_cubes, reached * (math.prod(self.q) <= limit)), limit)

    @property
    def _widths(self) -> list[int]:
        return [2 * radius + 1 for radius in self.radii]

    def _costs(self, n_cubes: int, n_targets: int, limit: int) -> tuple[float, float]:
        """On an array of the whole grid, and on the occupied cubes alone."""
        n_cells, neighbours = math.prod(self.q), min(n_cubes, math.prod(self._widths))
        dense_work = n_cells * sum(self._widths) if n_cells <= limit else math.inf
        return dense_work, _TAPS_PER_NEIGHBOUR * n_targets * neighbours

    def _too_wide(self) -> ValueError:
        return ValueError(
            f"smoothing={list(self.smoothing)} on q={list(self.q)} is too wide to compute: the "
            f"limit is {_MOST_WORK:.0e} operations. Smoothing is in cubes, and more than 8 gains "
            "little, so divide both it and q."
        )
