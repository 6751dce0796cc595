"""Coefficients and offsets, from what the surface cannot explain.

Each sample is hidden from those before it, in a random order, and so is each column of the design.
The target's errors are then independent, and are regressed on the columns' own: this is
generalised least squares by Vecchia's approximation. Offsets are drawn from one normal, whose
spread is fitted, and errors from Student's t.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface.effects.drift import DEGREES, SIDE, Exposure
from dask_uat.surface.effects.hiding import Kriger
from dask_uat.surface.effects.points import Points

if TYPE_CHECKING:
    from scipy.sparse import csr_array

N_NEIGHBOURS = 16
#: Before any data, a covariate may explain this many times the target's spread.
_VAGUE = 3.0
_MOST_STEPS = 12
#: An offset of this many standard errors shows. Against a sample's, the offsets' least variance.
_SHOWN, _LEAST_SPREAD = 2.0, 1e-6
#: In standard errors: a step that moves the terms less than this, as an RMS, is the last.
SETTLED = 0.1
#: Up to this many terms have their covariance worked out, and more have it drawn.
_DENSE_TERMS, _N_DRAWS = 1200, 16
_MOST_ITERATIONS, _TOLERANCE = 500, 1e-4
#: Against the diagonal: keeps a system of exact data within what float64 can solve.
_RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Design:
    """Its columns are the numbers, scaled; each covariate's classes; and the groups."""

    matrix: "csr_array"
    centres: np.ndarray
    scales: np.ndarray
    n_groups: int

    @classmethod
    def of(cls, points: Points, sizes: list[int], has_group: bool) -> "Design":
        """``sizes`` count the labels of each column. A covariate's first class has no entries."""
        from scipy.sparse import csr_array, hstack

        centres, scales = points.numbers.mean(axis=0), points.numbers.std(axis=0)
        scales[np.ptp(points.numbers, axis=0) == 0] = np.inf
        blocks = [csr_array((points.numbers - centres) / scales)]
        for n, (numbers, size) in enumerate(zip(points.labels.T, sizes, strict=True)):
            rows = np.flatnonzero(numbers >= (0 if has_group and n == len(sizes) - 1 else 1))
            blocks.append(
                csr_array((np.ones(len(rows)), (rows, numbers[rows])), (len(points), size))
            )
        return cls(hstack(blocks, format="csr"), centres, scales, sizes[-1] if has_group else 0)

    @property
    def groups(self) -> slice:
        return slice(self.matrix.shape[1] - self.n_groups, None)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of one output's terms."""

    mean: np.ndarray
    variance: np.ndarray
    #: Terms × draws, of the errors; and the covariance of the numbers' terms.
    draws: np.ndarray
    covariance: np.ndarray
    #: The variance of the offsets themselves.
    spread: float

    def distance(self, mean: np.ndarray) -> float:
        """In standard errors, as an RMS."""
        return float(np.sqrt(np.mean(np.square(self.mean - mean) / (self.variance + 1e-300))))


def regress(
    kriger: Kriger,
    points: Points,
    output: int,
    design: Design,
    neighbours: np.ndarray,
    before: Posterior | None,
) -> Posterior:
    """``neighbours`` come before their rows. A row that has none is not used."""
    values = points.values[:, output]
    size, start = float(np.std(values)) or 1.0, before.mean if before else 0.0
    mean = start + np.zeros(design.matrix.shape[1])
    columns, errors, exposure, usual = _whitened(kriger, points, values, design, mean, neighbours)
    spread, weight, scale = before.spread if before else size**2, np.ones(len(errors)), 1.0
    for step in range(_MOST_STEPS):
        left = np.square(errors - columns @ (mean - start))
        if step or before:
            drift = exposure.drift(left)
            left /= 1 + drift * exposure.own
            weight = (DEGREES + 1) / (DEGREES + left / scale)
            # One more error, of the expected size, stands in where there are few.
            scale = (weight @ left + 1) / (len(left) + 1)
            weight /= 1 + drift * exposure.shared
        prior = np.full(len(mean), (_VAGUE * size) ** -2.0)
        prior[design.groups] = 1 / spread
        roots = np.sqrt(weight / scale)
        found = _solved(columns * roots[:, None], roots * errors, prior, start, design, spread)
        has_settled = step and found.distance(mean) < SETTLED
        mean, last = found.mean, spread
        if design.n_groups:
            spread = _spread(mean[design.groups], found.variance[design.groups], spread, usual)
        if has_settled and abs(np.log(spread / last)) < SETTLED:
            break
    return found


def _spread(offsets: np.ndarray, variance: np.ndarray, last: float, usual: float) -> float:
    """MacKay's rule for the variance of offsets that average zero.

    One more offset keeps it from zero: as large as a sample's own error, unless the data would have
    shown such a one.
    """
    extra = np.clip(_SHOWN**2 * variance.sum(), _LEAST_SPREAD * usual, usual)
    return float((offsets @ offsets + extra) / max((1 - variance / last).sum() - 1, 1.0))


