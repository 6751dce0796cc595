"""A regular grid of cubes: its edges, ids and coarser copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_CELLS = 2**63
#: Past this a cube's number along an axis is not exact in float64.
MAX_PER_AXIS = 2**53


@dataclass(frozen=True)
class Grid:
    """``q`` cubes on each axis from ``lower`` to ``upper``. Ids are row-major."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    q: tuple[int, ...]

    @classmethod
    def over(cls, bounds: np.ndarray, q: Sequence[int]) -> "Grid":
        """The grid over d × 2 bounds. An axis with no spread has one cube."""
        lower, upper = (tuple(float(end) for end in ends) for ends in np.transpose(bounds))
        q = tuple(int(n) if hi > lo else 1 for lo, hi, n in zip(lower, upper, q, strict=True))
        check_ids_fit(q)
        for lo, hi, n in zip(lower, upper, q, strict=True):
            if hi > lo and not math.isfinite((hi - lo) * n + n / (hi - lo)):
                raise ValueError(
                    f"The edges of {n:,} cubes from {lo!r} to {hi!r} do not fit in float64. "
                    "Rescale that input, or give bounds that leave out its extreme values."
                )
        return cls(lower, upper, q)

    @property
    def n_axes(self) -> int:
        return len(self.q)

    @property
    def n_cells(self) -> int:
        return math.prod(self.q)

    @property
    def bounds(self) -> np.ndarray:
        return np.column_stack([self.lower, self.upper])

    @property
    def sides(self) -> np.ndarray:
        """A cube's side along each axis, in the user's units."""
        return np.subtract(self.upper, self.lower) / self.q

    def stride(self, axis: int) -> int:
        """How much the id grows for one step along ``axis``."""
        return min(math.prod(self.q[axis + 1 :]), MAX_CELLS - 1)

    def axis_index(self, ids: np.ndarray, axis: int) -> np.ndarray:
        numbers = ids // self.stride(axis)
        # NumPy divides by a scalar several times as fast as it takes a remainder.
        return numbers - numbers // self.q[axis] * self.q[axis] if axis else numbers

    def index(self, ids: np.ndarray) -> np.ndarray:
        """The cube numbers along each axis, n × d."""
        return np.column_stack([self.axis_index(ids, axis) for axis in range(self.n_axes)])

    def axis_centers(self, numbers: np.ndarray, axis: int) -> np.ndarray:
        lo, hi, q = self.lower[axis], self.upper[axis], self.q[axis]
        return lo + (hi - lo) * (numbers + 0.5) / q

    def centers(self, ids: np.ndarray) -> np.ndarray:
        """The centres in the user's units, n × d."""
        axes = range(self.n_axes)
        return np.column_stack([self.axis_centers(self.axis_index(ids, a), a) for a in axes])

    def in_cubes(self, points: np.ndarray) -> np.ndarray:
        """Points in units of cubes, with cube i centred on i."""
        span = np.subtract(self.upper, self.lower)
        with np.errstate(over="ignore"):
            stretched = (points - self.lower) * self.q / np.where(span > 0, span, 1.0) - 0.5
        # Far enough to be beyond every cube, and near enough that cubes can be told apart.
        reach = np.maximum(2.0**40, 2.0 * np.array(self.q))
        return np.where(span > 0, np.clip(stretched, -reach, reach), 0.0)

    def coarse_ids(self, ids: np.ndarray, coarse: "Grid") -> np.ndarray:
        """The ids, in a grid whose counts divide ours, of the cubes that hold these."""
        result = np.zeros_like(ids)
        for axis, q in enumerate(coarse.q):
            if q > 1:
                result *= q
                result += ids // (self.stride(axis) * (self.q[axis] // q)) % q
        return result

    def describe(self) -> str:
        shape = " × ".join(f"{q:,}" for q in self.q)
        return f"{shape} cubes over {self.bounds.tolist()}"


def check_ids_fit(q: Sequence[int]) -> None:
    cells = math.prod(q)
    if cells > MAX_CELLS or max(q) > MAX_PER_AXIS:
        grid = f"q={list(q)}" if len(q) <= 8 else f"up to q={max(q):,} on {len(q):,} inputs"
        raise ValueError(
            f"A grid of {grid} has about 10^{math.log10(cells):.1f} cubes, but cube ids are "
            f"int64: the limit is 2**63 ({MAX_CELLS:,}) in all, and 2**53 on one axis. "
            "Use a smaller q, a larger spacing or fewer inputs."
        )
