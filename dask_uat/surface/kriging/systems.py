"""Small dense systems of ordinary kriging. Each serves all the targets of one patch.

A system is of differences from its nearest row, which needs no covariance and loses no digits.
"""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.surface.kriging.blocks import BLOCK, aligned_zeros, eliminate, semivariances
from dask_uat.surface.kriging.variogram import N_KNOTS, Variogram, piece_of

#: Against a row's variance: what is left of it below this share may be float64's rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Systems:
    """P patches of up to k rows each, nearest first."""

    counts: np.ndarray
    #: P × k × d, from the patch's centre.
    offsets: np.ndarray
    #: P × k.
    values: np.ndarray
    noise: np.ndarray

    def take(self, patches: np.ndarray) -> "Systems":
        return Systems(*(array.take(patches, axis=0) for array in vars(self).values()))

    def thinned(self) -> "Systems":
        """With every other row."""
        arrays = (self.offsets, self.values, self.noise)
        return Systems((self.counts + 1) // 2, *(array[:, ::2].copy() for array in arrays))


@dataclass(frozen=True, eq=False)
class Solution:
    #: For each target.
    mean: np.ndarray
    variance: np.ndarray
    #: For each target, over the rows whose variance is like its own: how many, and the sum of
    #: their squared innovations. That is a row's error from those before it, standardised.
    n_alike: np.ndarray
    alike_squares: np.ndarray
    #: P × k: each row's innovation, and its variance.
    innovations: np.ndarray
    pivots: np.ndarray
    #: P × 2 × k, for systems of one target: the dual weights, and the kriging weights.
    weights: np.ndarray

    def scale(self, prior_degrees: float) -> np.ndarray:
        """The variance near each target, over the map's."""
        return (1 + self.alike_squares / prior_degrees) / (1 + self.n_alike / prior_degrees)

    def evidence(self, counts: np.ndarray, prior_degrees: float) -> np.ndarray:
        """For each patch, the log density of its rows, whatever its own scale."""
        squares = np.square(self.innovations).sum(axis=1)
        spread = np.log(self.pivots).sum(axis=1)
        return -0.5 * (spread + (counts - 1 + prior_degrees) * np.log(prior_degrees + squares))


def solve(
    systems: Systems,
    variogram: Variogram,
    anisotropy: np.ndarray,
    targets: np.ndarray,
    edges: np.ndarray,
    *,
    with_weights: bool = False,
) -> Solution:
    """``targets`` are offsets from their patches' centres, and ``edges`` say whose they are.

    ``anisotropy`` is one matrix, or one for each patch.
    """
    n_patches, most, n_axes = systems.offsets.shape
    width = -(-(most + 1 + int(np.diff(edges).max(initial=0))) // BLOCK) * BLOCK
    found, rows = np.zeros((4, len(targets))), np.zeros((2, n_patches, most))
    rows[1], weights = 1.0, np.zeros((n_patches * with_weights, 2, most))
    lines = np.zeros((3, width))
    work = aligned_zeros(most, width), np.zeros((n_axes, width)), lines[0], lines[1], lines[2]
    offsets = systems.offsets @ anisotropy
    each = anisotropy if anisotropy.ndim == 2 else np.repeat(anisotropy, np.diff(edges), axis=0)
    targets = np.einsum("...i,...ij->...j", targets, each)
    given = (systems.counts, offsets, systems.values, systems.noise, targets, edges)
    _solve(*given, variogram.pieces, variogram.nugget, *work, found, rows, weights)
    return Solution(found[0], found[1], found[2], found[3], rows[0], rows[1], weights)


@kernel
def _solve(
    counts: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    targets: np.ndarray,
    edges: np.ndarray,
    pieces: np.ndarray,
    nugget: float,
    matrix: np.ndarray,
    places: np.ndarray,
    shared: np.ndarray,
    factors: np.ndarray,
    inverses: np.ndarray,
    found: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> None:
    """LDLᵀ, row by row. The columns are the rows themselves, their values, and the targets."""
    zero, one, two, block = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(BLOCK)
    for patch in range(len(counts)):
        k, start = np.uint64(counts[patch]), np.uint64(edges[patch])
        first, n_targets = k + one, np.uint64(edges[patch + 1]) - start
        n_blocks = (first + n_targets + block - one) // block
        for axis in range(len(places)):
            for i in range(k):
                places[axis, i] = offsets[patch, i, axis]
            for t in range(n_targets):
                places[axis, first + t] = targets[start + t, axis]
        # The first row keeps the variogram from the nearest row, and is never a factor.
        for c in range(n_blocks):
            semivariances(matrix, places, pieces, zero, c * block)
        for t in range(n_targets):
            found[0, start + t] = values[patch, 0]
            found[1, start + t] = 2 * matrix[0, first + t] + noise[patch, 0]
        for i in range(one, k):
            shared[0], factors[i] = matrix[0, i] + noise[patch, 0], 0.0
            value = values[patch, i] - values[patch, 0]
            for j in range(one, i):
                factors[j] = matrix[j, i] * inverses[j]
                value -= factors[j] * matrix[j, k]
            for c in range(i // block, n_blocks):
                semivariances(matrix, places, pieces, i, c * block)
                eliminate(matrix, factors, shared, i, c * block)
            matrix[i, i], matrix[i, k] = matrix[i, i] + noise[patch, i], value
            least = _ROUNDING * (shared[0] + noise[patch, i]) + 1e-300
            # A row that the others fix to within rounding says nothing new.
            pivot = max(matrix[i, i], least)
            inverses[i] = inverse = 1 / pivot if pivot > least else 0.0
            rows[0, patch, i], rows[1, patch, i] = matrix[i, k] * np.sqrt(inverse), pivot
            gain = matrix[i, k] * inverse
            for t in range(n_targets):
                found[0, start + t] += gain * matrix[i, first + t]
                found[1, start + t] -= inverse * matrix[i, first + t] * matrix[i, first + t]
        for t in range(n_targets):
            found[1, start + t] = max(
                found[1, start + t], _ROUNDING * matrix[0, first + t] + 1e-300
            )
        for i in range(one, k):
            pivot, square = rows[1, patch, i], rows[0, patch, i] * rows[0, patch, i]
            for t in range(start, start + n_targets):
                share = pivot / (pivot + found[1, t] + nugget)
                likeness = 4 * share * (1 - share)
                found[2, t] += likeness
                found[3, t] += likeness * square
        for side in range(two if len(weights) else zero):
            weights[patch, side, 0] = side
            for back in range(one, k):
                row, total = k - back, matrix[k - back, k + side]
                for c in range(row + one, k):
                    total -= matrix[row, c] * weights[patch, side, c]
                weights[patch, side, row] = total * inverses[row]
                weights[patch, side, 0] -= weights[patch, side, row]


def sensitivities(
    systems: Systems, variogram: Variogram, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How the mean and the variance at each centre change with the variogram between rows.

    P × 2 × knots for the spectrum, and P × 2 × d × d for the squared distances' quadratic form.
    """
    n_patches, most, n_axes = systems.offsets.shape
    # The centre is one more row, with no dual weight and the kriging weight −1.
    offsets, extended = np.zeros((n_patches, most + 1, n_axes)), np.zeros((n_patches, 2, most + 1))
    offsets[:, 1:], extended[:, :, 1:] = systems.offsets @ variogram.anisotropy, weights
    extended[:, 1, 0] = -1.0
    lower, tables = np.tril_indices(n_axes), (variogram.pieces, variogram.derivatives)
    found = np.empty((n_patches, 2, N_KNOTS + len(lower[0])))
    _differentiate(systems.counts, offsets, extended, *tables, found, (0,) * n_axes)
    form = np.empty((n_patches, 2, n_axes, n_axes))
    form[:, :, lower[0], lower[1]] = form[:, :, lower[1], lower[0]] = found[:, :, N_KNOTS:]
    return found[:, :, :N_KNOTS], form


@kernel
def _differentiate(
    counts: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    pieces: np.ndarray,
    derivatives: np.ndarray,
    found: np.ndarray,
    axes: tuple[int, ...],
) -> None:
    # An array of its own, which the compiler knows that no other overlaps.
    sums = np.zeros((2, 32))
    for patch in range(len(counts)):
        for i in range(np.uint64(counts[patch] + 1)):
            dual, weight = weights[patch, 0, i], weights[patch, 1, i]
            for j in range(i):
                square = 0.0
                for a in range(len(axes)):
                    step = offsets[patch, i, a] - offsets[patch, j, a]
                    square += step * step
                piece = piece_of(square)
                of_mean = dual * weights[patch, 1, j] + weight * weights[patch, 0, j]
                of_variance = -2 * weight * weights[patch, 1, j]
                for knot in range(N_KNOTS):
                    change = derivatives[piece, 0, knot] + derivatives[piece, 1, knot] * square
                    sums[0, knot] += of_mean * change
                    sums[1, knot] += of_variance * change
                for a in range(len(axes)):
                    step = pieces[piece, 1] * (offsets[patch, i, a] - offsets[patch, j, a])
                    for b in range(a + 1):
                        change = step * (offsets[patch, i, b] - offsets[patch, j, b])
                        sums[0, N_KNOTS + a * (a + 1) // 2 + b] += of_mean * change
                        sums[1, N_KNOTS + a * (a + 1) // 2 + b] += of_variance * change
        for side in range(2):
            for column in range(found.shape[2]):
                found[patch, side, column], sums[side, column] = sums[side, column], 0.0