def _whitened(
    kriger: Kriger,
    points: Points,
    values: np.ndarray,
    design: Design,
    mean: np.ndarray,
    neighbours: np.ndarray,
) -> tuple["csr_array", np.ndarray, Exposure, float]:
    """The errors of the design and of what it leaves, over their spread; last a usual variance."""
    from scipy.sparse import csr_array

    is_telling = np.full(len(points), bool(points.numbers.size))
    for labels in points.labels.T:
        is_telling |= ((labels[neighbours] != labels[:, None]) & (neighbours >= 0)).any(axis=1)
    rows = np.flatnonzero(is_telling & (neighbours[:, 0] >= 0))
    others = neighbours[rows]
    guesses = kriger.guess(points, values - design.matrix @ mean, rows, others)
    least = _RIDGE * kriger.spread**2
    sigmas = np.sqrt(guesses.variance * guesses.scale + least)
    entries = np.column_stack([np.ones(len(rows)), -guesses.weights]) / sigmas[:, None]
    places = np.column_stack([rows, np.maximum(others, 0)])
    starts = np.arange(len(rows) + 1) * entries.shape[1]
    hiding = csr_array((entries.ravel(), places.ravel(), starts), (len(rows), len(points)))
    some = np.flatnonzero(neighbours[:, 0] >= 0)[-(2**10) :]
    usual = np.median(kriger.guess(points, values, some, neighbours[some]).variance)
    columns, exposure = hiding @ design.matrix, Exposure(*np.zeros((2, len(rows))))
    if design.n_groups:
        own, theirs = points.labels[rows, -1], points.labels[others, -1]
        heaviest = np.argmax(np.abs(guesses.weights) * (theirs != own[:, None]), axis=1)
        exposure = Exposure.of(
            (columns[:, design.groups] ** 2).sum(axis=1),
            guesses.scale,
            kriger.layout.cubes(points.inputs[rows], SIDE),
            np.array([own, theirs[np.arange(len(rows)), heaviest]]),
        )
    return columns, guesses.errors / sigmas, exposure, float(usual) + least


def _solved(
    columns: "csr_array",
    errors: np.ndarray,
    prior: np.ndarray,
    start: np.ndarray | float,
    design: Design,
    spread: float,
) -> Posterior:
    """``errors`` are those at ``start``. The offsets and their errors are made to average zero."""
    from scipy.linalg import cho_factor, cho_solve, solve_triangular
    from scipy.sparse import csr_array, diags_array

    columns, groups, n_numbers = csr_array(columns), design.groups, len(design.centres)
    matrix, random = csr_array(columns.T @ columns), np.random.default_rng(0)
    matrix = matrix + diags_array(prior + _RIDGE * matrix.diagonal())
    pull, noise = columns.T @ errors - prior * start, random.standard_normal((len(prior), _N_DRAWS))
    # The last right-hand side finds what the offsets' sum does to each term.
    sides = np.column_stack([pull, np.eye(len(prior), n_numbers), np.zeros(len(prior))])
    sides[groups, -1] = 1.0
    if len(prior) <= _DENSE_TERMS:
        factor = cho_factor(matrix.toarray())
        root = solve_triangular(factor[0], np.eye(len(prior)))
        found, draws, variance = cho_solve(factor, sides), root @ noise, np.square(root).sum(axis=1)
    else:
        shakes = [columns.T @ random.standard_normal(len(errors)) for _ in range(_N_DRAWS)]
        shaken = np.transpose(shakes) + np.sqrt(prior)[:, None] * noise
        found, draws = np.split(_iterated(matrix, np.hstack([sides, shaken])), [len(sides.T)], 1)
        # Each term's variance given the others is known, and only the rest is drawn.
        given = 1 / matrix.diagonal()
        draws[groups] -= draws[groups].sum(axis=0) / max(design.n_groups, 1)
        variance = given + np.square(draws - given[:, None] * shaken).mean(axis=1)
    mean = start + found[:, 0]
    if design.n_groups:
        mean[groups] -= mean[groups].mean()
        draws[groups] -= draws[groups].mean(axis=0)
        if len(prior) <= _DENSE_TERMS:
            variance = np.maximum(variance - found[:, -1] ** 2 / found[groups, -1].sum(), 0.0)
    return Posterior(mean, variance, draws, found[:n_numbers, 1:-1], spread)


def _iterated(matrix: "csr_array", sides: np.ndarray) -> np.ndarray:
    """Conjugate gradients, for all the right-hand sides at once."""
    inverse = 1 / matrix.diagonal()[:, None]
    found, left, direction = np.zeros_like(sides), sides.copy(), inverse * sides
    size = first = np.einsum("ij,ij->j", left, direction)
    for _ in range(_MOST_ITERATIONS):
        if np.all(size <= _TOLERANCE**2 * first):
            break
        image = matrix @ direction
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-300)
        found += step * direction
        left -= step * image
        scaled, last = inverse * left, size
        size = np.einsum("ij,ij->j", left, scaled)
        direction = scaled + size / (last + 1e-300) * direction
    return found
