"""B, the splines of one level at some points, and the ridge regression on them.

Knots are in row-major order, so the 4ᵈ over a point are 4ᵈ⁻¹ *lines* of four neighbours. A cell
keeps where each of its lines starts, and a point the weight of each line and of each place in one.
"""

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.surface.solving import conjugate_gradients
from dask_uat.surface.splines import cubic
from dask_uat.surface.splines.lattices import Lattices

#: A rough solve is enough, because the next level is fitted to whatever it leaves. It takes about
#: eight steps.
_RESIDUAL_SHARE, _MOST_STEPS = 0.04, 200


class Basis:
    def __init__(self, lattices: Lattices, level: int, points: np.ndarray) -> None:
        """``points`` are in Morton order."""
        shape, n_lines = lattices.shape(level), 4 ** (lattices.n_axes - 1)
        strides = [int(np.prod(shape[axis + 1 :])) for axis in range(lattices.n_axes)]
        self._axes = tuple(strides)
        self._lines = np.empty((len(points), n_lines), np.float32)
        self._along, ids = np.empty((len(points), 4)), np.empty(len(points), np.int64)
        factors, work = 1 / lattices.spacing(level), np.empty(n_lines)
        _weigh(points, factors, self._axes, work, self._lines, self._along, ids)
        #: Where each cell's points start, and where the last one's stop.
        self.edges = np.flatnonzero(np.diff(ids, prepend=-1, append=-1))
        self._unfolded, self._starts = _knots_over(ids.take(self.edges[:-1]), strides)
        self.knots, self._fold = self._unfolded, None
        if any(lattices.periodic):
            folded = fold(lattices, level, self._unfolded)
            self.knots, self._fold = np.unique(folded, return_inverse=True)

    def at_points(self, coefficients: np.ndarray) -> np.ndarray:
        """B c."""
        values = np.empty(len(self._along))
        self._apply(self._unfold(coefficients), values, _NONE)
        return values

    def at_knots(self, values: np.ndarray) -> np.ndarray:
        """Bᵀ v."""
        return self._transposed(_NONE, values)

    def squares_at_knots(self, values: np.ndarray) -> np.ndarray:
        """The same with the square of each entry of B."""
        plain = self._lines, self._along
        self._lines, self._along = np.square(self._lines), np.square(self._along)
        sums = self.at_knots(values)
        self._lines, self._along = plain
        return sums

    def solve(
        self, values: np.ndarray, weight: np.ndarray, ridge: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(Bᵀ w B + ridge) c = Bᵀ w v, by conjugate gradients; and the diagonal's inverse."""
        side, diagonal = self.at_knots(weight * values), self.squares_at_knots(weight)

        def product(direction: np.ndarray) -> np.ndarray:
            return self._transposed(self._unfold(direction), weight)

        found = conjugate_gradients(
            product, side, diagonal, ridge, _RESIDUAL_SHARE, _MOST_STEPS, "a level"
        )
        return found, 1 / (diagonal + ridge)

    def _transposed(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(self._unfolded))
        self._apply(coefficients, values, sums)
        return sums if self._fold is None else np.bincount(self._fold, sums)

    def _unfold(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients if self._fold is None else coefficients.take(self._fold)

    def _apply(self, coefficients: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
        entries = (self.edges, self._starts.reshape(-1), self._lines.reshape(-1), self._along)
        _apply(self._axes, *entries, coefficients, values, sums)


_NONE = np.empty(0)


def fold(lattices: Lattices, level: int, ids: np.ndarray) -> np.ndarray:
    """The first of the knots that are the same as each, round the periodic axes."""
    shape = lattices.shape(level)
    index = np.array(np.unravel_index(ids, shape))
    periodic = np.flatnonzero(lattices.periodic)
    index[periodic] %= lattices.intervals(level)[periodic, None]
    return np.ravel_multi_index(tuple(index), shape)


def _knots_over(cells: np.ndarray, strides: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted knots that touch the cells, and where each cell's lines start among them."""
    order = np.argsort(cells)
    ids, starts = cells.take(order), np.empty((len(cells), 1), np.uint32)
    starts[order, 0] = np.arange(len(cells))
    for axis, stride in enumerate(strides):
        widened, places = np.empty(4 * len(ids), np.int64), np.empty((len(ids), 4), np.uint32)
        ids = widened[: _widen(np.append(ids, _BEYOND), stride, widened, places)]
        places = places if axis < len(strides) - 1 else places[:, :1].copy()
        starts = places.take(starts, axis=0).reshape(len(cells), -1)
    return ids, starts


_BEYOND = 2**62


@kernel
def _widen(ids: np.ndarray, stride: int, widened: np.ndarray, places: np.ndarray) -> int:
    """Merge four shifted copies of sorted ids, which end in ``_BEYOND``; say where each went."""
    a = b = c = d = np.uint64(0)
    n_ids, count = np.uint64(len(places)), 0
    while d < n_ids:
        first, second = ids[a], ids[b] + stride
        third, fourth = ids[c] + 2 * stride, ids[d] + 3 * stride
        least = min(min(first, second), min(third, fourth))
        widened[count] = least
        # Each is written until its turn has come, which spares a branch that cannot be predicted.
        if a < n_ids:
            places[a, 0] = count
        if b < n_ids:
            places[b, 1] = count
        if c < n_ids:
            places[c, 2] = count
        places[d, 3] = count
        a, b = a + np.uint64(first == least), b + np.uint64(second == least)
        c, d = c + np.uint64(third == least), d + np.uint64(fourth == least)
        count += 1
    return count


@kernel
def _weigh(
    points: np.ndarray,
    factors: np.ndarray,
    strides: tuple[int, ...],
    work: np.ndarray,
    lines: np.ndarray,
    along: np.ndarray,
    ids: np.ndarray,
) -> None:
    for row in range(len(points)):
        work[0], cell = 1.0, 0
        for axis in range(len(strides)):
            place = points[row, axis] * factors[axis]
            cell += int(place) * strides[axis]
            four = cubic.weights(place - int(place))
            if axis < len(strides) - 1:
                cubic.spread(work, 1 << 2 * axis, four)
            else:
                along[row, 0], along[row, 1], along[row, 2], along[row, 3] = four
        ids[row] = cell
        for line in range(1 << 2 * (len(strides) - 1)):
            lines[row, line] = work[line]


@kernel
def _apply(
    axes: tuple[int, ...],
    edges: np.ndarray,
    starts: np.ndarray,
    lines: np.ndarray,
    along: np.ndarray,
    coefficients: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """values = B c without ``sums``; sums = Bᵀ v without ``coefficients``; else Bᵀ (v · B c).

    The length of ``axes`` is known to the compiler, which can then unroll the loops over lines.
    """
    n_lines = np.uint64(1 << 2 * (len(axes) - 1))
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for cell in range(np.uint64(len(edges) - 1)):
        for row in range(np.uint64(edges[cell]), np.uint64(edges[cell + one])):
            a, b, c, d = along[row, 0], along[row, 1], along[row, 2], along[row, 3]
            value = 1.0
            if len(coefficients):
                value = 0.0
                for line in range(n_lines):
                    at = np.uint64(starts[cell * n_lines + line])
                    near = a * coefficients[at] + b * coefficients[at + one]
                    far = c * coefficients[at + two] + d * coefficients[at + three]
                    value += lines[row * n_lines + line] * (near + far)
            if len(sums) == 0:
                values[row] = value
                continue
            value *= values[row]
            for line in range(n_lines):
                at = np.uint64(starts[cell * n_lines + line])
                share = value * lines[row * n_lines + line]
                sums[at] += share * a
                sums[at + one] += share * b
                sums[at + two] += share * c
                sums[at + three] += share * d
